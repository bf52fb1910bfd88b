//! Puts the steps of `apply` in their order.

use super::Planner;
use super::membership::RemovalOrder;
use super::rollout::{Pass, Rollout};
use crate::resources::revocation::{without_leavers, without_old_disks};
use crate::step::{Action, Plan, Reason, Refusal};

impl Planner<'_> {
    pub(super) fn sequence(mut self) -> Result<Plan, Refusal> {
        if let Some(founding) = &self.founding {
            self.builder.plan.cluster_id = Some(founding.cluster_id());
        }
        let mut votes = self.count_votes();
        self.require_no_conflict(&votes)?;
        self.require_open_ports()?;
        self.require_peers_admitted()?;

        self.open_adoption()?;
        self.prepare_controller();
        let opening = self.write_opening_records()?;
        self.prepare_hosts();
        self.warn_client_impact();
        self.ask_before_dropping_data();
        self.adopt(&votes, Self::costs_no_vote)?;

        let mut returning = self.revive()?;
        if self.membership.partial {
            let reason = Reason::QuorumFirst;
            self.builder.alone(None, Action::Await(Vec::new()), reason);
            self.builder.plan.partial = true;
            return Ok(self.conclude());
        }
        self.evict(RemovalOrder::Learner, &mut votes)?;
        // A member that the leader cannot dial may have no vote to give to the next step.
        self.correct_the_member_list(Some(RemovalOrder::Dead));
        self.evict(RemovalOrder::Dead, &mut votes)?;
        returning.extend(self.repair_members(&votes)?);
        self.correct_the_member_list(None);
        self.await_the_returning(returning);
        self.evict(RemovalOrder::Outvoted, &mut votes)?;
        self.disarm_corruption();
        self.adopt(&votes, |_, _| true)?;

        self.open_version_change();
        self.correct_stored_members(&votes)?;
        self.roll(Pass::First, &votes, Rollout::is_unreachable_for_joiners)?;
        self.evict(RemovalOrder::Replaced, &mut votes)?;
        if self.trust_first {
            self.roll(Pass::First, &votes, |rollout| rollout.role.votes())?;
        }
        self.issue_certificates();
        self.distribute(without_old_disks);
        self.join(&mut votes)?;
        self.evict(RemovalOrder::Last, &mut votes)?;
        self.distribute(without_leavers);
        self.roll(Pass::Last, &votes, |_| true)?;
        self.rollouts.iter_mut().for_each(|rollout| rollout.finish(&mut self.builder));
        self.close_version_change();
        self.disarm();

        self.verify();
        self.tidy();
        self.write_closing_records(&opening)?;
        Ok(self.conclude())
    }
}
