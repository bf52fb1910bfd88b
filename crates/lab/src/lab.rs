//! A set of hosts around a hub.

use std::ffi::OsStr;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::cache::Cache;
use crate::hub::Hub;
use crate::network::HUB_ADDRESS;
use crate::process::Run;
use crate::scratch::Scratch;
use crate::{Host, System};

/// Hosts on a network of their own, with no route out. Dropping it removes them.
pub struct Lab {
    hosts: Vec<Host>,
    pub(crate) shared: Arc<Shared>,
    dir: PathBuf,
    home: PathBuf,
    key: PathBuf,
    known_hosts: PathBuf,
}

/// What the hosts of a lab share.
pub(crate) struct Shared {
    // Fields are dropped in this order, and control groups can go only after their processes.
    pub hub: Hub,
    pub scratch: Scratch,
    pub system: System,
    pub image: PathBuf,
}

impl Shared {
    pub fn key(&self) -> PathBuf {
        self.scratch.dir().join("id_ed25519")
    }

    pub fn known_hosts(&self) -> PathBuf {
        self.scratch.dir().join("known_hosts")
    }
}

impl Lab {
    /// Boots `count` hosts, and returns once sshd answers on each.
    pub fn boot(count: usize) -> Result<Self> {
        Self::boot_as(System::Debian12, count)
    }

    /// The same for hosts of another system.
    pub fn boot_as(system: System, count: usize) -> Result<Self> {
        let cache = Cache::get()?;
        let image = cache.image(system)?;
        let scratch = Scratch::claim(&cache.labs())?;
        let (dir, home) = (scratch.dir().join("work"), scratch.dir().join("home"));
        fs::create_dir(&dir)?;
        fs::create_dir(&home)?;
        let shared = Arc::new(Shared { hub: Hub::start()?, scratch, system, image });
        generate_key(&shared.key())?;

        let hosts = std::thread::scope(|scope| {
            let shared = &shared;
            let boots: Vec<_> = (0..count)
                .map(|index| scope.spawn(move || Host::boot(shared.clone(), index)))
                .collect();
            boots
                .into_iter()
                .map(|boot| boot.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Result<_>>()
        })?;
        Ok(Self { hosts, dir, home, key: shared.key(), known_hosts: shared.known_hosts(), shared })
    }

    /// The host with this index, counted from 0. Panics if there is none.
    #[track_caller]
    pub fn host(&self, index: usize) -> &Host {
        &self.hosts[index]
    }

    /// All hosts, in order.
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// An empty folder for inventories, in which [`Lab::command`] starts.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The `HOME` of [`Lab::command`]. It is beside [`Lab::dir`], so caches and logs stay out of that.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The private key that `root` and `ops` accept.
    pub fn key(&self) -> &Path {
        &self.key
    }

    /// A `known_hosts` file with every address that a host has had.
    pub fn known_hosts(&self) -> &Path {
        &self.known_hosts
    }

    /// The address at which hosts reach what runs in the hub.
    pub fn hub_address(&self) -> Ipv4Addr {
        HUB_ADDRESS
    }

    /// A program of this machine on the hub's network, with only `PATH`, `LANG`, `HOME` and `USER`
    /// set. The child is the program itself, so a signal reaches it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.shared.hub.enter_network();
        command.arg(program).current_dir(&self.dir).env("HOME", &self.home).env("USER", "root");
        command
    }

    /// Runs `work` on the hub's network. A socket that it returns stays there.
    pub fn in_hub<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        self.shared.hub.on_network(work)
    }
}

/// Writes a private key to `path`, and the public one beside it.
pub(crate) fn generate_key(path: &Path) -> Result<()> {
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(path);
    keygen.run().map(drop).context("cannot make an SSH key")
}
