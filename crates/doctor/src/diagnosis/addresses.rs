//! Addresses that a host lacks, and names that its peers take for another.

use std::net::IpAddr;

use provision_inventory::Address;
use provision_plan::state::code::Code;

use super::words::list;
use super::{Case, Found, Link, Reach, Site};

pub(super) fn check(case: &Case) -> Vec<Found> {
    let per_site = case.sites().flat_map(|site| {
        let own = listen(site).or_else(|| lacked(case, site));
        own.into_iter().chain(misresolved(case, site))
    });
    per_site.collect()
}

fn has(site: Site, ip: &IpAddr) -> bool {
    ip.is_unspecified() || ip.is_loopback() || site.host.addresses.contains(ip)
}

fn inventory_of(site: Site) -> String {
    format!("{} has {}", site.id, list(&site.host.addresses))
}

fn inbound<'a>(case: &Case<'a>, site: Site<'a>) -> impl Iterator<Item = &'a Link> + use<'a> {
    case.examined.links.iter().filter(move |link| link.to == *site.id)
}

fn listen(site: Site) -> Option<Found> {
    let (id, ip) = (site.id, site.member.listen.filter(|ip| !has(site, ip))?);
    let message = format!("{id} is to listen on {ip}, which its host does not have");
    let fix = format!("correct or remove `listen` of {id} in the inventory");
    Some(Found::error(Code::AddressMissing, id, message, fix).with_evidence([inventory_of(site)]))
}

/// Behind NAT a host lacks its address and all is well, so the peers' calls decide.
fn lacked(case: &Case, site: Site) -> Option<Found> {
    let (id, address) = (site.id, &site.member.address);
    let meant = match address {
        Address::Ip(ip) => std::slice::from_ref(ip),
        Address::Dns(_) => site.host.resolved.as_slice(),
    };
    if meant.is_empty() || meant.iter().any(|ip| has(site, ip)) {
        return None;
    }
    let owner = case.sites().find(|it| meant.iter().any(|ip| it.host.addresses.contains(ip)));
    let tried = || inbound(case, site).filter(|link| link.reach != Reach::Untested);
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
    Some(found.with_evidence([inventory_of(site)]))
}

/// Views of a name may differ by design. That is a fault only where it leads a call astray.
fn misresolved(case: &Case, site: Site) -> Option<Found> {
    let Address::Dns(name) = &site.member.address else { return None };
    let own = |ip: &IpAddr| site.host.addresses.contains(ip);
    let anothers = |ip: &IpAddr| {
        ip.is_loopback() || case.sites().any(|other| other.host.addresses.contains(ip))
    };
    let views = || inbound(case, site).flat_map(|link| &link.resolved).chain(&site.host.resolved);
    let right = views().find(|ip| own(ip));
    let astray = |link: &&Link| match link.resolved.as_slice() {
        [] => link.reach == Reach::Unresolved,
        ips if ips.iter().any(own) => false,
        ips if ips.iter().all(anothers) => ips != site.host.resolved || right.is_some(),
        _ => right.is_some() && link.reach.is_broken(),
    };
    let wrong: Vec<_> = inbound(case, site).filter(astray).collect();
    let callers = list(wrong.iter().map(|link| &link.from));
    let message = match wrong.iter().all(|link| link.resolved.is_empty()) {
        _ if wrong.is_empty() => return None,
        true => format!("{name} does not resolve on {callers}"),
        false => format!("on {callers}, {name} does not resolve to an address of {}", site.id),
    };
    let ip = right.or(site.host.addresses.first()).map_or("ADDRESS".into(), ToString::to_string);
    let fix = format!("correct DNS, or have this line in /etc/hosts on {callers}:\n  {ip} {name}");
    let views = inbound(case, site).map(|link| match link.resolved.as_slice() {
        [] => format!("{} finds no address", link.from),
        ips => format!("{} finds {}", link.from, list(ips)),
    });
    let found = Found::error(Code::AddressMissing, site.id, message, fix);
    let found = found.with_evidence(views.chain([inventory_of(site)]));
    Some(found.affecting(wrong.iter().map(|link| link.from.clone())))
}
