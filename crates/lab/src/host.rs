//! A host: its power switch, its disk and a root shell.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};

use crate::cache::Cache;
use crate::container::{BOOT_DEADLINE, Container};
use crate::files::{self, FileState, Stamped};
use crate::lab::{Shared, generate_key};
use crate::network::host_address;
use crate::process::{Run, script, stdout_of};
use crate::wait_until;

const WRITE: &str = r#"umask 022 && mkdir -p -- "$(dirname -- "$1")" && cat >"$1""#;

/// A Debian machine with systemd and sshd, where `root` and `ops` accept the lab's key.
///
/// Paths on the host are absolute. The methods for files also work while it is off.
pub struct Host {
    pub(crate) shared: Arc<Shared>,
    name: String,
    address: Ipv4Addr,
    container: Mutex<Option<Container>>,
}

impl Host {
    pub(crate) fn boot(shared: Arc<Shared>, index: usize) -> Result<Self> {
        let host = Self {
            shared,
            name: format!("host{index}"),
            address: host_address(index)?,
            container: Mutex::new(None),
        };
        generate_key(&host.key_file())?;
        host.plug_in()?;
        host.reinstall()?;
        Ok(host)
    }

    /// The host name: `host0` for the first.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The address that the host began with: 198.18.0.11 for the first.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// Runs a script with `sh -e` as root, without SSH. Returns its output, untrimmed.
    pub fn sh(&self, script: &str) -> Result<String> {
        let stdout = stdout_of(self.try_sh(script)?)
            .with_context(|| format!("`{script}` failed on {}", self.name))?;
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }

    /// Like [`Host::sh`], but a script that fails is no error.
    pub fn try_sh(&self, script: &str) -> Result<Output> {
        let mut shell = self.enter().with_context(|| format!("{} is off", self.name))?;
        Ok(shell.args(["sh", "-ec", script]).output()?)
    }

    /// Writes a file, and makes the folders above it. A file that exists keeps its owner and mode.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = path.as_ref();
        let result = self.on_disk(WRITE, path).feed(bytes.as_ref())?.run();
        result.map(drop).with_context(|| self.cannot("write", path))
    }

    /// Copies a file of this machine, with its mode, to the file `to`.
    pub fn copy_in(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        let (from, to) = (from.as_ref(), to.as_ref());
        let file = File::open(from).with_context(|| format!("cannot open {}", from.display()))?;
        let mode = file.metadata()?.permissions().mode() & 0o7777;
        let result =
            self.on_disk(&format!(r#"{WRITE} && chmod {mode:o} "$1""#), to).stdin(file).run();
        result.map(drop).with_context(|| self.cannot("write", to))
    }

    /// The content of a file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref();
        self.on_disk(r#"cat -- "$1""#, path).run().with_context(|| self.cannot("read", path))
    }

    /// Whether anything is at `path`, be it a dangling link.
    pub fn exists(&self, path: impl AsRef<Path>) -> Result<bool> {
        let path = path.as_ref();
        let answer =
            self.on_disk(r#"if [ -e "$1" ] || [ -L "$1" ]; then echo yes; fi"#, path).run();
        Ok(!answer.with_context(|| self.cannot("look for", path))?.is_empty())
    }

    /// Deletes a file or a whole folder, which must exist.
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let result = self.on_disk(r#"rm -r -- "$1""#, path).run();
        result.map(drop).with_context(|| self.cannot("remove", path))
    }

    /// Gives this one host `/usr/bin/python3`, for a tool that cannot do without.
    pub fn add_python(&self) -> Result<()> {
        let copy =
            r#"tar -cC "$1" usr lib | tar -xC "$2" --skip-old-files --keep-directory-symlink"#;
        let mut shell = self.shared.hub.enter();
        shell
            .args(script(copy))
            .arg(Cache::get()?.python()?)
            .arg(self.disk().join("root"))
            .run()?;
        self.sh("python3 -c 'import json'").map(drop)
    }

    /// Mounts `size` bytes at `path`. Like a volume that `fstab` lacks, it is gone after a power cycle.
    pub fn mount_tmpfs(&self, path: impl AsRef<Path>, size: u64) -> Result<()> {
        let path = path.as_ref();
        let mount = r#"mkdir -p -- "$1" && mount -t tmpfs -o "size=$2,mode=755" volume "$1""#;
        let mut shell = self.enter().with_context(|| format!("{} is off", self.name))?;
        let result = shell.args(script(mount)).arg(path).arg(size.to_string()).run();
        result.map(drop).with_context(|| self.cannot("mount", path))
    }

    /// How the root file system differs from a fresh host's, logs and volatile state aside.
    ///
    /// It is read from outside, so what is in a mount on the host is not seen.
    pub fn files(&self) -> Result<BTreeMap<PathBuf, FileState>> {
        files::differences(&self.shared.hub.outside(&self.disk()))
    }

    /// Everything that was ever written, even with what it held before. Two results are equal
    /// only if nothing was written, created or deleted in between.
    pub fn stamped_files(&self) -> Result<BTreeMap<PathBuf, Stamped>> {
        files::stamps(&self.shared.hub.outside(&self.disk()))
    }

    /// What may yet write to the disk without being asked, a line for each: a unit or an etcd
    /// that is starting, or what an SSH client has left running. Nothing, if the host is off.
    pub fn busy_with(&self) -> Result<String> {
        if self.enter().is_none() {
            return Ok(String::new());
        }
        self.sh(include_str!("scripts/busy.sh"))
    }

    /// Waits until the host is [`busy_with`](Host::busy_with) nothing.
    pub fn await_rest(&self) -> Result<()> {
        let mut work = String::new();
        wait_until(&format!("{} to come to rest", self.name), BOOT_DEADLINE, || {
            work = self.busy_with()?;
            Ok(work.is_empty().then_some(()))
        })
        .with_context(|| format!("{} was last busy with:\n{work}", self.name))
    }

    /// Cuts the power: no process gets to act, and no peer hears of it. Files stay.
    pub fn power_off(&self) -> Result<()> {
        self.link_down()?;
        self.container().take().map_or(Ok(()), Container::kill)
    }

    /// Boots the host unless it runs, and returns once sshd answers.
    pub fn power_on(&self) -> Result<()> {
        self.link_up()?;
        let mut container = self.container();
        if !container.as_mut().is_some_and(Container::is_running) {
            let cgroup = self.shared.scratch.cgroup()?.child(&self.name);
            let log = self.key_file().with_extension("log");
            let root = self.disk().join("root");
            *container = Some(
                Container::start(&self.shared, &self.name, &root, cgroup, &log)
                    .with_context(|| format!("cannot boot {}", self.name))?,
            );
        }
        drop(container);
        wait_until(&format!("sshd on {}", self.name), BOOT_DEADLINE, || {
            ensure!(
                self.container().as_mut().is_some_and(Container::is_running),
                "the host went off"
            );
            Ok(self.sshd_answers()?.then_some(()))
        })
    }

    /// Boots the host from a fresh disk with a new machine ID. Addresses and host key stay.
    pub fn reinstall(&self) -> Result<()> {
        self.power_off()?;
        let mut install = self.shared.hub.enter();
        install.args(script(include_str!("scripts/install.sh"))).arg(&self.name);
        install.args([&self.disk(), &self.shared.image, &self.key_file()]);
        install.arg(self.shared.key().with_extension("pub"));
        install.run().with_context(|| format!("cannot make the disk of {}", self.name))?;
        self.power_on()
    }

    pub(crate) fn key_file(&self) -> PathBuf {
        self.shared.scratch.dir().join(&self.name)
    }

    /// The folder of the overlay's layers, among the hub's mounts.
    fn disk(&self) -> PathBuf {
        Path::new("/run/lab").join(&self.name)
    }

    fn container(&self) -> MutexGuard<'_, Option<Container>> {
        self.container.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self) -> Option<Command> {
        let mut guard = self.container();
        let container = guard.as_mut()?;
        container.is_running().then(|| container.enter())?
    }

    /// A script about the file `$1`, run in the container or, if that is off, in its root folder.
    fn on_disk(&self, text: &str, path: &Path) -> Command {
        let mut command = self.enter().unwrap_or_else(|| {
            let mut chroot = self.shared.hub.enter();
            chroot.arg("chroot").arg(self.disk().join("root"));
            chroot
        });
        command.args(script(text)).arg(path);
        command
    }

    fn cannot(&self, verb: &str, path: &Path) -> String {
        format!("cannot {verb} {} on {}", path.display(), self.name)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.container().take().map(Container::kill) {
            eprintln!("lab: cannot stop {}: {error:#}", self.name);
        }
    }
}
