//! The namespaces that hold a lab: its bridge, its mounts and its containers.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::network::{HUB_ADDRESS, with_prefix};
use crate::process::{PATH, nsenter, script};

/// Lives until the pipe to its first process closes, which also happens when we are killed.
pub(crate) struct Hub {
    holder: Child,
}

impl Hub {
    pub fn start() -> Result<Self> {
        let mut holder = Command::new("unshare")
            .env_clear()
            .env("PATH", PATH)
            .args(["--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"])
            .args(script(include_str!("scripts/hub.sh")))
            .arg(with_prefix(HUB_ADDRESS))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Ctrl-C is meant for us; the lab follows when we end.
            .process_group(0)
            .spawn()
            .context("cannot run unshare")?;
        let mut greeting = String::new();
        BufReader::new(holder.stdout.take().context("the hub has no output")?)
            .read_line(&mut greeting)?;
        if greeting != "ready\n" {
            let complaint = holder.wait_with_output()?.stderr;
            bail!("cannot make the lab's namespaces: {}", String::from_utf8_lossy(&complaint));
        }
        Ok(Self { holder })
    }

    /// Runs the arguments that follow in all of the hub's namespaces, as a child of `nsenter`.
    pub fn enter(&self) -> Command {
        let mut command = nsenter();
        command
            .arg(format!("--mount={}", self.namespace("mnt")))
            .arg(format!("--net={}", self.namespace("net")))
            .arg(format!("--pid={}", self.namespace("pid_for_children")))
            .arg("--");
        command
    }

    /// Runs the arguments that follow on the hub's network, in place of `nsenter`.
    pub fn enter_network(&self) -> Command {
        let mut command = nsenter();
        command.arg(format!("--net={}", self.namespace("net"))).arg("--");
        command
    }

    /// Runs `work` on a thread whose sockets are on the hub's network.
    pub fn on_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        on_network(self.namespace("net").as_ref(), work)
    }

    /// Where we find what the hub's own mounts have at the absolute `path`.
    pub fn outside(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), path.display()).into()
    }

    fn namespace(&self, kind: &str) -> String {
        format!("/proc/{}/ns/{kind}", self.holder.id())
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        if let Err(error) = self.holder.wait() {
            eprintln!("lab: cannot wait for the hub to end: {error}");
        }
    }
}

/// Runs `work` on a thread that has entered the network namespace at `path`.
pub(crate) fn on_network<T: Send>(path: &Path, work: impl FnOnce() -> T + Send) -> Result<T> {
    let namespace = File::open(path)?;
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            enter_network(&namespace).context("cannot enter a network namespace")?;
            Ok(work())
        });
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(target_os = "linux")]
fn enter_network(namespace: &File) -> Result<()> {
    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
    let namespace = std::os::fd::AsFd::as_fd(namespace);
    Ok(move_into_link_name_space(namespace, Some(LinkNameSpaceType::Network))?)
}

/// `cargo xtask dist` has to build on macOS too.
#[cfg(not(target_os = "linux"))]
fn enter_network(_: &File) -> Result<()> {
    bail!("the lab needs Linux")
}
