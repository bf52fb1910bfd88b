//! Addresses that a host lacks, and names that its peers take for another.

use std::net::IpAddr;

use provision_inventory::Address;
use provision_plan::state::Code;

use super::words::list;
use super::{Found, Link, MemberHost, Reach, RuleContext};

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let per_host = context.hosts().flat_map(|host| {
        let own = listen(host).or_else(|| lacked(context, host));
        own.into_iter().chain(misresolved(context, host))
    });
    per_host.collect()
}

fn has(host: MemberHost, ip: &IpAddr) -> bool {
    ip.is_unspecified() || ip.is_loopback() || host.observed.addresses.contains(ip)
}

fn inventory_of(host: MemberHost) -> String {
    format!("{} has {}", host.id, list(&host.observed.addresses))
}

fn inbound<'a>(
    context: &RuleContext<'a>,
    host: MemberHost<'a>,
) -> impl Iterator<Item = &'a Link> + use<'a> {
    context.examined.links.iter().filter(move |link| link.to == *host.id)
}

fn listen(host: MemberHost) -> Option<Found> {
    let (id, ip) = (host.id, host.member.listen.filter(|ip| !has(host, ip))?);
    let message = format!("{id} is to listen on {ip}, which its host does not have");
    let fix = format!("correct or remove `listen` of {id} in the inventory");
    Some(Found::error(Code::AddressMissing, id, message, fix).with_evidence([inventory_of(host)]))
}

/// Behind NAT a host lacks its address and all is well, so the peers' calls decide.
fn lacked(context: &RuleContext, host: MemberHost) -> Option<Found> {
    let (id, address) = (host.id, &host.member.address);
    let meant = match address {
        Address::Ip(ip) => std::slice::from_ref(ip),
        Address::Dns(_) => host.observed.resolved.as_slice(),
    };
    if meant.is_empty() || meant.iter().any(|ip| has(host, ip)) {
        return None;
    }
    let owner =
        context.hosts().find(|other| meant.iter().any(|ip| other.observed.addresses.contains(ip)));
    let tried = || inbound(context, host).filter(|link| link.reach != Reach::Untested);
    let fix = format!(
        "set the address of {id} to one that it has and run `apply`, or give the host {address}"
    );
    let lacks = format!("{id} does not have the address {address}");
    let found = if let Some(owner) = owner {
        Found::error(Code::AddressMissing, id, format!("{lacks}; {} has it", owner.id), fix)
    } else if tried().any(|link| matches!(link.reach, Reach::Open | Reach::LargeDropped)) {
        return None;
    } else if tried().next().is_some() && tried().all(|link| link.reach.is_broken()) {
        let message = format!("{lacks}, and no peer reaches it there");
        Found::error(Code::AddressMissing, id, message, fix)
    } else {
        Found::warning(Code::AddressMissing, id, format!("{lacks}, which works only with NAT"), fix)
    };
    Some(found.with_evidence([inventory_of(host)]))
}

/// Views of a name may differ by design. That is a fault only where it leads a call astray.
fn misresolved(context: &RuleContext, host: MemberHost) -> Option<Found> {
    let Address::Dns(name) = &host.member.address else { return None };
    let own = |ip: &IpAddr| host.observed.addresses.contains(ip);
    let anothers = |ip: &IpAddr| {
        ip.is_loopback() || context.hosts().any(|other| other.observed.addresses.contains(ip))
    };
    let views =
        || inbound(context, host).flat_map(|link| &link.resolved).chain(&host.observed.resolved);
    let right = views().find(|ip| own(ip));
    let astray = |link: &&Link| match link.resolved.as_slice() {
        [] => link.reach == Reach::Unresolved,
        ips if ips.iter().any(own) => false,
        ips if ips.iter().all(anothers) => ips != host.observed.resolved || right.is_some(),
        _ => right.is_some() && link.reach.is_broken(),
    };
    let wrong: Vec<_> = inbound(context, host).filter(astray).collect();
    let callers = list(wrong.iter().map(|link| &link.from));
    let message = match wrong.iter().all(|link| link.resolved.is_empty()) {
        _ if wrong.is_empty() => return None,
        true => format!("{name} does not resolve on {callers}"),
        false => format!("on {callers}, {name} does not resolve to an address of {}", host.id),
    };
    let ip =
        right.or(host.observed.addresses.first()).map_or("ADDRESS".into(), ToString::to_string);
    let fix = format!("correct DNS, or have this line in /etc/hosts on {callers}:\n  {ip} {name}");
    let views = inbound(context, host).map(|link| match link.resolved.as_slice() {
        [] => format!("{} finds no address", link.from),
        ips => format!("{} finds {}", link.from, list(ips)),
    });
    let found = Found::error(Code::AddressMissing, host.id, message, fix);
    let found = found.with_evidence(views.chain([inventory_of(host)]));
    Some(found.affecting(wrong.iter().map(|link| link.from.clone())))
}
