//! Leaves leadership where `leader.prefer` wants it.

use itertools::Itertools;
use provision_inventory::Cluster;

use crate::state::{HostId, Inputs, MemberId, Statuses};
use crate::step::{Action, Builder, Plan, Reason};

#[derive(Debug, PartialEq, Eq)]
pub struct Transfer<'a> {
    pub from: &'a HostId,
    pub to: &'a HostId,
    pub heir: MemberId,
}

/// Only to a member that is strictly preferred, so that equals never pass it between them.
pub fn due<'a>(cluster: &Cluster, now: &'a Statuses) -> Option<Transfer<'a>> {
    let serving = || now.iter().filter_map(|(id, status)| Some((id, status.serving()?)));
    let (from, _) = serving().find(|(_, report)| report.is_leader())?;
    let (to, heir) = serving().min_by_key(|(id, _)| cluster.preference(&id.0))?;
    let is_better = cluster.preference(&to.0) < cluster.preference(&from.0);
    is_better.then_some(Transfer { from, to, heir: heir.member_id })
}

/// A plan that has other steps gets this one wherever the leader is, as that may change meanwhile.
pub(super) fn append(plan: Plan, inputs: Inputs) -> Plan {
    let preferred = &inputs.cluster.preferred_leaders;
    let is_idle =
        || plan.steps.is_empty() && due(inputs.cluster, &inputs.seen.statuses()).is_none();
    if preferred.is_empty() || plan.partial || is_idle() {
        return plan;
    }
    let mut builder = Builder::continuing(plan);
    builder.alone(None, Action::MoveLeader, Reason::Preferred(preferred.iter().join(", or else ")));
    builder.plan
}
