//! The part of a lab that the kernel does not clean up: its folder and its control groups.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cache::lock;
use crate::cgroup::Cgroup;

/// A folder that is locked for as long as its lab lives. One that is not locked is abandoned.
pub(crate) struct Scratch {
    dir: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes a new folder in `labs`, and removes what dead processes left there.
    pub fn claim(labs: &Path) -> Result<Self> {
        // This keeps a sweep away from a folder that has been made but not yet locked.
        let _labs_lock = lock(labs)?;
        for entry in fs::read_dir(labs)? {
            let dir = entry?.path();
            if let Ok(file) = File::open(&dir)
                && file.try_lock().is_ok()
            {
                drop(Self { dir, _lock: file });
            }
        }
        let dir = tempfile::Builder::new().prefix("").tempdir_in(labs)?.keep();
        Ok(Self { _lock: lock(&dir)?, dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn cgroup(&self) -> Result<Cgroup> {
        let id = self.dir.file_name().context("a lab's folder has no name")?;
        Cgroup::of_lab(&id.to_string_lossy())
    }

    fn remove(&self) -> Result<()> {
        // The folder goes last, because a sweep finds the groups through it.
        self.cgroup()?.remove()?;
        if self.dir.exists() {
            fs::remove_dir_all(&self.dir)?;
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("lab: cannot remove {}: {error:#}", self.dir.display());
        }
    }
}
