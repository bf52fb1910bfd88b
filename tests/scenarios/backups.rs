//! Snapshots on request and on a schedule, `defrag` and `drill`.

use crate::support::*;

#[test]
fn scheduled_snapshots_are_shipped_pruned_restored_and_kept_by_reset() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    host.sh("mkdir /srv/shipped")?;
    world.edit(|it| {
        it["backup"] = json!({"schedule": "*:*:0/2", "keep": 2, "after": "cp -t '/srv/shipped'"})
    });
    world.apply("");
    world.etcdctl("put kept yes").exits(0);
    let listing = |dir: &str| {
        Ok::<_, anyhow::Error>(
            host.sh(&format!("ls {dir}"))?.lines().map(str::to_owned).collect::<Vec<_>>(),
        )
    };
    let shipped = listing("/srv/shipped")?.len();
    wait_until("three more are shipped", DEADLINE, || {
        Ok((listing("/srv/shipped")?.len() >= shipped + 3).then_some(()))
    })?;

    world.edit(|it| it["backup"] = json!({"schedule": "yearly", "keep": 2, "after": "false"}));
    world.apply("");
    // The first may only join a snapshot that the old timer had begun.
    for _ in 0..2 {
        host.try_sh("systemctl start etcd-backup")?;
    }
    world.run("doctor").exits(0).says("backup-failed").says("backup.after");
    world.run("status").exits(0).says("newest scheduled snapshot");
    let kept = listing("/var/backups/etcd")?;
    assert_eq!(kept.len(), 2);

    host.sh("touch -d '3 years ago' /var/backups/etcd/*.db")?;
    world.run("doctor").says("backup-overdue");
    host.sh("systemctl stop etcd; mv /opt/etcdctl-provision/etcd/*/etcdctl /srv; ! systemctl start etcd-backup")?;
    assert_eq!(listing("-A /var/backups/etcd")?, kept, "a failed snapshot cost a good one");

    world.run("reset --yes --no-backup").exits(0).says("/var/backups/etcd");
    assert_eq!(listing("/var/backups/etcd")?, kept);
    world.as_planned(&format!("restore etcd1:/var/backups/etcd/{}", kept[1]));
    assert_eq!(world.get("kept"), "yes");
    world.run("backup --list").exits(0).says(&kept[0]);
    Ok(())
}

#[test]
fn a_full_cluster_is_compacted_and_a_drill_loses_nothing() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_setting("quota-backend-bytes", json!(1_000_000));
    world.apply("");
    let value = "x".repeat(120_000);
    wait_until("the database is full", DEADLINE, || {
        Ok((world.etcdctl(&format!("put key {value}")).code != Some(0)).then_some(()))
    })?;
    world.run("backup --out full.db").exits(0);
    world.run("defrag --compact").exits(4).says("history");
    let report = world.as_planned("defrag --compact --yes").json();
    let sizes = report["measurements"].as_array().unwrap();
    assert_eq!(sizes.len(), 3);
    assert!(
        sizes.iter().all(|it| it["after"].as_u64().unwrap() * 2 < it["before"].as_u64().unwrap()),
        "{sizes:?}"
    );
    world.etcdctl("put key small").exits(0);

    let pids = world.pids(0..3);
    world.run("drill").exits(4);
    let drill = world.as_planned("drill --yes").json()["measurements"][0].clone();
    assert_eq!(drill["lost_writes"], 0);
    assert!(drill["writes"].as_u64() > Some(0));
    assert_eq!(world.pids(0..3).iter().filter(|pid| pids.contains(pid)).count(), 2);
    assert_eq!(world.etcdctl("get / --prefix --keys-only").exits(0).stdout.trim(), "");

    let (pids, files) = (world.pids(0..3), world.host(2).sh("ls -A /var/lib/etcd")?);
    world.run("drill --restore full.db").exits(0).says("The snapshot restores");
    assert_eq!((world.pids(0..3), world.host(2).sh("ls -A /var/lib/etcd")?), (pids, files));

    // The alarm travels in the snapshot.
    world.set_setting("quota-backend-bytes", json!(100_000_000));
    world.run("restore full.db --yes").exits(0);
    world.etcdctl("put key small").exits(0);
    Ok(())
}
