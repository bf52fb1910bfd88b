//! Members that all serve, and hold different keys.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_member_that_lacks_keys_is_named_passed_over_and_replaced() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_release(&Release::v3_5_old()?);
    world.edit(|inventory| inventory["backup"] = json!({"schedule": "yearly"}));
    world.run("apply").exits(0);
    lose_writes(&world, 0)?;
    assert_eq!(counts(&world), [30, 60, 60]);

    world.run("status").exits(3).says("etcd1 holds other keys").says("30 keys");
    assert_first_error(&world, json!(["corrupt", "etcd1", ["apply"]]));
    let saved = world.run("backup --format json").exits(0).says("etcd1 differ").json();
    assert_eq!(saved["manifest"]["keys"], 60);
    world.host(0).sh("! systemctl start etcd-backup; ! ls /var/backups/etcd/*.db")?;
    world.host(1).sh("systemctl start etcd-backup; ls /var/backups/etcd/*.db")?;
    world.untouched_by(|| world.run("restart").exits(4).says("etcd1 differ"));

    // As etcd's own check would, at the next compaction.
    let alarm = r#"{"action":"ACTIVATE","alarm":"CORRUPT"}"#;
    world.post("maintenance/alarm", alarm)?;
    world.etcdctl("put no writes").exits(1).says("corrupt");
    world.kill_after("apply", |step| step == "etcd1/remove-member");
    world.await_rest()?;
    world.apply("");
    assert_eq!(counts(&world), [60; 3]);
    world.etcdctl("put writes again").exits(0);
    world.host(0).sh("ls /var/lib/etcd/member.aside-*/snap/db")?;
    world.run("status").exits(3).says("the last scheduled snapshot failed");
    world.host(0).sh("systemctl start etcd-backup")?;
    assert_eq!(world.run("status --format json").exits(0).json()["compared_by"], "hash");

    // A database this large is hashed only where one member's copy is to stand for all.
    world.etcdctl("put fruit pomegranate").exits(0);
    world.host(0).sh("cd /etc/etcdctl-provision/etcd; head -c 1400000 /dev/zero >/run/value
        for key in $(seq 97); do
            etcdctl --cacert=current/ca.pem --cert=tls/root.pem --key=tls/root-key.pem \
                --endpoints=https://127.0.0.1:2379 --command-timeout=60s put $key </run/value
        done")?;
    world.host(0).sh(&format!(
        "systemctl stop etcd
         for at in $(grep -abo pomegranate {DATABASE} | cut -d: -f1); do
             printf P | dd of={DATABASE} bs=1 seek=$at conv=notrunc status=none
         done
         systemctl start etcd"
    ))?;
    let status = world.run("status --wait 60s --format json").exits(0);
    assert_eq!(status.json()["compared_by"], "revision");
    let saved = world.run("backup --format json").exits(0).says("etcd1 differ").json();
    assert_ne!(saved["manifest"]["member"], "etcd1");
    let steps = world.run("reset --dry-run --format json").exits(0).steps();
    assert!(steps.contains(&"etcd2/snapshot".into()), "{steps:?}");

    world.run("restart --thorough").exits(4).says("`apply --thorough`");
    world.set_release(&Release::v3_5()?);
    world.run("apply --yes").exits(0).says("while saving a snapshot from etcd1: the keys on etcd1");
    assert_eq!(world.run("status --thorough --format json").exits(0).json()["compared_by"], "hash");
    Ok(())
}

#[test]
fn a_member_that_lacks_keys_is_no_source_for_the_store_or_a_prefix() -> Result<()> {
    let world = World::running(3, 3)?;
    lose_writes(&world, 0)?;
    crate::store::use_store(&world, "store");
    world.run("restore --prefix /k/ --revision 30").exits(4).says("etcd1 differ");
    world.run("backup --from etcd1").exits(4).says("--out FILE");
    world.run("backup --from etcd1 --out odd.db").exits(0);
    crate::store::Follower::start(&world, "follower.log")?.await_line("after revision 61")
}

#[test]
fn without_a_majority_nothing_is_chosen_until_the_operator_does() -> Result<()> {
    let world = World::running(2, 2)?;
    world.etcdctl("put fruit pomegranate").exits(0);
    world.await_healthy()?;
    world.host(0).sh(&format!(
        "systemctl stop etcd; sed -i s/pomegranate/POMEGRANATE/g {DATABASE}; systemctl start etcd"
    ))?;
    world.await_healthy()?;

    world.run("status").exits(3).says("no majority agrees");
    assert_first_error(&world, json!(["corrupt", null, null]));
    for command in ["apply --yes", "recover --yes"] {
        world.untouched_by(|| world.run(command).exits(4).says("recover --from MEMBER"));
    }
    world.run("backup").exits(4).says("--from MEMBER");
    world.run("recover --from etcd2 --yes").exits(0);
    world.run("status").exits(0);
    assert_eq!(world.get("fruit"), "pomegranate");
    Ok(())
}

#[test]
fn writes_compactions_mixed_versions_and_a_join_raise_no_alarm() -> Result<()> {
    let world = World::new(4, 3)?;
    world.set_release(&Release::v3_4()?);
    world.run("apply").exits(0);
    let is_over = AtomicBool::new(false);
    let until_over = |work: &dyn Fn()| {
        let deadline = std::time::Instant::now() + DEADLINE * 5;
        while !is_over.load(Ordering::Relaxed) && std::time::Instant::now() < deadline {
            work();
        }
    };
    let runs = std::thread::scope(|scope| {
        scope.spawn(|| {
            until_over(&|| {
                // A deletion at the compacted revision is what releases treat differently.
                world.etcdctl("put passing by");
                let deleted = world.etcdctl("del passing -w json");
                if deleted.code == Some(0) {
                    world.etcdctl(&format!("compact {}", deleted.json()["header"]["revision"]));
                }
            })
        });
        scope.spawn(|| {
            until_over(&|| {
                world.run("status").never_says("other keys").never_says("no majority");
            })
        });
        let runs = Writer::during(&world, || {
            let calm = [(); 5].map(|()| world.run("status"));
            world.set_release(&Release::v3_5()?);
            let upgraded = world.run("apply --yes");
            world.set_members(0..4);
            Ok(calm
                .into_iter()
                .chain([upgraded, world.run("apply"), world.run("backup")])
                .collect::<Vec<_>>())
        });
        is_over.store(true, Ordering::Relaxed);
        runs
    })?;
    runs.into_iter()
        .for_each(|run| drop(run.exits(0).never_says("differ").never_says("set-aside")));
    Ok(())
}

#[test]
fn newer_writes_on_members_that_were_forced_out_are_not_dropped_unasked() -> Result<()> {
    let world = filled(3)?;
    world.host(0).sh("systemctl stop etcd")?;
    put(&world, 1, 60..80)?;
    await_on_disk(&world, 1..3, 79)?;
    (1..3).try_for_each(|index| world.host(index).sh(KILL).map(drop))?;
    world.host(0).sh(
        ": >/run/forced
         setpriv --reuid etcd --regid etcd --init-groups etcd $(cat /etc/etcdctl-provision/etcd/current/flags) --force-new-cluster 2>>/run/forced &
         until grep -q 'ready to serve client' /run/forced; do kill -0 $!; sleep 0.05; done
         kill $!; wait",)?;
    world.untouched_by(|| world.run("apply").exits(4).says("a cluster of its own"));
    assert_first_error(&world, json!(["member-down", "etcd1", ["recover"]]));
    world.run("recover --dry-run").exits(0).says("with what etcd2 has");
    world.host(0).sh("systemctl start etcd")?;
    put(&world, 0, 0..1)?;

    let refused = world.untouched_by(|| world.run("apply").exits(4));
    let refused = refused.says("etcd2 holds 20 writes").says("etcd1 (in use): 1 write");
    refused.says("apply --allow delete").says("recover --from etcd2");
    assert_first_error(&world, json!(["diverged", "etcd2", null]));
    world.run("apply --allow delete --dry-run").exits(0).says("etcd3 holds 20 writes");
    world.run("recover --from etcd2 --yes").exits(0).says("1 write that etcd1 has");
    assert_eq!(counts(&world), [80; 3]);
    Ok(())
}
