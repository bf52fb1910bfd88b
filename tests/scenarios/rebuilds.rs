//! `restore` and `recover`.

use crate::support::*;

fn revision(world: &World) -> i64 {
    world.etcdctl("get nothing -w json").exits(0).json()["header"]["revision"].as_i64().unwrap()
}

#[test]
fn a_restore_proves_first_survives_kills_and_never_moves_the_revision_back() -> Result<()> {
    let world = World::new(3, 3)?;
    world.host(2).mount_tmpfs("/var/lib/etcd", 400 << 20)?;
    world.edit(|inventory| {
        (inventory["auth"], inventory["members"][1]["wal_dir"]) = (json!({}), json!("/srv/wal"))
    });
    world.apply("");
    world.etcdctl("put key saved").exits(0);
    let saved = world.run("backup --format json").exits(0).json();
    let path = saved["path"].as_str().unwrap();
    assert_eq!(saved["manifest"]["revision"], revision(&world));
    world.etcdctl("put key later").exits(0);

    let (good, pids) = (std::fs::read(path)?, world.pids(0..3));
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let damaged: [(&[u8], &str); 5] = [
        (&good[..good.len() - 100], "cut short"),
        (&good[..good.len() - 32], "--bare-db"),
        (&flipped, "does not match the hash"),
        (&[], "is empty"),
        (b"name: lab\n", "not an etcd snapshot"),
    ];
    for (bytes, says) in damaged {
        std::fs::write(world.path("bad.db"), bytes)?;
        world.untouched_by(|| world.run("restore bad.db --yes").exits(2).says(says));
    }
    world.host(2).sh("fallocate -l 200M /var/lib/etcd/member/ballast")?;
    world.untouched_by(|| {
        world.run(&format!("restore {path} --yes")).exits(4).says("etcd3").says("MiB free")
    });
    world.host(2).sh("rm /var/lib/etcd/member/ballast")?;
    world.untouched_by(|| world.run(&format!("restore {path}")).exits(4).says("--yes"));
    assert_eq!((world.pids(0..3), world.get("key").as_str()), (pids, "later"));

    let before = revision(&world);
    world.host(2).sh("mount -o remount,size=1G /var/lib/etcd")?;
    world.kill_after_each_step(&format!("restore {path} --yes"), || {
        world.host(0).await_rest().unwrap();
        world.host(0).sh("grep -rq later /var/lib/etcd/member*/wal").unwrap();
    });
    world.assert_healthy();
    assert_eq!(world.get("key"), "saved");
    world.etcdctl("auth status").says("true");
    world.etcdctl(&format!("get key --rev {before}")).exits(1).says("compacted");
    assert_eq!(world.apply("").done(), [""; 0]);

    // The same file again, from stdin, onto fewer hosts that know nothing of the first time.
    world.etcdctl("put key later").exits(0);
    let before = revision(&world);
    world.run("reset --yes --no-backup").exits(0);
    world.set_members([1]);
    world.edit(|inventory| inventory["protect"] = json!(true));
    let output = world.command("restore -").stdin(std::fs::File::open(path)?).output()?;
    Run::from_output("restore -".into(), &output).exits(0);
    assert_eq!(world.get("key"), "saved");
    assert!(revision(&world) > before);
    Ok(())
}

#[test]
fn on_3_4_a_restore_warns_of_the_revision_and_can_be_taken_back() -> Result<()> {
    let world = World::new(1, 1)?;
    world.set_release(&Release::v3_4()?);
    world.apply("");
    world.etcdctl("put key saved").exits(0);
    std::fs::write(world.path("piped.db"), world.command("backup --out -").output()?.stdout)?;
    world.etcdctl("put key later").exits(0);

    let run = world.run("restore piped.db --yes").exits(0).says("cannot move the revision");
    assert_eq!(world.get("key"), "saved");
    let way_back =
        run.stdout.lines().find_map(|line| line.strip_prefix("  etcdctl-provision ")).unwrap();
    world.run(&format!("{way_back} --yes")).exits(0);
    assert_eq!(world.get("key"), "later");

    world.host(0).sh("systemctl kill -s KILL etcd; systemctl stop etcd")?;
    world.run("recover --yes").exits(0);
    assert_eq!(world.get("key"), "later");
    Ok(())
}

#[test]
fn recovery_takes_the_newest_log_even_from_a_stopped_member() -> Result<()> {
    let world = World::running(5, 5)?;
    world.untouched_by(|| world.run("recover --yes").exits(4).says("has a quorum"));
    world.host(0).sh("systemctl stop etcd")?;
    let put = format!("--endpoints={} put newest yes", world.endpoints()[1]);
    wait_until("a write goes through", DEADLINE, || {
        Ok((world.etcdctl(&put).code == Some(0)).then_some(()))
    })?;
    world.host(1).sh("systemctl stop etcd")?;
    (2..5).try_for_each(|index| world.host(index).power_off())?;
    world.host(0).sh("systemctl start etcd")?;
    world.run("recover --yes").exits(4).says("--give-up etcd3");
    (2..5).try_for_each(|index| world.host(index).reinstall())?;

    world.run("recover --dry-run").exits(0).says("etcd1 at ").says("etcd2 at ");
    // A recovery that is whole is refused when run again, so the kills end before its last records.
    let before_the_end = |step: &str| !step.contains("/record") && step != "verify";
    let killed_after = world.kill_after_each_of("recover --yes", before_the_end, || {
        let survivor = world.host(1);
        survivor.await_rest().unwrap();
        survivor.sh("grep -rq newest /var/lib/etcd/member*/wal").unwrap();
        survivor.sh("! grep -r force-new /etc/etcdctl-provision /etc/systemd/system").unwrap();
    });
    assert!(killed_after.contains("etcd2/salvage"), "{killed_after:?}");
    world.assert_healthy();
    assert_eq!(world.get("newest"), "yes");
    assert_eq!(world.apply("").done(), [""; 0]);
    Ok(())
}

#[test]
fn recovery_needs_no_ca_key_and_a_member_that_was_given_up_rejoins() -> Result<()> {
    let world = World::running(3, 3)?;
    world.etcdctl("put kept yes").exits(0);
    world.await_healthy()?;
    world.host(2).power_off()?;
    world.host(1).sh("systemctl stop etcd; rm -r /var/lib/etcd/member")?;
    std::fs::remove_file(world.path("pki/lab/ca-key.pem"))?;
    let inventory = world.inventory();
    world.edit(|inventory| inventory["etcd"]["source"] = json!("nowhere"));
    world.run("recover --yes --give-up etcd3").exits(0);

    world.host(2).power_on()?;
    world.edit(|edited| *edited = inventory);
    world.apply("").says("from before a restore");
    world.assert_healthy();
    assert_eq!(world.get("kept"), "yes");
    Ok(())
}

#[test]
fn a_restore_that_has_happened_is_repeated_only_on_purpose() -> Result<()> {
    let world = World::running(1, 1)?;
    world.run("backup --out empty.db").exits(0);
    world.kill_after("restore empty.db --yes", |step| step == "verify");
    world.await_rest()?;
    world.etcdctl("put key later").exits(0);
    // The kill may have left the last record to write.
    world.run("restore empty.db --yes").never_says("/swap");
    world.run("restore empty.db --yes").exits(4).says("--waive already-restored");
    assert_eq!(world.get("key"), "later");
    world.run("restore empty.db --yes --waive already-restored").exits(0);
    assert_eq!(world.get("key"), "");
    assert_eq!(world.run("restore empty.db --yes").exits(0).done(), [""; 0]);
    Ok(())
}
