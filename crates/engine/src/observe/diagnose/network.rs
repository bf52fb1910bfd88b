//! Tests every ordered pair of hosts, and finds out which firewalls stand in the way.

use futures::future::join_all;
use provision_doctor::diagnosis::{Chain, Examination, Firewall, Link, Reach};
use provision_plan::state::layout::lock_file;

use super::calls::Packets;
use super::{Answers, ExaminedHost, ask_all, calls};
use crate::Session;
use crate::observe::system::kernel_address;
use crate::session::{Facts, Script};

pub(super) const NETWORK: &str = include_str!("network.sh");

/// The peer port, and then those of clients if these are to be tried too.
pub(super) fn ports(session: &Session, with_clients: bool) -> Vec<u16> {
    let etcd = &session.cluster.etcd;
    let others = [etcd.client_port].into_iter().chain(etcd.metrics_port).filter(|_| with_clients);
    [etcd.peer_port].into_iter().chain(others).collect()
}

fn add_listeners(script: &mut Script, ports: &[u16]) {
    ports.iter().for_each(|port| _ = script.call("see_listeners", &[port]));
}

fn listeners(facts: &Facts, port: u16) -> &str {
    facts.all("listeners").find(|[of, _]| of.parse() == Ok(port)).map_or("", |[_, lines]| lines)
}

/// Has one host call the others, as part of a script that does more. No host waits for another.
pub(super) fn add_quick_dials(
    script: &mut Script,
    ports: &[u16],
    own: ExaminedHost,
    all: &[ExaminedHost],
) {
    add_listeners(script, ports);
    script.call("see_rejections before", &[]);
    calls::add(script, &peers(own, all), ports, Packets::Small);
    script.call("see_rejections after", &[]).call("tell_time last", &[]);
}

/// Whether every host gets through to every other one's peer port. It starts no process on them.
pub(super) async fn all_get_through(session: &Session, hosts: &[ExaminedHost<'_>]) -> bool {
    let port = session.cluster.etcd.peer_port;
    let calls = hosts.iter().flat_map(|&own| {
        peers(own, hosts).into_iter().map(move |peer| calls::through_sshd(own, peer, port))
    });
    join_all(calls).await.into_iter().all(|reach| reach == Reach::Open)
}

fn keep(session: &Session, links: Vec<Link>, examined: &mut Examination) {
    (examined.links, examined.client_links) =
        links.into_iter().partition(|link| link.port == session.cluster.etcd.peer_port);
}

/// Says whether that has settled it. A refusal is in doubt if the other end listens, or if it may
/// have come by ICMP, as a closed port's does not.
pub(super) async fn interpret_quick_dials(
    session: &Session,
    examined_hosts: &[ExaminedHost<'_>],
    (ports, answers): (&[u16], &Answers),
    examined: &mut Examination,
) -> bool {
    let links = links(ports, examined_hosts, answers).await;
    let in_doubt = |link: &Link| {
        let facts = |id| answers.get(id).map(|answer| &answer.facts);
        let rejected = facts(&link.from).is_some_and(|facts| {
            let counts: Vec<_> =
                facts.all("rejections").map(|[_, rules]| rejections(rules)).collect();
            counts.first() != counts.last()
        });
        rejected
            || facts(&link.to)
                .is_some_and(|target| answers_at(session, examined_hosts, link, target))
    };
    let is_settled = !links.iter().any(|link| link.reach == Reach::Closed && in_doubt(link));
    keep(session, links, examined);
    is_settled
}

/// Has every host listen, then call, then say that it has listened throughout.
pub(super) async fn test_links(
    session: &Session,
    examined_hosts: &[ExaminedHost<'_>],
    examined: &mut Examination,
    (ports, packets): (&[u16], Packets),
) {
    if examined_hosts.len() < 2 {
        return;
    }
    let cluster = &session.cluster;
    let lock = match session.access.lock {
        Some(_) => String::new(),
        None => lock_file(cluster),
    };
    let script = || Script::reading(cluster, &[NETWORK]);
    let before = ask_all(examined_hosts, examined, |_| {
        let mut script = script();
        // Whatever manages the cluster may be about to start a member that is down.
        for port in ports.iter().filter(|_| !session.may_be_foreign()) {
            script.call("stand_in", &[port, &lock]);
        }
        add_listeners(&mut script, ports);
        script
    })
    .await;
    let called = ask_all(examined_hosts, examined, |own| {
        let mut script = script();
        calls::add(&mut script, &peers(own, examined_hosts), ports, packets);
        script
    })
    .await;
    let mut links = links(ports, examined_hosts, &called).await;
    let after = ask_all(examined_hosts, examined, |own| {
        let mut script = script();
        add_listeners(&mut script, ports);
        let earlier = before.get(&own.node.id).into_iter();
        for [port, pid] in earlier.flat_map(|earlier| earlier.facts.all("stand-in")) {
            script.call("stand_down", &[&port, &pid]);
        }
        script
    })
    .await;

    for link in links.iter_mut().filter(|link| link.reach == Reach::Closed) {
        let (Some(before), Some(after)) = (before.get(&link.to), after.get(&link.to)) else {
            continue;
        };
        let steady = listeners(&before.facts, link.port) == listeners(&after.facts, link.port);
        if steady && answers_at(session, examined_hosts, link, &after.facts) {
            (link.reach, link.round_trip) = (Reach::Refused, None);
        }
    }
    keep(session, links, examined);
}

fn peers<'a>(own: ExaminedHost, all: &[ExaminedHost<'a>]) -> Vec<ExaminedHost<'a>> {
    all.iter().copied().filter(|other| other.host.machine != own.host.machine).collect()
}

async fn links(ports: &[u16], examined_hosts: &[ExaminedHost<'_>], answers: &Answers) -> Vec<Link> {
    let answered =
        |examined: &ExaminedHost| answers.get(&examined.node.id).map(|answer| &answer.facts);
    let callers = examined_hosts.iter().filter_map(|own| Some((*own, answered(own)?)));
    let links = callers.flat_map(|(own, facts)| {
        let peers = peers(own, examined_hosts).into_iter().filter(|peer| answered(peer).is_some());
        peers.flat_map(move |peer| {
            ports.iter().map(move |port| calls::link(own, peer, *port, facts))
        })
    });
    join_all(links).await
}

/// Whether the host at the end of a link has a socket that should have taken the call.
fn answers_at(
    session: &Session,
    examined_hosts: &[ExaminedHost],
    link: &Link,
    facts: &Facts,
) -> bool {
    let listeners = listeners(facts, link.port);
    // Whichever address a member listens on, it has to be found at the one that it advertises.
    let advertises =
        examined_hosts.iter().filter(|examined| examined.node.id == link.to).any(|examined| {
            let url = examined.host.current.as_ref().and_then(|current| current.flags.peer_url());
            let wanted = session.cluster.peer_url(examined.member);
            examined.host.status.is_running()
                && url.is_some_and(|url| url.host == wanted.host && url.port == wanted.port)
        });
    let mut bound = listeners.lines().filter_map(|line| kernel_address(line.split(' ').next()?));
    bound.any(|ip| advertises || ip.is_unspecified() || link.resolved.contains(&ip))
}

/// The counts of "destination unreachable" for IPv4 and IPv6, from `/proc/net/snmp` and `snmp6`.
fn rejections(counters: &str) -> [Option<&str>; 2] {
    let mut v4 =
        counters.lines().filter(|line| line.starts_with("Icmp: ")).map(|line| line.split(' '));
    let pairs = v4.next().zip(v4.next()).map(|(names, values)| names.zip(values));
    let v4 = pairs.and_then(|mut pairs| pairs.find(|(name, _)| *name == "InDestUnreachs"));
    [v4.map(|(_, count)| count), counters.lines().find(|line| line.starts_with("Icmp6"))]
}

pub(super) async fn name_firewalls(
    session: &Session,
    examined_hosts: &[ExaminedHost<'_>],
    examined: &mut Examination,
) {
    let is_suspect = |examined_host: &ExaminedHost| {
        let links = examined.links.iter().chain(&examined.client_links);
        let mut broken = links.filter(|link| link.reach.is_broken());
        let status = &examined_host.host.status;
        broken.any(|link| [&link.from, &link.to].contains(&&examined_host.node.id))
            || matches!(status.api, provision_plan::state::Api::Blocked(_))
            || status.report().is_some_and(|report| report.loopback_blocked)
    };
    let suspects: Vec<_> = examined_hosts.iter().copied().filter(is_suspect).collect();
    let ask = |_| Script::reading(&session.cluster, &[NETWORK]).call("see_firewall", &[]).clone();
    for (id, answer) in ask_all(&suspects, examined, ask).await {
        examined.hosts.entry(id).or_default().firewall = match answer.facts.one("firewall") {
            Some(["firewalld", _]) => Some(Firewall::Firewalld),
            Some(["ufw", _]) => Some(Firewall::Ufw),
            Some(["iptables", _]) => Some(Firewall::Iptables),
            Some([_, ruleset]) => nftables(ruleset),
            None => None,
        };
    }
}

/// Finds the input and output chains that drop or reject, or hand a packet on to one that may.
fn nftables(ruleset: &str) -> Option<Firewall> {
    let (mut table, mut path, mut inbound) = ("", String::new(), None);
    let mut chains = Vec::new();
    for line in ruleset.lines().map(|line| line.trim().trim_end_matches(" {")) {
        if let Some(name) = line.strip_prefix("table ") {
            table = name;
        } else if let Some(name) = line.strip_prefix("chain ") {
            (path, inbound) = (format!("{table} {name}"), None);
        } else if line.starts_with("type filter hook input ") {
            inbound = Some(true);
        } else if line.starts_with("type filter hook output ") {
            inbound = Some(false);
        }
        let decides =
            line.split([' ', ';']).any(|word| ["drop", "reject", "jump", "goto"].contains(&word));
        // The names end up in a command that the user is told to run.
        let plain = path.chars().all(|c| c.is_ascii_alphanumeric() || " _-./".contains(c));
        if let Some(inbound) = inbound.take_if(|_| decides && plain) {
            chains.push(Chain { path: path.clone(), inbound });
        }
    }
    // These are the tables that iptables keeps in nftables, and that it expects to have to itself.
    let of_iptables = |chain: &Chain| {
        chain.path.ends_with(" filter INPUT") || chain.path.ends_with(" filter OUTPUT")
    };
    match chains.as_slice() {
        [] => None,
        all if all.iter().all(of_iptables) => Some(Firewall::Iptables),
        _ => Some(Firewall::Nftables(chains)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_chains_that_can_stop_a_packet_are_named() {
        let ruleset = "table inet filter {\n\tchain input {\n\
                       \t\ttype filter hook input priority filter; policy drop;\n\t\tct state invalid drop\n\
                       \tchain forward {\n\t\ttype filter hook forward priority filter; policy drop;\n\
                       \tchain output {\n\t\ttype filter hook output priority filter; policy accept;\n";
        let input = Chain { path: "inet filter input".into(), inbound: true };
        assert_eq!(nftables(ruleset), Some(Firewall::Nftables(vec![input])));
        let of_iptables =
            ruleset.replace("inet filter {\n\tchain input", "ip filter {\n\tchain INPUT");
        assert_eq!(nftables(&of_iptables), Some(Firewall::Iptables));
        assert_eq!(nftables(""), None);
    }

    #[test]
    fn the_kernels_addresses_are_read_in_both_families() {
        assert_eq!(kernel_address("0B0200C0"), "192.0.2.11".parse().ok());
        assert_eq!(kernel_address("B80D0120000000000000000007000000"), "2001:db8::7".parse().ok());
    }
}
