//! Brings back the members that do not serve, which costs no vote.

use super::Planner;
use super::membership::{RemovalOrder, Role};
use super::rollout::{Pass, Rollout};
use super::votes::Votes;
use crate::safety::{nothing_to_lose, precheck_downtime, precheck_stop};
use crate::state::{Api, HostId, Storage};
use crate::step::{Action, Admission, FirstStart, Reason, Refusal, majority};

impl Planner<'_> {
    /// Starts what is stopped and, where there is no quorum, restarts what is sick.
    pub(super) fn revive(&mut self) -> Result<Vec<HostId>, Refusal> {
        if self.context.live().is_none() {
            let restarted = self.restart_unhealthy();
            if let Some(id) = restarted.first() {
                // The certificates of this run may let us in where access is denied.
                let mut statuses = self.context.statuses.clone();
                statuses.retain(|_, status| !matches!(status.api, Api::AccessDenied(_)));
                nothing_to_lose(&statuses)
                    .map_err(|risk| Refusal::Quorum { what: format!("restart {id}"), risk })?;
            }
            // The first restart may bring back the quorum, which the second then takes away.
            if !restarted.is_empty() && !self.too_few_run() && self.membership.voters == 2 {
                precheck_downtime(&mut self.builder, self.membership.voters);
            }
        }
        Ok(self.start_the_stopped())
    }

    /// Where there is a quorum, restarts what is sick.
    pub(super) fn repair_members(&mut self, votes: &Votes) -> Result<Vec<HostId>, Refusal> {
        if self.context.live().is_none() {
            return Ok(Vec::new());
        }
        // One that new certificates have cured has a vote again by the time of its restart.
        let cured = self
            .rollouts
            .iter()
            .filter(|rollout| self.restarts_early(rollout) && self.heals_by_itself(rollout));
        for id in Vec::from_iter(cured.map(|rollout| &rollout.host.id)) {
            precheck_stop(&mut self.builder, "restart", id, votes.voters, &votes.absent)?;
        }
        Ok(self.restart_unhealthy())
    }

    /// As long as that holds, there is no quorum to lose.
    fn too_few_run(&self) -> bool {
        let running = self.context.statuses.values().filter(|status| status.is_running());
        running.count() < majority(self.membership.voters)
    }

    /// Starting a member is always safe for the quorum, so it waits for nobody's health.
    fn start_the_stopped(&mut self) -> Vec<HostId> {
        let has_quorum = self.context.live().is_some();
        let (mut started, mut previous_founder) = (Vec::new(), None);
        for rollout in self.rollouts.iter_mut().filter(|rollout| !rollout.running) {
            let member_host = rollout.host;
            let first = match &rollout.role {
                Role::Voter { .. } => None,
                Role::Founder(founding) => Some(FirstStart {
                    storage: Storage::of(member_host.member),
                    entry: Admission::Found(founding.clone()),
                }),
                _ => continue,
            };
            // A minor version changes only on a healthy cluster, and after a snapshot.
            let waits = self.versions.minor.is_some() || (!has_quorum && rollout.leaves_its_url());
            let as_it_is = waits && first.is_none() && member_host.observed.current.is_some();
            let switch = if as_it_is { None } else { rollout.switch(Pass::First, None) };
            let stopped = Reason::to_start(member_host.observed);
            let reason = match (&first, &switch) {
                (Some(_), _) => Reason::Founds,
                (None, Some((_, why))) => Reason::Several(vec![stopped, why.clone()]),
                (None, None) => stopped,
            };
            let founder = first.is_some();
            self.builder.on(
                &member_host.id,
                Action::Start { switch: switch.map(|switch| switch.0), first },
                reason,
            );
            // Founders that start at the same instant wait a second for each other's answers.
            if founder {
                previous_founder = self.builder.follow(previous_founder);
            }
            if self.founding.is_some() {
                rollout.finish(&mut self.builder);
            }
            rollout.running = true;
            started.push(member_host.id.clone());
        }
        for (id, _, host) in self.context.former_holders() {
            if self.membership.partial
                && !host.held
                && !host.status.is_running()
                && host.spoiled().is_none()
            {
                let start = Action::Start { switch: None, first: None };
                self.builder.on(id, start, Reason::VoteNeededToLeave);
            }
        }
        self.builder.barrier();
        started
    }

    /// A member that does not serve costs no vote, and the change may be what cures it.
    pub(super) fn restarts_early(&self, rollout: &Rollout) -> bool {
        let status = &rollout.host.observed.status;
        let sick = matches!(rollout.role, Role::Voter { .. })
            && status.is_running()
            && !self.context.serves(&rollout.host.id)
            && !matches!(status.api, Api::AccessDenied(_));
        // Without a quorum no URL can be changed.
        let waits = || {
            self.context.live().is_none() && (rollout.leaves_its_url() || self.may_regain_quorum())
        };
        // Members that nobody can dial have a quorum only through one that they can.
        let serving = self.rollouts.iter().filter(|other| self.context.serves(&other.host.id));
        let is_their_link = || {
            self.context.live().is_some()
                && serving.clone().count() > 1
                && serving.clone().all(Rollout::is_stranded)
        };
        sick && self.versions.minor.is_none()
            && rollout.needs_switch(Pass::First)
            && !waits()
            && !is_their_link()
    }

    /// Whether the quorum could return between two restarts, by a cure that needs none of them.
    fn may_regain_quorum(&self) -> bool {
        let mut holders =
            self.context.seen.seen().filter(|(_, host)| self.context.holds_data(host));
        // An adoption starts a stopped member before any restart.
        let mut pending = self.adopting.into_iter().flat_map(|pending| pending.keys());
        pending.any(|id| self.context.statuses.get(id).is_none_or(|status| !status.is_running()))
            || (!self.too_few_run()
                && (holders.any(|(_, host)| !host.held && !host.status.is_running())
                    || self.rollouts.iter().any(|rollout| self.heals_by_itself(rollout))))
    }

    /// What keeps it from serving, or us from asking it, may be the certificates or the list of revoked ones that it is given.
    pub(super) fn heals_by_itself(&self, rollout: &Rollout) -> bool {
        let host = rollout.host;
        if host.observed.revoked.is_none() && host.observed.reads_revocations(self.context.cluster)
        {
            return true;
        }
        let at_fault =
            host.moves() || self.trust.iter().any(|trust| !trust.are_sound(host.observed));
        let uses_them =
            host.observed.current.as_ref().is_some_and(|current| !current.trust.is_empty());
        at_fault && uses_them && self.early_certificates(rollout).is_some()
    }

    fn restart_unhealthy(&mut self) -> Vec<HostId> {
        let sick = self
            .rollouts
            .iter()
            .filter(|rollout| self.restarts_early(rollout) && !self.awaits_adoption(rollout));
        let sick: Vec<_> = sick.map(|rollout| rollout.host.id.clone()).collect();
        let has_quorum = self.context.live().is_some();
        for rollout in self.rollouts.iter_mut().filter(|rollout| sick.contains(&rollout.host.id)) {
            if let Some((switch, reason)) = rollout.switch(Pass::First, None) {
                let readdress = has_quorum.then(|| rollout.readdress(Pass::First)).flatten();
                self.builder.on(
                    &rollout.host.id,
                    Action::Restart { switch: Some(switch), readdress },
                    reason,
                );
            }
        }
        self.builder.barrier();
        sick
    }

    /// For members that listen at their new URL already, unless one that leaves in `turn` has that
    /// address.
    pub(super) fn correct_the_member_list(&mut self, turn: Option<RemovalOrder>) {
        let leaving =
            self.membership.evictions.iter().filter(|eviction| Some(eviction.turn) == turn);
        let taken: Vec<_> =
            leaving.filter_map(|eviction| Some(&eviction.peer_url.as_ref()?.host)).collect();
        let is_due = |rollout: &&mut Rollout| {
            rollout.is_at_its_url(Pass::First) && !taken.contains(&&rollout.host.member.address)
        };
        for rollout in self.rollouts.iter_mut().filter(is_due) {
            if let Some(readdress) = rollout.readdress(Pass::First) {
                let reason = Reason::NewPeerUrl(readdress.to.clone());
                self.builder.alone(Some(&rollout.host.id), Action::Readdress(readdress), reason);
            }
        }
    }

    pub(super) fn await_the_returning(&mut self, mut returning: Vec<HostId>) {
        let has_quorum = self.context.live().is_some();
        for rollout in self.rollouts.iter().filter(|rollout| rollout.role.votes()) {
            let id = &rollout.host.id;
            let awaited =
                !has_quorum || (!self.context.serves(id) && self.heals_by_itself(rollout));
            if awaited && !returning.contains(id) {
                returning.push(id.clone());
            }
        }
        if self.has_work_for_a_quorum() && !returning.is_empty() {
            self.builder.alone(None, Action::Await(returning), Reason::VotesNeeded);
        }
    }

    fn has_work_for_a_quorum(&self) -> bool {
        let unsettled = |rollout: &Rollout| {
            rollout.needs_switch(Pass::First)
                || rollout.needs_switch(Pass::Last)
                || rollout.role == Role::Learner
        };
        self.rollouts.iter().any(unsettled)
            || self.membership.evictions.iter().any(|eviction| eviction.turn > RemovalOrder::Dead)
            || self.rollouts.iter().any(|rollout| !rollout.running)
    }
}
