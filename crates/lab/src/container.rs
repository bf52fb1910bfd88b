//! A host from one power-on to the next, with any reboots that it asks for.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use crate::cgroup::Cgroup;
use crate::lab::Shared;
use crate::process::{nsenter, script};
use crate::wait_until;

/// Generous, because many labs may boot at once on a small machine.
pub(crate) const BOOT_DEADLINE: Duration = Duration::from_secs(120);

pub(crate) struct Container {
    nspawn: Child,
    cgroup: Cgroup,
}

impl Container {
    /// Returns once systemd runs. What `systemd-nspawn` prints goes to `log`.
    pub fn start(
        lab: &Shared,
        name: &str,
        root: &Path,
        cgroup: Cgroup,
        log: &Path,
    ) -> Result<Self> {
        // The groups of an earlier boot would look like running units to the new systemd.
        cgroup.remove()?;
        cgroup.create()?;
        let mut nspawn = lab
            .hub
            .enter()
            .args(script(include_str!("scripts/boot.sh")))
            .arg(name)
            .arg(root)
            .arg(lab.system.needs_cgroup_v2().to_string())
            .args(cgroup.dirs())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(log)?)
            .process_group(0)
            .spawn()?;
        wait_until("systemd to start", BOOT_DEADLINE, || {
            ensure!(
                nspawn.try_wait()?.is_none(),
                "the container ended: {}",
                fs::read_to_string(log)?
            );
            Ok(cgroup.init())
        })?;
        Ok(Self { nspawn, cgroup })
    }

    /// False once the host has shut itself down.
    pub fn is_running(&mut self) -> bool {
        matches!(self.nspawn.try_wait(), Ok(None))
    }

    /// Runs the arguments that follow as root inside the container, unless that is between two boots.
    pub fn enter(&self) -> Option<Command> {
        let mut command = nsenter();
        command.env("HOME", "/root").arg(format!("--target={}", self.cgroup.init()?));
        command.args([
            "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd", "--",
        ]);
        Some(command)
    }

    /// Kills every process at once, and returns when they are gone.
    pub fn kill(mut self) -> Result<()> {
        wait_until("the container to end", BOOT_DEADLINE, || {
            let init = self.cgroup.init().and_then(|init| Pid::from_raw(init.try_into().ok()?));
            match init.map(|init| kill_process(init, Signal::KILL)) {
                None | Some(Ok(()) | Err(Errno::SRCH)) => Ok((!self.is_running()).then_some(())),
                Some(Err(error)) => Err(error).context("cannot kill init"),
            }
        })
    }
}
