//! The end of a plan: the proof of health, and what is removed only after it.

use super::Planner;
use crate::safety::problems;
use crate::state::{Alarm, HostObservation, MemberState, recorded, undo_order};
use crate::step::{Action, Consent, Plan, Reason, Scope, Step};

impl Planner<'_> {
    pub(super) fn disarm(&mut self) {
        let reports = || self.context.statuses.values().filter_map(|status| status.report());
        // With less room than this, the next write would raise the alarm again.
        let size = reports().map(|report| report.db_size + report.db_size / 10).max().unwrap_or(0);
        let roomy = self.rollouts.iter().all(|rollout| rollout.last.flags.quota() > size);
        if roomy && reports().any(|report| report.alarms.contains(&Alarm::NoSpace)) {
            self.builder.alone(None, Action::Disarm(vec![Alarm::NoSpace]), Reason::FitsQuota);
        }
    }

    pub(super) fn verify(&mut self) {
        let members: Vec<_> = self.rollouts.iter().map(|rollout| rollout.host.id.clone()).collect();
        let excused = self.context.cluster.members.len() - members.len();
        let on_hosts = |step: &Step| {
            let is_a_note = step.action.effects().scope == Scope::Record
                && step.reason != Reason::RevocationsLost;
            step.member.is_some() && !is_a_note
        };
        let problem = problems(&members, excused, &self.context.statuses).into_iter().next();
        let has_leftovers = self
            .rollouts
            .iter()
            .any(|rollout| !rollout.work.tidy.is_empty() || rollout.finish_move().is_some())
            || self
                .context
                .seen
                .former
                .values()
                .any(|former| matches!(former.observed, Some(HostObservation::Seen(_))));
        let reason = match problem {
            _ if self.builder.plan.steps.iter().any(on_hosts) => Reason::MustBeHealthy,
            Some(problem) => Reason::Unhealthy(problem),
            None if has_leftovers || self.intent().is_some() => Reason::MustBeHealthy,
            None => return,
        };
        self.builder.alone(None, Action::Verify { members, excused }, reason);
    }

    pub(super) fn tidy(&mut self) {
        for rollout in &self.rollouts {
            if let Some(finish) = rollout.finish_move() {
                let action = Action::FinishMove(Box::new(finish));
                self.builder.on(&rollout.host.id, action, Reason::Moved);
            }
        }
        for rollout in self.rollouts.iter_mut().filter(|rollout| !rollout.work.tidy.is_empty()) {
            let action = Action::Configure(std::mem::take(&mut rollout.work.tidy));
            self.builder.named(&rollout.host.id, "tidy", action, Reason::Unused);
        }
        for (id, former) in &self.context.seen.former {
            match &former.observed {
                Some(HostObservation::Seen(host)) => {
                    self.builder.consent(Consent::Delete, format!("the data on {id} is deleted"));
                    if let Some(dir) = &host.snapshot_dir {
                        self.builder.warn(format!(
                            "the scheduled snapshots of {id} stay in {dir} on its host, and hold \
                             the cluster's data"
                        ));
                    }
                    let resources = undo_order(recorded(host).iter());
                    self.builder.on(id, Action::Uninstall(resources), Reason::NotInInventory);
                }
                Some(HostObservation::Unseen(why)) if !self.context.overrides.gives_up(id) => {
                    self.builder.warn(format!(
                        "{id} cannot be reached ({}), so a later `apply` removes etcd from its host; \
                         if it is gone for good, pass --give-up {id}",
                        why.message
                    ))
                }
                // A joining member may have had no data, and a leaving one may have been cleaned.
                None if former.is_unrecorded && former.listed.state == MemberState::Voter => {
                    self.builder.warn(format!(
                        "the host of {id} has no record of this cluster, so nothing is deleted \
                         there; look whether the member's data is still on it"
                    ))
                }
                Some(HostObservation::Unseen(_)) | None => {}
            }
        }
        self.builder.barrier();
        let published = &self.context.seen.controller.published;
        let dropping =
            self.trust.iter().filter(|trust| !published.iter().all(|ca| trust.bundle.contains(ca)));
        if let Some((action, reason)) =
            dropping.filter_map(|trust| trust.publish_step(self.context)).next()
        {
            self.builder.alone(None, action, reason);
        }
    }

    pub(super) fn conclude(self) -> Plan {
        let mut plan = self.builder.plan;
        plan.closes_peer_port = self.trust.iter().any(|trust| trust.restrictions.members_only);
        plan.blocked =
            self.trust.as_ref().and_then(|trust| trust.refusal_to_run(self.context, &plan));
        plan
    }
}
