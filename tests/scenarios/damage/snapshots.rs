//! Snapshots of a database whose pages were damaged before it was sent.

use super::*;

#[test]
fn a_snapshot_counts_only_once_it_is_proven() -> Result<()> {
    let world = World::new(1, 1)?;
    world.edit(|inventory| inventory["backup"] = json!({"schedule": "yearly", "keep": 1}));
    world.run("apply").exits(0);
    put(&world, 0, 0..61)?;
    world.etcdctl("del /k/000").exits(0);
    world.etcdctl("compact 40").exits(0);
    world.run("backup --out good.db").exits(0).says("60 keys at revision 63");
    world.run("backup --verify good.db -f nowhere.yaml").exits(0).says("60 keys at revision 63");
    world.run("drill --restore good.db").exits(0).says("60 keys at revision 63");
    let kept = world.host(0).sh("systemctl start etcd-backup; ls /var/backups/etcd")?;

    let pid = world.pids([0]);
    tear_pages(&world, 0)?;
    world.host(0).sh("! systemctl start etcd-backup")?;
    assert_eq!(world.host(0).sh("ls -A -I '.*.cluster' /var/backups/etcd")?, kept);
    world.run("backup --out bad.db").exits(1).says("is damaged");
    assert!(world.run("backup --from etcd1 --out -").exits(1).stdout.is_empty());
    assert!(!world.path("bad.db").exists());
    world.run("reset --yes").exits(1).says("--no-backup");
    assert_first_error(&world, json!(["corrupt", null, null]));
    assert_eq!(world.pids([0]), pid);

    // Its closing hash is right.
    world.etcdctl("snapshot save bad.db").exits(0);
    world.run("backup --verify bad.db").exits(2).says("is not what etcd wrote");
    world
        .untouched_by(|| world.run("restore bad.db --yes").exits(2).says("is not what etcd wrote"));
    world.run(&format!("restore etcd1:/var/backups/etcd/{kept} --yes")).exits(0);
    assert_eq!(counts(&world), [60]);
    Ok(())
}

#[test]
fn a_backup_passes_over_a_member_with_torn_pages_and_no_look_costs_the_quorum() -> Result<()> {
    let world = filled(3)?;
    let pids = world.pids(0..3);
    tear_pages(&world, 0)?;
    let saved = world.run("backup --format json").exits(0).says("etcd1 is damaged").json();
    assert_eq!(saved["manifest"]["keys"], 60);
    assert_first_error(&world, json!(["data-damaged", "etcd1", ["apply", "--thorough"]]));
    assert_eq!(world.pids(0..3), pids);

    tear_pages(&world, 1)?;
    for _ in 0..3 {
        world.run("status").exits(3).says("no majority");
    }
    assert_eq!(world.pids(1..3), pids[1..]);
    world.run("apply --yes").exits(4).says("recover --from");
    world.run("recover --from etcd3 --yes").exits(0);
    assert_eq!(counts(&world), [60; 3]);
    Ok(())
}
