//! Uploads over a slow link: compressed, sent once, and passed on between the hosts.

use crate::support::*;

const MEGABITS: u32 = 100;

/// The bytes that the controller sends meanwhile.
fn sent_by(world: &World, work: impl FnOnce() -> Run) -> Result<(u64, Run)> {
    let before = world.lab.bytes_sent()?;
    let run = work();
    Ok((world.lab.bytes_sent()? - before, run))
}

fn size_of_the_binaries() -> Result<u64> {
    let files = std::fs::read_dir(Release::v3_5()?.dir)?;
    files.map(|file| Ok(file?.metadata()?.len())).sum()
}

/// The keys, the sshd, and the processes that keep files.
fn remains(world: &World) -> String {
    let look = "ls -d /run/.*.etcdctl-provision 2>/dev/null || true; pgrep -af '[t]ail --pid|[.]depot-' || true";
    world.lab.hosts().iter().map(|host| host.sh(look).unwrap()).collect()
}

/// As a firewall for etcd has it: between the hosts, only etcd's two ports are open.
fn admit_only_etcd(world: &World) -> Result<()> {
    let rules = format!(
        "add table inet lab
         add chain inet lab input {{ type filter hook input priority 0; }}
         add rule inet lab input iifname eth0 ip saddr != {} tcp flags & (syn|ack) == syn \
         tcp dport != {{ 2379, 2380 }} drop\n",
        world.lab.hub_address()
    );
    world.lab.hosts().iter().try_for_each(|host| host.nft(&rules))
}

#[test]
fn binaries_and_a_snapshot_cross_a_slow_link_once_and_leave_nothing() -> Result<()> {
    let world = World::new(3, 3)?;
    world.lab.limit_uplink(MEGABITS)?;
    admit_only_etcd(&world)?;

    // The depot is on the peer port, where it would keep the next run out if it stayed.
    let killed = Background(world.spawn("apply"));
    wait_until("a host keeps a binary", DEADLINE, || {
        Ok(remains(&world).matches("tail").nth(1).map(drop))
    })?;
    drop(killed);
    wait_until("the depot has gone", DEADLINE, || Ok(remains(&world).is_empty().then_some(())))?;
    world.await_rest()?;
    world
        .lab
        .hosts()
        .iter()
        .try_for_each(|host| host.sh("rm -rf /opt/etcdctl-provision/etcd/*").map(drop))?;

    let (sent, run) = sent_by(&world, || world.run("apply").exits(0))?;
    run.never_says("takes longer");
    assert!(sent < size_of_the_binaries()? / 2, "{sent} bytes were sent");
    assert_eq!(remains(&world), "");
    world.assert_healthy();

    // It compresses to little more than half, and is too long for gzip to see it repeat.
    let value = world.host(0).sh("head -c 50000 /dev/urandom | od -An -v -tx1 | tr -d ' \\n'")?;
    for key in 0..120 {
        world.etcdctl(&format!("put key{key} {value}")).exits(0);
    }
    world.run("backup --out a.db").exits(0);
    let size = world.path("a.db").metadata()?.len();
    let restore = |expected: std::ops::Range<u64>| {
        world.etcdctl("del key7").exits(0);
        let (sent, run) =
            sent_by(&world, || world.run("restore a.db --yes --waive already-restored").exits(0))?;
        assert!(expected.contains(&sent), "{sent} bytes were sent of {size}");
        assert_eq!(world.etcdctl("get key --prefix --limit 1 -w json").json()["count"], 120);
        assert_eq!(remains(&world), "");
        anyhow::Ok(run)
    };
    // The peer port is the old cluster's, and the firewall shuts all others.
    restore(size..size * 3)?.says("takes longer");
    world.lab.hosts().iter().try_for_each(|host| host.clear_rules())?;
    restore(0..size)?.never_says("takes longer");
    Ok(())
}

#[test]
fn a_host_that_cannot_take_a_shortcut_is_sent_its_files() -> Result<()> {
    let world = World::new(4, 4)?;
    world.lab.limit_uplink(2 * MEGABITS)?;
    world.edit(|inventory| {
        inventory["ssh"]["user"] = json!("root");
        inventory["members"][2]["ssh"] = json!({"relay": false});
    });
    world.host(0).sh("rm /usr/bin/gzip")?;
    // What the other host sends is whole as gzip sees it, and is not what was asked for.
    world.host(1).write("/usr/bin/ssh", "#!/bin/sh\ntouch /fetched; gzip -1 </usr/bin/bash\n")?;
    world.host(2).write("/usr/bin/ssh", "#!/bin/sh\ntouch /fetched\n")?;

    world.run("apply").exits(0).says("takes longer");
    world.assert_healthy();
    assert_eq!(
        [world.host(1).exists("/fetched")?, world.host(2).exists("/fetched")?],
        [true, false]
    );
    let sums = |index| world.host(index).sh("sha256sum /opt/etcdctl-provision/etcd/*/*").unwrap();
    assert!((0..3).all(|index| sums(index) == sums(3)));
    assert_eq!(remains(&world), "");
    Ok(())
}
