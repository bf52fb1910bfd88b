//! Records that are damaged, missing or wrong, which etcd and the hosts' own files outrank.

use crate::support::*;

const RECORD: &str = "/etc/etcdctl-provision/etcd/record.json";

fn record(world: &World, index: usize) -> Result<Value> {
    Ok(serde_json::from_slice(&world.host(index).read(RECORD)?)?)
}

#[test]
fn a_record_is_rebuilt_and_a_reset_still_leaves_bare_hosts() -> Result<()> {
    let world = World::new(3, 3)?;
    // One file of the playbook's was there before, as the playbook wants it.
    world.lab.hosts().iter().try_for_each(|host| host.sh("printf mine >/etc/older").map(drop))?;
    world.write("own.yaml", "tasks: [{id: older, file: {path: /etc/older, content: mine}}]");
    world.edit(|inventory| inventory["playbooks"] = json!(["own.yaml"]));
    let bare = world.files();
    world.apply("");
    let (pids, ids, sound) = (world.pids(0..3), world.member_ids(), record(&world, 1)?);
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut record = sound.clone();
        edit(&mut record);
        Some(record.to_string())
    };
    let damages = [
        Some(String::new()),
        None,
        Some(sound.to_string()[..200].to_owned()),
        edited(&|record| (record["cluster_id"], record["serial"]) = (json!("1234abcd"), json!(99))),
        edited(&|record| record["members"][0]["route"]["host"] = json!("x; touch /tmp/owned")),
    ];
    for damage in damages {
        match damage {
            Some(text) => world.host(1).write(RECORD, text)?,
            None => world.host(1).remove(RECORD)?,
        }
        world.run("status").exits(0);
        world.run("doctor").exits(0).says("record-damaged").never_says("lost");
        let steps = world.apply("").done();
        assert!(steps.iter().all(|id| id.contains("/record") || id == "verify"), "{steps:?}");
        assert_eq!(record(&world, 1)?["cluster_id"], sound["cluster_id"]);
    }
    assert_eq!((world.pids(0..3), world.member_ids()), (pids.clone(), ids));
    let (sound, mut reused) = (world.host(1).read(RECORD)?, record(&world, 1)?);
    reused["cluster"] = json!("other");
    world.host(1).write(RECORD, reused.to_string())?;
    world.run("backup --out kept.db").exits(0).says("other");
    world.set_members([0, 2]);
    world.run("plan").never_says("has no record");
    world.set_members(0..3);
    world.host(1).write(RECORD, sound)?;
    world.run("reset --yes --no-backup").exits(0);
    assert_eq!(world.files(), bare);

    world.apply("");
    let pids = world.pids(0..3);
    world.lab.hosts().iter().try_for_each(|host| host.remove(RECORD))?;
    world.apply("");
    assert_eq!(world.pids(0..3), pids);
    Ok(())
}

#[test]
fn a_host_that_has_lost_our_folder_is_known_by_its_unit() -> Result<()> {
    let world = World::new(3, 3)?;
    let bare = world.files();
    world.apply("");
    world.etcdctl("put kept yes").exits(0);
    for (also, keeps_its_id) in [("", true), ("/var/lib/etcd/member", false)] {
        let ids = world.member_ids();
        world.host(1).sh(&format!("systemctl stop etcd; rm -r /etc/etcdctl-provision {also}"))?;
        world.apply("--yes");
        world.assert_healthy();
        assert_eq!((world.member_ids() == ids, world.get("kept").as_str()), (keeps_its_id, "yes"));
    }

    let unit = "/etc/systemd/system/etcd.service";
    let ours = world.host(1).read(unit)?;
    world.host(1).sh("systemctl stop etcd; mv /etc/etcdctl-provision /srv")?;
    world.host(1).write(unit, "[Service]\nExecStart=/usr/bin/etcd\n")?;
    world.run("apply --yes").exits(4).says("not ours").never_says("--purge");
    world.set_members([0, 2]);
    world.run("plan").says("the host of etcd2 has no record of this cluster");
    world.set_members(0..3);
    world.host(1).write(unit, ours)?;
    world.host(1).sh("rm -r /srv/etcdctl-provision")?;
    world.run("reset --yes --no-backup").exits(0);
    assert_eq!(world.files(), bare);
    Ok(())
}
