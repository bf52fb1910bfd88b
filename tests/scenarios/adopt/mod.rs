//! `import --host` and `apply --adopt`, on clusters that other tools have built.

mod layouts;
mod setbacks;

use crate::support::*;

const KEPT: &str = "/etc/etcdctl-provision/etcd/predecessor";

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
fn identity(world: &World) -> (Value, impl PartialEq + std::fmt::Debug + use<>) {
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
fn tells(run: &Run, parts: &[&str]) {
    let told = told(run);
    for part in parts {
        assert!(told.contains(part), "no {part:?} in {run}");
    }
}
