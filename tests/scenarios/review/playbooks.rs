//! Users' playbooks on real hosts.

use std::path::Path;

use provision_lab::Host;

use super::{fake_sysctls, set_playbook};
use crate::support::*;

const EVERY_KIND: &str = r#"
tasks:
  - {id: conf, needs: [folder], file: {path: /srv/site/app/conf, owner: site, template: conf.j2}}
  - {id: folder, needs: [account], directory: {path: /srv/site/app, owner: site, mode: "0750"}}
  - {id: account, user: {name: site}}
  - {id: issue, file: {path: /etc/issue.net, content: "ours\n"}}
  - {id: private, file: {path: /etc/site.key, mode: "0600", content: "hunter2\n"}}
  - {id: tool, binary: {path: /usr/local/bin/stage, source: tool.sh}}
  - {id: short, link: {path: /etc/site.conf, target: /srv/site/app/conf}}
  - {id: backlog, sysctl: {key: net.core.somaxconn, value: 1234}}
  - id: daemon
    needs: [account]
    unit:
      name: site.service
      content: |
        [Service]
        User=site
        ExecStart=/bin/sleep infinity
        [Install]
        WantedBy=multi-user.target
  - id: job
    unit: {name: job.service, enabled: false, started: false, content: "[Service]\nExecStart=/bin/true\n"}
  - id: register
    members: [etcd1]
    needs: [tool, etcdctl]
    command:
      run: "{{ cluster.install_dir }}/{{ cluster.version }}/etcdctl version; stage {{ member.name }}"
      undo: echo undone >>/run/site.log
  - id: certified
    needs: [certificates]
    command: {run: "test -f {{ cluster.config_dir }}/tls/server.pem"}
"#;

/// What `EVERY_KIND` touches.
fn state(host: &Host) -> Result<String> {
    host.sh("set +e; ls -d /srv/* /etc/site* /usr/local/bin/stage /etc/sysctl.d/* 2>/dev/null
         find /etc/systemd/system -name 'site*' -o -name 'job*' | sort
         stat -c '%U %a' /etc/issue.net; cat /etc/issue.net /proc/sys/net/core/somaxconn
         getent passwd site; systemctl is-active site; true")
}

#[test]
fn every_kind_of_resource_is_made_repaired_and_undone() -> Result<()> {
    let world = World::new(2, 2)?;
    fake_sysctls(&world)?;
    let (first, second) = (world.host(0), world.host(1));
    first.sh("echo theirs >/etc/issue.net; chown ops /etc/issue.net; chmod 664 /etc/issue.net")?;
    let before = [state(first)?, state(second)?];
    world.write("conf.j2", "me={{ member.name }}\nall={{ cluster.members | length }}\n");
    world.write("tool.sh", "#!/bin/sh\necho \"$1\" >>/run/site.log\n");
    set_playbook(&world, EVERY_KIND);

    world.run("plan").exits(0).says("-theirs").says("+me=etcd2").never_says("hunter2");
    world.run("plan --out saved.json").exits(0);
    assert!(!std::fs::read_to_string(world.path("saved.json"))?.contains("hunter2"));
    assert!(!first.exists("/srv/site")? && first.sh("test ! -e /run/site.log").is_ok());
    world.apply("");
    assert_eq!(second.sh("cat /etc/site.conf")?, "me=etcd2\nall=2\n");
    assert_eq!(second.sh("stat -c '%U:%G %a' /srv/site/app")?, "site:site 750\n");
    assert_eq!(second.sh("cat /proc/sys/net/core/somaxconn")?, "1234\n");
    assert_eq!(
        second.sh("systemctl is-enabled site; systemctl is-active site")?,
        "enabled\nactive\n"
    );
    assert_eq!(first.sh("cat /run/site.log")?, "etcd1\n");
    second.sh("test ! -e /run/site.log")?;

    let (pids, converged) = (world.pids(0..2), state(second)?);
    second.sh(
        "echo by-hand >>/etc/site.conf; echo swordfish >/etc/site.key; ln -sfT /tmp /etc/site.conf
         echo >>/usr/local/bin/stage; chmod 777 /srv/site/app; systemctl stop site
         echo 99 >/proc/sys/net/core/somaxconn",
    )?;
    (world.run("plan --check").exits(3).says("-by-hand").says("-(a link to /tmp)"))
        .says("-net.core.somaxconn = 99")
        .says("owner or mode differs")
        .says("not running")
        .says("install-tool")
        .never_says("swordfish");
    world.apply("");
    assert_eq!(state(second)?, converged);

    set_playbook(
        &world,
        r#"tasks:
  - {id: stuck, members: [etcd1], command: {run: "true", undo: "false"}}
  - {id: bad, members: [etcd1], needs: [stuck], command: {run: "echo $((6 * 7))x; false; true"}}"#,
    );
    world.run("apply").exits(1).says("42x");
    world.edit(|inventory| inventory["playbooks"] = json!([]));
    let error = world.run("apply --format json").exits(1).says("undo failed").json();
    let marker = error["error"]["message"].as_str().unwrap().rsplit(' ').next().unwrap();
    first.sh(&format!("rm {marker}"))?;
    world.apply("");
    assert_eq!([state(first)?, state(second)?], before);
    assert_eq!(first.sh("cat /run/site.log")?, "etcd1\nundone\n");
    assert_eq!(world.pids(0..2), pids);

    set_playbook(&world, EVERY_KIND);
    world.apply("");
    world.run("reset --yes --no-backup").exits(0);
    assert_eq!([state(first)?, state(second)?], before);
    assert_eq!(first.sh("cat /run/site.log")?, "etcd1\nundone\netcd1\nundone\n");
    Ok(())
}

/// Lab hosts may not change their network, so theirs is an `nft` that notes what it is asked.
fn fake_nft(host: &Host) -> Result<()> {
    host.write("/usr/sbin/nft", "#!/bin/sh\necho \"$*\" >>/run/nft.log\n")?;
    host.sh("chmod +x /usr/sbin/nft").map(drop)
}

#[test]
fn the_examples_work_and_a_bad_drop_in_is_rolled_back() -> Result<()> {
    let world = World::running(3, 3)?;
    fake_sysctls(&world)?;
    world.lab.hosts().iter().try_for_each(fake_nft)?;
    let host = world.host(2);
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../playbooks/examples");
    let examples = ["tuning.yaml", "firewall.yaml"].map(|name| examples.join(name));
    world.edit(|inventory| inventory["playbooks"] = json!(examples));
    let nft =
        |arguments: &str| Run::of(world.lab.command("nft").args(arguments.split(' '))).exits(0);

    world.apply("");
    world.assert_healthy();
    assert_eq!(host.sh(&format!("ionice -p {}", world.pids([2])[0]))?, "best-effort: prio 0\n");
    assert_eq!(host.sh("cat /proc/sys/vm/swappiness")?, "1\n");
    let loads = host.sh("cat /run/nft.log")?;
    assert_eq!(loads, "-f /etc/etcd-firewall.nft\n".repeat(2));
    // The real nft takes the same calls in the hub's namespace.
    world.write("rules.nft", &host.sh("cat /etc/etcd-firewall.nft")?);
    nft("-f rules.nft");
    nft("-f rules.nft");
    let rules = nft("list ruleset").says("tcp dport 2380 drop");
    assert_eq!(rules.stdout.matches(&format!("saddr {} accept", host.address())).count(), 1);

    let pids = world.pids(0..3);
    world.write(
        "bad.yaml",
        r#"tasks:
  - id: bad
    restarts: true
    file: {path: /etc/systemd/system/etcd.service.d/bad.conf, content: "[Service]\nExecStartPre=/bin/false\n"}"#,
    );
    world.edit(|inventory| inventory["playbooks"].as_array_mut().unwrap().push(json!("bad.yaml")));
    world.run("apply").exits(1).says("back on its old configuration");
    world.assert_healthy();
    assert_eq!(world.pids(0..3).iter().filter(|pid| pids.contains(pid)).count(), 2);
    for host in world.lab.hosts() {
        assert!(!host.exists("/etc/systemd/system/etcd.service.d/bad.conf")?);
    }

    world.edit(|inventory| inventory["playbooks"] = json!([]));
    world.apply("");
    assert_ne!(host.sh(&format!("ionice -p {}", world.pids([2])[0]))?, "best-effort: prio 0\n");
    assert_eq!(host.sh("cat /proc/sys/vm/swappiness")?, "60\n");
    assert!(!host.exists("/etc/systemd/system/etcd.service.d")?);
    nft(host.sh("tail -n 1 /run/nft.log")?.trim());
    nft("list ruleset").never_says("2380");
    Ok(())
}
