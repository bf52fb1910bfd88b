//! `recover` on survivors that are not all sound, and the way back from a rebuild.

use super::*;

#[test]
fn a_write_that_was_acknowledged_just_before_the_power_failed_is_kept() -> Result<()> {
    let world = World::running(3, 3)?;
    let status = world.run("status --format json").json();
    let leader = (0..3).find(|index| status["members"][index]["role"] == "leader").unwrap();
    // With this database back in place, the write can only come from the log.
    world.host(leader).sh(&format!("cp -a {DATABASE} /srv/db"))?;
    put(&world, leader, 0..1)?;
    (0..3).try_for_each(|index| world.host(index).power_off())?;
    world.host(leader).write(DATABASE, world.host(leader).read("/srv/db")?)?;
    world.host(leader).remove("/etc/systemd/system/multi-user.target.wants/etcd.service")?;
    for index in 0..3 {
        if index == leader {
            world.host(index).power_on()?
        } else {
            world.host(index).reinstall()?
        }
    }
    world.run("recover --yes").exits(0).says("1 write that may have been acknowledged");
    assert_eq!(counts(&world), [1; 3]);
    Ok(())
}

#[test]
fn a_lone_member_with_a_bad_log_record_is_recovered_from_its_database() -> Result<()> {
    let world = filled(1)?;
    let host = world.host(0);
    host.sh(&format!("systemctl stop etcd; cp -a {DATABASE} /srv/db; systemctl start etcd"))?;
    put(&world, 0, 60..62)?;
    host.sh(&format!("systemctl stop etcd; cp -a /srv/db {DATABASE}"))?;
    spoil_record(&world, 0, 40)?;
    start_in_vain(&world, 0)?;

    assert_first_error(&world, json!(["data-damaged", "etcd1", ["recover"]]));
    world.untouched_by(|| world.run("apply").exits(4).says("`recover`"));
    world.run("recover --yes").exits(0).says("is damaged after").says("2 writes that etcd1 has");
    assert_eq!(counts(&world), [60]);

    // The new log lacks those keys, and etcd starts without them as if nothing had happened.
    host.sh(&format!("systemctl stop etcd; rm /var/lib/etcd/member/snap/*.snap; : >{DATABASE}; systemctl start etcd"))?;
    world.await_healthy()?;
    world.run("status").exits(3).says("no majority of the members has a sound database");
    world.run("backup").exits(1).says("before the one that the cluster was rebuilt at");
    Ok(())
}

#[test]
fn a_survivor_that_fails_stops_nobody_and_the_next_is_taken_if_that_loses_nothing() -> Result<()> {
    let world = filled(3)?;
    world.host(2).sh("systemctl stop etcd")?;
    put(&world, 0, 60..62)?;
    await_on_disk(&world, 0..2, 61)?;
    (0..2).try_for_each(|host| world.host(host).sh(KILL).map(drop))?;
    world.host(2).sh("systemctl start etcd")?;

    (0..2).try_for_each(|host| tear_pages(&world, host))?;
    world
        .untouched_by(|| world.run("recover --yes").exits(4).says("2 writes").says("--from etcd3"));

    // Only their logs have the last two writes, and no copy can be started on those.
    let stale = world.host(2).read(DATABASE)?;
    (0..2).try_for_each(|host| world.host(host).write(DATABASE, &stale))?;
    (0..2).try_for_each(|host| {
        world.host(host).sh("cp /bin/false /usr/local/sbin/truncate").map(drop)
    })?;
    let pid = world.pids([2]);
    world.run("recover --yes").exits(1).says("recover --from etcd3").says("2 writes");
    assert_eq!(world.pids([2]), pid);
    world.run("apply --dry-run").exits(0);

    world.host(1).remove("/usr/local/sbin/truncate")?;
    world.run("recover --yes").exits(0).says("recovered from etcd2");
    assert_eq!(counts(&world), [62; 3]);
    Ok(())
}

#[test]
fn a_rebuild_is_abandoned_at_any_point_and_the_old_cluster_goes_on() -> Result<()> {
    let world = World::new(3, 3)?;
    world.edit(|inventory| inventory["members"][1]["wal_dir"] = json!("/srv/wal"));
    world.run("apply").exits(0);
    world.run("backup --out empty.db").exits(0);
    put(&world, 0, 0..3)?;
    let ids = world.member_ids();
    for point in ["/unpack", "/halt", "/swap", "/start"] {
        world.kill_after("restore empty.db --yes", |step| step.ends_with(point));
        world.await_rest()?;
        if point == "/start" {
            world.run("apply").exits(4).says("restore --abandon");
            world.kill_after("restore --abandon --yes", |step| step.ends_with("/put-back"));
            world.await_rest()?;
            world.run("restore empty.db --yes").exits(4).says("--abandon");
        }
        world.run("restore --abandon --yes").exits(0);
        world.await_healthy()?;
        assert_eq!((world.member_ids(), counts(&world)), (ids.clone(), vec![3; 3]), "{point}");
        assert_eq!(world.run("apply").exits(0).done(), [""; 0], "{point}");
        for host in world.lab.hosts() {
            host.sh("systemctl is-enabled etcd; [ -z \"$(find /var/lib/etcd /srv -name '.rebuilt-*')\" ]")?;
        }
    }
    world.run("recover --abandon").exits(0).says("under way");
    Ok(())
}

#[test]
fn when_every_address_changes_at_once_the_hints_lead_back_to_the_data() -> Result<()> {
    let world = filled(3)?;
    for (index, host) in world.lab.hosts().iter().enumerate() {
        let address = format!("198.18.0.{}", 91 + index);
        host.add_address(address.parse()?)?;
        host.remove_address(host.address())?;
        host.sh(&format!("{KILL}; systemctl start etcd"))?;
        world.edit(|inventory| inventory["members"][index]["address"] = json!(address));
    }
    let known = std::fs::read_to_string(world.lab.known_hosts())?;
    std::fs::write(world.lab.known_hosts(), known.replace("198.18.0.1", "198.18.0.9"))?;
    assert_eq!(world.follow_the_hints(), ["recover"]);
    assert_eq!(counts(&world), [60; 3]);
    Ok(())
}
