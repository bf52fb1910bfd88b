//! Snapshots on the controller, each with a manifest beside it.

use std::path::{Path, PathBuf};

use provision_inventory::Cluster;
use provision_plan::state::{Code, sha256, timestamp};
use provision_store::{Lineage, Mark, Store};

use tempfile::NamedTempFile;

use super::local;
use crate::{Failure, clock};

pub use provision_store::{MANIFEST_FORMAT, Manifest};

#[derive(Debug, Clone)]
pub struct Saved {
    pub path: PathBuf,
    pub manifest: Manifest,
}

pub fn default_folder(cluster: &Cluster) -> PathBuf {
    cluster.folder.join("backups").join(cluster.name.as_str())
}

pub(crate) fn store(cluster: &Cluster) -> Result<Store, Failure> {
    let settings = cluster.store.as_ref().ok_or_else(|| {
        Failure::bad_input(
            "this needs a backup store, and the inventory has no `backup.store`",
            "add one; `backup --list` shows the snapshots that are files",
        )
    })?;
    Ok(Store::open(settings, &cluster.name)?)
}

/// Sends a proven snapshot to the store, and returns its URL.
pub(crate) async fn put(
    store: &Store,
    lineage: Lineage,
    path: &Path,
    manifest: &Manifest,
    time: i64,
) -> Result<String, Failure> {
    let file = std::fs::File::open(path).map_err(|cause| Failure::local("read", path, &cause))?;
    let at = Mark { revision: manifest.revision.unwrap_or_default(), time };
    Ok(store.put_snapshot(lineage, at, file, manifest).await?)
}

/// Where changes wait on this machine until the store has them.
pub(crate) fn outbox(store: &Store) -> Result<Store, Failure> {
    let folder =
        provision_etcd::release::default_cache().join("outbox").join(sha256(store.url("")));
    Ok(store.in_cache(folder)?)
}

pub fn manifest_path(snapshot: &Path) -> PathBuf {
    let mut name = snapshot.as_os_str().to_owned();
    name.push(".json");
    name.into()
}

/// An unused name in `folder`, which is kept out of git: a snapshot holds every secret in etcd.
pub fn new_path(cluster: &Cluster, folder: &Path, occasion: &str) -> Result<PathBuf, Failure> {
    let ignore = folder.join(".gitignore");
    if !ignore.exists() {
        local::write(&ignore, b"*.db\n*.db.json\n*.damaged\n.partial-*\n", 0o644)?;
    }
    let stem = format!("{}-{}-{occasion}", cluster.name, timestamp::compact(clock::now()));
    let mut path = folder.join(format!("{stem}.db"));
    for repeat in 2.. {
        if !path.exists() {
            break;
        }
        path = folder.join(format!("{stem}-{repeat}.db"));
    }
    Ok(path)
}

/// Refuses unless `folder`, or the nearest one above it that exists, has room for this much.
pub(crate) fn require_room(folder: &Path, bytes: u64) -> Result<(), Failure> {
    let mut places = folder.ancestors().chain([Path::new(".")]);
    let volume = places.find_map(|place| nix::sys::statvfs::statvfs(place).ok());
    let free = volume
        .map(|volume| u128::from(volume.blocks_available()) * u128::from(volume.fragment_size()));
    match free.filter(|free| *free < bytes.into()) {
        None => Ok(()),
        Some(free) => Err(Failure::refused(
            Code::DiskFull,
            format!(
                "{} on this machine has {} MiB free, and the database takes {} MiB",
                folder.display(),
                free >> 20,
                bytes.div_ceil(1 << 20)
            ),
            "make room, or name another place with --backup-dir",
        )),
    }
}

pub fn read_manifest(snapshot: &Path) -> Result<Option<Manifest>, Failure> {
    let hint = "a manifest is optional: move it away to go on without";
    local::read_json(&manifest_path(snapshot), MANIFEST_FORMAT, hint)
}

pub(crate) fn commit(
    staged: NamedTempFile,
    path: &Path,
    manifest: Manifest,
) -> Result<Saved, Failure> {
    local::commit(staged, path, 0o600)?;
    local::write_json(&manifest_path(path), &manifest, 0o600)?;
    Ok(Saved { path: path.to_owned(), manifest })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_manifest_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = folder.path().join("a.db");
        assert_eq!(read_manifest(&snapshot), Ok(None));
        std::fs::write(manifest_path(&snapshot), r#"{"format": 2}"#).unwrap();
        assert!(read_manifest(&snapshot).unwrap_err().message.contains("a.db.json has format 2"));
    }

    #[test]
    fn a_huge_manifest_is_bad_input() {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = folder.path().join("a.db");
        std::fs::File::create(manifest_path(&snapshot)).unwrap().set_len(3 << 30).unwrap();
        let failure = read_manifest(&snapshot).unwrap_err();
        assert_eq!(failure.kind, crate::Kind::BadInput);
        assert!(failure.message.ends_with("a.db.json: the file is larger than 1 MiB"));
        assert_eq!(failure.hint, "a manifest is optional: move it away to go on without");
    }
}
