//! One host's calls to the ports of the others.

use std::net::IpAddr;
use std::time::Duration;

use provision_doctor::diagnosis::{Link, Reach};
use provision_inventory::Address;
use provision_ssh::TunnelError;

use super::ExaminedHost;
use crate::session::{Facts, Script};

/// As in `network.sh`, and a round trip to the host on top.
const TUNNEL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Packets {
    Small,
    /// Once connected, sends enough to fill a packet too.
    Large,
}

/// The peer port comes first, and is the one that large packets are tried on.
pub(super) fn add(script: &mut Script, peers: &[ExaminedHost], ports: &[u16], packets: Packets) {
    script.set("dialler", include_str!("dial.sh"));
    script.call("if command -v bash >/dev/null; then emit bash", &[]);
    for peer in peers {
        let code = match peer.member.address {
            Address::Ip(_) => "meanwhile call",
            Address::Dns(_) => "meanwhile call_name",
        };
        for (index, port) in ports.iter().enumerate() {
            let size = if packets == Packets::Large && index == 0 { "large" } else { "small" };
            script.call(code, &[&peer.node.id, &peer.member.address, port, &size]);
        }
    }
    script.call("wait; fi", &[]);
}

/// Every refusal is `Closed` here: only the other end knows whether it listens.
pub(super) async fn link(
    from: ExaminedHost<'_>,
    to: ExaminedHost<'_>,
    port: u16,
    facts: &Facts,
) -> Link {
    let mut link = Link {
        from: from.node.id.clone(),
        to: to.node.id.clone(),
        port,
        reach: Reach::Untested,
        resolved: Vec::new(),
        source: None,
        round_trip: None,
    };
    if facts.one::<0>("bash").is_none() {
        return Link { reach: through_sshd(from, to, port).await, ..link };
    }
    if facts.all("unresolved").any(|[id]| id == link.to.0) {
        link.reach = Reach::Unresolved;
    }
    // etcd tries each of a name's addresses too, so the best one counts.
    let called = format!("{}:{port}", link.to);
    for [_, address, said, route] in facts.all("call").filter(|[to, _, _, _]| *to == called) {
        link.resolved.extend(address.parse::<IpAddr>());
        let reach = reach(said);
        if reach < link.reach {
            (link.reach, link.source) = (reach, source(route));
            link.round_trip = shortest(said).filter(|_| reach <= Reach::Closed);
        }
    }
    link.resolved.sort();
    link
}

/// sshd gives no reason for a failure, so a missing route passes for a refusal.
pub(super) async fn through_sshd(from: ExaminedHost<'_>, to: ExaminedHost<'_>, port: u16) -> Reach {
    let address = to.member.address.to_string();
    match tokio::time::timeout(TUNNEL_PATIENCE, from.node.ssh().tunnel(&address, port)).await {
        Ok(Ok(_)) => Reach::Open,
        Ok(Err(TunnelError::Refused { .. })) => Reach::Closed,
        Ok(Err(_)) => Reach::Untested,
        Err(_) => Reach::Dropped,
    }
}

/// From the output of `dial.sh`, in which bash names the error of a call that failed.
fn reach(said: &str) -> Reach {
    let signs = [
        ("\nstuck", Reach::LargeDropped),
        ("\nconnected ", Reach::Open),
        ("Connection refused", Reach::Closed),
        ("No route to host", Reach::NoRoute),
        ("is unreachable", Reach::NoRoute),
        // What a blackhole route gives.
        ("Invalid argument", Reach::NoRoute),
        ("\nno neighbour", Reach::NoRoute),
        ("Permission denied", Reach::Forbidden),
        ("Operation not permitted", Reach::Forbidden),
        ("\nfailed ", Reach::Untested),
        ("dialling", Reach::Dropped),
    ];
    signs.into_iter().find(|(sign, _)| said.contains(sign)).map_or(Reach::Untested, |known| known.1)
}

/// A lone slow answer that was cut off by the time limit may be a lost packet, and says nothing.
fn shortest(said: &str) -> Option<Duration> {
    let times = said.lines().filter_map(|line| {
        line.strip_prefix("connected ").or(line.strip_prefix("failed "))?.parse().ok()
    });
    times.min().map(Duration::from_micros).filter(|time| *time < Duration::from_secs(1))
}

/// From `ip route get`.
fn source(route: &str) -> Option<IpAddr> {
    route.split_whitespace().skip_while(|word| *word != "src").nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_a_drop_only_if_the_call_was_made() {
        assert_eq!(reach("dialling"), Reach::Dropped);
        assert_eq!(reach(""), Reach::Untested);
        assert_eq!(reach("dialling\ndial: socket: Too many open files\nfailed 9"), Reach::Untested);
    }

    #[test]
    fn the_quickest_answer_is_the_round_trip() {
        let said = "dialling\nconnected 1003000\nconnected 41000\nconnected 45000";
        assert_eq!(shortest(said), Some(Duration::from_millis(41)));
        assert_eq!(shortest("dialling\nconnected 1003000"), None);
    }
}
