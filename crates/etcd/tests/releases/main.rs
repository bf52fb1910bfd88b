//! Fetching releases, from folders, archives and a local web server.

#![cfg(test)]

mod web;

use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use flate2::Compression;
use flate2::write::GzEncoder;
use provision_etcd::release::{Release, ReleaseError, Request, Source, default_cache, fetch};
use provision_spec::{Arch, Tool, Version};
use sha2::{Digest, Sha256};
use tar::EntryType;
use tempfile::TempDir;

use crate::web::Web;

const NAME: &str = "etcd-v3.5.30-linux-amd64.tar.gz";
const ELF: &[u8] = b"\x7fELF\x02\x01............\x3e\0 version 3.5.30";

fn sum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn archive(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, kind, data) in entries {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(data.len() as u64);
        header.set_cksum();
        tar.append(&header, *data).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn tarball() -> Vec<u8> {
    archive(&[
        ("top/README.md", EntryType::Regular, b"read me"),
        ("top/Documentation/etcd", EntryType::Regular, b"a page"),
        ("top/etcd", EntryType::Regular, ELF),
        ("./top/etcdctl", EntryType::Regular, ELF),
    ])
}

fn request(source: Source, cache: &Path) -> Request {
    let version = Version::new(3, 5, 30);
    Request { source, version, arch: Arch::Amd64, sha256: None, cache: cache.to_owned() }
}

fn get(request: &Request) -> Result<Release, ReleaseError> {
    fetch(request, &|_, _| ())
}

fn published() -> Web {
    let web = Web::start();
    web.serve(&format!("/v3.5.30/{NAME}"), &tarball());
    let sums = format!("{}  other-{NAME}\n{}  {NAME}\r\n", sum(b""), sum(&tarball()));
    web.serve("/v3.5.30/SHA256SUMS", sums.as_bytes());
    web
}

fn from_web(web: &Web, cache: &TempDir) -> Request {
    request(Source::Url(format!("http://{}/v3.5.30/{NAME}", web.address)), cache.path())
}

/// All of a release but the inodes and times of its files, which a repair changes.
fn contents(release: &Release) -> Vec<(Tool, &Path, u64, &str, u32)> {
    let all = release.binaries.iter().map(|(tool, binary)| {
        (
            *tool,
            binary.path.as_path(),
            binary.size,
            binary.sha256.as_str(),
            binary.examined.unwrap().cksum,
        )
    });
    all.collect()
}

#[test]
fn runs_at_once_download_once_and_damage_is_repaired() {
    let (web, cache) = (published(), TempDir::new().unwrap());
    let request = from_web(&web, &cache);
    let releases = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| get(&request).unwrap())).map(|run| run.join().unwrap())
    });
    assert!(releases.iter().all(|release| *release == releases[0]));
    assert!(releases[0].binaries.keys().eq(&[Tool::Etcd, Tool::Etcdctl]));
    assert_eq!(web.seen(NAME), 1);

    let etcd = &releases[0].binaries[&Tool::Etcd].path;
    fs::write(etcd, [ELF, b"!"].concat()).unwrap();
    let left_by_a_kill = format!("{}.partial", etcd.parent().unwrap().display());
    fs::create_dir_all(Path::new(&left_by_a_kill).join("etcd")).unwrap();
    let last = Cell::new((0, None));
    let repaired = fetch(&request, &|done, total| last.set((done, total))).unwrap();
    assert_eq!(contents(&repaired), contents(&releases[0]));
    let size = tarball().len() as u64;
    assert_eq!((last.get(), fs::read(etcd).unwrap()), ((size, Some(size)), ELF.to_vec()));

    fs::remove_file(etcd.with_file_name("etcdctl")).unwrap();
    assert_eq!(contents(&get(&request).unwrap()), contents(&releases[0]));
    assert_eq!(web.seen(NAME), 3);
}

#[test]
fn a_download_needs_a_sum_that_agrees() {
    let (web, cache) = (published(), TempDir::new().unwrap());
    let request = from_web(&web, &cache);
    let pinned = |pin: String| get(&Request { sha256: Some(pin), ..request.clone() });
    web.serve("/v3.5.30/SHA256SUMS", format!("{}  {NAME}\n", sum(b"")).as_bytes());
    let error = get(&request).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("but SHA256SUMS says"), "{error}");
    web.serve("/v3.5.30/SHA256SUMS", b"<html>");
    assert!(matches!(get(&request), Err(ReleaseError::Unverifiable { .. })));
    web.respond("/v3.5.30/SHA256SUMS", "404 Not Found", b"");
    assert!(get(&request).unwrap_err().hint().contains("sha256: {amd64: HASH}"));

    pinned(sum(&tarball()).to_uppercase()).unwrap();
    assert!(pinned(sum(b"")).unwrap_err().to_string().contains("but the pin says"));
    assert!(matches!(pinned("../x".into()), Err(ReleaseError::BadPin(_))));
}

#[test]
fn network_trouble_is_not_bad_input() {
    let (web, cache) = (published(), TempDir::new().unwrap());
    for (head, is_bad_input) in [
        ("404 Not Found", true),
        ("503 Busy", false),
        ("429 Slow Down", false),
        ("200 OK\r\nContent-Length: 9999", false),
    ] {
        web.respond(&format!("/v3.5.30/{NAME}"), head, b"short");
        assert_eq!(
            get(&from_web(&web, &cache)).unwrap_err().is_bad_input(),
            is_bad_input,
            "{head}"
        );
    }
    web.serve("/moved", &tarball());
    web.respond(&format!("/v3.5.30/{NAME}"), "302 Found\r\nLocation: /moved", b"");
    get(&from_web(&web, &cache)).unwrap();
}

#[test]
fn credentials_reach_the_server_and_no_message() {
    let (web, cache) = (Web::start(), TempDir::new().unwrap());
    let host = web.address;
    for url in [
        format!("http://me:s3cret%21@{host}/{NAME}?token=s3cret"),
        format!("ftp://me:s3cret@{host}/{NAME}"),
        format!("http://localhost:s3cret/x@{host}/{NAME}"),
        format!("http://localhost:1/s3cret@{host}/{NAME}"),
        format!("http://localhost:s3cret?x@{host}/{NAME}"),
        format!("http://{host}/a b?token=x@s3cret"),
    ] {
        let request = request(Source::Url(url), cache.path());
        let error = get(&request).unwrap_err();
        let shown = format!("{error} {error:?} {} {request:?}", error.hint());
        assert!(error.is_bad_input() && !shown.contains("s3cret"), "{shown}");
    }
    assert_eq!((web.seen("Basic bWU6czNjcmV0IQ=="), web.seen("SHA256SUMS?token=s3cret")), (1, 1));
}

#[test]
fn a_local_tarball_is_checked_and_nothing_escapes_it() {
    let dir = TempDir::new().unwrap();
    let (path, cache) = (dir.path().join(NAME), dir.path().join("cache"));
    let request = request(Source::Path(path.clone()), &cache);
    assert!(matches!(get(&request), Err(ReleaseError::Unreadable { .. })));
    let (file, whole) = (EntryType::Regular, tarball());
    for (bytes, problem) in [
        (b"<html>a login page</html>".to_vec(), "is not a release tarball"),
        (whole[..whole.len() - 4].to_vec(), "is not a release tarball"),
        (archive(&[("../etcd", file, ELF), ("/etcd", file, ELF)]), "has no file named etcd"),
        (archive(&[("top/etcd", EntryType::Symlink, b"")]), "has no file named etcd"),
        (archive(&[("a/etcd", file, ELF), ("b/etcd", file, ELF)]), "holds etcd twice"),
        (archive(&[("etcd", file, b"#!/bin/sh\necho 3.5.30")]), "is not a Linux executable"),
        (archive(&[("etcd", file, ELF), ("etcdutl", file, &ELF[..20])]), "is not version 3.5.30"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = get(&request).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(problem), "{error}");
    }
    let left = fs::read_dir(cache.join("releases")).unwrap().map(|entry| entry.unwrap().path());
    assert!(left.into_iter().all(|path| path.extension().is_some_and(|end| end == "lock")));

    fs::write(&path, whole).unwrap();
    let release = get(&request).unwrap();
    assert_eq!(release.binaries[&Tool::Etcd].sha256, sum(ELF));
    let pinned = get(&Request { sha256: Some(sum(b"")), ..request.clone() });
    assert!(matches!(pinned, Err(ReleaseError::Checksum { .. })));
    assert_eq!(
        get(&Request { source: Source::Path(dir.path().into()), ..request }).unwrap(),
        release
    );
}

/// A process cannot safely change its own environment, so this test runs itself again.
#[test]
fn the_environment_names_the_mirror_the_proxy_and_the_cache() {
    const INNER: &str = "PROVISION_TEST_INNER";
    if env::var_os(INNER).is_some() {
        let request = request(Source::Upstream, &default_cache());
        get(&request).unwrap();
        // The mirror vouches for its own file, which is not the one that upstream made.
        let forged = get(&Request { version: Version::new(3, 6, 14), ..request }).unwrap_err();
        assert!(forged.to_string().contains("built into this program"), "{forged}");
        return;
    }
    let (web, cache) = (published(), TempDir::new().unwrap());
    let known = "etcd-v3.6.14-linux-amd64.tar.gz";
    web.serve(&format!("/v3.6.14/{known}"), &tarball());
    web.serve("/v3.6.14/SHA256SUMS", format!("{}  {known}\n", sum(&tarball())).as_bytes());
    let run = |cache: &TempDir, variables: &[(&str, &str)]| {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "the_environment_names_the_mirror_the_proxy_and_the_cache"])
            .env_clear()
            .env(INNER, "1")
            .env("ETCDCTL_PROVISION_MIRROR", "http://mirror.invalid/")
            .envs(variables.iter().copied())
            .env("XDG_CACHE_HOME", cache.path())
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let (http, socks) = (format!("http://{}", web.address), format!("socks5h://{}", web.address));
    let others =
        [("ALL_PROXY", socks.as_str()), ("HTTPS_PROXY", "no proxy"), ("NO_PROXY", "ror.invalid")];
    let (passed, said) = run(&cache, &[&others[..], &[("http_proxy", &http)]].concat());
    assert!(passed, "{said}");
    assert_eq!((web.seen("CONNECT mirror.invalid:80"), web.seen(NAME)), (3, 1));
    assert!(cache.path().join("etcdctl-provision/releases").is_dir());

    let (passed, said) = run(&TempDir::new().unwrap(), &others);
    assert!(passed, "{said}");
    assert_eq!((web.seen("CONNECT"), web.seen("SOCKS mirror.invalid")), (3, 3));
    let (passed, said) =
        run(&TempDir::new().unwrap(), &[("all_proxy", "gopher://me:hush@127.0.0.1")]);
    assert!(!passed && said.contains("BadProxy") && !said.contains("hush"), "{said}");
}
