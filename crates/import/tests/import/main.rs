//! Other tools' inventories, imported as a user would have them on disk.

#![cfg(test)]

mod ansible;
mod evidence;
mod faults;
mod kubekey;

use std::fs;
use std::path::Path;

use provision_import::{self, Value, Written};
use provision_inventory::{Access, Cluster, Error, parse};
use tempfile::TempDir;

/// Imports with a name and a version for files that have none. Every secret in these tests starts
/// with `hush`.
fn import_path(path: &Path, config: Option<&Path>) -> Result<Written, Error> {
    let written = provision_import::read(path, config).map(|mut draft| {
        draft.name = draft.name.or(Value::Known("prod".parse().unwrap()));
        draft.version = draft.version.or(Value::Known("3.5.30".parse().unwrap()));
        draft.write()
    });
    assert!(!format!("{written:?}").contains("hush"), "{written:?}");
    written
}

/// Writes the files to a new folder, and imports the first.
fn import(files: &[(&str, &str)]) -> Result<Written, Error> {
    let folder = folder(files);
    let prefix = format!("{}/", folder.path().display());
    import_path(&folder.path().join(files[0].0), None).map_err(|error| Error {
        file: error.file.replace(&prefix, ""),
        cause: error.cause.replace(&prefix, ""),
        ..error
    })
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn cluster(files: &[(&str, &str)]) -> Cluster {
    let text = import(files).unwrap().text;
    parse(&text, Path::new("cluster.yaml"), Access::Anywhere).expect(&text)
}

fn remarks(written: &Written) -> String {
    written
        .remarks
        .iter()
        .map(|remark| format!("{}: {}\n", remark.kind.label(), remark.message))
        .collect()
}

/// The lines of the text that its faults point at.
fn faulty_lines(written: &Written) -> Vec<&str> {
    let line = |number: usize| written.text.lines().nth(number - 1).unwrap().trim();
    written.faults.iter().map(|fault| line(fault.line)).collect()
}

#[test]
fn every_format_becomes_a_valid_inventory() {
    for (name, file) in [
        ("kubekey_v1alpha1", "kubekey-v1alpha1.yaml"),
        ("kubekey_v1alpha2", "kubekey-v1alpha2.yaml"),
        ("kubekey_v4", "kubekey-v4/inventory.yaml"),
        ("kubespray_ini", "inventory/ini/hosts.ini"),
        ("kubespray_yaml", "inventory/yaml/hosts.yaml"),
        ("kubeasz", "clusters/edge/hosts"),
    ] {
        let written = import_path(&Path::new("tests/import/fixtures").join(file), None).unwrap();
        assert_eq!(written.faults, [], "{file}");
        insta::assert_snapshot!(name, written.text);
    }
}

#[test]
fn what_is_unknown_leaves_exactly_its_line_empty() {
    let hosts = "[etcd]\na ansible_host=192.0.2.1 etcd_data_dir='{{ base }}/etcd'\n[calico_rr]\n";
    let folder = folder(&[("hosts", hosts)]);
    let written = provision_import::read(&folder.path().join("hosts"), None).unwrap().write();
    let keys = ["name", "version", "data_dir", "address"];
    assert_eq!(faulty_lines(&written), keys.map(|key| format!("{key}:  # fill in")));

    let mut text = written.text;
    let values = ["prod", "3.5.30", "/data/etcd", "192.0.2.1"];
    for (fault, value) in written.faults.iter().zip(values) {
        let error = parse(&text, Path::new("cluster.yaml"), Access::Anywhere).unwrap_err();
        assert_eq!(error.excerpt.unwrap().line, fault.line);
        text = text.replacen(" # fill in", value, 1);
    }
    parse(&text, Path::new("cluster.yaml"), Access::Anywhere).unwrap();
}

#[test]
fn a_draft_gets_etcds_defaults_where_ours_differ() {
    let written = |version: &str| {
        let members = vec![provision_import::Member::default()];
        let version = Value::Known(version.parse().unwrap());
        provision_import::Draft { version, members, ..Default::default() }.write().text
    };
    assert!(written("3.4.37").contains("auto-compaction-retention: 0\n    pre-vote: false\n"));
    assert!(written("3.5.30").contains("auto-compaction-retention: 0\nmembers:"));
}

#[test]
fn what_validate_would_refuse_is_a_fault_at_its_line() {
    let written =
        import(&[("hosts", "[etcd]\na ip=192.0.2.1\nb ip=192.0.2.1\n[calico_rr]")]).unwrap();
    assert_eq!(faulty_lines(&written), ["address: 192.0.2.1"]);
    assert!(written.faults[0].message.contains("same address"));
}
