//! What every command starts from: the inventory, the terminal, and a way to the hosts.

mod events;
mod operator;
mod output;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use provision_engine::Failure;
use provision_inventory::Cluster;

use crate::flags::Format;
use crate::render;
use crate::terminal::{Interrupt, RunLog, Terminal};
pub use output::Results;

pub struct Context {
    pub file: PathBuf,
    pub format: Format,
    pub terminal: Arc<Terminal>,
    pub interrupt: Interrupt,
    log: Arc<RunLog>,
    slot: Option<FleetSlot>,
}

/// A cluster's place among several. What it would print is kept for the fleet to show.
pub struct FleetSlot {
    cluster: Cluster,
    /// Its inventory in the `--base` of an offline plan.
    base: Option<Cluster>,
    /// All of the run, itself among them.
    fleet: Arc<[Cluster]>,
    /// Its text is printed as it comes, and not kept.
    at_once: bool,
    results: Mutex<Results>,
}

impl FleetSlot {
    pub fn new(
        cluster: Cluster,
        base: Option<Cluster>,
        fleet: Arc<[Cluster]>,
        at_once: bool,
    ) -> Self {
        Self { cluster, base, fleet, at_once, results: Mutex::default() }
    }
}

impl Context {
    pub fn new(file: PathBuf, format: Format, verbose: bool) -> Self {
        let terminal = Arc::new(Terminal::new(verbose));
        Self {
            file,
            format,
            interrupt: Interrupt::listen(terminal.clone()),
            terminal,
            log: Arc::default(),
            slot: None,
        }
    }

    /// The context of one cluster of a fleet.
    pub fn slot(&self, file: &Path, slot: FleetSlot) -> Self {
        Self {
            file: file.to_owned(),
            format: self.format,
            terminal: self.terminal.speaking_for(slot.cluster.name.as_str()).into(),
            interrupt: self.interrupt.clone(),
            log: self.log.clone(),
            slot: Some(slot),
        }
    }

    /// The cluster's name, if it is one of a fleet.
    pub fn fleet_name(&self) -> Option<&str> {
        self.slot.as_ref().map(|slot| slot.cluster.name.as_str())
    }

    pub fn fleet(&self) -> &[Cluster] {
        self.slot.as_ref().map_or(&[], |slot| &slot.fleet)
    }

    pub fn load(&self) -> Result<Cluster, Failure> {
        match &self.slot {
            Some(slot) => Ok(slot.cluster.clone()),
            None => load(&self.file, provision_inventory::Access::Anywhere),
        }
    }

    /// The inventory and its base, read as a stranger's.
    pub fn load_offline(&self, base: Option<&Path>) -> Result<(Cluster, Option<Cluster>), Failure> {
        let load = |file| load(file, provision_inventory::Access::InventoryFolder);
        match &self.slot {
            Some(slot) => Ok((slot.cluster.clone(), slot.base.clone())),
            None => Ok((load(&self.file)?, base.map(load).transpose()?)),
        }
    }

    /// What `--out` or `--plan` means for this cluster. In a fleet they name a folder.
    pub fn plan_file(&self, given: &Path) -> PathBuf {
        self.fleet_name().map_or_else(|| given.into(), |name| given.join(format!("{name}.json")))
    }

    /// What `--backup-dir` means for this cluster. In a fleet each has a folder of its own in it.
    pub fn backup_folder(&self, given: Option<&Path>) -> Option<PathBuf> {
        given.map(|given| self.fleet_name().map_or_else(|| given.into(), |name| given.join(name)))
    }

    /// A path as it would be typed from the working directory.
    pub fn shorten(&self, path: &Path) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).unwrap_or(path).display().to_string()
    }

    pub fn log_path(&self) -> Option<&Path> {
        self.log.path()
    }
}

fn load(file: &Path, access: provision_inventory::Access) -> Result<Cluster, Failure> {
    provision_inventory::load(file, access).map_err(render::failure::of_inventory)
}
