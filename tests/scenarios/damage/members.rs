//! Members that do not start on their data, or that something done by hand keeps from serving.

use super::*;

#[test]
fn each_kind_of_damage_gets_one_diagnosis_and_the_mildest_cure() -> Result<()> {
    let world = filled(3)?;
    let diagnosed = |host: usize, text: &str| {
        start_in_vain(&world, host)?;
        let finding = assert_first_error(
            &world,
            json!(["data-damaged", format!("etcd{}", host + 1), ["apply"]]),
        );
        assert!(finding["message"].as_str().unwrap().contains(text), "{finding}");
        anyhow::Ok(())
    };

    world.host(1).sh(KILL)?;
    tear_pages(&world, 1)?;
    diagnosed(1, "a damaged database")?;
    let plans = [(); 8].map(|()| world.run("plan --format json").json()["steps"].take());
    assert!(plans.iter().all(|plan| *plan == plans[0]), "{plans:?}");
    world.run("start etcd2").exits(4).says("a damaged database");
    world.apply("").says("etcd2/set-aside");

    world.host(0).sh(&format!("{KILL}; chown root: {DATABASE}; chmod 0 {LOG}"))?;
    diagnosed(0, "a wrong owner or mode")?;
    let ids = world.member_ids();
    world.apply("").never_says("set-aside");
    assert_eq!(world.member_ids(), ids);

    world.host(0).sh(&format!("{KILL}; chmod 0 /var/lib/etcd/member/wal; systemctl start etcd"))?;
    assert_first_error(&world, json!(["data-damaged", "etcd1", ["apply"]]));
    world.apply("").never_says("set-aside");

    // Nothing has said yet that this one is damaged, so the same run finds out and goes on.
    world.host(2).sh(KILL)?;
    spoil_record(&world, 2, 40)?;
    assert_first_error(&world, json!(["data-damaged", "etcd3", ["apply", "--thorough"]]));
    world.run("apply").exits(0).says("planning again");

    world.host(0).sh(&format!("{KILL}; dd if=/dev/zero of={LOG} bs=512 count=1 conv=notrunc"))?;
    assert_eq!(world.follow_the_hints(), ["apply"]);
    assert_eq!(counts(&world), [60; 3]);
    Ok(())
}

#[test]
fn a_disk_that_went_back_in_time_is_cured_and_a_read_only_one_is_left_to_a_person() -> Result<()> {
    let world = World::running(3, 3)?;
    let host = world.host(2);
    host.sh("systemctl stop etcd; cp -a /var/lib/etcd/member /srv; systemctl start etcd")?;
    put(&world, 2, 0..5)?;
    host.sh(&format!("{KILL}; rm -r /var/lib/etcd/member; cp -a /srv/member /var/lib/etcd"))?;
    start_in_vain(&world, 2)?;
    world.run("status").exits(3).says("once acknowledged");
    assert_eq!(world.follow_the_hints(), ["apply"]);

    host.sh(&format!("{KILL}; mount --bind -o ro /var/lib/etcd /var/lib/etcd"))?;
    start_in_vain(&world, 2)?;
    assert_first_error(&world, json!(["disk-read-only", "etcd3", null]));
    world.run("plan").exits(0).never_says("set-aside");
    host.sh(&format!("{KILL}; umount /var/lib/etcd"))?;
    assert_eq!(world.follow_the_hints(), ["apply"]);

    host.sh("rm -r /var/lib/etcd/member")?;
    world.run("status").exits(3).says("etcd3 has lost its data");
    Ok(())
}

#[test]
fn a_voter_that_was_added_by_hand_is_named_and_one_command_gets_rid_of_it() -> Result<()> {
    let world = World::running(1, 1)?;
    put(&world, 0, 0..3)?;
    world.etcdctl("member add stranger --peer-urls=https://127.0.0.9:2390").exits(0);
    let is_named = || {
        wait_until("the quorum is gone", DEADLINE, || {
            Ok((world.run("status").code == Some(3)).then_some(()))
        })?;
        let finding = assert_first_error(&world, json!(["quorum-lost", null, ["recover"]]));
        assert!(finding["message"].as_str().unwrap().contains("127.0.0.9:2390"), "{finding}");
        world.run("apply").exits(4).says("127.0.0.9:2390").says("`recover`");
        anyhow::Ok(())
    };
    is_named()?;
    // From now on it takes no calls, and only its files can tell.
    world.host(0).sh("systemctl restart etcd")?;
    is_named()?;
    assert_eq!(world.follow_the_hints(), ["recover"]);
    assert_eq!(counts(&world), [3]);
    Ok(())
}

#[test]
fn authentication_that_was_turned_on_by_hand_takes_only_the_password() -> Result<()> {
    let world = World::new(3, 2)?;
    world.edit(|inventory| inventory["tls"] = json!({"enabled": false}));
    world.run("apply").exits(0);
    for command in
        ["put kept yes", "user add root:sesame", "user grant-role root root", "auth enable"]
    {
        world.etcdctl(command).exits(0);
    }
    assert_first_error(&world, json!(["auth-required", "etcd1", null]));
    for command in ["apply", "backup", "restart", "recover --yes"] {
        world.run(command).exits(4).says("root_password").never_says("certificate");
    }

    world.edit(|inventory| inventory["auth"] = json!({"root_password": {"file": "password"}}));
    world.write("password", "wrong\n");
    world.run("apply").exits(4).says("authentication failed");
    world.write("password", "sesame\n");
    world.set_members(0..3);
    for command in [
        "apply",
        "status",
        "doctor",
        "restart --allow cutoff",
        "defrag",
        "backup --out a.db",
        "restore a.db --yes",
    ] {
        world.run(command).exits(0).never_says("sesame");
    }
    (1..3).try_for_each(|index| world.host(index).reinstall())?;
    wait_until("the survivor knows that it is alone", DEADLINE, || {
        Ok((world.run("recover --dry-run").code == Some(0)).then_some(()))
    })?;
    world.run("recover --yes").exits(0);
    world.run("etcdctl get kept").exits(0).says("yes");
    world.etcdctl("get kept").exits(1);
    Ok(())
}
