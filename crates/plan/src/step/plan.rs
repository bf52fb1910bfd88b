//! A plan: typed steps, each with its reason and the steps it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use provision_inventory::Url;
use serde::{Deserialize, Serialize};

use super::{Action, Consent, Disruption, Effects, Reason, Refusal};
use crate::state::{ClusterId, HostId, Ledger, Observation, Record, Statuses};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// In an order that respects `needs`.
    pub steps: Vec<Step>,
    /// The planner's reasons for consents, also for those that no step shows by itself.
    reasons: BTreeMap<Consent, Vec<String>>,
    /// What ends of the backups. That takes `delete`, although nothing is deleted.
    pub ended_backups: Vec<String>,
    /// The history of runs is saved on the controller, as the hosts are about to lose it.
    pub saves_history: bool,
    pub warnings: Vec<String>,
    /// The hosts get another inventory than they have, or their first.
    pub changes_inventory: bool,
    pub diffs: Vec<Diff>,
    /// The worst moment of the run, for a cluster that has a quorum at its start.
    pub low_point: Option<LowPoint>,
    /// The cluster had a quorum when this was planned.
    pub assumes_quorum: bool,
    /// The peer URLs of the members that the operator has given up.
    pub excused: BTreeSet<Url>,
    /// The cluster that the steps are about, where one exists or is being founded.
    pub cluster_id: Option<ClusterId>,
    /// Why this controller can show the plan and cannot run it.
    pub blocked: Option<Refusal>,
    /// This plan only brings back a quorum. The rest depends on what the cluster then says.
    pub partial: bool,
    /// Users and roles could not be read, and are planned after this plan has run.
    pub users_unread: bool,
    /// The members end up admitting only each other as peers.
    pub closes_peer_port: bool,
    /// What the operator has asked to revoke. A step may replace the only file that knows of it,
    /// so this machine notes it before the first.
    pub revokes: Ledger,
    /// Why the operator may want to withhold a consent. Its figures move, so no saved plan has it.
    pub dilemma: Option<Dilemma>,
}

/// Two histories, of which only one can go on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dilemma {
    /// The lines of a table.
    pub histories: Vec<String>,
    pub choices: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub id: StepId,
    /// `None` for what is done on the controller or to the cluster as a whole.
    pub member: Option<HostId>,
    pub action: Action,
    pub reason: Reason,
    pub needs: Vec<StepId>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepId(pub String);

/// A file of which the plan changes the text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diff {
    pub member: HostId,
    pub path: String,
    pub before: String,
    pub after: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LowPoint {
    pub up: usize,
    pub voters: usize,
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Plan {
    /// Another plan has to follow this one.
    pub fn needs_second_plan(&self) -> bool {
        self.partial || self.users_unread
    }

    /// Why this will not do as a run's last plan.
    pub fn fault_as_last(&self) -> Option<&'static str> {
        let users = self.users_unread.then_some("users and roles still cannot be read");
        self.partial.then_some("the quorum came back and was lost again").or(users)
    }
    pub fn effects(&self) -> impl Iterator<Item = Effects> {
        self.steps.iter().map(|step| step.action.effects())
    }

    /// What the operator has to agree to, and why. A planner can add to what the steps' effects
    /// call for, and cannot leave any of it out.
    pub fn consents(&self) -> BTreeMap<Consent, Vec<String>> {
        let mut consents = self.reasons.clone();
        for step in &self.steps {
            for (consent, what) in step.action.effects().consents() {
                if !self.reasons.contains_key(&consent) {
                    consents.entry(consent).or_default().push(format!("{} {what}", step.id));
                }
            }
        }
        for ending in &self.ended_backups {
            consents.entry(Consent::Delete).or_default().push(ending.clone());
        }
        consents
    }

    /// Of all the hosts' `statuses`, what the gate has to judge for `want`.
    pub fn statuses_for(&self, want: &Disruption, mut statuses: Statuses) -> Statuses {
        if *want != Disruption::StopAll {
            return statuses
                .into_iter()
                .map(|(id, status)| (id, status.within(self.cluster_id)))
                .collect();
        }
        // Those that are halted belong to the old cluster, and the plan is about the new one.
        let halts = self.steps.iter().filter(|step| step.action.effects().stops_all);
        let halted: BTreeSet<_> = halts.flat_map(|step| &step.member).collect();
        statuses.retain(|id, _| halted.contains(id));
        statuses
    }

    /// Whether it gives a host another inventory than that of the `present` record.
    pub(crate) fn replaces_inventory(&self, present: Option<&Record>) -> bool {
        self.steps.iter().any(|step| match &step.action {
            Action::Record(new) => present.is_none_or(|old| old.inventory != new.inventory),
            _ => false,
        })
    }

    /// Whether the run has to sign something.
    pub fn needs_ca_key(&self) -> bool {
        let creates = self.steps.iter().any(|step| step.action == Action::CreateCa);
        self.effects().any(|effects| effects.signs) && !creates
    }
}

/// Steps on one host follow each other and hosts proceed side by side, until a barrier.
#[derive(Debug, Default)]
pub struct Builder {
    pub plan: Plan,
    barrier: Vec<StepId>,
    tails: BTreeMap<Option<HostId>, StepId>,
}

impl Builder {
    /// What is added waits for all of `plan`.
    pub fn continuing(plan: Plan) -> Self {
        let needed: BTreeSet<_> = plan.steps.iter().flat_map(|step| &step.needs).collect();
        let last = plan.steps.iter().map(|step| &step.id).filter(|id| !needed.contains(id));
        Self { barrier: last.cloned().collect(), tails: BTreeMap::new(), plan }
    }

    /// Changes what the inventory's hosts say of the whole cluster, in the records that the steps
    /// so far leave on them.
    pub fn amend_records(
        &mut self,
        seen: &Observation,
        reason: Reason,
        amend: impl Fn(&mut Record),
    ) {
        let latest = |id: &HostId| {
            let mut steps =
                self.plan.steps.iter().rev().filter(|step| step.member.as_ref() == Some(id));
            let written = steps.find_map(|step| match &step.action {
                Action::Record(record) => Some(&**record),
                _ => None,
            });
            written.or_else(|| seen.hosts.get(id)?.host()?.record.as_ref())
        };
        let records: Vec<_> =
            seen.hosts.keys().filter_map(|id| Some((id, latest(id)?.clone()))).collect();
        let Some(mut newest) =
            records.iter().map(|(_, record)| record).max_by_key(|record| record.serial).cloned()
        else {
            return;
        };
        newest.serial = newest.serial.saturating_add(1);
        amend(&mut newest);
        self.barrier();
        for (id, own) in records.into_iter().filter(|(_, own)| own.identity == newest.identity) {
            let amended =
                Record { slot: own.slot.clone(), owned: own.owned.clone(), ..newest.clone() };
            if !own.says_the_same(&amended) {
                self.on(id, Action::Record(Box::new(amended)), reason.clone());
            }
        }
        self.barrier();
    }

    /// A step of the whole cluster's, known by a name of its own, with nothing beside it.
    pub fn alone_as(&mut self, name: &str, action: Action, reason: Reason) {
        self.barrier();
        self.add(None, name, action, reason);
        self.barrier();
    }

    pub fn on(&mut self, host: &HostId, action: Action, reason: Reason) {
        let name = action.name();
        self.add(Some(host), name, action, reason);
    }

    /// A step that is known by a name of its own, such as a task's.
    pub fn named(&mut self, host: &HostId, name: &str, action: Action, reason: Reason) {
        self.add(Some(host), name, action, reason);
    }

    /// A step with nothing else running beside it.
    pub fn alone(&mut self, host: Option<&HostId>, action: Action, reason: Reason) {
        self.barrier();
        let name = action.name();
        self.add(host, name, action, reason);
        self.barrier();
    }

    /// Whatever is added from here on waits for all that was added so far.
    pub fn barrier(&mut self) {
        if !self.tails.is_empty() {
            self.barrier = std::mem::take(&mut self.tails).into_values().collect();
        }
    }

    /// Makes the step just added wait for `earlier` too, and returns it.
    pub fn follow(&mut self, earlier: Option<StepId>) -> Option<StepId> {
        let step = self.plan.steps.last_mut()?;
        step.needs.extend(earlier);
        Some(step.id.clone())
    }

    pub fn consent(&mut self, consent: Consent, why: impl Into<String>) {
        let (reasons, why) = (self.plan.reasons.entry(consent).or_default(), why.into());
        if !reasons.contains(&why) {
            reasons.push(why);
        }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }

    pub fn passes_through(&mut self, up: usize, voters: usize) {
        let point = LowPoint { up, voters };
        self.plan.low_point = Some(self.plan.low_point.map_or(point, |low| low.min(point)));
    }

    fn add(&mut self, host: Option<&HostId>, name: &str, action: Action, reason: Reason) {
        let base = host.map_or_else(|| name.to_owned(), |host| format!("{host}/{name}"));
        let mut id = StepId(base.clone());
        for repeat in 2.. {
            if self.plan.steps.iter().all(|step| step.id != id) {
                break;
            }
            id = StepId(format!("{base}-{repeat}"));
        }
        let needs = match self.tails.insert(host.cloned(), id.clone()) {
            Some(previous) => vec![previous],
            None => self.barrier.clone(),
        };
        self.plan.steps.push(Step { id, member: host.cloned(), action, reason, needs });
    }
}
