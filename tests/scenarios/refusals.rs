//! What has to end quickly, say what to do, and change no host.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// Applies with an edit that is then taken back.
#[track_caller]
fn refused(world: &World, code: i32, edit: impl FnOnce(&mut Value)) -> Run {
    let before = world.inventory();
    world.edit(edit);
    let run = world.untouched_by(|| world.run("apply --yes").exits(code).says("hint: "));
    world.edit(|inventory| *inventory = before);
    run
}

#[test]
fn before_there_is_a_cluster() -> Result<()> {
    let world = World::new(3, 3)?;
    let address = |index: usize| world.host(index).address();
    refused(&world, 2, |inventory| inventory["etcd"]["data-dir"] = json!("/data"))
        .says("cluster.yaml:")
        .says("data_dir");
    refused(&world, 2, |inventory| inventory["members"][1]["address"] = json!(address(0)))
        .says("etcd1");
    refused(&world, 2, |inventory| inventory["etcd"]["settings"] = json!({"max-learners": 2}))
        .says("3.6");
    refused(&world, 2, |inventory| inventory["etcd"]["version"] = json!("3.5.987")).says("3.5.987");
    refused(&world, 4, |inventory| inventory["protect"] = json!(true)).says("restore");

    world.write("empty", "");
    refused(&world, 4, |inventory| inventory["ssh"]["known_hosts"] = json!("empty"))
        .says("SHA256:");
    world.write("changed", &format!("{} {}\n", address(0), world.host(1).host_key()?));
    refused(&world, 4, |inventory| {
        inventory["members"][0]["ssh"] =
            json!({"known_hosts": "changed", "host_keys": "accept-new"})
    })
    .says("SHA256:");

    let second = std::net::Ipv4Addr::from(u32::from(address(0)) + 100);
    world.host(0).add_address(second)?;
    refused(&world, 4, |inventory| inventory["members"][2]["address"] = json!(second))
        .says("etcd1 and etcd3 are the same machine");

    world.untouched_by(|| {
        Run::of(world.command("apply").env("CI", "true")).exits(4).says("certs init")
    });
    assert!(!world.path("pki").exists());

    world.host(1).sh("mkdir -p /srv/shared; touch /srv/shared/report.pdf")?;
    refused(&world, 4, |inventory| inventory["etcd"]["data_dir"] = json!("/srv/shared"))
        .says("report.pdf");
    world.host(1).sh("echo '/dev/sdb1 /srv/disk ext4 defaults,noauto 0 0' >>/etc/fstab")?;
    refused(&world, 4, |inventory| inventory["etcd"]["data_dir"] = json!("/srv/disk/etcd"))
        .says("/srv/disk is not mounted on etcd2");

    world
        .host(1)
        .write("/etc/systemd/system/etcd.service", "[Service]\nExecStart=/bin/sleep infinity\n")?;
    refused(&world, 4, |_| {}).says("etcd2 has an etcd that is not ours");

    world.host(2).link_down()?;
    refused(&world, 4, |_| {}).says("cannot look at etcd3").never_says("--give-up");
    Ok(())
}

#[test]
fn on_a_running_cluster() -> Result<()> {
    let world = World::new(2, 1)?;
    world.run("certs init").exits(0);
    Run::of(world.command("apply").env("CI", "true")).exits(0);

    refused(&world, 4, |inventory| inventory["name"] = json!("other")).says("name: lab");
    world.edit(|inventory| inventory["name"] = json!("other"));
    for command in ["status", "backup", "logs"] {
        world.run(command).exits(4).says("name: lab");
    }
    world.run("doctor").exits(3).says("name-mismatch");
    world.edit(|inventory| inventory["name"] = json!("lab"));
    world.write("mine.json", "{}");
    for command in ["backup --out", "plan --out", "doctor --bundle"] {
        world.write("output", "");
        (0..2).for_each(|_| drop(world.run(&format!("{command} output")).exits(0)));
        world.run(&format!("{command} mine.json")).exits(2).says("is not replaced");
    }
    world.run("backup --out mine").exits(2).says("mine.json exists");
    assert_eq!(std::fs::read_to_string(world.path("mine.json"))?, "{}");
    refused(&world, 4, |inventory| inventory["tls"] = json!({"enabled": false}))
        .says("TLS cannot be turned off");
    refused(&world, 4, |inventory| inventory["etcd"]["version"] = json!("3.7.1")).says("3.6.");
    refused(&world, 4, |inventory| inventory["etcd"]["settings"] = json!({"snapshot-count": 5000}))
        .says("--allow downtime");

    // A colleague without the CA can look, and can make no second one.
    std::fs::rename(world.path("pki"), world.path("elsewhere"))?;
    world.untouched_by(|| world.run("apply").exits(0).says("No changes").never_says("fixes it"));
    world.set_members(0..2);
    world.run("plan").exits(0).says("even");
    refused(&world, 4, |_| {}).says("ca-key.pem");
    assert!(!world.path("pki").exists());
    world.set_members(0..1);

    let record = "/etc/etcdctl-provision/etcd/record.json";
    world.host(0).sh(&format!(r#"sed -i 's/"format": 3/"format": 5/' {record}"#))?;
    refused(&world, 4, |_| {}).says("record.json has format 5");
    Ok(())
}

#[test]
fn two_runs_are_kept_apart_and_ctrl_c_stops_at_a_safe_point() -> Result<()> {
    let world = World::new(1, 1)?;
    let wait = "until [ -e /run/go ]; do sleep 0.05; done";
    world.write("slow.yaml", &json!({"tasks": [{"id": "slow", "command": {"run": format!("touch /run/began; {wait}")}}]}).to_string());
    world.edit(|inventory| inventory["playbooks"] = json!(["slow.yaml"]));

    let mut first = world.spawn("apply");
    wait_until("the first run is at work", DEADLINE, || {
        Ok(world.host(0).exists("/run/began")?.then_some(()))
    })
    .unwrap();
    world.run("apply --lock-timeout 0s").exits(4).says(&format!("pid {}", first.id()));

    let mut said = BufReader::new(first.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.starts_with("Still applying the task slow on etcd1 after ")));
    Run::of(world.lab.command("kill").args(["-INT", &first.id().to_string()])).exits(0);
    assert!(said.any(|line| line.contains("stopping after")));
    world.host(0).sh("touch /run/go").unwrap();
    let rest: Vec<_> = said.filter(|line| !line.starts_with("Still ")).collect();
    assert_eq!(first.wait()?.code(), Some(1));
    assert!(
        rest[0].starts_with("done etcd1/task-slow")
            && rest[1] == "Applied the task slow on etcd1."
            && rest[2].contains("interrupted"),
        "{rest:?}"
    );

    world.apply("--lock-timeout 0s");
    world.assert_healthy();
    Ok(())
}
