//! Plans `reset` of an adoption that has taken over no member: the cluster is not ours yet, so
//! only our own files go.

use crate::safety::context::Survey;
use crate::state::inputs::Inputs;
use crate::state::layout;
use crate::state::record::{Intent, Thing, undo_order};
use crate::step::action::Action;
use crate::step::plan::Plan;
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

/// `None` unless that is how the hosts stand.
pub(crate) fn plan(inputs: Inputs) -> Option<Result<Plan, Refusal>> {
    let Some(Intent::Adopt { estates }) = &inputs.seen.record()?.intent else { return None };
    if inputs.seen.seen().any(|(_, host)| super::is_taken(host)) {
        return None;
    }
    let cluster = inputs.cluster;
    let is_theirs = |thing: &Thing| {
        let path = match thing {
            Thing::Data { .. } => return true,
            Thing::Unit { name, .. } if *name == layout::unit_name(cluster) => return true,
            Thing::Unit { name, .. } => {
                let mut timers = estates.values().flat_map(|estate| &estate.timers);
                let stem = |name: &str| name.rsplit_once('.').map(|(stem, _)| stem.to_owned());
                return timers.any(|timer| stem(&timer.name) == stem(name));
            }
            Thing::File { path, .. } => path,
            _ => return false,
        };
        estates.values().any(|estate| estate.files.contains(path))
    };
    Some(Survey::for_removal(inputs).and_then(|survey| {
        let mut builder = survey.builder();
        for (id, host) in inputs.seen.seen() {
            let Some(record) = &host.record else { continue };
            // Its old unit may be set aside, and only the record knows how to put that back.
            if host.current.is_some() || !host.pulse.is_running() {
                let (what, command) = Intent::Adopt { estates: estates.clone() }.describe();
                return Err(Refusal::Unfinished { what, command });
            }
            let ours = record.owned.iter().filter(|owned| !is_theirs(&owned.thing));
            builder.on(id, Action::Withdraw(undo_order(ours)), Reason::AdoptionUndone);
        }
        builder.warn("no member was taken over, so the old cluster and its data stay as they are");
        Ok(builder.plan)
    }))
}
