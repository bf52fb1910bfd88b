//! The steps of `reset --purge`.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::HostPath;

use crate::state::{HostId, sha256};
use crate::step::{Action, Builder, Consent, Edit, Plan, Purge, Reason, Removal, Stop};

/// All that a purge would do on one host.
#[derive(Debug, Clone, Default)]
pub struct Cleanup {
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
        let run_inputs =
            || Edit { file: file.clone(), sha256: sha256(text), lines: BTreeMap::new(), checker };
        self.edits.entry(file.clone()).or_insert_with(run_inputs).lines.extend(lines);
        true
    }
}

/// Adds to a plan of removal the steps that clear the findings.
pub fn append(cleanups: &BTreeMap<HostId, Cleanup>, removal: Plan, no_backup: bool) -> Plan {
    let needed: BTreeSet<_> = removal.steps.iter().flat_map(|step| &step.needs).collect();
    let last: Vec<_> = removal
        .steps
        .iter()
        .map(|step| &step.id)
        .filter(|id| !needed.contains(id))
        .cloned()
        .collect();
    let earlier = removal.steps.len();
    let mut builder = Builder::default();
    builder.plan = removal;

    let mut stopped = BTreeSet::new();
    for (id, cleanup) in cleanups.iter().filter(|(_, cleanup)| cleanup.stop != Stop::default()) {
        let stop = Stop { data: cleanup.removal.data.clone(), ..cleanup.stop.clone() };
        builder.named(
            id,
            "stop-leftovers",
            Action::Purge(Purge::Stop(stop)),
            Reason::ForeignProcess,
        );
        stopped.insert(id);
    }
    builder.barrier();
    for (id, cleanup) in cleanups.iter().filter(|_| !no_backup) {
        for dir in &cleanup.databases {
            builder.named(
                id,
                "save-leftovers",
                Action::Purge(Purge::Save(dir.clone())),
                Reason::LastCopy,
            );
        }
        // A program of which the audit knows nothing may use a certificate or key among them.
        let files = &cleanup.removal.files | &cleanup.removal.unit_files;
        if !files.is_empty() {
            builder.named(
                id,
                "save-files",
                Action::Purge(Purge::SaveFiles(files)),
                Reason::LastCopy,
            );
        }
    }
    // Nothing is deleted on any host until every copy is safe.
    builder.barrier();
    for (id, cleanup) in cleanups {
        // A line that calls a file goes first: once the file is gone, it is broken.
        for edit in cleanup.edits.values() {
            builder.named(
                id,
                "disable-lines",
                Action::Purge(Purge::Disable(edit.clone())),
                Reason::BrokenLines,
            );
        }
        if cleanup.removal != Removal::default() || cleanup.unfinished || stopped.contains(id) {
            let action = Action::Purge(Purge::Remove(cleanup.removal.clone()));
            builder.named(id, "remove-leftovers", action, Reason::Leftover);
        }
    }
    if builder.plan.steps.len() > earlier {
        builder
            .consent(Consent::Delete, "what others have left on the hosts is cleared, as listed");
    }
    for step in builder.plan.steps.iter_mut().skip(earlier).filter(|step| step.needs.is_empty()) {
        step.needs.clone_from(&last);
    }
    builder.plan
}
