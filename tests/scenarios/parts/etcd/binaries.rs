use std::process::Command;
use std::{env, fs};

use provision_etcd::release::{ReleaseError, Request, Source, fetch};
use provision_lab::Release;
use provision_spec::{Arch, Tool};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

#[test]
fn real_binaries_pass_as_their_own_version_and_architecture_only() {
    let get = |request: &Request| fetch(request, &|_, _| ());
    let sum = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    let cache = TempDir::new().unwrap();
    let (arch, other_arch) = (Arch::from_uname(env::consts::ARCH).unwrap(), Arch::S390x);
    let labs = [Release::v3_4(), Release::v3_5()].map(Result::unwrap);
    for (lab, other) in labs.iter().zip(labs.iter().rev()) {
        let right = Request {
            source: Source::Path(lab.dir.clone()),
            version: lab.version.parse().unwrap(),
            arch,
            sha256: None,
            cache: cache.path().to_owned(),
        };
        let release = get(&right).unwrap();
        assert!(release.binaries.keys().copied().eq(Tool::of(right.version)));
        let (etcd, path) = (&release.binaries[&Tool::Etcd], lab.dir.join("etcd"));
        let bytes = fs::read(&path).unwrap();
        assert_eq!((etcd.size, &etcd.sha256), (bytes.len() as u64, &sum(&bytes)));
        let cksum = String::from_utf8(Command::new("cksum").arg(path).output().unwrap().stdout);
        assert!(cksum.unwrap().starts_with(&format!("{} ", etcd.examined.unwrap().cksum)));

        let wrong = get(&Request { version: other.version.parse().unwrap(), ..right.clone() });
        assert!(matches!(wrong, Err(ReleaseError::WrongVersion { .. })), "{wrong:?}");
        let wrong = get(&Request { arch: other_arch, ..right.clone() });
        assert!(matches!(wrong, Err(ReleaseError::WrongArch { .. })), "{wrong:?}");
        let pinned = get(&Request { sha256: Some(sum(b"")), ..right });
        assert!(matches!(pinned, Err(ReleaseError::PinnedFolder(_))));
    }
    assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
}
