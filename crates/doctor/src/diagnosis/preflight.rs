//! The cheap rules, applied to what a plan is about to do.
//!
//! A fault refuses a plan only if a step depends on the broken thing and no step may cure it.
//! Any other fault is a warning.

use std::collections::BTreeSet;

use provision_inventory::Resource;
use provision_plan::state::{Code, HostId, Overrides, OwnedResource, outline};
use provision_plan::step::{Action, Change, Exemption, MemberChange, Plan, Step};

use super::words::distinct;
use super::{Found, RuleContext, addresses, arrange, firewall, kubernetes, links, storage, timing};
use crate::{Finding, Severity};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Verdict {
    /// Why the plan must not run, the first cause first.
    pub errors: Vec<Finding>,
    pub warnings: Vec<String>,
}

/// What a plan asks of each host.
#[derive(Debug, Default)]
struct Demands<'a> {
    /// They found or rebuild the cluster, or join it, or move to another address.
    arriving: BTreeSet<&'a HostId>,
    /// They serve now, and are to come back from a restart.
    restarting: BTreeSet<&'a HostId>,
    /// One that serves is out for a while, restarted or not.
    pauses_a_member: bool,
    /// They do not serve, and are started on their data.
    returning: BTreeSet<&'a HostId>,
    /// A playbook of the user's does something there that may change the network or the disks.
    customised: BTreeSet<&'a HostId>,
}

/// A plan that only takes things off the hosts depends on none of this.
pub fn needs_preflight(plan: &Plan) -> bool {
    let only_removes = |step: &Step| matches!(step.action, Action::Withdraw(_) | Action::Purge(_));
    let resets = plan.effects().any(|effects| effects.exemption == Some(Exemption::Reset));
    !resets && !plan.steps.iter().all(only_removes)
}

pub fn preflight(
    context: &RuleContext,
    audit: Vec<Finding>,
    plan: &Plan,
    overrides: &Overrides,
) -> Verdict {
    let rules = [
        addresses::check,
        links::check,
        firewall::check_shut_ports,
        timing::check_clocks,
        timing::check_latency,
        storage::check_volumes,
        kubernetes::check_data_dirs,
        kubernetes::check_manifests,
    ];
    // What an audit finds in an adoption is the very etcd that the plan adopts.
    let adopts = plan.effects().any(|effects| effects.adopts);
    let audit = audit.into_iter().filter(|_| !adopts);
    let found = rules.iter().flat_map(|rule| rule(context)).chain(audit.map(Found::from));
    // The planner has its own say on volumes that are not mounted.
    let found = found.filter(|found| found.finding.code != Code::DataUnmounted);
    let found = found.filter(|found| found.finding.severity != Severity::Note);

    let demands = Demands::of(context, plan);
    // What another etcd has left is no news on a host that has long run ours. `doctor` lists it.
    let found = found.filter(|found| {
        let arrives = found.finding.member.as_ref().is_some_and(|id| demands.arriving.contains(id));
        let is_old_news = [Code::Leftover, Code::KubeadmDataDir].contains(&found.finding.code);
        !is_old_news || found.finding.is_error() || arrives
    });
    let mut verdict = Verdict::default();
    for found in
        arrange(found.collect()).into_iter().filter(|found| found.finding.symptom_of.is_none())
    {
        let blocks = found.finding.is_error() && demands.depend_on(context, &found);
        let (code, sentence) = (found.finding.code, found.finding.sentence());
        match (blocks, overrides.waive.contains(&code)) {
            (true, false) => verdict.errors.push(found.finding),
            (true, true) => verdict.warnings.push(format!("{sentence} ({code}, waived)")),
            (false, false) => verdict.warnings.push(format!("{sentence} ({code})")),
            (false, true) => {}
        }
    }
    Verdict { warnings: distinct(verdict.warnings), ..verdict }
}

impl<'a> Demands<'a> {
    fn of(context: &'a RuleContext, plan: &'a Plan) -> Self {
        let mut demands = Self::default();
        for step in &plan.steps {
            let effects = step.action.effects();
            let Some(id) = &step.member else {
                // Which member a drill kills is chosen when it runs.
                let restarts = effects.member == Some(MemberChange::Restarts);
                demands.restarting.extend(context.statuses.keys().filter(|_| restarts));
                demands.pauses_a_member |= restarts;
                continue;
            };
            let serves = context.statuses.get(id).is_some_and(|status| status.serving().is_some());
            demands.pauses_a_member |= effects.rolling && serves && !effects.arrives;
            let kind = match effects.member {
                _ if effects.arrives => Some(&mut demands.arriving),
                Some(MemberChange::Restarts) if serves => Some(&mut demands.restarting),
                Some(MemberChange::Starts | MemberChange::Restarts) => Some(&mut demands.returning),
                Some(MemberChange::Stops | MemberChange::Leaves) | None => None,
            };
            kind.into_iter().for_each(|hosts| _ = hosts.insert(id));
            let changes = match &step.action {
                Action::Configure(changes) => changes,
                Action::Start { switch: Some(switch), .. }
                | Action::Restart { switch: Some(switch), .. } => &switch.changes,
                _ => continue,
            };
            if changes.iter().any(|change| may_repair(context, id, change)) {
                demands.customised.insert(id);
            }
        }
        demands
    }

    fn depend_on(&self, context: &RuleContext, found: &Found) -> bool {
        let Some(id) = &found.finding.member else { return false };
        if found.finding.code == Code::KubeadmDataDir {
            let hosts = [&self.arriving, &self.restarting, &self.returning];
            return hosts.iter().any(|hosts| hosts.contains(id));
        }
        if self.customised.contains(id) {
            return false;
        }
        let (arrives, restarts) = (self.arriving.contains(id), self.restarting.contains(id));
        match found.finding.code {
            // While one member restarts, the quorum rests on the links between the others.
            Code::PeerUnreachable | Code::AddressMissing => {
                let broken = context.examined.links.iter().filter(|link| link.reach.is_broken());
                let ends =
                    broken.map(|link| [&link.from, &link.to]).filter(|end| end.contains(&id));
                let ends: BTreeSet<_> = ends.flatten().chain([id]).collect();
                // Nothing rests on a member that is down and that the plan leaves down.
                let serves =
                    context.statuses.get(id).is_some_and(|status| status.serving().is_some());
                let counts = serves || arrives || self.returning.contains(id);
                let needed = counts && (!ends.is_disjoint(&self.arriving) || self.pauses_a_member);
                needed && ends.is_disjoint(&self.customised)
            }
            // Starting the others may bring back a quorum, whatever becomes of this one.
            Code::PortInUse => arrives || restarts || self.returning == BTreeSet::from([id]),
            Code::ClockSkew | Code::DiskFull | Code::UnitBroken | Code::Leftover => arrives,
            _ => false,
        }
    }
}

/// What a command or a unit does is not ours to know: it may open a firewall or mount a disk.
fn may_repair(context: &RuleContext, id: &HostId, change: &Change) -> bool {
    let (task, resource) = match change {
        Change::Undo(owned_resource) => {
            return matches!(
                owned_resource,
                OwnedResource::Command { .. } | OwnedResource::Unit { .. }
            );
        }
        Change::Put { task, resource, .. } => (task, resource),
    };
    let has_effect = match resource {
        Resource::Command { .. } | Resource::Unit { .. } => true,
        Resource::File { path, .. } => path.as_str() == "/etc/hosts",
        _ => false,
    };
    let tasks = || outline(context.cluster, context.cluster.member(&id.0)?).ok();
    has_effect
        && tasks()
            .is_some_and(|all| all.iter().any(|declared| declared.id == *task && !declared.builtin))
}
