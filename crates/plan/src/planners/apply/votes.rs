//! The steps that add a vote or spend one, each checked as the gate will check it.

use provision_spec::{Line, Version};

use super::Planner;
use super::membership::{RemovalOrder, Role};
use super::rollout::{Pass, Rollout};
use super::versions::Minor;
use crate::safety::{AbsentVoter, PlanContext, precheck_stop, spare};
use crate::state::{Api, HostId, Storage};
use crate::step::{Action, Admission, Consent, FirstStart, QuorumRisk, Reason, Refusal, majority};

/// The voters as the steps so far leave them.
pub(super) struct Votes {
    pub voters: usize,
    /// Those that do not serve and that this plan will not bring back.
    pub absent: Vec<AbsentVoter>,
}

impl Votes {
    /// etcd adds a member only while it is connected to every voter or, in later releases, to a
    /// majority of the enlarged cluster.
    fn bars_an_addition(&self, context: &PlanContext) -> Option<&AbsentVoter> {
        let lenient = |version: Version| {
            version >= Line::V3_6.patch(11)
                || (version.minor_line() == Line::V3_5 && version >= Line::V3_5.patch(30))
        };
        let mut serving = context.statuses.values().filter_map(|status| status.serving());
        let tolerated = serving.all(|report| report.version.is_some_and(lenient))
            && lenient(context.cluster.etcd.version)
            && self.voters.saturating_sub(self.absent.len()) >= majority(self.voters + 1);
        self.absent.iter().find(|absent| !(absent.excused && tolerated))
    }
}

impl<'a> Planner<'a> {
    pub(super) fn count_votes(&self) -> Votes {
        let context = self.context;
        // New certificates may let us in, and until then nothing is known against a member that denies us access.
        let sick = self.rollouts.iter().filter(|rollout| {
            context.live().is_some()
                && rollout.role.votes()
                && rollout.running
                && !matches!(rollout.host.observed.status.api, Api::AccessDenied(_))
                && !self.restarts_early(rollout)
                && !self.heals_by_itself(rollout)
        });
        let ids = sick.map(|rollout| &rollout.host.id).chain(&self.membership.away);
        let absent = ids.filter_map(|id| context.absence(id)).collect();
        Votes { voters: self.membership.voters, absent }
    }

    pub(super) fn evict(&mut self, turn: RemovalOrder, votes: &mut Votes) -> Result<(), Refusal> {
        for eviction in self.order_leavers(&self.membership.evictions, turn) {
            let label = &eviction.label;
            if turn != RemovalOrder::Learner {
                votes.voters = votes.voters.saturating_sub(1);
            }
            if turn == RemovalOrder::Dead {
                // The quorum may rest on a voter that we cannot see, and the gate counts no such vote.
                let present = |id: &HostId| votes.absent.iter().all(|absent| absent.member != id.0);
                let staying = self
                    .rollouts
                    .iter()
                    .filter(|rollout| rollout.role.votes() && present(&rollout.host.id));
                let leaving = self
                    .membership
                    .evictions
                    .iter()
                    .filter(|other| other.turn > RemovalOrder::Dead);
                let up = staying.count() + leaving.count();
                let others = self
                    .membership
                    .evictions
                    .iter()
                    .filter(|other| other.turn == turn && other.id != eviction.id);
                let absent = others.filter_map(|other| self.context.absence(other.host.as_ref()?));
                let absent: Vec<_> = absent.chain(votes.absent.iter().cloned()).collect();
                spare(up, votes.voters, &absent, false)
                    .map_err(|risk| Refusal::Quorum { what: format!("remove {label}"), risk })?;
            }
            if turn > RemovalOrder::Dead {
                let up = votes.voters.saturating_sub(votes.absent.len());
                let verdict = match votes.voters {
                    0 => Err(QuorumRisk::LastVoter),
                    voters => spare(up, voters, &votes.absent, true),
                };
                verdict
                    .map_err(|risk| Refusal::Quorum { what: format!("remove {label}"), risk })?;
                self.builder.passes_through(up, votes.voters);
            }
            if eviction.dropped {
                self.builder.consent(Consent::Delete, format!("{label} leaves the cluster"));
            }
            self.builder.alone(
                eviction.host.as_ref(),
                Action::Evict { id: eviction.id, dropped: eviction.dropped },
                eviction.reason.clone(),
            );
        }
        Ok(())
    }

    /// A voter counts toward the quorum once added, even if it never starts. A learner does not,
    /// so a join that fails is harmless.
    pub(super) fn join(&mut self, votes: &mut Votes) -> Result<(), Refusal> {
        let order = self.order_joiners();
        let mut joiners: Vec<_> =
            self.rollouts.iter_mut().filter(|rollout| !rollout.role.votes()).collect();
        joiners.sort_by_key(|rollout| order.iter().position(|id| *id == rollout.host.id));
        for rollout in joiners {
            let (host, builder) = (rollout.host, &mut self.builder);
            let (id, peer_url) = (Some(&host.id), self.context.cluster.peer_url(host.member));
            if let Role::Outsider { stale_data } = rollout.role.clone() {
                if let Some(absent) = votes.bars_an_addition(self.context) {
                    return Err(Refusal::NotNow {
                        what: format!("adding {}", host.id),
                        obstacle: format!("{} {}", absent.member, absent.condition),
                        hint: "bring that member back, or drop it from the inventory too",
                    });
                }
                if let Some(reason) = stale_data {
                    let mut places = vec![Storage::of(host.member)];
                    places.extend(host.observed.configured_storage());
                    places.dedup();
                    builder.alone(id, Action::SetAside(places), reason);
                }
                builder.alone(
                    id,
                    Action::AddLearner { peer_url: peer_url.clone() },
                    Reason::NotAMember,
                );
            }
            if !rollout.running {
                let entry =
                    Admission::Join { name: host.member.name.clone(), peer_url: peer_url.clone() };
                let first = Some(FirstStart { storage: Storage::of(host.member), entry });
                let first = first.filter(|_| rollout.role != Role::Learner);
                let switch = rollout.switch(Pass::First, None).map(|switch| switch.0);
                builder.alone(id, Action::Start { switch, first }, Reason::Joins);
            }
            builder.alone(id, Action::Promote { peer_url }, Reason::CaughtUp);
            votes.voters += 1;
        }
        Ok(())
    }

    pub(super) fn roll(
        &mut self,
        pass: Pass,
        votes: &Votes,
        among: fn(&Rollout<'a>) -> bool,
    ) -> Result<(), Refusal> {
        let line = self.context.cluster.etcd.version.minor_line();
        let upgrade = (self.versions.minor == Some(Minor::Upgrade)).then_some(line);
        for rollout in self.rollouts.iter_mut().filter(|rollout| among(rollout)) {
            let id = &rollout.host.id;
            let Some((switch, reason)) = rollout.switch(pass, upgrade) else { continue };
            precheck_stop(&mut self.builder, "restart", id, votes.voters, &votes.absent)?;
            let readdress = rollout.readdress(pass);
            self.builder.on(id, Action::Restart { switch: Some(switch), readdress }, reason);
        }
        self.builder.barrier();
        Ok(())
    }
}
