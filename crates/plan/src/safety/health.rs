//! The one definition of healthy: each expected member answers for itself, serves a linearizable
//! read and has caught up; all agree on the cluster, its members, its leader and its keys; no
//! alarm is set.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::state::{
    Agreement, Api, Condition, Dissent, Host, HostId, MemberStatus, Observation, Problem, Process,
    Statuses, live,
};
use crate::step::Refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Healthy,
    /// It has a quorum, and something is wrong.
    Degraded,
    Down,
    /// No host holds a cluster.
    Absent,
    /// Too little could be seen to tell.
    Unknown,
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Healthy => "healthy",
            Self::Degraded => "degraded",
            Self::Down => "down",
            Self::Absent => "absent",
            Self::Unknown => "unknown",
        })
    }
}

/// Why one member, taken alone, is not serving.
pub fn unhealthy_reason(status: Option<&MemberStatus>) -> Option<Condition> {
    let Some(status) = status else { return Some(Condition::Unreachable) };
    Some(match (&status.process, &status.api) {
        (Process::Stopped, _) | (_, Api::Off) => Condition::Stopped,
        (Process::Running { job_pending: true, .. }, _) => Condition::Stopping,
        (_, Api::NotReady(cause)) => Condition::NotReady(cause.clone()),
        (_, Api::NoResponse(cause)) => Condition::NoResponse(cause.clone()),
        (_, Api::Blocked(cause)) => Condition::Blocked(cause.clone()),
        (_, Api::AccessDenied(cause)) => Condition::AccessDenied(cause.clone()),
        (_, Api::NeedsPassword(cause)) => Condition::NeedsPassword(cause.clone()),
        (_, Api::Answered(report)) if report.learner => Condition::Learner,
        (_, Api::Answered(report)) if report.serving => return None,
        (_, Api::Answered(report)) if report.leader.is_none() => Condition::NoLeader,
        (_, Api::Answered(_)) => Condition::NotServing,
    })
}

/// What keeps a cluster of the `expected` hosts from being healthy. Up to `excused` further
/// members may be listed: those that are held or were given up.
pub fn problems(expected: &[HostId], excused: usize, statuses: &Statuses) -> Vec<Problem> {
    let reference = live(expected.iter().filter_map(|id| statuses.get(id)));
    let mut problems = Vec::new();
    for id in expected {
        let status = statuses.get(id);
        let disagreement = || {
            let (own, reference) = (status?.report()?, reference?);
            let subject = match () {
                () if own.cluster_id != reference.cluster_id => "the cluster's ID",
                () if own.members != reference.members => "the member list",
                () if own.leader != reference.leader => "the leader",
                () => return None,
            };
            Some(Condition::Disagrees(subject))
        };
        let condition = unhealthy_reason(status).or_else(disagreement);
        problems.extend(condition.map(|condition| Problem { member: Some(id.clone()), condition }));
    }

    let reports = || expected.iter().filter_map(|id| statuses.get(id)?.report());
    let mut general = Vec::new();
    if let Some(reference) = reference.filter(|list| list.members.len() > expected.len() + excused)
    {
        let unknown_members = reference.members.iter().filter(|member| {
            !reports().any(|report| report.member_id == member.id)
                && !expected.iter().any(|id| id.0 == member.name)
        });
        general.extend(unknown_members.map(|member| Condition::Unexpected(member.label())));
    }
    let alarms: BTreeSet<_> = reports().flat_map(|report| &report.alarms).collect();
    general.extend(alarms.into_iter().map(|alarm| Condition::Alarm(*alarm)));
    problems.extend(general.into_iter().map(|condition| Problem { member: None, condition }));
    problems
}

/// How many of the `expected` members may serve for all that we can tell.
pub fn in_doubt(expected: &[HostId], statuses: &Statuses) -> usize {
    expected.iter().filter(|id| statuses.get(id).is_none_or(MemberStatus::is_in_doubt)).count()
}

/// The verdict of `status` on the inventory's members.
pub fn assess(seen: &Observation) -> (Health, Vec<Problem>) {
    let expected: Vec<_> = seen.hosts.keys().cloned().collect();
    let statuses = seen.statuses();
    let mut problems = problems(&expected, 0, &statuses);
    for (id, observed) in &seen.hosts {
        let own = problems.iter().position(|problem| problem.member.as_ref() == Some(id));
        let damage = observed.host().and_then(Host::damage_kind);
        let condition = match (observed.host(), damage) {
            (_, Some(kind)) => Condition::Damaged(kind),
            (Some(host), _) if host.had_wal && host.data.is_absent() => Condition::LostData,
            _ if own.is_some() => continue,
            (Some(host), _) if host.data.unread().is_some() => Condition::Uninspected,
            (None, _) => Condition::Uninspected,
            (Some(_), _) if seen.agreement.is_outvoted(id) => Condition::Outvoted,
            (Some(_), _) => continue,
        };
        match own.and_then(|own| problems.get_mut(own)) {
            Some(problem) => problem.condition = condition,
            None => problems.push(Problem { member: Some(id.clone()), condition }),
        }
    }
    let agreement = &seen.agreement;
    let split = agreement.fault().filter(|_| agreement.dissent() == Dissent::NoMajority);
    let general =
        [split.map(Condition::NoMajority), agreement.failure.clone().map(Condition::Uncompared)];
    problems
        .extend(general.into_iter().flatten().map(|condition| Problem { member: None, condition }));
    let doubtful = in_doubt(&expected, &statuses);

    let health = if problems.is_empty() {
        Health::Healthy
    } else if live(statuses.values()).is_some() {
        Health::Degraded
    } else if doubtful >= crate::step::majority(expected.len()) {
        Health::Unknown
    } else if seen.is_foreign()
        || seen.seen().any(|(_, host)| host.record.is_some() && host.has_run())
    {
        Health::Down
    } else if doubtful > 0 || seen.hosts.values().any(|observed| observed.host().is_none()) {
        Health::Unknown
    } else {
        return (Health::Absent, Vec::new());
    };
    (health, problems)
}

pub fn disagreement(agreement: &Agreement) -> Option<Refusal> {
    let has_majority = agreement.dissent() != Dissent::NoMajority;
    Some(Refusal::Disagreement {
        fault: agreement.fault()?,
        figures: agreement.figures(),
        has_majority,
        needs_thorough: agreement.needs_thorough,
    })
}
