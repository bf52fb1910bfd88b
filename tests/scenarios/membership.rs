//! Growing, shrinking, repairing and moving, under a writer.

use std::net::Ipv4Addr;

use crate::support::*;

#[test]
fn from_one_to_five_to_three() -> Result<()> {
    let world = World::new(5, 1)?;
    let bare = world.files();
    world.apply("");
    Writer::during(&world, || {
        let pid = world.pids([0]);
        world.set_members(0..5);
        world.apply("");
        world.assert_healthy();
        assert_eq!(world.pids([0]), pid, "growing restarted the first member");

        // The first member has led from the start, so its leadership has to move.
        world.set_members(1..4);
        world.untouched_by(|| world.run("apply").exits(4).says("--allow delete"));
        world.apply("--yes").says("endpoint lists must change");
        Ok(())
    })?;
    world.assert_healthy();
    let files = world.files();
    assert_eq!((&files[0], &files[4]), (&bare[0], &bare[4]));
    Ok(())
}

#[test]
fn wiped_reinstalled_removed_and_dead_members_are_repaired() -> Result<()> {
    let world = World::running(4, 3)?;
    Writer::during(&world, || {
        world.host(1).sh("systemctl stop etcd; rm -r /var/lib/etcd/member")?;
        world.apply("");
        world.assert_healthy();

        world.host(2).reinstall()?;
        world.apply("");
        world.assert_healthy();

        let remove = format!("member remove {:x}", world.member_ids()["etcd2"]);
        world.host(1).sh("systemctl stop etcd")?;
        world.change_members(&remove)?;
        let url = format!("https://{}:2380", world.host(3).address());
        world.change_members(&format!("member add stale --learner --peer-urls={url}"))?;
        world.apply("").says("a stale learner");
        world.assert_healthy();
        world.host(1).sh("ls /var/lib/etcd/member.aside-*/wal/*.wal")?;

        world.host(0).power_off()?;
        world.edit(|inventory| inventory["members"][0]["address"] = json!(world.host(3).address()));
        world.apply("--yes").says("so a later `apply` removes etcd from its host");
        Ok(())
    })?;
    world.assert_healthy();

    world.host(0).power_on()?;
    world.run("doctor").says("no longer in the inventory");
    world.apply("--yes");
    assert!(
        !world.host(0).exists("/var/lib/etcd")?
            && !world.host(0).exists("/etc/etcdctl-provision")?
    );
    Ok(())
}

#[test]
fn a_member_keeps_its_id_under_a_new_address_and_a_new_name() -> Result<()> {
    let world = World::running(3, 3)?;
    let ids = world.member_ids();
    let moved = |index: usize| Ipv4Addr::from(u32::from(world.host(index).address()) + 100);
    Writer::during(&world, || {
        world.host(0).add_address(moved(0))?;
        world.edit(|inventory| {
            (inventory["members"][0]["address"], inventory["members"][1]["name"]) =
                (json!(moved(0)), json!("second"))
        });
        world.apply("").says("endpoint lists must change");

        // This host is renumbered first, and the inventory follows.
        world.host(2).add_address(moved(2))?;
        world.host(2).remove_address(world.host(2).address())?;
        world.edit(|inventory| inventory["members"][2]["address"] = json!(moved(2)));
        world.apply("");
        Ok(())
    })?;
    world.assert_healthy();
    let now = world.member_ids();
    assert_eq!(
        [now["etcd1"], now["second"], now["etcd3"]],
        [ids["etcd1"], ids["etcd2"], ids["etcd3"]]
    );
    world
        .etcdctl("member list")
        .says(&format!("{}:2380", moved(0)))
        .says(&format!("{}:2380", moved(2)));
    Ok(())
}

#[test]
fn every_member_is_swapped_in_one_edit() -> Result<()> {
    let world = World::running(3, 1)?;
    world.etcdctl("put kept yes").exits(0);
    world.set_members([1]);
    world.untouched_by(|| {
        world.run("apply --allow delete").exits(4).says("none of today's endpoints remains")
    });
    world.apply("--yes");

    // A note that cannot be read matters only once the hosts know of no cluster.
    std::fs::write(world.path(".etcdctl-provision/lab.json"), b"\xff")?;
    world.run("plan").exits(0);
    world.set_members([2]);
    world.untouched_by(|| world.run("apply --yes").exits(1).says("cannot read").says("lab.json"));

    // A colleague's checkout has no note of where the cluster was.
    std::fs::remove_dir_all(world.path(".etcdctl-provision"))?;
    world.apply(&format!("--yes --former {}", world.host(1).address()));
    world.assert_healthy();
    assert_eq!(world.get("kept"), "yes");
    assert!(!world.host(1).exists("/var/lib/etcd")?);
    Ok(())
}
