//! `etcdctl -- ARGS`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use super::shell;
use crate::support::*;

/// Waits until no host has an etcdctl or its pipes.
fn await_no_trace(world: &World) -> Result<()> {
    let traces = "pgrep -x etcdctl || ls -d /run/etcdctl-provision-*/input";
    wait_until("etcdctl is gone from the hosts", DEADLINE, || {
        let mut hosts = world.lab.hosts().iter();
        Ok(hosts.all(|host| !host.try_sh(traces).unwrap().status.success()).then_some(()))
    })
}

#[test]
fn etcdctl_runs_on_a_member_as_if_it_ran_here() -> Result<()> {
    let world = World::running(3, 3)?;
    for host in world.lab.hosts() {
        host.write("/etc/environment", "ETCDCTL_ENDPOINTS=http://127.0.0.1:1\n")?;
    }
    world.untouched_by(|| {
        let value = "it's $(id) \"quoted\"\n*";
        let mut put = world.command("etcdctl -- put odd");
        Run::of(put.arg(value).env("ETCDCTL_CERT", "nowhere")).exits(0);
        assert_eq!(world.get("odd"), value);

        let round_trip = r#"head -c 400000 /dev/urandom >blob && "$0" etcdctl -- put blob <blob &&
            "$0" etcdctl -- get blob --print-value-only | head -c 400000 | cmp - blob"#;
        assert_eq!(shell(&world, round_trip).exits(0).stderr, "");
    });
    let statuses = world.run("etcdctl -- endpoint status -w json").exits(0).json();
    let asked =
        statuses.as_array().unwrap().iter().map(|status| status["Endpoint"].as_str().unwrap());
    assert_eq!(asked.collect::<Vec<_>>(), world.endpoints());
    let failed = world.run("etcdctl -- get").exits(128);
    assert!(failed.stdout.is_empty() && failed.stderr.contains("needs one argument"));
    shell(&world, "grep -r quoted ~/.local/state").exits(1);

    // Each line has to arrive while stdin is open and the watch goes on.
    let mut command = world.command("etcdctl -- watch -i");
    let mut watch = Background(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    writeln!(watch.0.stdin.as_mut().unwrap(), "watch --rev=1 live")?;
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    for value in ["first", "second"] {
        world.etcdctl(&format!("put live {value}")).exits(0);
        assert!(lines.any(|line| line == value));
    }
    Run::of(Command::new("sh").args(["-c", &format!("kill -INT {}", watch.0.id())])).exits(0);
    assert_eq!(watch.0.wait()?.code(), Some(1));
    await_no_trace(&world)?;

    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let unread = Run::of(world.command("etcdctl -- watch --rev=1 live").stdout(writer));
    assert_eq!(unread.exits(0).stderr, "");
    await_no_trace(&world)?;

    world.host(0).sh("systemctl stop etcd")?;
    world.run("etcdctl -- get live --command-timeout=30s").exits(0).says("second");
    world.run("etcdctl --member etcd1 -- get live").exits(1).says("etcd1 is not running");
    world.run("etcdctl --member etcd4 -- get live").exits(2).says("etcd1, etcd2, etcd3");
    world.edit(|inventory| inventory["name"] = json!("other"));
    world.run("etcdctl -- del live").exits(1).says("no member of the cluster other");
    Ok(())
}
