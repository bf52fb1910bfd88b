//! What it takes to end a cluster's backups, which nothing misses until they are needed.

use crate::state::{Inputs, OwnedResource};
use crate::step::{Action, Change, Plan};

pub(super) fn ask(mut plan: Plan, inputs: Inputs) -> Plan {
    let timer = format!("{}-backup.timer", inputs.cluster.etcd.service);
    let mut changes = plan.steps.iter().flat_map(|step| step.action.changes());
    if changes.any(
        |change| matches!(change, Change::Undo(OwnedResource::Unit { name, .. }) if *name == timer),
    ) {
        plan.ended_backups.push(
            "scheduled snapshots end, with their `after` command and the warning when one is \
             overdue; those that the hosts have are kept"
                .into(),
        );
    }
    let forgets = |action: &Action| matches!(action, Action::Record(record) if !record.has_store);
    if inputs.seen.record().is_some_and(|record| record.has_store)
        && inputs.cluster.store.is_none()
        && plan.steps.iter().any(|step| forgets(&step.action))
    {
        plan.ended_backups.push(
            "backups to the store end: `backup --follow` stops, `restore latest` finds nothing, and \
             `status` no longer checks them; what the store has is kept"
                .into(),
        );
    }
    plan
}
