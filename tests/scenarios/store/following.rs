//! `backup --follow`, and the restores that it makes possible.

use super::*;

fn follow_with_metrics(world: &World, log: &str) -> Result<Follower> {
    let mut command = world.command("backup --follow --interval 1s --metrics 127.0.0.1:9378");
    Follower::of(&mut command, world.path(log))
}

/// What the alert for gaps goes by.
fn last_gap(world: &World) -> Result<i64> {
    let page = world.page("http://127.0.0.1:9378/metrics")??;
    let series = r#"etcdctl_provision_backup_gap_timestamp_seconds{etcd_cluster="lab"} "#;
    Ok(page.lines().find_map(|line| line.strip_prefix(series)).expect(&page).parse()?)
}

fn await_auth_revision(world: &World, revision: u64) -> Result<()> {
    wait_until("a snapshot has the users", DEADLINE, || {
        let Some(newest) = objects(world, ".db.json").pop() else { return Ok(None) };
        let manifest: Value = serde_json::from_slice(&fs::read(newest)?)?;
        Ok((manifest["auth"]["revision"] == revision).then_some(()))
    })
}

#[test]
fn every_host_is_lost_and_a_fresh_clone_brings_all_back() -> Result<()> {
    let world = World::new(4, 3)?;
    use_store(&world, "store");
    world.apply("");
    world.run("status").exits(3).says("the store has no snapshot");
    let follower = follow_with_metrics(&world, "follower.log")?;
    await_stored(&world)?;
    world.run("status").exits(0).says("it has every change up to");

    Writer::during(&world, || Ok(world.as_planned("restart")))?;
    world.set_members(1..4);
    world.apply("--yes");
    put(&world, "/secret", "hunter2");
    // A watch tells of none of these.
    world.etcdctl("user add late:first").exits(0);
    await_auth_revision(&world, 2)?;
    world.etcdctl("user delete late").exits(0);
    world.etcdctl("user add later:second").exits(0);
    await_auth_revision(&world, 4)?;
    let lease = grant(&world, 900);
    put(&world, "/leased", &format!("v --lease {lease}"));
    let window = await_stored(&world)?;
    assert_eq!(windows(&world).len(), 1, "a restart or a new member has cost a revision");
    assert_eq!(last_gap(&world)?, 0);
    for object in objects(&world, ".zst") {
        assert!(fs::read(object)?.starts_with(b"age-encryption.org/v1"));
    }

    let (_, before) = content(&world);
    (0..4).try_for_each(|index| world.host(index).reinstall())?;
    for folder in ["pki", ".etcdctl-provision"] {
        fs::remove_dir_all(world.path(folder))?;
    }
    world.as_planned("restore latest --yes").says("this gives up no later revision in the store");
    assert_eq!(content(&world).1, before);
    assert_eq!(world.etcdctl("user list").exits(0).stdout, "later\n");
    world.etcdctl(&format!("lease timetolive {lease}")).exits(0).says("TTL(900s)");
    world.etcdctl(&format!("lease revoke {lease}")).exits(0);
    assert_eq!(world.get("/leased"), "");

    // The follower has gone on with the new cluster, and the old one's windows stay.
    await_stored(&world)?;
    world.as_planned("drill --restore latest");
    world.run("restore latest --yes").exits(4).says("restored already");
    let at = window["to"].as_str().unwrap();
    let plan = world.run(&format!("restore --at {at} --waive already-restored --dry-run")).exits(0);
    plan.says("DATA IS REPLACED")
        .never_says("no deletion")
        .says("gives up 1 revision since the last restore or recovery");
    drop(follower);
    Ok(())
}

#[test]
fn a_store_that_is_down_loses_nothing_and_a_gap_is_told() -> Result<()> {
    let world = World::new(1, 1)?;
    use_store(&world, "store");
    world.apply("");
    let compact = || world.etcdctl(&format!("compact {}", content(&world).0)).exits(0);
    let follower = Follower::start(&world, "first.log")?;
    await_stored(&world)?;

    let (store, aside) = (world.path("store"), world.path("aside"));
    fs::create_dir(&aside)?;
    fs::rename(&store, aside.join("store"))?;
    // A write that was under way may make the folder once more.
    wait_until("the follower has noticed", DEADLINE, || {
        let _ = fs::remove_dir_all(&store);
        Ok(fs::read_to_string(&follower.log)?.contains("its folder has gone").then_some(()))
    })?;
    // A file in its place stops the next follower, even as root.
    fs::write(&store, "")?;
    assert_eq!(world.first_error().unwrap()["code"], "store");
    world.run("status").exits(3);
    put(&world, "/a", "1");
    drop(follower);
    let follower = Follower::start(&world, "blocked.log")?;
    follower.await_line("following")?;
    put(&world, "/a", "2");
    let outbox = world.lab.home().join(".cache/etcdctl-provision/outbox");
    wait_until("the outbox has both", DEADLINE, || {
        Ok(Run::of(Command::new("find").arg(&outbox))
            .stdout
            .contains("-r3.pb.zst.age\n")
            .then_some(()))
    })?;
    compact();
    drop(follower);
    fs::remove_file(&store)?;
    fs::rename(aside.join("store"), &store)?;
    world.run("backup --verify latest").exits(0).says("at revision 3");
    let follower = Follower::start(&world, "second.log")?;
    assert_eq!(await_stored(&world)?["first_revision"], 1);

    drop(follower);
    put(&world, "/a", "3");
    put(&world, "/a", "4");
    compact();
    let (began, follower) = (now(), follow_with_metrics(&world, "third.log")?);
    follower.await_line(
        "gap: etcd has compacted its history, so the changes of revisions 4 to 5 are not stored",
    )?;
    assert!((began..=now()).contains(&last_gap(&world)?));
    assert_eq!(await_stored(&world)?["first_revision"], 5);
    world
        .run("restore --revision 4")
        .exits(2)
        .says("nearest point that can be restored is revision 3");

    let heartbeat = &await_heartbeat(&world)?;
    world.edit(|inventory| inventory["backup"]["retain"] = json!({"daily": 1}));
    follower.await_line("store settings have changed")?;
    fs::write(heartbeat, r#"{"format": 1, "revision": 5, "time": 1700000000000}"#)?;
    world.run("doctor").exits(3).says("no change has reached the store for");
    fs::remove_file(heartbeat)?;
    world.run("status").exits(0);
    Ok(())
}

/// With the same token the cluster has its old ID, and by the time that it is seen, its old revision.
#[test]
fn a_restore_by_hand_is_not_joined_to_the_history_that_it_gave_up() -> Result<()> {
    let world = World::new(1, 1)?;
    use_store(&world, "store");
    world.apply("");
    (0..10).for_each(|round| put(&world, "/kept", &round.to_string()));
    world.run("backup --out early.db").exits(0);
    let follower = Follower::start(&world, "first.log")?;
    put(&world, "/given-up", "yes");
    let before = await_stored(&world)?;
    await_heartbeat(&world)?;
    drop(follower);

    let host = world.host(0);
    host.copy_in(world.path("early.db"), "/root/early.db")?;
    host.sh(r#"
        flags=$(tr '\0' '\n' <"/proc/$(systemctl show -p MainPID --value etcd)/cmdline" |
            grep -E '^--(name|initial-(cluster|cluster-token|advertise-peer-urls))=')
        systemctl stop etcd
        etcdutl snapshot restore /root/early.db --data-dir /root/new $flags
        rm -r /var/lib/etcd/member; mv /root/new/member /var/lib/etcd; chown -R etcd: /var/lib/etcd
        systemctl start etcd"#)?;
    world.await_healthy()?;
    put(&world, "/new", "1");
    put(&world, "/newer", "2");

    let (began, follower) = (now(), follow_with_metrics(&world, "second.log")?);
    follower.await_line("gap: the cluster has been taken back")?;
    assert!((began..=now()).contains(&last_gap(&world)?));
    let folder = |window: &Value| window["folder"].as_str().unwrap().to_owned();
    assert_eq!(folder(&await_stored(&world)?), folder(&before).replace("-0", "-1"));
    assert_eq!(world.as_planned("restore latest --prefix / --exact").done(), [""; 0]);
    assert!(!fs::read_to_string(&follower.log)?.contains("Downloading"));
    Ok(())
}

/// etcd then sends the changes in fragments, which end in the middle of transactions.
#[test]
fn a_backlog_larger_than_any_message_is_stored_whole() -> Result<()> {
    let world = World::new(1, 1)?;
    use_store(&world, "store");
    world.apply("");
    let follower = Follower::start(&world, "first.log")?;
    await_stored(&world)?;
    await_heartbeat(&world)?;
    drop(follower);
    for batch in 0..56 {
        put_all(
            &world,
            (0..90).map(|number| (format!("bulk/{batch}/{number}"), "b".repeat(10_000))),
        )?;
    }
    let follower = Follower::start(&world, "second.log")?;
    follower.await_line("too large")?;
    assert_eq!(await_stored(&world)?["first_revision"], 1);
    world.run("backup --verify latest").exits(0).says("5040 keys at revision 57");
    let plan = world.run("restore latest --prefix bulk/ --exact --dry-run --format json").exits(0);
    assert_eq!(plan.steps(), [""; 0]);
    Ok(())
}

#[test]
fn a_follower_that_was_away_goes_on_where_another_has_got_to() -> Result<()> {
    let world = World::new(1, 1)?;
    use_store(&world, "store");
    world.apply("");
    // It reads its inventory whenever it reconnects, and so stays away while that is gone.
    let (ours, its) = (world.path("cluster.yaml"), world.path("second.yaml"));
    fs::copy(&ours, &its)?;
    let mut command = world.command("backup --follow --interval 1s -f second.yaml");
    let second = Follower::of(&mut command, world.path("second.log"))?;
    await_stored(&world)?;
    await_heartbeat(&world)?;
    fs::remove_file(&its)?;
    world.host(0).sh("systemctl restart etcd")?;
    second.await_line("interrupted")?;

    let first = Follower::start(&world, "first.log")?;
    put(&world, "/a", "1");
    wait_until("the first has said where it is", DEADLINE, || {
        let heartbeat: Value = serde_json::from_slice(&fs::read(await_heartbeat(&world)?)?)?;
        Ok((heartbeat["revision"] == 2).then_some(()))
    })?;
    fs::copy(&ours, &its)?;
    second.await_line("after revision 2")?;

    // Without a follower, only the snapshot before a change of version can bring this there.
    drop((first, second));
    put(&world, "/b", "2");
    world.set_release(&Release::v3_5_old()?);
    world.run("apply --allow downtime").exits(0);
    world.run("backup --verify latest").exits(0).says("at revision 3");
    Ok(())
}
