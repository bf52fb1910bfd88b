//! Paths between peers: which are broken, and which end is to blame.

use std::collections::BTreeMap;

use provision_plan::state::{Code, HostId, Statuses};

use super::words::{distinct, list};
use super::{Found, Link, Metrics, Reach, RuleContext, firewall};

/// One finding for each host that broken links have in common.
pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let tested = context.examined.links.iter().filter(|link| link.reach != Reach::Untested);
    let tested: Vec<&Link> = tested.collect();
    // A name that does not resolve has a rule of its own.
    let is_open_case = |link: &&Link| link.reach.is_broken() && link.reach != Reach::Unresolved;
    let mut broken: Vec<&Link> = tested.iter().copied().filter(is_open_case).collect();
    let some_work = broken.len() < tested.len();

    // From the explanation that accounts for most to the one that always applies.
    type Side = fn(&Link, &HostId) -> bool;
    let (either, inbound, outbound): (Side, Side, Side) = (
        |link, id| link.to == *id || link.from == *id,
        |link, id| link.to == *id,
        |link, id| link.from == *id,
    );
    let wholly = [(either, some_work), (inbound, true), (outbound, true)];
    let mut blamed: Vec<(&HostId, Vec<&Link>)> = Vec::new();
    for (side, _) in wholly.into_iter().filter(|(_, applies)| *applies) {
        for id in context.seen.hosts.keys() {
            let all_fail =
                tested.iter().filter(|link| side(link, id)).all(|link| link.reach.is_broken());
            if all_fail && broken.iter().filter(|link| side(link, id)).count() > 1 {
                blamed.push((id, broken.extract_if(.., |link| side(link, id)).collect()));
            }
        }
    }
    while let Some(&first) = broken.first() {
        let id = if first.reach == Reach::Forbidden { &first.from } else { &first.to };
        blamed.push((id, broken.extract_if(.., |link| either(link, id)).collect()));
    }

    let findings = blamed.into_iter().enumerate().map(|(index, (id, links))| {
        let also = context.examined.client_links.iter().filter(|other| {
            other.reach.is_broken()
                && links.iter().any(|it| (&it.from, &it.to) == (&other.from, &other.to))
        });
        let all: Vec<_> = links.iter().copied().chain(also).collect();
        let (message, fix) = (describe(context, id, &links), firewall::fix(context, id, &all));
        let ends = links.iter().flat_map(|link| [link.from.clone(), link.to.clone()]);
        let found = Found::error(Code::PeerUnreachable, id, message, fix);
        // Where a host is cut off, its peers are not the ones who suffer.
        let found = if links.len() > 2 { found } else { found.affecting(ends) };
        found
            .with_evidence(if index == 0 { matrix(context) } else { Vec::new() })
            .following(&[Code::AddressMissing, Code::DuplicateHost])
    });
    findings.collect()
}

fn describe(context: &RuleContext, id: &HostId, links: &[&Link]) -> String {
    let port = context.cluster.etcd.peer_port;
    let callers = list(links.iter().filter(|link| link.to == *id).map(|link| &link.from));
    let called = list(links.iter().filter(|link| link.from == *id).map(|link| &link.to));
    let what = match (callers.as_str(), called.as_str()) {
        (_, "") => format!("{callers} cannot reach {id} on port {port}"),
        ("", _) => format!("{id} cannot reach {called} on port {port}"),
        _ if callers == called => {
            format!("{id} is cut off from {called} on port {port}, both ways")
        }
        _ => format!("{callers} cannot reach {id} on port {port}, and {id} cannot reach {called}"),
    };
    let hows = distinct(links.iter().map(|link| match link.reach {
        Reach::LargeDropped => "small packets arrive and large ones are dropped",
        Reach::Refused => "the call is refused although the port is open",
        Reach::NoRoute => "there is no route, or a firewall rejects the call",
        Reach::Forbidden => "the caller's own rules forbid it",
        _ => "packets are dropped",
    }));
    format!("{what}: {}", hows.join("; "))
}

/// Callers in rows, and those they call in columns.
fn matrix(context: &RuleContext) -> Vec<String> {
    let links = &context.examined.links;
    let ids = distinct(links.iter().map(|link| &link.from));
    let cell = |from: &HostId, to: &HostId| {
        let link = links.iter().find(|link| link.from == *from && link.to == *to);
        link.map_or("-", |link| link.reach.word())
    };
    let heading = ["from \\ to"].into_iter().chain(ids.iter().map(|id| id.0.as_str())).collect();
    let rows = ids.iter().map(|from| {
        [from.0.as_str()].into_iter().chain(ids.iter().map(|to| cell(from, to))).collect()
    });
    let rows: Vec<Vec<&str>> = [heading].into_iter().chain(rows).collect();
    let width =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &&str| cell.len()).max();
    let line = |row: &Vec<&str>| {
        let cells = row.iter().enumerate();
        let cells = cells.map(|(column, cell)| format!("{cell:0$}  ", width(column).unwrap_or(0)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The pairs of serving members of which the first, by its own account, has no connection to the
/// second. etcd works around one such pair, and so looks healthy.
pub fn idle_links(
    statuses: &Statuses,
    metrics: &BTreeMap<HostId, Metrics>,
) -> Vec<(HostId, HostId)> {
    let serving =
        || statuses.iter().filter_map(|(id, status)| Some((id, status.serving()?.member_id)));
    let mut idle = Vec::new();
    for (from, own) in serving() {
        let Some(metrics) = metrics.get(from) else { continue };
        let missing =
            serving().filter(|(_, peer)| *peer != own && !metrics.active_peers.contains(peer));
        idle.extend(missing.map(|(to, _)| (from.clone(), to.clone())));
    }
    idle
}

/// Connections that etcd lacks although the path is open.
pub(super) fn check_connections(context: &RuleContext) -> Vec<Found> {
    let readings = context.examined.hosts.iter();
    let metrics = readings
        .filter_map(|(id, readings)| Some((id.clone(), readings.metrics.clone()?)))
        .collect();
    let is_broken = |one: &HostId, two: &HostId| {
        let mut broken = context.examined.links.iter().filter(|link| link.reach.is_broken());
        broken.any(|link| [one, two].contains(&&link.from) && [one, two].contains(&&link.to))
    };
    let mut idle = idle_links(&context.statuses, &metrics);
    idle.retain(|(from, to)| !is_broken(from, to));
    let callers = distinct(idle.iter().map(|(from, _)| from));
    let findings = callers.into_iter().map(|id| {
        let called = || idle.iter().filter(|(from, _)| from == id).map(|(_, to)| to.clone());
        let message = format!("etcd on {id} has no connection to {}", list(called()));
        let fix = format!("the port is open, so `logs {id} --level warn` should say why");
        let complaints = context.readings(id).map(|readings| readings.journal.complaints.clone());
        Found::error(Code::PeerUnreachable, id, message, fix)
            .with_evidence(complaints.unwrap_or_default())
            .affecting(called())
            .following(&[
                Code::AddressMissing,
                Code::ClockSkew,
                Code::CertExpired,
                Code::CertInvalid,
                Code::NameMismatch,
            ])
    });
    findings.collect()
}
