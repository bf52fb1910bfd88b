//! What a release has stored opens whole. Each folder in `released/` holds what the commit of that
//! name wrote for a cluster in the lab, and is never edited. Its keys guard nothing.

#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

use provision_engine::controller::backups::read_manifest;
use provision_inventory::Access;
use provision_pki::{Authority, Folder, key_matches, signer};
use provision_plan::saved::SavedPlan;
use provision_plan::state::{Record, inventory_digest};
use serde_json::{Value, json};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/c6017a5").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

/// Writing it again loses nothing and changes nothing.
#[track_caller]
fn assert_whole(name: &str, written_again: Value) {
    assert_eq!(written_again, text(name).parse::<Value>().unwrap());
}

#[test]
fn records_of_both_formats_open_whole() {
    for (name, format) in [("record-1.json", 1), ("record-2.json", 2)] {
        let record = Record::parse(&text(name)).unwrap();
        assert_eq!(record.format, format);
        assert_whole(name, json!(record));
    }
}

/// Otherwise `--watch` would take the inventory for one that nobody has applied.
#[test]
fn the_inventory_has_the_digest_that_was_recorded() {
    let cluster = provision_inventory::load(&path("cluster.yaml"), Access::Anywhere).unwrap();
    let record = Record::parse(&text("record-1.json")).unwrap();
    assert_eq!(inventory_digest(&cluster).unwrap(), record.inventory);
}

#[test]
fn the_pki_folder_opens_with_the_ca_that_was_recorded() {
    let folder = Folder::new(&path("pki/lab"));
    let (cert, key) = (folder.read_ca_cert().unwrap(), folder.read_ca_key().unwrap());
    let ca = Authority::load(&cert.unwrap(), key.unwrap().expose()).unwrap();
    let record = Record::parse(&text("record-1.json")).unwrap();
    assert_eq!(ca.fingerprint(), record.authorities[0].fingerprint);
    for name in ["admin", "app"] {
        let pair = folder.read_pair(name).unwrap().unwrap();
        assert!(key_matches(&pair.cert, pair.key.expose()));
        assert_eq!(signer(&pair.cert, ca.cert_pem()), Some(ca.fingerprint()));
    }
}

#[test]
fn a_manifest_opens_whole() {
    assert_whole("snapshot.db.json", json!(read_manifest(&path("snapshot.db")).unwrap()));
}

#[test]
fn a_saved_plan_opens_whole() {
    assert_whole("change.plan", SavedPlan::parse(&text("change.plan")).unwrap().to_json());
}
