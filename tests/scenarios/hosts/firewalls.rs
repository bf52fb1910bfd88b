//! The commands that are printed for a firewall, run against the real one.

use super::*;

/// Runs the lines of an advice that are commands.
fn follow(world: &World, advice: &str) -> Result<()> {
    let is_command = |line: &&str| line.starts_with("nft ") || line.starts_with("firewall-cmd ");
    let commands: Vec<_> = advice.lines().map(str::trim).filter(is_command).collect();
    assert!(!commands.is_empty(), "{advice}");
    world.host(1).sh(&commands.join("\n")).map(drop)
}

/// `close` admits SSH alone, and `admit_peers` the peer port too.
fn opens_every_port(close: &str, admit_peers: &str) -> Result<()> {
    let world = World::on(System::Firewalls, 3, 3)?;
    world.edit(|inventory| inventory["etcd"]["metrics_port"] = json!(2381));
    let host = world.host(1);
    let answers = |port: u16| {
        let call = format!("timeout 2 bash -c 'exec 3<>/dev/tcp/{}/{port}'", host.address());
        world.host(0).try_sh(&call).unwrap().status.success()
    };
    host.sh(close)?;
    follow(&world, &world.run("apply").exits(4).says("peer-unreachable").stderr)?;
    world.run("apply").exits(0).never_says("cannot reach");
    assert_eq!([2379, 2380, 2381].map(answers), [true; 3]);

    host.sh(&format!("{close}\n{admit_peers}"))?;
    assert_eq!([2379, 2380, 2381].map(answers), [false, true, false]);
    let shut = findings(&world, "client-port-blocked");
    assert_eq!(shut.len(), 1);
    assert!(
        shut[0]["message"].as_str().unwrap().contains("cannot reach etcd2 on port 2379 and 2381")
    );
    follow(&world, shut[0]["fix"].as_str().unwrap())?;
    assert_eq!([2379, 2380, 2381].map(answers), [true; 3]);
    assert_eq!(findings(&world, "client-port-blocked"), [""; 0]);
    Ok(())
}

#[test]
fn with_nftables() -> Result<()> {
    opens_every_port(
        "nft 'flush ruleset; table inet filter { chain input { type filter hook input priority 0; \
         policy drop; iif lo accept; ct state established,related accept; tcp dport 22 accept; }; }'",
        "nft add rule inet filter input tcp dport 2380 accept",
    )
}

#[test]
#[ignore = "slow; part of the full tier"]
fn with_firewalld() -> Result<()> {
    opens_every_port(
        "rm -f /etc/firewalld/zones/*; systemctl start firewalld; firewall-cmd --reload",
        "firewall-cmd --permanent --add-port=2380/tcp; firewall-cmd --reload",
    )
}

#[test]
fn a_link_that_takes_no_new_calls_one_way_is_degraded_at_once() -> Result<()> {
    let world = World::running(3, 3)?;
    for verdict in ["drop", "reject with tcp reset"] {
        world.host(1).nft(&format!(
            "table inet one {{ chain input {{ type filter hook input priority 0; \
             ip saddr {} tcp dport 2380 tcp flags syn {verdict}; }}; }}",
            world.host(0).address()
        ))?;
        let status = world.run("status --format json").exits(3).json();
        assert_eq!(status["health"], "degraded");
        assert_eq!(status["problems"], json!(["etcd1 has no connection to etcd2"]));
        world.host(1).clear_rules()?;
        world.run("status").exits(0);
    }
    Ok(())
}
