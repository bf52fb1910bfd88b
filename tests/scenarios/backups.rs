//! Snapshots on request and on a schedule, `defrag` and `drill`.

use crate::support::*;

#[test]
fn scheduled_snapshots_are_shipped_pruned_restored_and_kept_by_reset() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    host.sh("mkdir /srv/shipped")?;
    world.edit(|inventory| {
        inventory["backup"] =
            json!({"schedule": "*:*:0/2", "keep": 2, "after": "cp -t '/srv/shipped'"})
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

    world.edit(|inventory| {
        inventory["backup"] = json!({"schedule": "yearly", "keep": 2, "after": "false"})
    });
    world.apply("");
    // The first may only join a snapshot that the old timer had begun.
    for _ in 0..2 {
        host.try_sh("systemctl start etcd-backup")?;
    }
    world.run("doctor").exits(3).says("backup-failed").says("backup.after");
    world.run("status").exits(3).says("newest scheduled snapshot").says("`backup.after` failed");
    let kept = listing("/var/backups/etcd")?;
    assert_eq!(kept.len(), 2);

    host.sh("touch -d '3 years ago' /var/backups/etcd/*.db")?;
    world.run("doctor").says("backup-overdue");
    host.sh("systemctl stop etcd; mv /opt/etcdctl-provision/etcd/*/etcdctl /srv; ! systemctl start etcd-backup")?;
    assert_eq!(
        listing("-A -I '.*.cluster' /var/backups/etcd")?,
        kept,
        "a failed snapshot cost a good one"
    );

    world.run("reset --yes --no-backup").exits(0).says("/var/backups/etcd");
    assert_eq!(listing("/var/backups/etcd")?, kept);
    world.run("backup --list").exits(0).says(&kept[0]).never_says("cannot read");
    std::os::unix::fs::symlink("loop", world.path("loop"))?;
    world.run("backup --list --backup-dir loop").exits(0).says(&kept[0]).says("cannot read");
    world.as_planned(&format!("restore etcd1:/var/backups/etcd/{}", kept[1]));
    assert_eq!(world.get("kept"), "yes");
    Ok(())
}

#[test]
fn a_full_cluster_is_compacted_and_a_drill_loses_nothing() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_setting("quota-backend-bytes", json!(1_000_000));
    world.apply("");
    world.fill_database("key", 120_000)?;
    world.run("backup --out full.db").exits(0);
    world.run("defrag --compact").exits(4).says("history");
    let report = world.as_planned("defrag --compact --yes").json();
    let sizes = report["measurements"].as_array().unwrap();
    assert_eq!(sizes.len(), 3);
    assert!(
        sizes
            .iter()
            .all(|size| size["after"].as_u64().unwrap() * 2 < size["before"].as_u64().unwrap()),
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
    world.set_setting("quota-backend-bytes", json!(500_000));
    world.run("restore full.db --yes").exits(4).says("exceed the quota");
    world.set_setting("quota-backend-bytes", json!(100_000_000));
    world.run("restore full.db --yes").exits(0);
    world.etcdctl("put key small").exits(0);
    Ok(())
}

/// Runs a command to its end, and returns the most memory that it was seen to hold, in MB.
fn peak_memory(world: &World, arguments: &str) -> Result<u64> {
    let mut child = world.command(arguments).spawn()?;
    let (status, mut peak) = (format!("/proc/{}/status", child.id()), 0);
    let ended = wait_until("it ends", DEADLINE * 20, || {
        let status = std::fs::read_to_string(&status)?;
        let mark = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak = mark.unwrap_or(peak);
        Ok(child.try_wait()?)
    })?;
    assert!(ended.success());
    Ok(peak * 1024 / 1_000_000)
}

#[test]
#[ignore = "takes minutes and 10 GB, and is in `cargo xtask test --full`"]
fn two_gibibytes_pass_through_a_small_controller() -> Result<()> {
    let world = World::new(1, 1)?;
    world.host(0).mount_tmpfs("/var/lib/etcd", 8 << 30)?;
    world.edit(|inventory| inventory["tls"] = json!({"enabled": false}));
    world.set_setting("quota-backend-bytes", json!(4_u64 << 30));
    // Or etcd would hold the whole log in memory as well.
    world.set_setting("snapshot-count", json!(100));
    world.apply("");
    world.host(0).sh("head -c 1400000 /dev/urandom >/run/value; for key in $(seq 1540); do etcdctl put $key </run/value; done")?;

    let snapshot = tempfile::tempdir_in("/var/tmp")?;
    let snapshot = snapshot.path().join("large.db");
    let backup = peak_memory(&world, &format!("backup --out {}", snapshot.display()))?;
    let restore = peak_memory(&world, &format!("restore {} --yes", snapshot.display()))?;
    println!(
        "{} bytes: backup peaked at {backup} MB, restore at {restore} MB",
        snapshot.metadata()?.len()
    );
    assert!(snapshot.metadata()?.len() > 2 << 30 && backup < 100 && restore < 100);
    world.etcdctl("get 1540 --keys-only").exits(0).says("1540");
    Ok(())
}

#[test]
fn a_dropped_member_is_said_to_keep_its_snapshots() -> Result<()> {
    let world = World::new(2, 2)?;
    world.edit(|inventory| inventory["backup"] = json!({"schedule": "yearly"}));
    world.apply("");
    world.host(1).sh("systemctl start etcd-backup")?;
    world.set_members([0]);
    world.run("plan").exits(0).says("snapshots of etcd2 stay in /var/backups/etcd");
    let run = world.run("apply --yes").exits(0);
    assert!(run.stderr.contains("/var/backups/etcd"), "{run}");
    world.host(1).sh("ls /var/backups/etcd/*.db")?;
    Ok(())
}
