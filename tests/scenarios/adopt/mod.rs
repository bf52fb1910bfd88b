//! `import --host` and `apply --adopt`, on clusters that other tools have built.

mod containers;
mod layouts;
mod setbacks;

use crate::support::*;

const KEPT: &str = "/etc/etcdctl-provision/etcd/predecessor";

/// A playbook under which our unit does not come up.
pub const FAILS: &str = r#"{"tasks": [{"id": "fail", "restarts": true, "file": {
    "path": "/etc/systemd/system/{{ cluster.service }}.service.d/fail.conf",
    "content": "[Service]\nExecStart=\nExecStart=/bin/false\n"}}]}"#;

/// A playbook that, the first time, holds up the switch when the data has been copied.
pub const STALLS: &str = r#"{"tasks": [{"id": "stall", "restarts": true,
    "command": {"run": "test -e /cut || { echo $$ >/cut; exec sleep 60; }"}}]}"#;

/// Kills the command, and its script on the first host, once [`STALLS`] holds that up.
pub fn kill_when_stalled(world: &World, command: &str) -> Result<()> {
    let run = Background(world.spawn(command));
    wait_until("the switch has begun", DEADLINE, || {
        Ok(world.host(0).try_sh("test -s /cut")?.status.success().then_some(()))
    })?;
    drop(run);
    world.host(0).sh("kill $(cat /cut)").map(drop)
}

/// What a new user runs first, with the imported inventory and without the CA.
#[track_caller]
pub fn look_without_owning(world: &World) {
    world.etcdctl("put /app/key value").exits(0);
    world.untouched_by(|| {
        let status = world.run("status --format json").exits(0).json();
        assert_eq!((&status["health"], &status["managed"]), (&json!("healthy"), &json!(false)));
        world.run("status").exits(0).says("plan --adopt");
        world.run("doctor").exits(0).says("not-managed").never_says("leftover");
        world.run("usage --top 50").exits(0).says("/app/");
        world.run("backup --out looked.db").exits(0);
    });
    world.run("usage looked.db --top 50").exits(0).says("/app/");
}

/// Writes `cluster.yaml` from the first host, with the lab's copy of the release as its source.
pub fn import(world: &World, release: &Release) -> Run {
    let command = format!("import --host {} --name lab", world.host(0).address());
    let run = world.untouched_by(|| world.run(&command).exits(0));
    world.write("cluster.yaml", &run.stdout);
    assert_eq!(world.inventory()["etcd"]["version"], json!(release.version));
    world.set_release(release);
    run
}

/// Does what `import` says to do about the CA.
pub fn bring_the_ca(world: &World) -> Result<()> {
    let (cert, key) = world.old_ca();
    world.write("pki/lab/ca.pem", &std::fs::read_to_string(cert)?);
    world.write("pki/lab/ca-key.pem", &std::fs::read_to_string(key)?);
    Ok(())
}

/// The cluster's ID, and each member's.
pub fn identity(world: &World) -> (Value, impl PartialEq + std::fmt::Debug + use<>) {
    let list = world.etcdctl("member list -w json").exits(0).json();
    (list["header"]["cluster_id"].clone(), world.member_ids())
}

/// The program that a host's member runs, and as whom.
fn running(world: &World, index: usize) -> Result<String> {
    let pid = world.pids([index])[0];
    let script = format!("echo $(stat -c %U /proc/{pid}) $(readlink /proc/{pid}/exe)");
    Ok(world.host(index).sh(&script)?.trim().to_owned())
}

/// As one line, wherever the terminal has wrapped it.
fn told(run: &Run) -> String {
    let words = run.stdout.split_whitespace().chain(run.stderr.split_whitespace());
    words.collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn tells(run: &Run, parts: &[&str]) {
    let told = told(run);
    for part in parts {
        assert!(told.contains(part), "no {part:?} in {run}");
    }
}
