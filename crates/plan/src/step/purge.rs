//! What the steps of `reset --purge` do.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::HostPath;

/// One thing that `reset --purge` does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purge {
    Stop(Stop),
    /// Copies the database file in this data directory to the controller.
    Save(HostPath),
    /// Copies those of these files that are small to the controller.
    SaveFiles(BTreeSet<HostPath>),
    Remove(Removal),
    Disable(Edit),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stop {
    /// These are disabled too.
    pub units: BTreeSet<String>,
    /// The runtime and the ID of each.
    pub containers: Vec<(&'static str, String)>,
    /// The ID of each, and the tick at which it started.
    pub processes: Vec<(u32, u64)>,
    /// Noted on the host with the units, for a run that has to finish this one.
    pub data: BTreeSet<HostPath>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Removal {
    /// etcd's files in each go, and then the directory if that was all.
    pub data: BTreeSet<HostPath>,
    pub files: BTreeSet<HostPath>,
    pub unit_files: BTreeSet<HostPath>,
    pub units: BTreeSet<String>,
    /// Removed only while empty.
    pub folders: BTreeSet<HostPath>,
}

/// Turns lines of a file into comments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub file: HostPath,
    /// Of the text that the line numbers refer to.
    pub sha256: String,
    /// Each with the command that takes its place, so that no block is left empty.
    pub lines: BTreeMap<usize, &'static str>,
    /// The shell that has to accept the result.
    pub checker: Option<&'static str>,
}

impl Edit {
    /// Shells and cron pass over a name that ends in a tilde.
    pub fn backup(&self) -> String {
        format!("{}.before-purge~", self.file)
    }
}

impl Purge {
    pub fn details(&self) -> Vec<String> {
        match self {
            Self::Stop(stop) => {
                let units = stop.units.iter().map(|unit| format!("stop and disable {unit}"));
                let containers =
                    stop.containers.iter().map(|(_, id)| format!("remove container {id:.12}"));
                let processes = stop.processes.iter().map(|(pid, _)| format!("stop process {pid}"));
                units.chain(containers).chain(processes).collect()
            }
            Self::Save(dir) => vec![format!("copy the database in {dir}")],
            Self::SaveFiles(_) => {
                vec!["copy each file of up to 1 MiB that is to be removed".into()]
            }
            Self::Remove(removal) => {
                let data = removal.data.iter().map(|dir| format!("delete the data in {dir}"));
                let files = removal
                    .files
                    .iter()
                    .chain(&removal.unit_files)
                    .map(|path| format!("remove {path}"));
                let folders =
                    removal.folders.iter().rev().map(|path| format!("remove {path}, if empty"));
                data.chain(files).chain(folders).collect()
            }
            Self::Disable(edit) => {
                let lines =
                    edit.lines.keys().map(|line| format!("comment out {}:{line}", edit.file));
                lines.chain([format!("keep the original as {}", edit.backup())]).collect()
            }
        }
    }
}
