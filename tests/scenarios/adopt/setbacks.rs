//! Adoptions that fail, are given up, or are refused.

use super::*;

#[test]
fn a_member_that_fails_under_our_unit_is_put_back() -> Result<()> {
    let release = Release::v3_5()?;
    let world = World::foreign(Layout::KubeKey, 1, &release)?;
    world.etcdctl("put kept yes").exits(0);
    import(&world, &release);
    bring_the_ca(&world)?;
    let not_data = |path: &std::path::PathBuf| !path.starts_with("/var/lib/etcd/member");
    let files =
        || Vec::from_iter(world.files().remove(0).into_iter().filter(|file| not_data(&file.0)));
    let (before, good) = (files(), world.inventory());
    let is_as_it_was = || {
        assert_eq!(running(&world, 0)?, "root /usr/local/bin/etcd");
        world.host(0).sh("systemctl is-enabled etcd && systemctl is-active backup-etcd.timer")?;
        assert_eq!(world.get("kept"), "yes");
        anyhow::Ok(())
    };

    world.set_setting("cipher-suites", json!("NO_SUCH_CIPHER"));
    world.run("apply --adopt").exits(4).says("downtime");
    let failed = world.run("apply --adopt --allow downtime").exits(1);
    tells(&failed, &["NO_SUCH_CIPHER", "back under its old unit"]);
    is_as_it_was()?;

    // Nothing was adopted, so a reset takes only our files, whatever `protect` says.
    tells(&world.run("reset --purge --yes").exits(4), &["without --purge"]);
    world.run("reset").says("stay as they are");
    is_as_it_was()?;
    assert_eq!(files(), before);

    // The power fails when the old unit is gone and ours has not yet served.
    let drop_in = "/etc/systemd/system/etcd.service.d/ours.conf";
    let playbook = json!({"tasks": [
        {"id": "drop-in", "restarts": true, "file": {"path": drop_in, "content": "[Service]\n"}},
        {"id": "stall", "restarts": true, "needs": ["drop-in"],
            "command": {"run": "test -e /cut || { touch /cut; sleep 60; }"}},
    ]});
    world.write("stall.yaml", &playbook.to_string());
    world.edit(|inventory| inventory["playbooks"] = json!(["stall.yaml"]));
    let mut apply = world.spawn("apply --adopt --allow downtime");
    let begun = wait_until("the switch has begun", DEADLINE, || {
        Ok(world.host(0).exists("/cut")?.then_some(()))
    });
    apply.kill().unwrap();
    apply.wait()?;
    begun?;
    world.host(0).power_off()?;
    world.host(0).power_on()?;
    assert!(!world.host(0).exists("/etc/etcd.env")?);
    // systemd keeps trying our unit, and each try is a process for a moment. This one lasts.
    let linger = "/run/systemd/system/etcd.service.d/linger.conf";
    let restart = "systemctl daemon-reload; systemctl restart etcd || true";
    world.host(0).sh(&format!(
        "mkdir -p $(dirname {linger})
         printf '[Service]\\nExecStart=\\nExecStart=/bin/sleep infinity\\n' >{linger}; {restart}"
    ))?;
    assert_ne!(world.pids([0]), [0]);
    tells(&world.run("reset").exits(4), &["an adoption was started"]);
    world.host(0).sh(&format!("rm {linger}; {restart}"))?;
    tells(&world.run("apply --adopt --allow downtime").exits(1), &["back under its old unit"]);
    world.await_healthy()?;
    is_as_it_was()?;
    assert!(!world.host(0).exists(drop_in)?);

    world.edit(|inventory| *inventory = good);
    world.run("apply --adopt --allow downtime").exits(0);
    world.run("plan --check").exits(0);
    assert_eq!(world.get("kept"), "yes");
    Ok(())
}

#[test]
fn what_cannot_be_adopted_is_refused_with_the_way_forward() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    world.write_ssh_config("");
    let refused = |parts: &[&str]| {
        world.untouched_by(|| {
            tells(&world.run("apply --adopt").exits(4), parts);
            tells(&world.run(&format!("import --host {}", host.address())).exits(4), parts);
        });
    };
    refused(&["runs no etcd"]);

    host.copy_in(Release::v3_5()?.dir.join("etcd"), "/srv/etcd")?;
    host.sh(&format!(
        "cd /srv; setsid ./etcd --name=a --listen-peer-urls=http://{0}:2380 \
         --initial-advertise-peer-urls=http://{0}:2380 </dev/null >/dev/null 2>&1 &",
        host.address()
    ))?;
    world.run("status --wait 60s").exits(0);
    tells(&world.run("apply --adopt").exits(4), &["no unit, static pod, Docker or Podman"]);
    Ok(())
}

#[test]
fn a_unit_of_another_name_with_a_configuration_file_is_found_and_adopted() -> Result<()> {
    let (world, release) = (World::new(1, 1)?, Release::v3_5()?);
    let (host, address) = (world.host(0), world.host(0).address());
    world.write_ssh_config("");
    host.copy_in(release.dir.join("etcd"), "/srv/bin/etcd")?;
    host.write(
        "/srv/etcd.yml",
        format!(
            "name: pg1\nsnapshot-count: 777\nlisten-client-urls: http://0.0.0.0:2479\n\
             advertise-client-urls: http://{address}:2479\nlisten-peer-urls: http://0.0.0.0:2480\n\
             initial-advertise-peer-urls: http://{address}:2480\n"
        ),
    )?;
    host.write(
        "/etc/systemd/system/dcs.service",
        "[Service]\nType=notify\nUser=ops\nWorkingDirectory=/srv/private\n\
         Environment=ETCD_ROOT_PASSWORD=hunter2\nExecStart=/srv/bin/etcd --config-file /srv/etcd.yml\n",
    )?;
    host.write(
        "/etc/systemd/system/app.service",
        "[Unit]\nRequires=dcs.service\n[Service]\nExecStart=sleep infinity\n",
    )?;
    host.write("/etc/systemd/system/etcd-backup@.timer", "[Timer]\nOnCalendar=daily\n")?;
    host.sh("install -d -m 700 -o ops /srv/private; systemctl start app dcs")?;

    import(&world, &release).never_says("hunter2");
    let etcd = world.inventory()["etcd"].clone();
    assert_eq!(
        (&etcd["service"], &etcd["data_dir"]),
        (&json!("dcs"), &json!("/srv/private/pg1.etcd"))
    );
    assert_eq!(
        (&etcd["client_port"], &etcd["settings"]["snapshot-count"]),
        (&json!(2479), &json!(777))
    );
    world.etcdctl("put kept yes").exits(0);

    let plan = world.run("plan --adopt").exits(0).never_says("hunter2");
    tells(&plan, &["systemd stops app.service along with dcs.service"]);
    world.apply("--adopt --allow downtime,cutoff");
    assert_eq!(world.get("kept"), "yes");

    world.edit(|inventory| inventory["protect"] = json!(false));
    world.run("reset --yes --no-backup").exits(0);
    assert_eq!(host.sh("stat -c '%U %a' /srv/private; ls /srv/private")?.trim(), "ops 700");
    Ok(())
}

#[test]
fn an_adoption_goes_on_without_a_host_that_is_lost_halfway() -> Result<()> {
    let release = Release::v3_5()?;
    let world = World::foreign(Layout::BPlain, 3, &release)?;
    world.etcdctl("put kept yes").exits(0);
    import(&world, &release);
    let taken = world.kill_after("apply --adopt --yes", |step| step.ends_with("/take-over"));
    let lost = usize::from(taken.unwrap().starts_with("etcd1/"));
    world.await_rest()?;
    world.run("status --wait 60s").says("healthy");
    world.host(lost).sh("systemctl stop etcd ssh")?;

    world.set_members((0..3).filter(|index| *index != lost));
    world.run("apply --adopt --allow delete,cutoff,downtime").exits(0);
    world.assert_healthy();
    assert_eq!(world.get("kept"), "yes");
    world.run("plan --check").exits(0);
    Ok(())
}
