use provision_inventory::Address;

use super::*;

#[test]
fn the_common_end_of_broken_links_is_blamed() {
    for (pairs, expected) in [
        ("ab", &["peer-unreachable b"][..]),
        ("ab cb", &["peer-unreachable b"]),
        ("ba bc", &["peer-unreachable b"]),
        ("ab cb ba bc", &["peer-unreachable b"]),
        ("ab ba", &["peer-unreachable b"]),
        ("ab cb ac bc", &["peer-unreachable b", "peer-unreachable c"]),
        ("ab ac ba bc ca cb", &["peer-unreachable a", "peer-unreachable b", "peer-unreachable c"]),
    ] {
        Facts::bare().cut(pairs, Reach::Dropped).check(expected);
    }
    Facts::bare().cut("ab cb", Reach::Closed).cut("ac", Reach::Untested).check(&[]);
}

#[test]
fn a_member_that_is_cut_off_is_a_symptom_and_the_cause_of_a_failed_gate() {
    let mut facts = Facts::healthy().cut("ab cb ba bc", Reach::Dropped);
    facts.lose_leader("b");
    let findings = facts.check(&["peer-unreachable b", "> member-down b"]);
    assert_eq!(cause_of_ill_health(&findings), findings.first());

    // No firewall stops a process.
    facts.stop("b");
    let findings = facts.check(&["peer-unreachable b", "member-down b"]);
    assert_eq!(cause_of_ill_health(&findings[1..]), None);
}

#[test]
fn the_fix_is_in_the_words_of_the_hosts_firewall() {
    let chain = |path: &str, inbound| Chain { path: path.into(), inbound };
    let chains =
        vec![chain("inet f in", true), chain("ip6 f in", true), chain("inet f out", false)];
    for (firewall, command) in [
        (
            Firewall::Firewalld,
            "source address=192.0.2.1 port port=2380 protocol=tcp accept'\n  firewall-cmd --reload\n",
        ),
        (Firewall::Ufw, "ufw prepend allow proto tcp from 192.0.2.1 to any port 2380\n"),
        (Firewall::Iptables, "iptables -I INPUT -p tcp -s 192.0.2.1 --dport 2380 -j ACCEPT\n"),
        (
            Firewall::Nftables(chains),
            ":\n  nft insert rule inet f in ip saddr 192.0.2.1 tcp dport 2380 accept\nif",
        ),
    ] {
        let mut facts = Facts::bare().cut("ab", Reach::Dropped);
        facts.readings("b").firewall = Some(firewall);
        let fix = &facts.check(&["peer-unreachable b"])[0].fix;
        assert!(fix.starts_with("on b, run") && fix.contains(command), "{fix}");
    }
}

#[test]
fn a_connection_that_etcd_lacks_follows_from_a_bad_certificate() {
    let mut facts = Facts::healthy();
    let active_peers = [facts.report("a").member_id].into();
    facts.readings("b").metrics = Some(Metrics { active_peers, ..Metrics::default() });
    facts.check(&["peer-unreachable b"]);
    facts.peer_leaf("b").client_auth = false;
    facts.check(&["cert-invalid b", "> peer-unreachable b"]);
}

#[test]
fn an_address_that_the_host_lacks_is_fine_if_peers_reach_it_there() {
    let lacking = |reach| {
        let mut facts = Facts::bare().cut("ab cb", reach);
        facts.host("b").addresses = ["198.51.100.2".parse().unwrap()].into();
        facts
    };
    lacking(Reach::Open).check(&[]);
    lacking(Reach::Closed).check(&["address-missing? b"]);
    lacking(Reach::NoRoute).check(&["address-missing b", "> peer-unreachable b"]);

    let mut facts = Facts::bare();
    facts.cluster.members[1].listen = "198.51.100.2".parse().ok();
    facts.check(&["address-missing b"]);
}

#[test]
fn a_name_may_resolve_differently_as_long_as_it_leads_to_its_host() {
    let seen_from_a = |ip: &str| {
        let mut facts = Facts::bare();
        facts.cluster.members[1].address = Address::Dns("b.example".into());
        facts.host("b").resolved = vec!["192.0.2.2".parse().unwrap()];
        facts.links("ab").for_each(|link| link.resolved = vec![ip.parse().unwrap()]);
        facts
    };
    seen_from_a("198.51.100.2").check(&[]);
    seen_from_a("192.0.2.3").check(&["address-missing b"]);
    seen_from_a("127.0.1.1").check(&["address-missing b"]);
    Facts::bare().cut("ab", Reach::Closed).check(&[]);
}

#[test]
fn long_round_trips_get_timeouts_that_fit() {
    let taking = |milliseconds, settings| {
        let mut facts = Facts::changing(None, inventory("abc", settings));
        let trip = Some(Duration::from_millis(milliseconds));
        facts.links("ac bc ca cb").for_each(|link| link.round_trip = trip);
        facts
    };
    taking(90, "").check(&[]);
    let fix = &taking(140, "").check(&["peer-latency? c"])[0].fix;
    assert!(fix.ends_with("heartbeat-interval: 250\n  election-timeout: 2500"), "{fix}");
    taking(140, "  settings: {heartbeat-interval: 150, election-timeout: 1500}").check(&[]);
    taking(600, "").check(&["peer-latency c"]);
}

#[test]
fn the_clock_that_disagrees_with_most_is_the_wrong_one() {
    let skewed = |names: &[&str], least, most| {
        let mut facts = Facts::healthy();
        names.iter().for_each(|name| facts.readings(name).clock = Some(Offset { least, most }));
        facts
    };
    skewed(&["b"], 30_000, 30_010).check(&["clock-skew? b"]);
    skewed(&["a", "b", "c"], 30_000, 30_010).check(&["clock-skew?"]);
    // A slow answer says little of the clock.
    skewed(&["b"], -200, 4000).check(&[]);
    skewed(&["b"], -DAY * 1000, -DAY * 1000).check(&["clock-skew b"]);
}
