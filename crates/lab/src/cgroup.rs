//! Control groups. Hosts that shared one would manage each other's units.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::wait_until;

/// Where systemd tracks processes: the first under cgroup v2, the other two under v1 and hybrid.
const HIERARCHIES: [&str; 3] =
    ["/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"];

/// A group of the same name in each of those hierarchies.
pub(crate) struct Cgroup {
    dirs: Vec<PathBuf>,
}

impl Cgroup {
    pub fn of_lab(id: &str) -> Result<Self> {
        let dirs: Vec<_> = HIERARCHIES
            .iter()
            .map(Path::new)
            .filter(|hierarchy| hierarchy.join("cgroup.procs").exists())
            .map(|hierarchy| hierarchy.join(format!("etcdctl-provision-lab-{id}")))
            .collect();
        ensure!(!dirs.is_empty(), "no cgroup hierarchy for systemd is mounted in /sys/fs/cgroup");
        Ok(Self { dirs })
    }

    pub fn child(&self, name: &str) -> Self {
        Self { dirs: self.dirs.iter().map(|dir| dir.join(name)).collect() }
    }

    pub fn dirs(&self) -> &[PathBuf] {
        &self.dirs
    }

    pub fn create(&self) -> Result<()> {
        self.dirs.iter().try_for_each(|dir| {
            fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
        })
    }

    /// The container's first process, once its systemd has settled in `init.scope`.
    pub fn init(&self) -> Option<u32> {
        self.dirs.iter().find_map(|dir| {
            let pids = fs::read_to_string(dir.join("payload/init.scope/cgroup.procs")).ok()?;
            pids.lines().filter_map(|pid| pid.parse().ok()).find(|&pid| is_init(pid))
        })
    }

    /// Removes the group and those below it, waiting for dying processes to leave.
    pub fn remove(&self) -> Result<()> {
        self.dirs.iter().try_for_each(|dir| {
            let what = format!("{} to empty", dir.display());
            wait_until(&what, Duration::from_secs(60), || match remove_tree(dir) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(None),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    Ok((!dir.exists()).then_some(()))
                }
                result => Ok(Some(result?)),
            })
        })
    }
}

/// Whether the process has the number 1 in its own PID namespace.
fn is_init(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| {
        status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
    })
}

/// A group's files cannot be deleted; they go with its folder.
fn remove_tree(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(dir)
}
