//! etcd 3.6 and 3.7, which the lab cannot fetch. docs/contributing/lab.md says how to bring them.

use crate::security::revocation::assert_restricts;
use crate::support::*;

/// A cluster that a downgrade job holds back never gets there. 3.5 has no storage version.
fn await_storage_of(world: &World, release: &Release) -> Result<()> {
    let (line, _) = release.version.rsplit_once('.').unwrap();
    if line == "3.5" {
        return Ok(());
    }
    let is_there = |member: &Value| member["Status"]["storageVersion"] == format!("{line}.0");
    wait_until("the storage is of the members' version", DEADLINE, || {
        let members = world.etcdctl_of(release, "endpoint status -w json").exits(0).json();
        Ok(members.as_array().unwrap().iter().all(is_there).then_some(()))
    })
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn up_to_3_7_and_down_to_3_5_killed_after_each_step() -> Result<()> {
    let (v3_5, v3_6, v3_7) = (Release::v3_5()?, Release::v3_6()?, Release::v3_7()?);
    let world = World::running(3, 3)?;
    let members = world.member_ids();
    Writer::during(&world, || {
        for release in [&v3_6, &v3_7, &v3_6, &v3_5, &v3_6] {
            world.set_release(release);
            world.kill_after_each_step("apply --yes", || {});
            world.assert_healthy();
            await_storage_of(&world, release)?;
            assert_eq!(world.apply("").done(), [""; 0]);
        }
        Ok(())
    })?;
    assert_eq!(world.member_ids(), members);
    Ok(())
}

/// No other member would serve while this one panics, and it is the last to upgrade.
#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn a_quiet_member_reaches_3_7_with_entries_of_3_5_in_its_log() -> Result<()> {
    let world = World::running(1, 1)?;
    world.etcdctl("put kept yes").exits(0);
    let revision =
        || world.etcdctl("get kept -w json").exits(0).json()["header"]["revision"].take();
    let before = revision();
    world.set_release(&Release::v3_6()?);
    world.set_setting("snapshot-count", json!(100_000_000));
    world.apply("--allow irreversible,downtime");

    let pids = world.pids([0]);
    world.set_release(&Release::v3_7()?);
    world.run("apply --yes --allow downtime --health-timeout 3s").exits(1).says("`snapshot-count`");
    assert_eq!(world.pids([0]), pids);

    world.set_release(&Release::v3_6()?);
    world.set_setting("snapshot-count", json!(10_000));
    world.apply("--allow downtime");
    world.set_release(&Release::v3_7()?);
    world.apply("--allow irreversible,downtime");
    world.assert_healthy();
    assert_eq!((world.get("kept"), revision()), ("yes".to_owned(), before));
    Ok(())
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn a_stopped_member_and_a_new_one_reach_3_7_too() -> Result<()> {
    let world = World::running(4, 3)?;
    world.set_release(&Release::v3_6()?);
    world.apply("--allow irreversible");
    world.host(0).sh("systemctl stop etcd")?;
    world.set_release(&Release::v3_7()?);
    world.set_members(0..4);
    world.apply("--allow irreversible");
    world.assert_healthy();
    Ok(())
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn a_cluster_that_began_on_3_6_needs_no_snapshot_and_can_turn_back() -> Result<()> {
    let (v3_6, v3_7) = (Release::v3_6()?, Release::v3_7()?);
    let world = World::new(3, 3)?;
    world.set_release(&v3_6);
    world.set_setting("snapshot-count", json!(100_000_000));
    world.apply("");
    Writer::during(&world, || {
        // Half of an upgrade is taken back, then half of a downgrade that follows a whole one at once.
        for (from, to) in [(&v3_6, &v3_7), (&v3_7, &v3_6)] {
            world.set_release(from);
            world.run("apply --yes").exits(0);
            world.set_release(to);
            world.kill_after("apply --yes", |step| step.ends_with("/restart")).unwrap();
            world.set_release(from);
            world.run("apply --yes").exits(0);
            world.assert_healthy();
            await_storage_of(&world, from)?;
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn a_variable_that_asks_3_6_for_the_v2_api_does_not_hinder_an_adoption() -> Result<()> {
    let world = World::foreign(Layout::KubeKey, 1, &Release::v3_6()?)?;
    assert!(world.host(0).sh("cat /etc/etcd.env")?.contains("ETCD_ENABLE_V2=true"));
    world
        .run(&format!("import --host {} --name lab", world.host(0).address()))
        .exits(0)
        .says("version: 3.6.")
        .never_says("keys of the v2 API");
    Ok(())
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn a_cluster_that_grew_on_an_early_3_5_reaches_3_6() -> Result<()> {
    let world = World::new(3, 1)?;
    world.set_release(&Release::v3_5_old()?);
    world.apply("");
    world.set_members(0..3);
    world.apply("");
    world.run("doctor").exits(0).says("stale-members");
    Writer::during(&world, || {
        world.set_release(&Release::v3_5()?);
        world.apply("");
        world.set_release(&Release::v3_6()?);
        let done = world.apply("--allow irreversible").done();
        assert!(done.iter().any(|step| step.ends_with("/refresh")), "{done:?}");
        Ok(())
    })?;
    world.assert_healthy();
    Ok(())
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn both_turn_away_clients_as_peers_and_what_is_revoked() -> Result<()> {
    [Release::v3_6()?, Release::v3_7()?].iter().try_for_each(assert_restricts)
}
