//! `maintain`, and `start` on a host that is booting.

use super::leader;
use crate::support::*;

/// It fails unless etcd is down, and waits for as long as `/stall` is there.
const PATCH: &str = "#!/bin/sh
! pgrep -x etcd || exit 9
date +%s%N >>/patched
while [ -e /stall ]; do sleep 0.1; done
[ ! -e /broken ] || { echo 'no space left' && exit 7; }
";

fn prepare(world: &World) -> Result<()> {
    world.lab.hosts().iter().try_for_each(|host| {
        host.write("/patch", PATCH)?;
        host.sh("chmod +x /patch; : >/patched").map(drop)
    })
}

fn on_each(world: &World, script: &str) -> Vec<String> {
    world.lab.hosts().iter().map(|host| host.sh(script).unwrap().trim().to_owned()).collect()
}

fn boots(world: &World) -> Vec<String> {
    on_each(world, "cat /proc/sys/kernel/random/boot_id")
}

fn rebooted(world: &World, before: &[String]) -> Vec<bool> {
    boots(world).iter().zip(before).map(|(now, then)| now != then).collect()
}

fn patches(world: &World) -> Vec<String> {
    on_each(world, "wc -l </patched")
}

#[test]
fn patch_night_loses_no_write_and_repeats_no_host() -> Result<()> {
    let world = World::running(3, 3)?;
    prepare(&world)?;
    let (before, last) = (boots(&world), leader(&world));
    world.host(1).sh("touch /run/reboot-required")?;
    world.untouched_by(|| {
        world.run("maintain --run /patch --reboot --dry-run").exits(0).says("run: /patch")
    });
    let run =
        Writer::during(
            &world,
            || Ok(world.as_planned("maintain --run /patch --reboot-if-needed")),
        )?;
    assert_eq!(run.done().last(), Some(&format!("{last}/maintain")));
    assert_eq!(rebooted(&world, &before), [false, true, false]);
    assert_eq!(patches(&world), ["1"; 3]);

    world.host(0).sh("touch /broken")?;
    let failed = world.run("maintain --run /patch --reboot etcd1").exits(1).says("no space left");
    failed.says("ended with 7; its member serves again").says("3 of 3 members serve");
    assert!(!rebooted(&world, &before)[0]);

    // Killed in the middle of a command, in the middle of a reboot, and after a host.
    on_each(&world, "rm -f /broken; : >/patched; touch /stall");
    let (before, command) = (boots(&world), "maintain --run /patch --reboot");
    let running = Background(world.spawn(command));
    let first = wait_until("a command runs", DEADLINE, || {
        Ok(patches(&world).iter().position(|count| count == "1"))
    })?;
    drop(running);
    on_each(&world, "rm /stall");
    let running = Background(world.spawn(command));
    wait_until("the host goes down", DEADLINE, || {
        let boot = world.host(first).sh("cat /proc/sys/kernel/random/boot_id").unwrap_or_default();
        Ok((boot.trim() != before[first]).then_some(()))
    })?;
    drop(running);
    world.kill_after(command, |_| true).unwrap();
    world.run(&format!("{command} etcd{}", first + 1)).exits(0).says("No changes");
    world.run(command).exits(0).says("is skipped: an unfinished run did this job on its host");
    assert_eq!((patches(&world), rebooted(&world, &before)), (vec!["1".into(); 3], vec![true; 3]));
    world.assert_healthy();

    // It is slow to go down, so that it still lets us in.
    world.run("stop etcd3").exits(0);
    let before = boots(&world);
    world.host(2).sh(
        "systemd-run -q -r -p After=ssh.service -p 'ExecStop=/bin/sleep 2' true; systemctl reboot",
    )?;
    world.run("start etcd3").exits(0);
    assert!(rebooted(&world, &before)[2]);
    world.run("stop etcd3").exits(0);
    world.host(2).power_off()?;
    let mut start = Background(world.spawn("start etcd3"));
    let mut told = std::io::BufRead::lines(std::io::BufReader::new(start.0.stderr.take().unwrap()));
    told.find(|line| line.as_ref().unwrap().contains("in case it is booting")).unwrap()?;
    world.host(2).power_on()?;
    assert!(start.0.wait()?.success(), "{:?}", Vec::from_iter(told));
    world.assert_healthy();
    Ok(())
}

#[test]
fn a_host_of_two_clusters_goes_down_once_and_only_if_both_can_spare_it() -> Result<()> {
    let world = World::new(3, 3)?;
    prepare(&world)?;
    world.write(
        "fleet/base.yaml",
        &json!({"etcd": world.inventory()["etcd"], "ssh": world.inventory()["ssh"]}).to_string(),
    );
    let events = json!({"service": "etcd-events", "client_port": 2381, "peer_port": 2382});
    for (name, etcd) in [("events", events), ("lab", json!({}))] {
        let members = &world.inventory()["members"];
        let own = json!({"extends": "base.yaml", "name": name, "etcd": etcd, "members": members});
        world.write(&format!("fleet/{name}.yaml"), &own.to_string());
    }
    world.run("apply -f fleet").exits(0);
    let command = "maintain -f fleet --run /patch --reboot";
    world.run("stop -f fleet/lab.yaml etcd3").exits(0);
    world.untouched_by(|| {
        world
            .run("maintain -f fleet/events.yaml --reboot")
            .exits(4)
            .says("a member of the cluster lab");
        world.run(&format!("{command} etcd1")).exits(4).says("in lab, cannot stop etcd1");
    });
    world.run("start -f fleet/lab.yaml etcd3").exits(0);

    let before = boots(&world);
    world.kill_after(command, |step| step.ends_with("/maintain")).unwrap();
    world.run(command).exits(0).says("2 clusters: 2 ok.");
    assert_eq!((patches(&world), rebooted(&world, &before)), (vec!["1".into(); 3], vec![true; 3]));
    world.run("maintain -f fleet --run /patch etcd2").exits(0);
    assert_eq!(patches(&world), ["1", "2", "1"]);

    for command in [
        "status",
        "backup",
        "drill --restore latest",
        "certs renew",
        "certs list",
        "defrag",
        "restart",
    ] {
        world.run(&format!("{command} -f fleet")).exits(0).says("2 clusters: 2 ok.");
    }
    let history = world.run("history -f fleet --format json").exits(0).json();
    for cluster in history["clusters"].as_array().unwrap() {
        let entries = cluster["result"]["entries"].as_array().unwrap();
        let commands =
            Vec::from_iter(entries.iter().rev().map(|entry| entry["command"].as_str().unwrap()));
        let expected = [
            "restart -f fleet",
            "defrag -f fleet",
            "certs renew -f fleet",
            "drill --restore latest -f fleet",
            "maintain -f fleet --run /patch etcd2",
        ];
        assert_eq!(commands[..5], expected);
    }
    Ok(())
}
