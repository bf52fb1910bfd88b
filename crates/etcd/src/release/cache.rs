//! Unpacked releases, one folder each.
//!
//! A folder is filled under another name and renamed, with a list of its hashes that is checked at
//! every use. That check also catches what a power loss tore, so nothing needs syncing.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::download::DOWNLOAD_DEADLINE;
use super::{Release, ReleaseError, Request, Result, binary};

const MANIFEST: &str = "SHA256SUMS";

pub(super) struct CacheSlot<'a> {
    request: &'a Request,
    parent: PathBuf,
    name: String,
}

impl<'a> CacheSlot<'a> {
    /// `key` is a SHA-256 in hex that tells one source of a version from another.
    pub fn new(request: &'a Request, key: &str) -> Self {
        let name = format!("etcd-v{}-{}-{key}", request.version, request.arch);
        Self { request, parent: request.cache.join("releases"), name }
    }

    /// `fill` puts the tools into an empty folder. Of several runs at once, only one calls it.
    pub fn get_or_fill(
        &self,
        origin: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Release> {
        if let Some(release) = self.intact() {
            return Ok(release);
        }
        fs::create_dir_all(&self.parent).map_err(ReleaseError::cache(&self.parent))?;
        let _lock = self.lock()?;
        if let Some(release) = self.intact() {
            return Ok(release);
        }

        let (dir, staging) = (self.path(""), self.path(".partial"));
        remove(&staging)?;
        // This removes the folder again when filling it fails.
        let staged = tempfile::Builder::new()
            .prefix(&format!("{}.partial", self.name))
            .rand_bytes(0)
            .tempdir_in(&self.parent)
            .map_err(ReleaseError::cache(&staging))?;
        fill(staged.path())?;
        let mut release = binary::examine(staged.path(), self.request, origin)?;
        fs::write(staging.join(MANIFEST), manifest(&release))
            .map_err(ReleaseError::cache(&staging))?;
        remove(&dir)?;
        fs::rename(staged.keep(), &dir).map_err(ReleaseError::cache(&dir))?;
        for (tool, binary) in &mut release.binaries {
            binary.path = dir.join(tool.name());
        }
        Ok(release)
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.parent.join(format!("{}{suffix}", self.name))
    }

    fn intact(&self) -> Option<Release> {
        let dir = self.path("");
        let expected = provision_files::read_stored(&dir.join(MANIFEST)).ok()?;
        let release = binary::examine(&dir, self.request, &self.name).ok()?;
        (manifest(&release) == expected).then_some(release)
    }

    /// The lock ends with the returned file or with the process, however that dies.
    fn lock(&self) -> Result<File> {
        let path = self.path(".lock");
        let file = File::create(&path).map_err(ReleaseError::cache(&path))?;
        let deadline = Instant::now() + DOWNLOAD_DEADLINE;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(ReleaseError::Cache { path, cause }),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    return Err(ReleaseError::Busy(path));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

fn manifest(release: &Release) -> String {
    release.binaries.iter().map(|(tool, binary)| format!("{}  {tool}\n", binary.sha256)).collect()
}

fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(ReleaseError::cache(path)(cause))
        }
        _ => Ok(()),
    }
}
