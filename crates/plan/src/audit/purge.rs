//! The steps of `reset --purge`.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::HostPath;

use super::Audit;
use crate::action::Action;
use crate::ids::sha256;
use crate::step::{Builder, Consent, Plan};

/// One thing that `reset --purge` does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Purge {
    Stop(Stop),
    /// Copies the database file in this data directory to the controller.
    Save(HostPath),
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

/// All that a purge would do on one host.
#[derive(Debug, Clone, Default)]
pub(super) struct Cleanup {
    pub stop: Stop,
    pub databases: BTreeSet<HostPath>,
    pub removal: Removal,
    pub edits: BTreeMap<HostPath, Edit>,
    /// An earlier purge has left its note.
    pub unfinished: bool,
}

impl Cleanup {
    /// Returns false for a file that did not reach us byte for byte, whose sum we cannot know.
    pub fn disable(
        &mut self,
        file: &HostPath,
        text: &str,
        checker: Option<&'static str>,
        lines: impl IntoIterator<Item = (usize, &'static str)>,
    ) -> bool {
        if text.contains(char::REPLACEMENT_CHARACTER) || text.len() >= 256 << 10 {
            return false;
        }
        let fresh =
            || Edit { file: file.clone(), sha256: sha256(text), lines: BTreeMap::new(), checker };
        self.edits.entry(file.clone()).or_insert_with(fresh).lines.extend(lines);
        true
    }
}

impl Edit {
    /// Shells and cron pass over a name that ends in a tilde.
    pub fn backup(&self) -> String {
        format!("{}.before-purge~", self.file)
    }
}

impl Audit {
    /// Adds to a plan of removal the steps that clear the findings.
    pub fn purge_after(&self, removal: Plan, no_backup: bool) -> Plan {
        let needed: BTreeSet<_> = removal.steps.iter().flat_map(|step| &step.needs).collect();
        let last: Vec<_> = removal
            .steps
            .iter()
            .map(|it| &it.id)
            .filter(|id| !needed.contains(id))
            .cloned()
            .collect();
        let earlier = removal.steps.len();
        let mut builder = Builder::default();
        builder.plan = removal;

        let mut stopped = BTreeSet::new();
        for (id, cleanup) in self.cleanups.iter().filter(|(_, it)| it.stop != Stop::default()) {
            let stop = Stop { data: cleanup.removal.data.clone(), ..cleanup.stop.clone() };
            builder.named(
                id,
                "stop-leftovers",
                Action::Purge(Purge::Stop(stop)),
                "not ours, and dead or in our way",
            );
            stopped.insert(id);
        }
        builder.barrier();
        for (id, cleanup) in self.cleanups.iter().filter(|_| !no_backup) {
            for dir in &cleanup.databases {
                builder.named(
                    id,
                    "save-leftovers",
                    Action::Purge(Purge::Save(dir.clone())),
                    "a last copy, on this machine",
                );
            }
        }
        // Nothing is deleted on any host until every copy is safe.
        builder.barrier();
        for (id, cleanup) in &self.cleanups {
            // A line that calls a file goes first: once the file is gone, it is broken.
            for edit in cleanup.edits.values() {
                builder.named(
                    id,
                    "disable-lines",
                    Action::Purge(Purge::Disable(edit.clone())),
                    "broken or stale",
                );
            }
            if cleanup.removal != Removal::default() || cleanup.unfinished || stopped.contains(id) {
                let action = Action::Purge(Purge::Remove(cleanup.removal.clone()));
                builder.named(id, "remove-leftovers", action, "left by another installation");
            }
        }
        if builder.plan.steps.len() > earlier {
            builder.consent(
                Consent::Delete,
                "what others have left on the hosts is cleared, as listed",
            );
        }
        for step in builder.plan.steps.iter_mut().skip(earlier).filter(|it| it.needs.is_empty()) {
            step.needs.clone_from(&last);
        }
        builder.plan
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
            Self::Remove(removal) => {
                let data = removal.data.iter().map(|dir| format!("delete the data in {dir}"));
                let files = removal
                    .files
                    .iter()
                    .chain(&removal.unit_files)
                    .map(|it| format!("remove {it}"));
                let folders =
                    removal.folders.iter().rev().map(|it| format!("remove {it}, if empty"));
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
