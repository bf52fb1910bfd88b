//! Clocks that disagree, round trips too long for raft's timeouts, and leaders that do not last.

use provision_plan::state::{Code, HostId};

use super::words::{list, span};
use super::{Found, MemberHost, Offset, RuleContext};
use crate::Severity;

/// In milliseconds. From here on etcd warns too.
const TOLERATED_SKEW: i64 = 1000;
const FLAPPING: usize = 4;

pub(super) fn check_clocks(context: &RuleContext) -> Vec<Found> {
    let offsets = context
        .examined
        .hosts
        .iter()
        .filter_map(|(id, readings)| Some((Some(id), readings.clock?)));
    let clocks: Vec<_> = offsets.chain([(None, Offset::default())]).collect();
    // The clock that most agree with is taken to be right; of equals the last, which is ours.
    let agreeing = |own: Offset| {
        clocks.iter().filter(move |(_, other)| own.lead(*other).abs() <= TOLERATED_SKEW)
    };
    let Some(&(_, right)) = clocks.iter().max_by_key(|(_, own)| agreeing(*own).count()) else {
        return Vec::new();
    };
    let name = |id: Option<&HostId>| id.map_or("this machine".into(), ToString::to_string);
    let others = list(agreeing(right).map(|(id, _)| name(*id)));

    let wrong = clocks.iter().filter(|(_, own)| own.lead(right).abs() > TOLERATED_SKEW);
    let findings = wrong.map(|&(id, own)| {
        let lead = own.lead(right);
        let way = if lead > 0 { "ahead of" } else { "behind" };
        let mut message = format!("the clock of {} is {way} the others'", name(id));
        let rejects =
            id.is_some() && rejects_certificates(context, context.now + right.least / 1000, lead);
        if rejects {
            message += ", so far that it rejects valid certificates";
        }
        let severity = if rejects { Severity::Error } else { Severity::Warning };
        let fix = format!("on {}, run:\n  timedatectl set-ntp true", name(id));
        let amount = span((lead.unsigned_abs() + 500) / 1000);
        Found::new(Code::ClockSkew, severity, id, message, fix)
            .with_evidence([format!("{amount} {way} {others}")])
    });
    findings.collect()
}

/// Whether a clock that is `lead` milliseconds ahead of `now` finds a valid certificate invalid.
fn rejects_certificates(context: &RuleContext, now: i64, lead: i64) -> bool {
    let leaves =
        context.hosts().filter_map(|host| host.observed.certificates.as_ref()?.peer.as_ref().ok());
    let mut periods = leaves.map(|leaf| leaf.not_before..leaf.not_after);
    periods.any(|period| period.contains(&now) && !period.contains(&(now + lead / 1000)))
}

/// A timeout in milliseconds, as the inventory has it.
fn timeout(host: MemberHost, name: &str, default: u128) -> u128 {
    host.member.settings.get(name).and_then(|value| value.parse().ok()).unwrap_or(default)
}

pub(super) fn check_latency(context: &RuleContext) -> Vec<Found> {
    let slow = context.examined.links.iter().filter_map(|link| {
        let (host, trip) = (context.host(&link.from)?, link.round_trip?.as_millis());
        let heartbeat = timeout(host, "heartbeat-interval", 100);
        let election = timeout(host, "election-timeout", 1000);
        // An election takes two round trips, one of them for the pre-vote.
        (trip > 2 * heartbeat || 10 * trip > election).then_some((link, trip, 2 * trip >= election))
    });
    let slow: Vec<_> = slow.collect();
    let Some(longest) = slow.iter().map(|(_, trip, _)| *trip).max() else { return Vec::new() };
    let ends = || slow.iter().flat_map(|(link, ..)| [&link.to, &link.from]);
    let on_all = |id: &&HostId| slow.iter().all(|(link, ..)| [&link.to, &link.from].contains(id));
    let common: Vec<_> = context.seen.hosts.keys().filter(on_all).collect();
    let (member, message) = match common.as_slice() {
        [id] => (Some(*id), format!("round trips to {id} are too long for raft's timeouts")),
        _ => (None, "round trips between members are too long for raft's timeouts".to_owned()),
    };
    // With room to spare, or the next slow reading would ask for another round of restarts.
    let heartbeat = (longest * 3 / 2).next_multiple_of(50).min(5000);
    let fix = format!(
        "add to etcd.settings, and run `apply`:\n  heartbeat-interval: {heartbeat}\n  \
         election-timeout: {}",
        10 * heartbeat
    );
    let hopeless = slow.iter().any(|(.., hopeless)| *hopeless);
    let severity = if hopeless { Severity::Error } else { Severity::Warning };
    let trips =
        slow.iter().map(|(link, trip, _)| format!("{} to {}: {trip} ms", link.from, link.to));
    let found = Found::new(Code::PeerLatency, severity, member, message, fix);
    vec![found.with_evidence(trips).affecting(ends().cloned())]
}

/// A warning, as it describes the last minutes and outlasts its cure by as many.
pub(super) fn check_elections(context: &RuleContext) -> Vec<Found> {
    let wins =
        context.examined.hosts.iter().map(|(id, readings)| (id, readings.journal.elections_won));
    let wins: Vec<_> = wins.filter(|(_, won)| *won > 0).collect();
    let elections: usize = wins.iter().map(|(_, won)| won).sum();
    if elections < FLAPPING {
        return Vec::new();
    }
    let winners = list(wins.iter().map(|(id, won)| format!("{won} by {id}")));
    let found = Found::new(
        Code::LeaderFlapping,
        Severity::Warning,
        None,
        "the cluster keeps losing its leader",
        "`logs --since 10m --level warn` shows slow disks and lost heartbeats; if the hosts cannot \
         be made faster, raise election-timeout in etcd.settings",
    );
    let found =
        found.with_evidence([format!("{elections} elections won in 10 minutes: {winners}")]);
    vec![found.affecting(context.everyone()).following(&[Code::PeerUnreachable, Code::PeerLatency])]
}
