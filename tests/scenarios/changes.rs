//! Rolling changes, upgrades and maintenance, under a writer.

use crate::support::*;

fn leader(world: &World) -> String {
    let status = world.run("status --format json").json();
    let members = status["members"].as_array().unwrap();
    members.iter().find(|member| member["role"] == "leader").unwrap()["name"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn restarts(run: &Run) -> Vec<String> {
    run.done().into_iter().filter(|id| id.ends_with("/restart")).collect()
}

fn flags(world: &World, index: usize) -> Result<String> {
    world.host(index).sh(&format!("tr '\\0' ' ' </proc/{}/cmdline", world.pids([index])[0]))
}

#[test]
fn settings_ports_and_directories_roll_and_a_bad_one_rolls_back() -> Result<()> {
    let world = World::running(3, 3)?;
    // Long enough that a busy test machine causes no election, which would change who goes last.
    world.set_setting("election-timeout", json!(3000));
    world.apply("");
    let ids = world.member_ids();
    Writer::during(&world, || {
        let leader = leader(&world);
        world.set_setting("snapshot-count", json!(4321));
        let order = restarts(&world.apply(""));
        assert_eq!((order.len(), &order[2]), (3, &format!("{leader}/restart")));
        assert!(flags(&world, 1)?.contains("--snapshot-count=4321"));

        world.host(1).mount_tmpfs("/srv/disk", 400 << 20)?;
        world.edit(|inventory| {
            (inventory["etcd"]["peer_port"], inventory["etcd"]["data_dir"]) =
                (json!(2390), json!("/srv/disk/etcd"));
            inventory["members"][2]["wal_dir"] = json!("/srv/wal");
        });
        world.apply("");
        assert!(!world.host(1).exists("/var/lib/etcd")? && world.host(2).exists("/srv/wal/wal")?);
        world.etcdctl("member list").never_says(":2380");

        let (good, pids) = (world.inventory(), world.pids(0..3));
        world.set_setting("cipher-suites", json!("NO_SUCH_CIPHER"));
        world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/srv/next"));
        world.run("apply").exits(1).says("NO_SUCH_CIPHER").says("back on its old configuration");
        assert_eq!(world.pids(0..3).iter().filter(|pid| pids.contains(pid)).count(), 2);
        world.assert_healthy();
        world.edit(|inventory| *inventory = good);
        assert_eq!(restarts(&world.apply("")), [""; 0]);
        assert!(!world.host(0).exists("/srv/next")?);

        assert_eq!(restarts(&world.as_planned("restart etcd2")), ["etcd2/restart"]);
        assert_eq!(restarts(&world.as_planned("restart")).len(), 3);
        Ok(())
    })?;
    assert_eq!(world.member_ids(), ids);

    // A hand edit that the process has read takes a restart to undo; one that it has not, does not.
    let edit = "echo --log-level=error >>/etc/etcdctl-provision/etcd/current/flags";
    world.host(0).sh(edit)?;
    assert_eq!(world.apply("").done(), ["etcd1/stage", "verify"]);
    world.host(0).sh(&format!("{edit}; systemctl restart etcd"))?;
    world.await_healthy()?;
    assert_eq!(restarts(&world.apply("")), ["etcd1/restart"]);
    Ok(())
}

#[test]
fn from_3_4_to_3_5_and_on_with_a_way_back_until_the_last_member() -> Result<()> {
    let world = World::new(3, 3)?;
    let (oldest, old, new) = (Release::v3_4()?, Release::v3_5_old()?, Release::v3_5()?);
    world.set_release(&oldest);
    world.set_setting("experimental-backend-bbolt-freelist-type", json!("map"));
    world.apply("");
    Writer::during(&world, || {
        world.set_release(&old);
        world.untouched_by(|| world.run("apply").exits(4).says("point of no return"));
        world.kill_after("apply --yes", |step| step.ends_with("/restart"));
        world.await_rest()?;
        world.await_healthy()?;
        world.set_release(&oldest);
        world.apply("");
        world.assert_healthy();

        world.set_release(&old);
        world.apply("--allow irreversible");
        world.assert_healthy();
        assert!(flags(&world, 0)?.contains(" --backend-bbolt-freelist-type=map"));
        assert!(world.host(0).exists("/var/lib/etcd/before-upgrade.db")?);

        world.set_release(&oldest);
        world.untouched_by(|| world.run("apply --yes").exits(4).says("3.4.32"));
        world.set_release(&new);
        world.apply("");
        Ok(())
    })?;
    world.assert_healthy();
    assert_eq!(world.host(2).sh("ls /opt/etcdctl-provision/etcd")?.trim(), new.version);
    let backups = std::fs::read_dir(world.path("backups/lab"))?.map(|entry| entry.unwrap().path());
    let newest = backups
        .filter(|path| path.extension().is_some_and(|extension| extension == "db"))
        .max()
        .unwrap();
    Run::of(
        world
            .lab
            .command(new.dir.join("etcdutl"))
            .args(["snapshot", "restore", "--data-dir=restored"])
            .arg(newest),
    )
    .exits(0);
    Ok(())
}

#[test]
fn a_hold_survives_a_reboot_and_no_second_voter_goes_down() -> Result<()> {
    let world = World::running(3, 3)?;
    Writer::during(&world, || {
        let jobs = [world.spawn("stop etcd1"), world.spawn("stop etcd2")];
        let runs =
            jobs.map(|job| Run::from_output("stop".into(), &job.wait_with_output().unwrap()));
        let held = runs.iter().position(|run| run.code == Some(0)).unwrap();
        assert_eq!(runs[1 - held].code, Some(4));
        let name = format!("etcd{}", held + 1);

        world.host(held).power_off()?;
        world.set_setting("snapshot-count", json!(4321));
        world
            .run("apply")
            .exits(4)
            .says(&format!("{name} cannot be reached"))
            .says("1 of 3 voters");
        world.host(held).power_on()?;
        world.untouched_by(|| world.run("apply").exits(4).says(&format!("{name} is not running")));

        world.edit(|inventory| drop(inventory["etcd"].as_object_mut().unwrap().remove("settings")));
        world.apply("").says("is held");
        assert_eq!(world.pids([held]), [0]);

        let waiting = world.spawn("status --wait 1m");
        world.as_planned(&format!("start {name}"));
        world.assert_healthy();
        Run::from_output("status".into(), &waiting.wait_with_output()?).exits(0);
        Ok(())
    })
}

#[test]
fn a_raised_quota_cures_a_full_database() -> Result<()> {
    let world = World::new(1, 1)?;
    world.set_setting("quota-backend-bytes", json!(200_000));
    world.apply("");
    world.fill_database("key", 100_000)?;
    world.run("status").exits(3).says("NOSPACE");
    world.set_setting("quota-backend-bytes", json!(100_000_000));
    world.apply("--allow downtime");
    world.etcdctl("put key small").exits(0);
    Ok(())
}

#[test]
fn a_move_never_deletes_the_place_that_it_moves_to() -> Result<()> {
    let world = World::new(1, 1)?;
    world.host(0).sh("mkdir /srv/fast; ln -s /srv/fast /srv/alias")?;
    world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/srv/fast"));
    world.apply("");
    world.etcdctl("put kept yes").exits(0);
    for dir in ["/srv/alias", "/srv/fast/member/snap/inner"] {
        world.edit(|inventory| inventory["etcd"]["data_dir"] = json!(dir));
        world.run("apply --allow downtime").exits(4).says("cannot move there");
    }

    world.edit(|inventory| {
        (inventory["etcd"]["data_dir"], inventory["etcd"]["wal_dir"]) =
            (json!("/srv/big"), json!("/srv/alias/wal"))
    });
    world.apply("--allow downtime");
    world.as_planned("restart --allow downtime");
    assert_eq!(world.get("kept"), "yes");

    // The log alone is not the member's data.
    world.host(0).sh("systemctl stop etcd; rm -r /srv/big/member")?;
    world.run("apply").exits(4).says("lost its data");
    Ok(())
}

#[test]
fn a_move_spares_a_database_in_its_way_and_takes_along_what_was_set_aside() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    world.edit(|inventory| inventory["etcd"]["wal_dir"] = json!("/srv/wal"));
    world.apply("");
    world.run("backup --out empty.db").exits(0);
    world.etcdctl("put key before-the-restore").exits(0);
    world.run("restore empty.db --yes").exits(0);

    host.sh("mkdir -p /srv/other/member/snap; echo theirs >/srv/other/member/snap/db")?;
    world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/srv/other"));
    world.untouched_by(|| world.run("apply --yes").exits(4).says("/srv/other/member/snap/db"));
    assert_eq!(host.read("/srv/other/member/snap/db")?, b"theirs\n");

    for (data_dir, wal_dir) in [("/var/lib/etcd", "/srv/next-wal"), ("/srv/next", "/srv/last-wal")]
    {
        world.edit(|inventory| {
            (inventory["etcd"]["data_dir"], inventory["etcd"]["wal_dir"]) =
                (json!(data_dir), json!(wal_dir))
        });
        world.apply("--allow downtime");
        host.sh(&format!("grep -rq before-the-restore {wal_dir}/wal.aside-*"))?;
        host.sh(&format!("grep -q before-the-restore {data_dir}/member.aside-*/snap/db"))?;
    }
    assert!(!host.exists("/srv/wal")? && !host.exists("/var/lib/etcd")?);
    Ok(())
}

#[test]
fn what_a_later_minor_cannot_start_on_is_refused_before_any_download() -> Result<()> {
    let world = World::new(1, 1)?;
    world.edit(|inventory| inventory["tls"] = json!({"enabled": false}));
    world.set_setting("enable-v2", json!(true));
    world.apply("");
    let etcdctl = Release::v3_5()?.dir.join("etcdctl");
    let mut v2 = world.lab.command(etcdctl);
    Run::of(v2.env("ETCDCTL_API", "2").args([
        "--endpoints",
        &world.endpoints()[0],
        "set",
        "old",
        "key",
    ]))
    .exits(0);
    let plan_for = |version: &str, settings: Value| {
        let before = world.inventory();
        world.edit(|inventory| {
            inventory["etcd"] = json!({"version": version, "settings": settings})
        });
        let run = world.run("plan");
        world.edit(|inventory| *inventory = before);
        run
    };
    plan_for("3.6.14", json!({})).exits(4).says("keys of the v2 API").says(".wal");
    world.set_setting("snapshot-count", json!(1));
    world.apply("--allow downtime");
    wait_until("a raft snapshot has the key", DEADLINE, || {
        world.etcdctl("put key value").exits(0);
        Ok(plan_for("3.6.14", json!({})).exits(4).stderr.contains(".snap").then_some(()))
    })?;
    world.run("backup --out v3.db").exits(0);
    world.run("reset --yes").exits(0).says("keys of the v2 API");
    let copy = r#"cd backups/lab/*-v2 && exec "$0" --data-dir . --force-new-cluster --enable-v2"#;
    let mut etcd = world.lab.command("sh");
    etcd.args(["-c", copy]).arg(Release::v3_5()?.dir.join("etcd"));
    let etcd = Background(etcd.stderr(std::process::Stdio::null()).spawn()?);
    wait_until("the last copy serves the key", DEADLINE, || {
        let mut v2 = world.lab.command(Release::v3_5()?.dir.join("etcdctl"));
        let got = Run::of(v2.env("ETCDCTL_API", "2").args(["--no-sync", "get", "old"]));
        Ok((got.stdout == "key\n").then_some(()))
    })?;
    drop(etcd);
    world.run("restore v3.db --yes").exits(0);
    world.etcdctl("put lookalike PUT\u{1a}x/1").exits(0);
    plan_for("3.6.14", json!({})).exits(0);

    world.edit(|inventory| (inventory["tls"], inventory["auth"]) = (json!({}), json!({})));
    world.apply("--allow downtime,cutoff");
    plan_for("3.4.37", json!({"next-cluster-version-compatible": true}))
        .exits(4)
        .says("authentication is on");
    Ok(())
}
