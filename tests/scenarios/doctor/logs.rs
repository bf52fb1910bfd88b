//! `logs`, and the bundle for a bug report.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::*;

#[test]
fn journals_are_merged_followed_and_bundled_without_secrets() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_release(&Release::v3_4()?);
    world.run("apply").exits(0);
    assert_eq!(warnings(&world), json!([["version-risk", null]]));
    let say = |host: usize, line: &str| {
        world.host(host).sh(&format!("echo '{line}' | systemd-cat -t etcd && journalctl --sync"))
    };
    let lines = |flags: &str| {
        let document = world.run(&format!("logs {flags} --format json")).exits(0).json();
        document["lines"].as_array().unwrap().clone()
    };

    let all = lines("--since 1h");
    assert!(all.is_sorted_by_key(|line| line["time"].as_str()));
    let is_ready =
        |line: &&Value| line["message"] == "published local member to cluster through raft";
    let ready = all.iter().filter(is_ready).map(|line| line["member"].as_str().unwrap());
    assert_eq!(ready.collect::<std::collections::BTreeSet<_>>().len(), 3);
    assert!(
        all.iter().any(|line| line["message"].as_str().unwrap().starts_with("systemd: Started"))
    );
    assert_eq!(lines("--since 2999-01-01"), [Value::Null; 0]);
    let last = lines("etcd2 -n 3");
    assert_eq!(last.iter().map(|line| &line["member"]).collect::<Vec<_>>(), ["etcd2"; 3]);
    assert!(lines("--level warn").iter().all(|line| line["level"] != "info"));
    world.run("logs etcd9").exits(2).says("it has etcd1, etcd2, etcd3");

    say(0, "before \x1b[2J")?;
    let mut follower = world.command("logs --follow").stdout(Stdio::piped()).spawn()?;
    let mut shown = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(shown.any(|line| line.ends_with(r"etcd1 warn  before \u{1b}[2J")));
    say(2, "after")?;
    assert!(shown.any(|line| line.ends_with("etcd3 warn  after")));
    drop(shown);
    let ended = wait_until("the follower notices that nobody reads", DEADLINE, || {
        say(2, "unread")?;
        Ok(follower.try_wait()?)
    })?;
    assert!(ended.success());
    wait_until("journalctl has ended", DEADLINE, || {
        Ok((!world.host(0).try_sh("pgrep -x journalctl")?.status.success()).then_some(()))
    })?;

    world.write("sudo", "sudo-hunter2");
    world.edit(|inventory| inventory["ssh"]["sudo_password"] = json!({"file": "sudo"}));
    world.edit(|inventory| inventory["members"][2]["ssh"] = json!({"port": 23}));
    say(0, r#"{"level":"warn","msg":"apply request took too long","request":"key:hunter2"}"#)?;
    world.host(0).sh("echo 'export ETCDCTL_USER=root:hunter2' >>/root/.bashrc")?;
    world.host(0).sh("echo '. /gone/etcd.env # hunter2' >>/root/.bashrc")?;
    world.run("logs -n 1").exits(0).says("etcd3 is left out");
    world.run("doctor --bundle report.json").exits(3).says("ssh-unreachable on etcd3");
    let text = std::fs::read_to_string(world.path("report.json"))?;
    let bundle: Value = serde_json::from_str(&text)?;
    assert_eq!(bundle["hosts"]["etcd1"]["flags"]["name"], "etcd1");
    assert!(text.contains("apply request took too long"));
    let key =
        String::from_utf8(world.host(0).read("/etc/etcdctl-provision/etcd/tls/root-key.pem")?)?;
    for secret in ["hunter2", "PRIVATE KEY", key.lines().nth(1).unwrap()] {
        assert!(!text.contains(secret), "the bundle holds {secret}");
    }
    assert_eq!(std::fs::metadata(world.path("report.json"))?.permissions().mode() & 0o777, 0o600);
    Ok(())
}
