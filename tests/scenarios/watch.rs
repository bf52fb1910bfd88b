//! `apply --watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};

use crate::support::*;

pub struct Watcher {
    lines: Receiver<String>,
    _process: Background,
}

impl Watcher {
    pub fn start(world: &World) -> Result<Self> {
        let mut command = world.command("apply --watch --interval 1s");
        let mut child = Background(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let (lines, stdout) = (channel(), BufReader::new(child.0.stdout.take().unwrap()));
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| lines.0.send(line))
        });
        Ok(Self { lines: lines.1, _process: child })
    }

    #[track_caller]
    pub fn logs(&self, text: &str) {
        let deadline = std::time::Instant::now() + DEADLINE;
        let lines = std::iter::from_fn(|| {
            self.lines.recv_timeout(deadline - std::time::Instant::now()).ok()
        });
        assert!(
            lines.inspect(|line| println!("{line}")).any(|line| line.contains(text)),
            "no {text:?}"
        );
    }
}

#[test]
fn it_heals_and_knows_what_is_not_its_business() -> Result<()> {
    let world = World::new(1, 1)?;
    let watcher = world.untouched_by(|| {
        let watcher = Watcher::start(&world).unwrap();
        watcher.logs("never creates");
        watcher
    });
    world.run("apply").exits(0);
    watcher.logs("converged");

    world.host(0).sh("systemctl stop etcd")?;
    watcher.logs("healed");
    world.assert_healthy();

    let original = world.inventory();
    world.set_setting("snapshot-count", json!(4321));
    watcher.logs("needs-consent");
    world.write("other.yaml", &world.inventory().to_string());
    world.edit(|inventory| *inventory = original.clone());
    watcher.logs("converged");
    world.run("apply -f other.yaml --allow downtime --lock-timeout 0s").exits(0);
    watcher.logs("standing-down");

    world.run("apply --allow downtime").exits(0);
    watcher.logs("converged");
    world.host(0).write(
        "/etc/systemd/system/etcd.service.d/broken.conf",
        "[Service]\nWorkingDirectory=/nowhere\n",
    )?;
    world.host(0).sh("systemctl daemon-reload; systemctl stop etcd")?;
    watcher.logs("next try in 2 s");
    watcher.logs("next try in 4 s");
    Ok(())
}

#[test]
fn it_defragments_in_its_window_and_compacts_nothing() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_setting("quota-backend-bytes", json!(8 << 20));
    let set_window = |hours_ahead: i64| {
        let hour = |later| (now() / 3600 + hours_ahead + later) % 24;
        let window = format!("{:02}:00-{:02}:00", hour(0), hour(2));
        world.edit(|inventory| inventory["maintenance"]["window"] = json!(window));
    };
    set_window(12);
    world.run("apply").exits(0);
    world.fill_database("filler", 100_000)?;
    let revision = world.etcdctl("get filler --keys-only -w json").json()["header"]["revision"]
        .as_i64()
        .unwrap();
    let sizes = || {
        let members = world.run("status --format json").json()["members"].take();
        Vec::from_iter((0..3).map(|index| members[index]["db_size"].as_u64().unwrap() >> 20))
    };
    // Pages count as free only at the next write to the file, and the alarm allows no other.
    for kept in [3, 2, 1] {
        world.etcdctl(&format!("compact --physical {}", revision - kept)).exits(0);
    }

    let watcher = Watcher::start(&world)?;
    watcher.logs("is defragmented in the window");
    assert!(sizes().iter().all(|size| *size >= 6), "{:?}", sizes());
    set_window(0);
    watcher.logs("converged");
    assert!(sizes().iter().all(|size| *size <= 2), "{:?}", sizes());
    world.etcdctl(&format!("get filler --keys-only --rev {}", revision - 1)).exits(0);
    world.etcdctl("put key value").exits(0);
    Ok(())
}
