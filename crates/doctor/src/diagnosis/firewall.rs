//! Client ports that are shut, and how to open a path in the words of the host's firewall.

use std::net::IpAddr;

use provision_inventory::Address;
use provision_plan::state::{Api, Code, HostId};

use super::words::{distinct, list};
use super::{Firewall, Found, Link, MemberHost, Reach, RuleContext};
use crate::Severity;

pub(super) fn check_client_ports(context: &RuleContext) -> Vec<Found> {
    context.hosts().filter_map(|host| client_port(context, host)).collect()
}

fn client_port(
    context: &RuleContext,
    MemberHost { id, observed: host, .. }: MemberHost,
) -> Option<Found> {
    let (severity, effect, cause) = match &host.status.api {
        Api::Blocked(cause) => {
            (Severity::Error, "it is not known whether it serves", Some(cause.clone()))
        }
        Api::Answered(report) if report.loopback_blocked => (
            Severity::Warning,
            "it answers only at its own address, and scheduled snapshots fail",
            None,
        ),
        _ => return None,
    };
    let mut urls = host.current.iter().flat_map(|current| current.flags.urls("listen-client-urls"));
    let port = urls.next().map_or(context.cluster.etcd.client_port, |url| url.port);
    let firewall = context.readings(id).and_then(|readings| readings.firewall.as_ref());
    let name = match firewall {
        Some(Firewall::Firewalld) => "the firewall (firewalld)",
        Some(Firewall::Ufw) => "the firewall (ufw)",
        Some(Firewall::Nftables(_)) => "the firewall (nftables)",
        Some(Firewall::Iptables) => "the firewall (iptables)",
        None => "a firewall or the SSH server",
    };
    let message = format!("{name} on {id} blocks port {port} on loopback, so {effect}");
    let loopback = std::net::Ipv4Addr::LOCALHOST.into();
    let both_ways =
        |firewall| [true, false].map(|inbound| allow(firewall, inbound, loopback, port)).concat();
    let commands: String =
        firewall.into_iter().flat_map(both_ways).map(|command| format!("\n  {command}")).collect();
    let fix = format!(
        "on {id}, allow TCP port {port} from and to 127.0.0.1, also after a reboot{commands}"
    );
    let found = Found::new(Code::ClientPortBlocked, severity, Some(id), message, fix);
    Some(found.with_evidence(cause))
}

/// A firewall may admit only the real clients, so this is no proof that they are shut out.
pub(super) fn check_shut_ports(context: &RuleContext) -> Vec<Found> {
    let examined = context.examined;
    // Where the peer port is shut too, one finding has the commands for all.
    let is_shut = |link: &&Link| {
        let mut peers = examined.links.iter().filter(|peer| peer.reach.is_broken());
        link.reach.is_broken()
            && !peers.any(|peer| (&peer.from, &peer.to) == (&link.from, &link.to))
    };
    let found = context.hosts().filter_map(|MemberHost { id, .. }| {
        let links = examined.client_links.iter().filter(|link| link.to == *id);
        let links: Vec<_> = links.filter(is_shut).collect();
        let message = format!(
            "{} cannot reach {id} on port {}, so clients may be shut out too",
            list(distinct(links.iter().map(|link| &link.from))),
            list(distinct(links.iter().map(|link| link.port))),
        );
        let fix = fix(context, id, &links);
        (!links.is_empty()).then(|| Found::warning(Code::ClientPortBlocked, id, message, fix))
    });
    found.collect()
}

/// Lines that start with two spaces are commands.
pub(super) fn fix(context: &RuleContext, blamed: &HostId, links: &[&Link]) -> String {
    let ports = distinct(links.iter().map(|link| link.port));
    let (large, shut): (Vec<&Link>, Vec<&Link>) =
        links.iter().partition(|link| link.reach == Reach::LargeDropped);
    let mut lines = Vec::new();

    // The blamed host is asked first. Only if it has no firewall may the other ends' be at fault.
    let others = distinct(shut.iter().flat_map(|link| [&link.to, &link.from]));
    let others = others.into_iter().filter(|id| *id != blamed).collect();
    for suspects in [vec![blamed], others] {
        if lines.is_empty() {
            lines.extend(suspects.into_iter().flat_map(|id| on_host(context, id, &shut)));
        }
    }
    if !shut.is_empty() {
        let between = "security groups, routes and other firewalls on the way";
        let callers = list(shut.iter().filter_map(|link| source(context, link)));
        lines.push(match lines.is_empty() {
            true => format!(
                "no firewalld, ufw, nftables or iptables rules were found on {blamed}; allow TCP \
                 port {} from {callers} in the {between}",
                list(&ports)
            ),
            false => format!("if that is not enough, check the {between}"),
        });
    }
    let (client_port, metrics_port) =
        (context.cluster.etcd.client_port, context.cluster.etcd.metrics_port);
    for (port, users) in
        [(Some(client_port), "clients"), (metrics_port, "whatever scrapes the metrics")]
    {
        let port = port.filter(|port| ports.contains(port));
        lines.extend(
            port.map(|port| format!("allow port {port} likewise from the addresses of {users}")),
        );
    }
    if !large.is_empty() {
        lines.push(
            "let ICMP \"fragmentation needed\" through, or lower the MTU at both ends to what the \
             path carries, such as:\n  ip link set dev DEVICE mtu 1280"
                .into(),
        );
    }
    lines.join("\n")
}

fn on_host(context: &RuleContext, id: &HostId, links: &[&Link]) -> Vec<String> {
    let Some(firewall) = context.readings(id).and_then(|readings| readings.firewall.as_ref())
    else {
        return Vec::new();
    };
    let commands = links.iter().filter_map(|link| match () {
        () if link.to == *id => Some(allow(firewall, true, source(context, link)?, link.port)),
        () if link.from == *id => {
            Some(allow(firewall, false, destination(context, link)?, link.port))
        }
        () => None,
    });
    let mut commands = distinct(commands.flatten());
    let heading = match firewall {
        _ if commands.is_empty() => return Vec::new(),
        Firewall::Firewalld => {
            commands.push("firewall-cmd --reload".into());
            format!("on {id}, run")
        }
        Firewall::Ufw => format!("on {id}, run"),
        Firewall::Nftables(_) | Firewall::Iptables => {
            format!("on {id}, run this, and add it to the rules that are loaded at boot")
        }
    };
    [heading + ":"]
        .into_iter()
        .chain(commands.iter().map(|command| format!("  {command}")))
        .collect()
}

fn allow(firewall: &Firewall, inbound: bool, peer: IpAddr, port: u16) -> Vec<String> {
    let (family, nft_family, iptables) = match peer {
        IpAddr::V4(_) => ("ipv4", "ip", "iptables"),
        IpAddr::V6(_) => ("ipv6", "ip6", "ip6tables"),
    };
    let (chain, end, field) =
        if inbound { ("INPUT", "-s", "saddr") } else { ("OUTPUT", "-d", "daddr") };
    match (firewall, inbound) {
        (Firewall::Firewalld, true) => vec![format!(
            "firewall-cmd --permanent --add-rich-rule='rule family={family} source \
             address={peer} port port={port} protocol=tcp accept'"
        )],
        // Its zones filter only what comes in.
        (Firewall::Firewalld, false) => Vec::new(),
        (Firewall::Ufw, true) => {
            vec![format!("ufw prepend allow proto tcp from {peer} to any port {port}")]
        }
        (Firewall::Ufw, false) => {
            vec![format!("ufw prepend allow out proto tcp to {peer} port {port}")]
        }
        // A packet has to pass every chain on its hook.
        (Firewall::Nftables(chains), _) => chains
            .iter()
            .filter(|chain| chain.inbound == inbound)
            .filter(|chain| {
                ["inet", nft_family].contains(&chain.path.split(' ').next().unwrap_or(""))
            })
            .map(|chain| {
                let path = &chain.path;
                format!(
                    "nft insert rule {path} {nft_family} {field} {peer} tcp dport {port} accept"
                )
            })
            .collect(),
        (Firewall::Iptables, _) => {
            vec![format!("{iptables} -I {chain} -p tcp {end} {peer} --dport {port} -j ACCEPT")]
        }
    }
}

fn destination(context: &RuleContext, link: &Link) -> Option<IpAddr> {
    link.resolved.first().copied().or_else(|| address(context, &link.to))
}

/// Behind NAT, a call arrives from the member's address and not from the one it left with.
fn source(context: &RuleContext, link: &Link) -> Option<IpAddr> {
    let (caller, public) = (context.host(&link.from)?, address(context, &link.from));
    let translated = public.filter(|ip| !caller.observed.addresses.contains(ip));
    translated.or(link.source).or(public).or(caller.observed.addresses.first().copied())
}

fn address(context: &RuleContext, id: &HostId) -> Option<IpAddr> {
    let host = context.host(id)?;
    match host.member.address {
        Address::Ip(ip) => Some(ip),
        Address::Dns(_) => host.observed.resolved.iter().copied().find(|ip| !ip.is_loopback()),
    }
}
