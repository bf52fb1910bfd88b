//! Remembers the binaries that this process has found sound, so that the clusters of a fleet hash
//! a release only once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use provision_spec::{Arch, Version};

use super::{Binary, Release, Request};

static FOLDERS: LazyLock<Mutex<HashMap<Folder, Arc<Mutex<Known>>>>> = LazyLock::new(Mutex::default);

/// What is sound as one version and architecture is not as another.
#[derive(PartialEq, Eq, Hash)]
struct Folder {
    path: PathBuf,
    version: Version,
    arch: Arch,
}

/// The sound binaries of one folder.
#[derive(Default)]
pub(super) struct Known {
    pub binaries: Vec<Binary>,
}

impl Known {
    /// Others who want the same folder wait for `work`, and so profit from it.
    pub fn with<T>(dir: &Path, request: &Request, work: impl FnOnce(&mut Self) -> T) -> T {
        let folder = Folder { path: dir.into(), version: request.version, arch: request.arch };
        let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
        let known = folders.entry(folder).or_default().clone();
        drop(folders);
        work(&mut known.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn recall(&self, path: &Path) -> Option<Binary> {
        self.binaries.iter().find(|binary| binary.path == path && binary.is_untouched()).cloned()
    }

    /// `began` is a time before any of the release was read.
    pub fn remember(&mut self, release: &Release, began: SystemTime) {
        let is_settled = |binary: &&Binary| {
            binary.examined.is_some_and(|examined| examined.stamp.was_settled_at(began))
        };
        self.binaries = release.binaries.values().filter(is_settled).cloned().collect();
    }
}
