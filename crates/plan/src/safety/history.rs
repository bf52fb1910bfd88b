//! What a member's data holds that the cluster lacks, and would lose with it.

use itertools::Itertools;

use crate::state::{
    Content, Dissent, EtcdMember, Host, HostId, Intent, MemberState, Observation, Report, count,
    live,
};
use crate::step::Dilemma;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Surplus {
    /// The cluster's log has the same entries up to `after`, and other ones or none from there.
    Writes { writes: usize, after: u64 },
    /// The same log has brought it further than the majority.
    Revisions(usize),
    /// The same log has left it with more keys than the majority.
    Keys(usize),
    /// With why there is no telling.
    Unknown(String),
}

/// Whether the cluster counts the host's data as a member's. Raft has then given the cluster
/// every entry that this member knows to be committed.
fn is_member(live: &Report, host: &Host) -> bool {
    live.members.iter().any(|member| match host.data.present() {
        Some(data) => data.cluster_id == live.cluster_id && data.member_id == member.id,
        None => member.peer_url.is_some() && member.peer_url == host.configured_peer_url(),
    })
}

/// The hosts whose data `apply` would take out of use, for whatever reason but that the
/// inventory drops a sound member.
pub fn at_risk(seen: &Observation) -> Vec<(&HostId, &Host)> {
    let statuses = seen.statuses();
    let is_settled =
        seen.record().is_some_and(|record| !matches!(record.intent, Some(Intent::Rebuild(_))));
    let Some(live) = live(statuses.values()).filter(|_| is_settled) else { return Vec::new() };
    let ours = seen.seen().filter(|(_, host)| host.record.is_some() && host.has_data_files());
    ours.filter(|(id, host)| {
        !is_member(live, host) || host.spoiled().is_some() || seen.agreement.is_outvoted(id)
    })
    .collect()
}

/// The host whose log speaks for the cluster: the leader's if it can be read, as it has every entry.
pub fn reference(seen: &Observation) -> Option<(&HostId, &Host)> {
    let statuses = seen.statuses();
    let live = live(statuses.values())?;
    let serving = seen.seen().filter(|(_, host)| host.data.is_present() && is_member(live, host));
    let serving = serving.filter_map(|(id, host)| Some((id, host, host.status.serving()?)));
    let best = serving.max_by_key(|(.., report)| (report.is_leader(), report.raft_index));
    best.map(|(id, host, _)| (id, host))
}

/// For each host of [`at_risk`] that has, or may have, something to lose.
pub fn surpluses(seen: &Observation) -> Vec<(&HostId, Surplus)> {
    let statuses = seen.statuses();
    let Some(live) = live(statuses.values()) else { return Vec::new() };
    let all = at_risk(seen).into_iter().filter_map(|(id, host)| {
        let (record, is_member) = (seen.record()?, is_member(live, host));
        let is_foreign = host.data.present().is_some_and(|data| data.cluster_id != live.cluster_id);
        // A run that was cut short after it had removed the member has decided this already.
        let entry = host.record.as_ref().and_then(|own| record.listed(&own.slot));
        let is_decided =
            !is_foreign && entry.is_some_and(|entry| entry.state != MemberState::Voter);
        match in_the_log(seen, id, host, is_member) {
            Ok(Some(surplus)) => Some((id, surplus)),
            Err(cause) if !is_member && !is_decided => Some((id, Surplus::Unknown(cause))),
            Ok(None) | Err(_) => Some((id, in_the_database(seen, id)?)),
        }
    });
    all.collect()
}

fn in_the_log(
    seen: &Observation,
    id: &HostId,
    host: &Host,
    is_member: bool,
) -> Result<Option<Surplus>, String> {
    let log = |id| match seen.logs.get(id) {
        Some(log) => log.as_ref().map_err(ToString::to_string),
        None => Err(format!("the log of {id} cannot be read")),
    };
    let (own, record) = (log(id)?, seen.record());
    let too_old = || "the logs do not reach back far enough".to_owned();
    let (writes, after) = if host.holds_data_of(record.and_then(|record| record.cluster_id)) {
        let (other, reference) = reference(seen).ok_or("no log of the cluster can be read")?;
        if is_member && !reference.status.report().is_some_and(Report::is_leader) {
            return Ok(None);
        }
        // A member that has left cannot have heard that its last entries were committed.
        let (theirs, until) = (log(other)?, if is_member { own.committed } else { own.last });
        let fork = own.fork_from(until, theirs, theirs.last).ok_or_else(too_old)?;
        (fork.writes, fork.after)
    } else {
        let point = record.and_then(|record| record.branched_from);
        let point = point.filter(|point| host.holds_data_of(Some(point.cluster_id)));
        let after = point.map_or(0, |point| point.index);
        let writes = own.writes_after(after);
        if writes == 0 && own.last > after && !own.entries.contains_key(&after.saturating_add(1)) {
            return Err(too_old());
        }
        (writes, after)
    };
    match own.fault.clone().filter(|_| own.end_is_lost) {
        _ if writes > 0 => Ok(Some(Surplus::Writes { writes, after })),
        Some(fault) => Err(fault),
        None => Ok(None),
    }
}

fn in_the_database(seen: &Observation, id: &HostId) -> Option<Surplus> {
    let Dissent::Minority { majority, .. } = seen.agreement.dissent() else { return None };
    match (seen.agreement.contents.get(id)?, majority) {
        (
            Content::Keys { behind: 0, revision: own, .. },
            Content::Keys { behind: 1.., revision, .. },
        ) => Some(Surplus::Revisions(usize::try_from(own - revision).unwrap_or(0).max(1))),
        (
            Content::Keys { behind, count: Some(own), .. },
            Content::Keys { behind: theirs, count: Some(count), .. },
        ) if behind == theirs && own > count => {
            Some(Surplus::Keys(usize::try_from(own - count).unwrap_or(usize::MAX)))
        }
        _ => None,
    }
}

impl Surplus {
    pub fn describe(&self, id: &HostId) -> String {
        match self {
            Self::Writes { writes, .. } => {
                format!("{id} holds {} that the cluster lacks", count(*writes, "write"))
            }
            Self::Revisions(revisions) => {
                format!("{id} is {} ahead of the majority", count(*revisions, "revision"))
            }
            Self::Keys(keys) => format!("{id} has {} more than the majority", count(*keys, "key")),
            Self::Unknown(cause) => {
                format!("{id} may hold writes that the cluster lacks ({cause})")
            }
        }
    }
}

/// The cluster's history beside the others, and the command that keeps each.
pub fn dilemma(seen: &Observation, surpluses: &[(&HostId, Surplus)]) -> Option<Dilemma> {
    let most = |(_, surplus): &&(_, Surplus)| match surplus {
        Surplus::Writes { writes, after } => Some((*writes, Some(*after))),
        Surplus::Revisions(more) | Surplus::Keys(more) => Some((*more, None)),
        Surplus::Unknown(_) => None,
    };
    let best = surpluses.iter().rev().max_by_key(most)?;
    let (id, host) = seen.seen().find(|(id, _)| *id == best.0)?;
    let is_this_cluster = host.holds_data_of(seen.record()?.cluster_id);
    let keep = match is_this_cluster {
        true => format!("recover --from {id}"),
        false => format!("restore --bare-db {id}:{}/db", host.storage()?.snap()),
    };
    let choices = format!(
        "to keep what the cluster has now, run `apply --allow delete`\n\
         to keep what {id} has, run `{keep}`"
    );
    let histories = match most(&best) {
        Some((_, Some(after))) if is_this_cluster => {
            let row = |id: &HostId, role: &str| {
                let log = seen.logs.get(id)?.as_ref().ok()?;
                let writes = count(log.writes_after(after), "write");
                Some(format!("{id} ({role}): {writes}, up to entry {}", log.last))
            };
            let in_use = reference(seen).and_then(|(id, _)| row(id, "in use"));
            let others = surpluses.iter().filter_map(|(id, _)| row(id, "not in use"));
            let head = format!("after log entry {after}, where the histories part:");
            [head]
                .into_iter()
                .chain(in_use.into_iter().chain(others).map(|row| format!("  {row}")))
                .collect_vec()
        }
        Some((_, None)) => seen.agreement.figures(),
        Some(_) | None => Vec::new(),
    };
    Some(Dilemma { histories, choices })
}

/// The voters that were added by hand and have never started, by the list of every member that
/// could be part of a quorum. One list alone may be stale.
pub fn strangers(seen: &Observation) -> Vec<&EtcdMember> {
    let cluster = seen.record().and_then(|record| record.cluster_id);
    let holders =
        || seen.seen().filter(|(_, host)| host.holds_data_of(cluster) && host.spoiled().is_none());
    let first = holders().take(1).flat_map(|(_, host)| &host.inspection.strangers);
    first
        .filter(|stranger| holders().all(|(_, host)| host.inspection.strangers.contains(stranger)))
        .collect()
}
