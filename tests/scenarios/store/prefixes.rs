//! `restore --prefix`.

use super::*;

fn values(world: &World) -> String {
    let all = content(world).1.into_iter().map(|(key, (value, _))| format!("{key}={value}"));
    Vec::from_iter(all).join(" ")
}

#[test]
fn a_prefix_comes_back_from_each_source_and_no_further_than_asked() -> Result<()> {
    let world = World::new(3, 3)?;
    use_store(&world, "store");
    world.edit(|inventory| inventory["auth"] = json!({}));
    world.apply("");
    let lease = grant(&world, 700);
    put(&world, "/app/leased", &format!("old --lease {lease}"));
    for key in ["/app/changed", "/app/gone", "/apple"] {
        put(&world, key, "old");
    }
    world.run("backup").exits(0);
    world.run("backup --out a.db").exits(0);
    world.etcdctl(&format!("lease revoke {lease}")).exits(0);
    put(&world, "/app/changed", "new");
    put(&world, "/app/later", "new");
    world.etcdctl("del /apple").exits(0);

    let pids = world.pids(0..3);
    for source in ["a.db", "latest", "--revision 5"] {
        world.etcdctl("del /app/gone").exits(0);
        let run = world.as_planned(&format!("restore {source} --prefix /app/"));
        run.says("/app/gone").says("only --overwrite").never_says("old\"").never_says("=old");
        assert_eq!(values(&world), "/app/changed=new /app/gone=old /app/later=new /app/leased=old");
    }
    world
        .etcdctl(&format!("lease timetolive {lease} --keys"))
        .says("TTL(700s)")
        .says("/app/leased");
    world.run("restore a.db --prefix /app/").exits(0).says("No changes");
    world.run("restore a.db --prefix /ap/").exits(0).says("no key under /ap/ is in the backup");

    world.etcdctl(&format!("compact {}", content(&world).0)).exits(0);
    for flag in ["--overwrite", "--exact"] {
        world
            .run(&format!("restore --revision 5 --prefix /app/ {flag}"))
            .exits(4)
            .says("--allow delete");
        world.as_planned(&format!("restore --revision 5 --prefix /app/ {flag} --allow delete"));
        assert_eq!(values(&world).contains("/app/later"), flag == "--overwrite");
    }
    assert_eq!(values(&world), "/app/changed=old /app/gone=old /app/leased=old");
    assert_eq!(world.pids(0..3), pids);
    Ok(())
}

#[test]
fn many_keys_come_back_through_a_kill_and_a_write_meanwhile_stands() -> Result<()> {
    let world = World::running(1, 1)?;
    for batch in 0..30 {
        put_all(
            &world,
            (0..100).map(|number| (format!("/big/{:x}/{number}", batch * 37), "old".into())),
        )?;
    }
    let (revision, before) = content(&world);
    world.etcdctl("del /big/ --prefix").exits(0);
    let restore = format!("restore --revision {revision} --prefix /big/ --exact --yes");
    let count = || {
        world.etcdctl("get /big/ --prefix --limit 1 -w json").json()["count"].as_u64().unwrap_or(0)
    };
    let mut child = Background(world.spawn(&restore));
    wait_until("it has begun", DEADLINE, || Ok((count() > 0).then_some(())))?;
    child.0.kill()?;
    world.run(&restore).exits(0);
    assert!(content(&world).1.keys().eq(before.keys()));

    // The question comes between the plan and its step.
    world.etcdctl("del /big/0/1").exits(0);
    put(&world, "/big/0/2", "bad");
    put(&world, "/big/extra", "bad");
    let script = format!(
        "(until grep -qs 'Type yes' said; do sleep 0.05; done; until [ -e go ]; do sleep 0.05; done; echo yes) |
         script -qefc '{} {}' said",
        product().display(),
        restore.replace(" --yes", "")
    );
    let mut asking = Background(world.lab.command("sh").args(["-c", &script]).spawn()?);
    let said = || fs::read_to_string(world.path("said")).unwrap_or_default();
    wait_until("it asks", DEADLINE, || Ok(said().contains("Type yes").then_some(())))?;
    let busy = ["/big/0/1", "/big/0/2", "/big/extra"];
    busy.iter().for_each(|key| put(&world, key, "theirs"));
    world.write("go", "");
    assert!(wait_until("it ends", DEADLINE, || Ok(asking.0.try_wait()?))?.success());
    assert!(said().contains("meanwhile: 3 keys"), "{}", said());
    assert_eq!(busy.map(|key| world.get(key)), ["theirs"; 3]);
    Ok(())
}
