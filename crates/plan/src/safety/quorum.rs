//! The check that stands between any step and a voter. Only it can make a [`Permit`].

use std::collections::BTreeSet;

use itertools::Itertools;
use provision_inventory::Url;

use super::unhealthy_reason;
use crate::state::{Condition, EtcdMember, HostId, MemberId, MemberStatus, Report, Statuses, live};
use crate::step::{Consent, Disruption, Plan, QuorumRisk, majority};

/// There is one gate in a run. A permit borrows it, so two steps cannot spend the same spare vote.
#[derive(Debug)]
pub struct Gate {
    /// The operator has agreed to downtime where it cannot be avoided.
    downtime: bool,
    /// The peer URLs of members whose absence the operator has accepted by name.
    excused: BTreeSet<Url>,
    /// A restart without a quorum cannot be checked, so a roll that has had one stops when it goes.
    expects_quorum: bool,
}

#[derive(Debug)]
pub struct Permit<'gate> {
    disruption: Disruption,
    _gate: &'gate mut Gate,
}

impl Permit<'_> {
    pub fn disruption(&self) -> &Disruption {
        &self.disruption
    }
}

impl Gate {
    pub fn new(downtime: bool, excused: BTreeSet<Url>) -> Self {
        Self { downtime, excused, expects_quorum: false }
    }

    pub fn of(plan: &Plan) -> Self {
        let downtime = plan.consents().contains_key(&Consent::Downtime);
        Self { expects_quorum: plan.assumes_quorum, ..Self::new(downtime, plan.excused.clone()) }
    }

    /// Whether a member that did not come back from its restart needs another permit before it is
    /// stopped again. It may have a vote after all, and another member may have gone since.
    pub fn guards_rollback(&self, member: &MemberStatus) -> bool {
        member.may_be_in_a_quorum() && !self.downtime
    }

    /// `now` must be fresh, and come from hosts on which this run holds the lock: a majority that
    /// serves is then also a majority that no other run can touch.
    pub fn check(&mut self, now: &Statuses, want: Disruption) -> Result<Permit<'_>, QuorumRisk> {
        match (&want, live(now.values())) {
            (Disruption::Stop(host) | Disruption::StopIdle(host), _)
                if now.get(host).is_some_and(|status| !status.is_running()) => {}
            (Disruption::StopIdle(host), _)
                if now.get(host).is_none_or(MemberStatus::may_be_in_a_quorum) =>
            {
                return Err(QuorumRisk::CameUp(host.clone()));
            }
            (Disruption::Stop(host) | Disruption::StopIdle(host), Some(live)) => {
                self.may_stop(now, live, host)?;
                self.expects_quorum = true;
            }
            (Disruption::Stop(_), None) if self.expects_quorum && !self.downtime => {
                return Err(QuorumRisk::QuorumIsGone);
            }
            (Disruption::Stop(_) | Disruption::StopIdle(_), None) => nothing_to_lose(now)?,
            (Disruption::StopAll, None) => nothing_to_lose(now)?,
            (Disruption::StopAll, Some(_)) => return Err(QuorumRisk::QuorumIsBack),
            (Disruption::Remove(id), Some(live)) => self.may_remove(now, live, *id)?,
            (Disruption::Remove(_), None) => return Err(QuorumRisk::NoQuorum),
        }
        Ok(Permit { disruption: want, _gate: self })
    }

    fn may_stop(&self, now: &Statuses, live: &Report, host: &HostId) -> Result<(), QuorumRisk> {
        let status = now.get(host);
        // One that cannot be asked may well have a vote, and is known by its name alone.
        let unasked = || {
            let named = live.voters().find(|voter| voter.name == host.0);
            named.filter(|_| status.is_none_or(MemberStatus::is_in_doubt)).map(|voter| voter.id)
        };
        let own =
            status.and_then(MemberStatus::serving).map(|report| report.member_id).or_else(unasked);
        let voters = live.voters().count();
        let (up, down) = count_voters(now, live, own);
        if own.is_some() && down.is_empty() && voters <= 2 {
            return if self.downtime { Ok(()) } else { Err(QuorumRisk::Downtime { voters }) };
        }
        self.survives(now, up, voters, &down, own.is_some())
    }

    fn may_remove(&self, now: &Statuses, live: &Report, id: MemberId) -> Result<(), QuorumRisk> {
        if !live.voters().any(|voter| voter.id == id) {
            return Ok(());
        }
        let voters = live.voters().count() - 1;
        if voters == 0 {
            return Err(QuorumRisk::LastVoter);
        }
        let (up, down) = count_voters(now, live, Some(id));
        self.survives(now, up, voters, &down, serves(now, live, id))
    }

    fn survives(
        &self,
        now: &Statuses,
        up: usize,
        voters: usize,
        down: &[&EtcdMember],
        spends_a_vote: bool,
    ) -> Result<(), QuorumRisk> {
        let absent = down.iter().map(|voter| AbsentVoter {
            member: voter.label(),
            condition: unhealthy_reason(now.get(&HostId(voter.label())))
                .unwrap_or(Condition::Unreachable),
            excused: voter.peer_url.iter().any(|url| self.excused.contains(url)),
        });
        spare(up, voters, &absent.collect::<Vec<_>>(), spends_a_vote)
    }
}

/// A voter that does not serve.
#[derive(Debug, Clone)]
pub(crate) struct AbsentVoter {
    pub member: String,
    pub condition: Condition,
    pub excused: bool,
}

/// Whether a cluster of `voters` can do with `up` of them. Planners ask this ahead of time, so
/// that a run which the gate would stop is refused before it changes anything.
pub(crate) fn spare(
    up: usize,
    voters: usize,
    absent: &[AbsentVoter],
    spends_a_vote: bool,
) -> Result<(), QuorumRisk> {
    if up < majority(voters) {
        return Err(QuorumRisk::TooFew { missing: explain(absent.iter()), left: up, voters });
    }
    let unexcused = || absent.iter().filter(|absent| !absent.excused);
    if spends_a_vote && unexcused().next().is_some() {
        return Err(QuorumRisk::SecondVoter { missing: explain(unexcused()) });
    }
    Ok(())
}

/// With no quorum there is none to lose, but that has to be seen on every member that runs: it
/// says that it has no leader, or it takes no calls at all. Silence shows nothing.
pub(crate) fn nothing_to_lose(now: &Statuses) -> Result<(), QuorumRisk> {
    match now.iter().find(|(_, status)| status.may_be_in_a_quorum()) {
        None => Ok(()),
        Some((id, status)) => {
            let doubt =
                unhealthy_reason(Some(status)).map_or("serves".into(), |doubt| doubt.to_string());
            Err(QuorumRisk::Blind(format!("{id} {doubt}")))
        }
    }
}

pub(crate) fn serves(now: &Statuses, live: &Report, id: MemberId) -> bool {
    let mut reports = now.values().filter_map(MemberStatus::serving);
    reports.any(|report| report.member_id == id && report.cluster_id == live.cluster_id)
}

/// Of the voters other than `except`: how many serve, and which do not.
fn count_voters<'a>(
    now: &Statuses,
    live: &'a Report,
    except: Option<MemberId>,
) -> (usize, Vec<&'a EtcdMember>) {
    let others = live.voters().filter(|voter| Some(voter.id) != except);
    let (up, down): (Vec<_>, _) = others.partition(|voter| serves(now, live, voter.id));
    (up.len(), down)
}

fn explain<'a>(absent: impl Iterator<Item = &'a AbsentVoter>) -> String {
    let mut reasons = absent.map(|absent| format!("{} {}", absent.member, absent.condition));
    reasons.join(" and ")
}

/// Which of the members waiting for their turn goes next: one that is not serving anyway, else a
/// follower, and the leader last.
pub fn next_to_roll<'a>(waiting: &[&'a HostId], now: &Statuses) -> Option<&'a HostId> {
    waiting
        .iter()
        .copied()
        .min_by_key(|id| now.get(id).and_then(MemberStatus::serving).map(Report::is_leader))
}
