use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::{fs, thread};

use provision_pki::{Authority, Error, Folder};
use tempfile::TempDir;

use crate::{NOW, issue};

fn ca() -> Authority {
    Authority::generate("prod", NOW).unwrap()
}

fn stored(folder: &Folder) -> String {
    let (cert, key) = (folder.read_ca_cert().unwrap(), folder.read_ca_key().unwrap());
    Authority::load(&cert.unwrap(), key.unwrap().expose()).unwrap().fingerprint()
}

#[test]
fn reading_creates_nothing_and_writing_keeps_keys_private() {
    let temp = TempDir::new().unwrap();
    let dir = temp.path().join("pki/prod");
    let folder = Folder::new(&dir);
    assert!(folder.read_ca_cert().unwrap().is_none() && folder.read_ca_key().unwrap().is_none());
    assert!(folder.read_pair("admin").unwrap().is_none());
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);

    let ca = ca();
    let admin = issue(&ca, NOW).unwrap();
    folder.create_ca(&ca).unwrap();
    folder.write_pair("admin", &admin).unwrap();
    assert_eq!(stored(&folder), ca.fingerprint());
    assert_eq!(folder.read_pair("admin").unwrap().unwrap().cert, admin.cert);
    let mode = |name| fs::metadata(dir.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["ca-key.pem", "admin-key.pem", "ca.pem"].map(mode), [0o600, 0o600, 0o644]);
    assert!(fs::read_to_string(dir.join(".gitignore")).unwrap().starts_with("*-key.pem\n"));
}

#[test]
fn one_of_several_racing_runs_creates_the_ca() {
    let dir = TempDir::new().unwrap();
    let (folder, start) = (Folder::new(dir.path()), Barrier::new(6));
    let race = || {
        let ca = ca();
        start.wait();
        match folder.create_ca(&ca) {
            Err(Error::CaExists(_)) => None,
            outcome => Some(outcome.map(|()| ca.fingerprint()).unwrap()),
        }
    };
    let winners: Vec<_> = thread::scope(|scope| {
        let runs = [(); 6].map(|()| scope.spawn(race));
        runs.into_iter().filter_map(|run| run.join().unwrap()).collect()
    });
    assert_eq!(winners, [stored(&folder)]);
}

#[test]
fn a_kill_before_the_key_leaves_no_ca_and_one_after_it_the_same_ca() {
    let dir = TempDir::new().unwrap();
    let (folder, lost, kept) = (Folder::new(dir.path()), ca(), ca());
    fs::write(dir.path().join(".pending-ca"), lost.cert_pem()).unwrap();
    fs::write(dir.path().join(".staged"), lost.key_pem().expose()).unwrap();
    assert!(folder.read_ca_cert().unwrap().is_none());
    folder.create_ca(&kept).unwrap();

    fs::rename(dir.path().join("ca.pem"), dir.path().join(".pending-ca")).unwrap();
    assert_eq!(stored(&folder), kept.fingerprint());
    assert!(matches!(folder.create_ca(&lost), Err(Error::CaExists(_))));
    assert_eq!(fs::read_to_string(dir.path().join("ca.pem")).unwrap(), kept.cert_pem());
}

#[test]
fn a_kill_during_a_renewal_never_mixes_two_pairs() {
    let dir = TempDir::new().unwrap();
    let (folder, ca) = (Folder::new(dir.path()), ca());
    let [old, new] = [(); 2].map(|()| issue(&ca, NOW).unwrap());
    folder.write_pair("admin", &old).unwrap();
    fs::write(dir.path().join(".pending-admin"), &new.cert).unwrap();
    assert_eq!(folder.read_pair("admin").unwrap().unwrap().cert, old.cert);
    fs::write(dir.path().join("admin-key.pem"), new.key.expose()).unwrap();
    assert_eq!(folder.read_pair("admin").unwrap().unwrap().cert, new.cert);
}

#[test]
fn a_folder_made_by_hand_is_read_and_respected() {
    let dir = TempDir::new().unwrap();
    let (folder, theirs) = (Folder::new(dir.path()), ca());
    fs::write(dir.path().join("ca.pem"), theirs.cert_pem()).unwrap();
    fs::write(dir.path().join(".gitignore"), "notes").unwrap();
    assert_eq!(folder.read_ca_cert().unwrap().unwrap(), theirs.cert_pem());
    assert!(matches!(folder.create_ca(&ca()), Err(Error::CaExists(_))));
    let bundle = [theirs.cert_pem(), ca().cert_pem()].concat();
    folder.write_trust(&format!("{bundle}{}", theirs.key_pem().expose())).unwrap();
    assert_eq!(folder.read_ca_cert().unwrap().unwrap(), bundle);
    let ignored = fs::read_to_string(dir.path().join(".gitignore")).unwrap();
    assert!(ignored.starts_with("notes\n*-key.pem\n") && ignored.lines().count() == 5);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    let folder = Folder::new(dir.path());
    fs::write(dir.path().join("format-version"), "2\n").unwrap();
    assert!(folder.read_ca_cert().unwrap_err().to_string().contains("is in format 2"));
    assert!(matches!(folder.create_ca(&ca()), Err(Error::NewerFormat { .. })));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn a_name_cannot_leave_the_folder_or_take_another_file() {
    let dir = TempDir::new().unwrap();
    let folder = Folder::new(&dir.path().join("pki"));
    let pair = issue(&ca(), NOW).unwrap();
    for name in ["", "ca", "CA", "ca-key", "admin-key", "../x", "a/b", ".hidden"] {
        assert!(matches!(folder.write_pair(name, &pair), Err(Error::BadFileName(_))), "{name}");
    }
}
