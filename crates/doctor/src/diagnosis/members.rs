//! Members against their data, the member list and the inventory; and the quorum.

use provision_inventory::Address;
use provision_plan::planners::Operation;
use provision_plan::safety::history::strangers;
use provision_plan::safety::{Health, assess, unhealthy_reason};
use provision_plan::state::{
    Code, Condition, EtcdMember, HostId, Intent, MemberState, MemberStatus,
};
use provision_plan::step::Refusal;

use super::cures::finishing;
use super::storage::unmounted;
use super::{Found, MemberHost, RuleContext};
use crate::Severity;

/// What keeps a process from starting, or ends it.
const STOPS: &[Code] = &[
    Code::DuplicateHost,
    Code::AddressMissing,
    Code::PortInUse,
    Code::CertInvalid,
    Code::DataUnmounted,
    Code::DiskFull,
    Code::DiskReadOnly,
    Code::DataDamaged,
    Code::DataLost,
    Code::Diverged,
    Code::ClusterIdMismatch,
    Code::MemberRemoved,
    Code::UnitBroken,
    Code::Leftover,
    Code::Corrupt,
    Code::Unfinished,
];
/// What keeps a running member, or a whole cluster, from serving.
const HINDERS: &[Code] = &[
    Code::SshUnreachable,
    Code::DuplicateHost,
    Code::AddressMissing,
    Code::PeerUnreachable,
    Code::ClockSkew,
    Code::CertExpired,
    Code::CertInvalid,
    Code::DiskFull,
    Code::DiskReadOnly,
    Code::DataDamaged,
    Code::DataLost,
    Code::ClusterIdMismatch,
    Code::MemberRemoved,
    Code::NameMismatch,
    Code::PeerLatency,
    Code::Corrupt,
    Code::Unfinished,
    Code::MemberDown,
];
const REBUILD: &str =
    "`recover` rebuilds it from the best survivor, and `restore FILE` from a snapshot";

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let Some(record) = context.record() else { return Vec::new() };
    if record.cluster != context.cluster.name {
        let message = format!(
            "the hosts belong to the cluster {}, not {}",
            record.cluster, context.cluster.name
        );
        let fix = format!("set `name: {}`, or correct the members' addresses", record.cluster);
        return vec![Found::new(Code::NameMismatch, Severity::Error, None, message, fix)];
    }
    let (health, _) = assess(context.seen);
    let mut found: Vec<_> = unfinished(context, health).into_iter().collect();
    // The records speak of a cluster that has yet to run, and the old one's members are not its.
    let is_rebuilding = matches!(&record.intent, Some(Intent::Rebuild(rebuild))
        if context.live().is_none() || context.hosts().any(|host| host.observed.holds_data_of(rebuild.previous)));
    if health == Health::Absent || record.cluster_id.is_none() || is_rebuilding {
        return found;
    }
    for host in context.hosts() {
        found.extend(identity(context, host).or_else(|| listing(context, host)));
        found.extend(state(context, host));
        found.extend(stored_members(context, host));
    }
    found.extend(unknown_members(context));
    found.extend(quorum(context, health));
    found
}

fn unfinished(context: &RuleContext, health: Health) -> Option<Found> {
    let intent = context.record()?.intent.as_ref()?;
    let (what, command) = intent.describe();
    let severity = if health == Health::Healthy { Severity::Warning } else { Severity::Error };
    let message = format!("{what} was started and has not finished");
    let fix =
        format!("unless it is still running, {}", Refusal::Unfinished { what, command }.hint());
    let mut found = Found::new(Code::Unfinished, severity, None, message, fix);
    found.finding.cure = finishing(intent);
    Some(found.affecting(context.everyone()).following(&[Code::PeerUnreachable, Code::PortInUse]))
}

fn is_listed_voter(context: &RuleContext, host: MemberHost) -> bool {
    let founding = matches!(
        context.record().and_then(|record| record.intent.as_ref()),
        Some(Intent::Bootstrap(_))
    );
    let mut listed = context.record().into_iter().flat_map(|record| &record.members);
    !founding
        && listed.any(|member| {
            member.state == MemberState::Voter && *member.address() == host.member.address
        })
}

/// The member list's entry for the host's data, or else for its address.
fn entry<'a>(context: &'a RuleContext, host: MemberHost) -> Option<&'a EtcdMember> {
    let mut members = context.live()?.members.iter();
    match host.observed.data.present().filter(|_| host.observed.holds_data_of(context.cluster_id()))
    {
        Some(data) => members.find(|member| member.id == data.member_id),
        None => members.find(|member| {
            member.peer_url.as_ref().is_some_and(|url| url.host == host.member.address)
        }),
    }
}

fn identity(context: &RuleContext, member_host: MemberHost) -> Option<Found> {
    let (id, host, record) = (member_host.id, member_host.observed, context.record()?);
    let journal =
        context.readings(id).map(|readings| readings.journal.fatal.clone()).unwrap_or_default();
    let repair = format!("run `apply`, which has {id} join again with empty data");
    if let Some(cause) = host.data.unread() {
        let fix = "check the disk; if it is beyond repair, replace the host in the inventory";
        let found = Found::error(Code::HostUnusable, id, format!("on {id}, {cause}"), fix);
        return host.spoiled().is_none().then_some(found);
    }
    let Some(data) = host.data.present() else {
        let joined = entry(context, member_host).map_or_else(
            || context.live().is_none() && is_listed_voter(context, member_host),
            |entry| entry.started,
        );
        let lost = (host.had_wal || joined) && unmounted(member_host).is_none();
        let message =
            format!("{id} was a member, and {} holds no data", member_host.member.data_dir);
        return lost.then(|| {
            Found::error(Code::DataLost, id, message, repair)
                .cured_by(Operation::Apply)
                .following(&[Code::Diverged])
        });
    };
    if !host.holds_data_of(context.cluster_id()) {
        let (dir, theirs) = (&data.storage.data_dir, data.cluster_id);
        let message =
            format!("{dir} on {id} holds data of the cluster {theirs}, not {}", record.cluster_id?);
        let ours = host.record.as_ref().is_some_and(|own| own.identity == record.identity);
        if ours {
            return Some(
                Found::error(Code::ClusterIdMismatch, id, message, repair)
                    .cured_by(Operation::Apply)
                    .following(&[Code::Diverged]),
            );
        }
        let fix = format!(
            "check the address of {id}; if that other cluster should go, run `reset --purge` \
                 with an inventory of only its hosts"
        );
        return Some(Found::error(Code::ClusterIdMismatch, id, message, fix));
    }
    let removed = match context.live() {
        Some(_) => entry(context, member_host).is_none(),
        None => journal.iter().any(|line| line.contains("permanently removed")),
    };
    let message = format!("{id} has the data of member {}, which was removed", data.member_id);
    let fix = format!("{repair}; or drop it from the inventory first");
    removed.then(|| {
        Found::error(Code::MemberRemoved, id, message, fix)
            .cured_by(Operation::Apply)
            .following(&[Code::Diverged])
    })
}

/// A member that its peers dial at the wrong URL is broken. One that only differs from the
/// inventory has a change pending.
fn listing(context: &RuleContext, host: MemberHost) -> Option<Found> {
    let entry =
        entry(context, host).filter(|_| host.observed.holds_data_of(context.cluster_id()))?;
    let (id, listed) = (host.id, entry.peer_url.as_ref()?);
    let own = host.observed.current.as_ref()?.flags.peer_url()?;
    let wanted = context.cluster.peer_url(host.member);
    if *listed != own {
        let message = format!("the member list has {id} at {listed}, and it serves at {own}");
        return Some(
            Found::error(Code::NameMismatch, id, message, "run `apply`").cured_by(Operation::Apply),
        );
    }
    let (has, wanted) = match () {
        () if *listed != wanted => (listed.to_string(), wanted.to_string()),
        () if entry.started && entry.name != id.0 => (entry.name.clone(), id.to_string()),
        () => return None,
    };
    let message = format!("the member list has {has} where the inventory has {wanted}");
    let fix = "run `apply` to make that change, or correct the inventory";
    Some(Found::warning(Code::NameMismatch, id, message, fix).cured_by(Operation::Apply))
}

fn stored_members(context: &RuleContext, host: MemberHost) -> Option<Found> {
    let (id, own) = (host.id, context.statuses.get(host.id)?.serving()?);
    let stale =
        context.readings(id)?.stored_members.as_ref()?.stale_entries(own.member_id, &own.members);
    let message =
        format!("the database of {id} {}, which does no harm before 3.6", stale.first()?.fault);
    let fix = "an upgrade to 3.6 corrects it first; so does `restart` on 3.5.33";
    Some(Found::warning(Code::StaleMembers, id, message, fix))
}

fn state(context: &RuleContext, member_host: MemberHost) -> Option<Found> {
    let (id, host) = (member_host.id, member_host.observed);
    let status = context.statuses.get(id);
    let condition = unhealthy_reason(status)?;
    let journal = context.readings(id).map(|readings| readings.journal.clone()).unwrap_or_default();
    let entry = entry(context, member_host);
    if host.held {
        let message = format!("{id} was taken out with `stop`");
        return Some(
            Found::warning(Code::MemberDown, id, message, format!("run `start {id}`"))
                .cured_by(Operation::Start(id.to_string())),
        );
    }
    if entry.is_some_and(|entry| entry.learner) {
        let message = format!("{id} was added as a learner, and has not been promoted");
        let found = Found::error(Code::LearnerStuck, id, message, "run `apply` to finish its join")
            .cured_by(Operation::Apply);
        return Some(found.with_evidence(journal.fatal).following(HINDERS));
    }
    if !host.has_run()
        && entry.is_none()
        && (context.live().is_some() || !is_listed_voter(context, member_host))
    {
        let message = format!("{id} has not joined the cluster yet");
        return Some(
            Found::warning(Code::MemberDown, id, message, "run `apply`").cured_by(Operation::Apply),
        );
    }
    let message = format!("{id} {condition}");
    Some(match condition {
        Condition::Stopped | Condition::Stopping => {
            let fix = match journal.fatal.is_empty() && !host.inspection.keeps_exiting {
                true => "run `apply`, which starts it".to_owned(),
                false => format!("correct that, and run `apply`; `logs {id}` shows more"),
            };
            Found::error(Code::MemberDown, id, message, fix)
                .with_evidence(journal.fatal)
                .following(STOPS)
                .cured_by(Operation::Apply)
        }
        Condition::NeedsPassword(cause) => {
            let fix = Refusal::NeedsPassword { host: id.clone(), cause }.hint();
            Found::error(Code::AuthRequired, id, message, fix)
                .affecting(context.everyone())
                .following(&[Code::AuthRequired])
        }
        // The rule for client ports speaks of it.
        Condition::Blocked(_) => return None,
        // Without a quorum that is how every member is, and one finding says so for all.
        Condition::NotReady(_)
        | Condition::NoLeader
        | Condition::NotServing
        | Condition::Learner
            if context.live().is_none() =>
        {
            return None;
        }
        _ => {
            let fix = format!("read `logs {id}`; if it hangs, run `restart {id}`");
            Found::error(Code::MemberDown, id, message, fix)
                .with_evidence(journal.fatal.into_iter().chain(journal.complaints))
                .following(HINDERS)
                .cured_by(Operation::Restart(Some(id.to_string())))
        }
    })
}

/// Entries of the member list that no member of the inventory accounts for.
fn unknown_members(context: &RuleContext) -> Vec<Found> {
    let Some(live) = context.live() else { return Vec::new() };
    let is_ours = |listed: &EtcdMember| {
        let at =
            |address: &Address| listed.peer_url.as_ref().is_some_and(|url| url.host == *address);
        let mut unseen = context
            .cluster
            .members
            .iter()
            .filter(|member| context.host(&HostId::from(&member.name)).is_none());
        context.hosts().any(|host| entry(context, host).is_some_and(|own| own.id == listed.id))
            || unseen.any(|member| at(&member.address) || member.name.as_str() == listed.name)
    };
    let findings = live.members.iter().filter(|listed| !is_ours(listed)).map(|stranger| {
        let label = stranger.label();
        if stranger.learner {
            let message = format!("the learner {label} is not in the inventory, and blocks joins");
            let fix = "run `apply`, which removes it";
            return Found::new(Code::LearnerStuck, Severity::Error, None, message, fix)
                .cured_by(Operation::Apply);
        }
        let serves = context
            .statuses
            .values()
            .filter_map(MemberStatus::serving)
            .any(|report| report.member_id == stranger.id);
        let severity = if serves { Severity::Warning } else { Severity::Error };
        let message = format!("the member list has the voter {label}, which the inventory lacks");
        let fix = "add it to the inventory, or run `apply --allow delete` to remove it";
        Found::new(Code::NameMismatch, severity, None, message, fix).cured_by(Operation::Apply)
    });
    findings.collect()
}

fn quorum(context: &RuleContext, health: Health) -> Option<Found> {
    let conditions = context
        .seen
        .hosts
        .keys()
        .filter_map(|id| Some((id, unhealthy_reason(context.statuses.get(id))?)));
    let conditions: Vec<_> = conditions.collect();
    let is_waiting =
        |condition: &Condition| matches!(condition, Condition::NoLeader | Condition::NotServing);
    let certain =
        health == Health::Down || conditions.iter().any(|(_, condition)| is_waiting(condition));
    if context.live().is_some() || !certain {
        return None;
    }
    let states = conditions.iter().map(|(id, condition)| format!("{id} {condition}"));
    let running = context.hosts().filter(|host| host.observed.status.is_running());
    let complaints = running.filter_map(|host| {
        Some(format!("{}: {}", host.id, context.readings(host.id)?.journal.complaints.last()?))
    });
    let held = context.hosts().find(|host| host.observed.held);
    let fix = match held {
        Some(host) => format!("run `start {}`", host.id),
        None => format!(
            "bring a majority back with its data, and run `apply`; if that cannot be done, {REBUILD}"
        ),
    };
    let message = match strangers(context.seen).first() {
        Some(stranger) => format!(
            "the cluster has no quorum, and counts on the voter {}, which has never started",
            stranger.label()
        ),
        None => "the cluster has no quorum, so it takes no writes".into(),
    };
    let found = Found::new(Code::QuorumLost, Severity::Error, None, message, fix)
        .with_evidence(states.chain(complaints))
        .affecting(context.everyone())
        .cured_by(held.map_or(Operation::Apply, |host| Operation::Start(host.id.to_string())));
    // With hosts gone it may be for good, and then the way out has to be shown.
    let all_seen = context.hosts().count() == context.seen.hosts.len();
    Some(if all_seen { found.following(HINDERS) } else { found })
}
