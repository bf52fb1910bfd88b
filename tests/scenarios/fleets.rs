//! Several clusters in one run, and two on the same hosts.

use std::io::{BufRead, BufReader};
use std::process::Command;

use crate::support::*;

/// Writes `fleet/NAME.yaml`, which is the world's inventory with these changes.
fn enlist(world: &World, name: &str, change: impl FnOnce(&mut Value)) {
    let mut inventory = world.inventory();
    inventory["name"] = json!(name);
    inventory["tls"]["dir"] = json!(world.path(&format!("pki/{name}")));
    change(&mut inventory);
    world.write(&format!("fleet/{name}.yaml"), &inventory.to_string());
}

/// Points the world's etcdctl and its commands without `-f` at one of the fleet.
fn turn_to(world: &World, name: &str) {
    let inventory = std::fs::read_to_string(world.path(&format!("fleet/{name}.yaml"))).unwrap();
    world.write("cluster.yaml", &inventory);
}

fn exit_codes(run: &Run) -> Value {
    run.json()["clusters"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cluster| cluster["exit_code"].clone())
        .collect()
}

#[test]
fn two_clusters_share_hosts_and_leave_them_clean() -> Result<()> {
    let world = World::new(2, 2)?;
    let before = world.files();
    let older = Release::v3_4()?;
    enlist(&world, "main", |_| {});
    enlist(&world, "events", |inventory| {
        inventory["etcd"] = json!({"version": older.version, "source": older.dir,
            "service": "etcd-events", "client_port": 2381, "peer_port": 2382});
    });
    // Whichever cluster gets to useradd first is still in it when the other comes to look.
    let slow = "#!/bin/sh\ntouch /run/slow\nsleep 1\nexec /usr/sbin/useradd \"$@\"\n";
    world.host(0).write("/usr/local/sbin/useradd", slow)?;
    world.host(0).sh("chmod 755 /usr/local/sbin/useradd")?;

    world.untouched_by(|| world.run("plan -f fleet --out plans --check").exits(3));
    let applied = world.run("apply -f fleet --plan plans").exits(0).says("2 clusters: 2 ok.");
    let owners: Vec<_> = applied.done().iter().map(|id| id.starts_with("main/")).collect();
    assert!(owners.chunk_by(|one, next| one == next).count() > 2, "not side by side: {applied}");
    world.host(0).sh("rm /usr/local/sbin/useradd /run/slow")?;
    for name in ["main", "events"] {
        turn_to(&world, name);
        world.assert_healthy();
        world.etcdctl(&format!("put whose of-{name}")).exits(0);
    }

    world.untouched_by(|| {
        world.run("plan -f fleet --check").exits(0);
        world.run("doctor -f fleet").exits(0).never_says(" on etcd");
        let fleet = world.run("plan -f fleet --format json").exits(0).json();
        assert_eq!(fleet["clusters"][0]["result"], world.run("plan --format json").json());
        let saved = world.run("backup -f fleet --backup-dir safe --format json").exits(0).json();
        for (index, name) in ["events", "main"].into_iter().enumerate() {
            let path = saved["clusters"][index]["result"]["path"].as_str().unwrap();
            assert!(path.starts_with(&format!("safe/{name}/")), "{path}");
            let snapshot = std::fs::read(world.path(path)).unwrap();
            let value = format!("of-{name}");
            assert!(snapshot.windows(value.len()).any(|bytes| bytes == value.as_bytes()));
        }
    });

    world.run("reset -f fleet/main.yaml --yes --no-backup").exits(0);
    for host in world.lab.hosts() {
        host.sh("! test -e /var/lib/etcd && systemctl restart etcd-events")?;
    }
    world.await_healthy()?;
    assert_eq!(world.get("whose"), "of-events");
    // An answer of no is no failure, so the second is asked too.
    let status = world.run("status -f fleet/main.yaml -f fleet --parallel 1 --format json");
    assert_eq!(exit_codes(&status.exits(3)), json!([3, 0]));
    world.run("plan --check").exits(0);

    // Leaving at once, neither may count on the other to remove what they share.
    world.run("apply -f fleet").exits(0);
    let resets = ["main", "events"]
        .map(|name| world.spawn(&format!("reset -f fleet/{name}.yaml --yes --no-backup")));
    for reset in resets {
        Run::from_output("reset".into(), &reset.wait_with_output()?).exits(0);
    }
    assert_eq!(world.files(), before);
    Ok(())
}

#[test]
fn a_cluster_neither_shuts_another_out_nor_takes_its_snapshots() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    world.edit(|inventory| inventory["backup"] = json!({"schedule": "yearly", "dir": "/srv/safe"}));
    enlist(&world, "main", |_| {});
    let second = |data_dir: &str| {
        enlist(&world, "main-events", |inventory| {
            let etcd = &mut inventory["etcd"];
            (etcd["service"], etcd["data_dir"]) = (json!("events"), json!(data_dir));
            (etcd["client_port"], etcd["peer_port"]) = (json!(2381), json!(2382));
        });
    };
    let apply = "apply -f fleet/main-events.yaml";
    world.run("apply -f fleet/main.yaml").exits(0);
    for inside in ["/var/lib/etcd/further/down", "/var/lib/etcd/events"] {
        second(inside);
        world.untouched_by(|| world.run(apply).exits(4).says("is inside /var/lib/etcd,"));
    }

    // A release that did not refuse may have built that.
    host.sh("systemctl stop etcd; mv /var/lib/etcd/member /srv")?;
    world.run(apply).exits(0);
    host.sh("mv /srv/member /var/lib/etcd; systemctl start etcd")?;
    world.run(apply).exits(0);

    turn_to(&world, "main");
    world.await_healthy()?;
    host.sh("systemctl start etcd-backup; systemctl start events-backup")?;
    host.sh("touch /srv/safe/main-stray.db")?;
    world.run("backup -f fleet/main-events.yaml --out backups/main/stray.db").exits(0);
    world.run("backup --list").exits(0).says("main-etcd1").never_says("events").never_says("stray");
    // The name of a member that is gone may look like that of the other cluster's.
    host.sh("cd /etc/etcdctl-provision/etcd; sed -i s/main-etcd1/main-old-name/ backup.env
        systemctl start etcd-backup")?;
    world.run("backup --list").exits(0).says("main-old-name").never_says("events");

    world.run("reset --yes --no-backup").exits(0);
    host.sh("systemctl restart events")?;
    turn_to(&world, "main-events");
    world.await_healthy()?;

    world.write("closed.yaml", "tasks: [{id: a, directory: {path: /var/lib/etcd, mode: '0700'}}]");
    world.edit(|inventory| inventory["playbooks"] = json!(["closed.yaml"]));
    world.run("apply").exits(1).says("would shut a member out");
    Ok(())
}

#[test]
fn a_failure_or_an_interrupt_starts_no_further_cluster() -> Result<()> {
    let world = World::new(2, 1)?;
    let task = |run: &str| json!({"tasks": [{"id": "site", "command": {"run": run}}]}).to_string();
    world.write("fleet/site.yaml", &task("echo broken >&2; false"));
    enlist(&world, "a", |inventory| inventory["playbooks"] = json!(["site.yaml"]));
    world.set_members(1..2);
    enlist(&world, "b", |_| {});
    let bare = world.host(1).files()?;

    let stopped = world.run("apply -f fleet --parallel 1 --format json").exits(1);
    assert_eq!(exit_codes(&stopped), json!([1, null]));
    assert_eq!(stopped.json()["error"]["changed"], true);
    stopped.says("error: a: ").says("broken");
    assert_eq!(world.host(1).files()?, bare);

    world.write("fleet/site.yaml", &task("until [ -e /run/go ]; do sleep 0.1; done"));
    let mut apply = world.spawn("apply -f fleet --parallel 1 --keep-going");
    let mut told = BufReader::new(apply.stderr.take().unwrap()).lines().map(Result::unwrap);
    told.find(|line| line.starts_with("done a/")).unwrap();
    assert!(
        Command::new("kill").args(["-INT", &apply.id().to_string()]).status().unwrap().success()
    );
    told.find(|line| line.contains("stopping after the steps")).unwrap();
    world.host(0).sh("touch /run/go").unwrap();
    let interrupted = Run::from_output("apply".into(), &apply.wait_with_output()?);
    interrupted.exits(1).says("2 clusters: 1 failed, 1 skipped.");
    assert_eq!(world.host(1).files()?, bare);

    world.write("fleet/site.yaml", &task("false"));
    let kept_going = world.run("apply -f fleet --parallel 1 --keep-going --format json").exits(1);
    assert_eq!(exit_codes(&kept_going), json!([1, 0]));
    turn_to(&world, "b");
    world.assert_healthy();
    Ok(())
}
