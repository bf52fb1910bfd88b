//! Plans `reset` of an adoption that has adopted no member: the cluster is not ours yet, so
//! only our own files go.

use crate::safety::PlanContext;
use crate::state::{Inputs, Intent, OwnedResource, layout, undo_order};
use crate::step::{Action, Plan, Reason, Refusal};

/// `None` unless that is how the hosts stand.
pub(crate) fn plan(inputs: Inputs) -> Option<Result<Plan, Refusal>> {
    let Some(Intent::Adopt { files_by_member }) = &inputs.seen.record()?.intent else {
        return None;
    };
    let (what, command) = Intent::Adopt { files_by_member: files_by_member.clone() }.describe();
    if inputs.seen.seen().any(|(_, host)| super::is_taken(host)) {
        return None;
    }
    let cluster = inputs.cluster;
    let is_theirs = |resource: &OwnedResource| {
        let path = match resource {
            OwnedResource::Data { path, .. } => {
                return files_by_member.values().any(|files| files.folders.contains_key(path));
            }
            OwnedResource::Unit { name, .. } if *name == layout::unit_name(cluster) => return true,
            OwnedResource::Unit { name, .. } => {
                let mut timers =
                    files_by_member.values().flat_map(|existing_files| &existing_files.timers);
                let stem = |name: &str| name.rsplit_once('.').map(|(stem, _)| stem.to_owned());
                return timers.any(|timer| stem(&timer.name) == stem(name));
            }
            OwnedResource::File { path, .. } => path,
            _ => return false,
        };
        files_by_member.values().any(|existing_files| existing_files.files.contains(path))
    };
    Some(PlanContext::for_removal(inputs).and_then(|context| {
        let mut builder = context.builder();
        for (id, host) in inputs.seen.seen() {
            let Some(record) = &host.record else { continue };
            // Its old unit may be set aside, and only the record knows how to put that back.
            if host.current.is_some() || !host.status.is_running() {
                return Err(Refusal::Unfinished { what, command });
            }
            let ours = record.owned.iter().filter(|owned| !is_theirs(&owned.resource));
            builder.on(id, Action::Withdraw(undo_order(ours)), Reason::AdoptionUndone);
        }
        builder.warn("no member was adopted, so the old cluster and its data stay as they are");
        Ok(builder.plan)
    }))
}

/// Any other reset stops only our unit, and would delete the data from under a container.
pub(crate) fn require_no_container(inputs: Inputs) -> Result<(), Refusal> {
    let intent = inputs.seen.record().and_then(|record| record.intent.as_ref());
    let Some(intent @ Intent::Adopt { files_by_member }) = intent else { return Ok(()) };
    let has_containers = files_by_member.values().any(|files| files.container.is_some());
    let (what, command) = intent.describe();
    match has_containers && inputs.seen.seen().any(|(_, host)| !super::is_taken(host)) {
        true => Err(Refusal::Unfinished { what, command }),
        false => Ok(()),
    }
}
