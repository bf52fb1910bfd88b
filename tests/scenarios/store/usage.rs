//! `usage`, and what `doctor` makes of its figures.

use super::*;

#[test]
fn a_full_database_is_told_apart_by_what_fills_it() -> Result<()> {
    let world = World::new(1, 1)?;
    world.set_setting("quota-backend-bytes", json!(8 << 20));
    world.apply("");
    let value = "x".repeat(100_000);
    let advice = || world.first_error().unwrap();
    let fill = |key: &dyn Fn(usize) -> String| {
        let mut numbers = 0..;
        wait_until("the database is full", DEADLINE, || {
            let put = format!("put {} {value}", key(numbers.next().unwrap()));
            Ok(world.etcdctl(&put).stderr.contains("database space exceeded").then_some(()))
        })
    };
    fill(&|_| "/one".into())?;
    assert_eq!(advice()["command"], json!(["defrag", "--compact"]));
    world.etcdctl(&format!("compact --physical {}", content(&world).0)).exits(0);
    wait_until("etcd counts the pages as free", DEADLINE, || {
        Ok((advice()["command"] == json!(["defrag"])).then_some(()))
    })?;
    assert_eq!(world.follow_the_hints(), ["defrag"]);

    put_all(
        &world,
        (0..120).map(|number| (format!("/registry/pods/default/{number}"), "pod".into())),
    )?;
    fill(&|number| format!("/registry/events/default/{number}"))?;
    assert!(advice()["command"].is_null());
    world.run("doctor").says("the keys themselves fill it").says("/registry/events/: ");

    world.run("backup --out a.db").exits(0);
    let [live, saved] = ["", "a.db"]
        .map(|source| world.run(&format!("usage {source} --format json")).exits(0).json());
    assert_eq!(
        (&live["prefixes"], &live["keys"]),
        (&saved["prefixes"], &json!(content(&world).1.len()))
    );
    let pods: usize =
        (0..120).map(|number| format!("/registry/pods/default/{number}pod").len()).sum();
    assert_eq!(
        live["prefixes"][2],
        json!({"prefix": "/registry/pods/", "keys": 120, "bytes": pods})
    );
    world.run("usage").exits(0).says("of its quota of 8.00 MiB");
    Ok(())
}
