//! Objects that are not what they should be, and what retention leaves.

use super::*;

#[test]
fn a_bad_object_is_named_with_the_nearest_point_before_anything_stops() -> Result<()> {
    let world = World::new(1, 1)?;
    use_store(&world, "store");
    world.apply("");
    world.run("restore latest").exits(2).says("has no backup of this cluster");
    let follower = Follower::start(&world, "follower.log")?;
    await_stored(&world)?;
    let mut times = Vec::new();
    for value in ["2", "3", "4"] {
        put(&world, "/a", value);
        times.push(await_stored(&world)?["to"].as_str().unwrap().to_owned());
    }
    drop(follower);
    world
        .run(&format!("restore --at {} --dry-run", times[1]))
        .exits(0)
        .says("at revision 3; this gives up 1 later revision");

    let (changes, pids) = (objects(&world, "/changes/"), world.pids(0..1));
    let refused = |command: &str| world.run(&format!("restore {command} --yes")).exits(2);
    let whole = fs::read(&changes[1])?;
    let mut altered = whole.clone();
    *altered.last_mut().unwrap() ^= 1;
    let mut for_another_key = whole.clone();
    let tag = whole.windows(12).position(|word| word == b"ssh-ed25519 ").unwrap() + 12;
    for_another_key[tag] = if whole[tag] == b'A' { b'B' } else { b'A' };
    for (bytes, fault) in [
        (&whole[..whole.len() - 9], "is cut short or altered"),
        (&altered, "is cut short or altered"),
        (&[], "is empty"),
        (&for_another_key, "was written for another key"),
        (&fs::read(&changes[0])?, "belongs elsewhere"),
    ] {
        fs::write(&changes[1], bytes)?;
        refused("latest").says(fault).says("is revision 2, with --at");
    }
    fs::write(&changes[1], "")?;
    world.run("status").exits(3).says("what follows revision 2 is missing");
    fs::remove_file(&changes[1])?;
    refused("latest").says("knows of revision 4").says("is revision 2, with --at");
    world.run("status").exits(3).says("what follows revision 2 is missing");
    fs::write(&changes[1], whole)?;
    // Only the heartbeat tells that the last one is gone.
    fs::rename(&changes[2], world.path("last"))?;
    refused("latest").says("is revision 3, with --at");
    fs::rename(world.path("last"), &changes[2])?;
    let manifest = &objects(&world, ".db.json")[0];
    fs::rename(manifest, world.path("manifest"))?;
    refused("latest").says(".db.zst.age has no manifest");
    fs::rename(world.path("manifest"), manifest)?;
    refused("--at 2020-01-01T00:00:00Z")
        .says("no backup in the store covers")
        .says("is revision 1, with --at");

    Run::of(
        Command::new("ssh-keygen")
            .args(["-qt", "ed25519", "-N", "", "-f"])
            .arg(world.path("other")),
    )
    .exits(0);
    world.edit(|inventory| inventory["backup"]["identity"] = json!({"file": "other"}));
    refused("latest").says("does not open");
    world.edit(|inventory| inventory["backup"]["identity"] = json!({"file": "absent"}));
    refused("latest").says("absent cannot be read");
    world.run("backup").exits(0);
    assert_eq!(world.pids(0..1), pids);

    use_store(&world, "store");
    fs::write(&objects(&world, ".db.zst")[1], "not a snapshot")?;
    world
        .run("backup --verify latest")
        .exits(0)
        .says("other objects lead to the same point")
        .says("at revision 4");

    // New recipients get a snapshot of their own, also while no key changes.
    world.run("backup").exits(0);
    let backup = json!({"store": "store", "identity": "other", "recipients": [fs::read_to_string(world.path("other.pub"))?]});
    world.edit(|inventory| inventory["backup"] = backup);
    Follower::start(&world, "other.log")?.await_line("snapshot: ")?;
    world.run("backup --verify latest").exits(0).never_says("warning");
    Ok(())
}

#[test]
fn retention_keeps_the_newest_and_all_that_is_not_this_clusters() -> Result<()> {
    let world = World::new(1, 1)?;
    let backup = json!({"store": "store", "retain": {"hourly": 0, "daily": 0, "weekly": 0}});
    world.edit(|inventory| inventory["backup"] = backup);
    world.apply("");
    put(&world, "/a", "old");
    // The folder is first one for files, with a `.gitignore` for those.
    world.run("backup --backup-dir store/lab").exits(0);
    world.run("backup").exits(0);
    let exposed = "git init -q; git add -n store; find store/lab/* -maxdepth 0 -perm /077";
    Run::of(world.lab.command("sh").args(["-ec", exposed])).exits(0).never_says("-0");
    let strangers = objects(&world, ".db.zst")[0].with_file_name("mine.db.zst");
    fs::write(&strangers, "")?;
    put(&world, "/a", "new");
    world.run("backup").exits(0).says("deleted 2 objects");
    let kept = objects(&world, "/snapshots/");
    assert!(kept.len() == 3 && kept.contains(&strangers), "{kept:?}");

    world.run("reset --data-only --no-backup --yes").exits(0);
    world.apply("");
    world.run("backup").exits(0);
    world.run("backup").exits(0).says("deleted 2 objects");
    assert!(kept.iter().all(|file| file.exists()));
    let heartbeat = strangers.parent().unwrap().with_file_name("follower.json");
    fs::write(&heartbeat, r#"{"format": 1, "revision": 3, "time": 1700000000000}"#)?;
    world.run("doctor").exits(3).says("no change has reached the store for");
    fs::remove_file(heartbeat)?;
    world
        .run("restore latest --dry-run")
        .exits(0)
        .says("the backups from before that end at revision 3");
    (0..3).for_each(|_| put(&world, "/b", "later"));
    world.etcdctl("compact 4").exits(0);
    world.run("restore --prefix / --revision 3").exits(2).says("of an earlier cluster");
    world.as_planned(&format!("restore --at {} --yes", windows(&world)[0]["to"].as_str().unwrap()));
    assert_eq!(world.get("/a"), "new");
    world.run("restore --prefix / --revision 3").exits(0).says("No changes");

    put(&world, "/a", "last");
    world.run("reset --yes").exits(0);
    world.as_planned("restore latest --yes").never_says("built anew");
    assert_eq!(world.get("/a"), "last");
    Ok(())
}
