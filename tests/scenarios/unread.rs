//! Members that do not answer us and reads that fail, neither of which is evidence of anything.

use crate::support::*;

const WAL: &str = "/var/lib/etcd/member/wal";

/// Spares etcd's own calls. Its JSON gateway, which the writer needs, calls one of the member's
/// addresses at random.
fn reject_own_calls(world: &World, to: &str) -> Result<()> {
    world.lab.hosts().iter().try_for_each(|host| {
        let etcd = host.sh("id -u etcd")?;
        host.nft(&format!(
            "add table inet own
             add chain inet own output {{ type filter hook output priority 0; }}
             add rule inet own output oifname lo meta skuid {} meta mark set 1
             add chain inet own input {{ type filter hook input priority 0; }}
             add rule inet own input iifname lo meta mark 0 {to} tcp dport 2379 reject with tcp reset\n",
            etcd.trim()
        ))
    })
}

/// Until `work` ends, `program` on etcd2 fails for arguments that match the shell's `pattern`.
fn while_failing<T>(
    world: &World,
    program: &str,
    pattern: &str,
    work: impl FnOnce() -> T,
) -> Result<T> {
    // The lower statuses of these two mean that nothing was found.
    let status = if matches!(program, "grep" | "getent") { 3 } else { 1 };
    let (host, path) = (world.host(1), format!("/usr/local/sbin/{program}"));
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in {pattern}) echo '{program}: Input/output error' >&2; exit {status} ;; esac\n\
         exec /usr/bin/{program} \"$@\"\n"
    );
    host.write(&path, script)?;
    host.sh(&format!("chmod 755 {path}"))?;
    let result = work();
    host.remove(&path)?;
    Ok(result)
}

#[test]
fn members_behind_a_firewall_on_their_own_hosts_are_never_taken_for_down() -> Result<()> {
    let world = World::running(3, 3)?;
    for host in world.lab.hosts() {
        host.sh("mkdir /etc/systemd/system/etcd.service.d
                 printf '[Service]\\nExecStartPre=/bin/sleep 3\\n' >/etc/systemd/system/etcd.service.d/slow.conf
                 systemctl daemon-reload")?;
    }
    Writer::during(&world, || {
        reject_own_calls(&world, "ip daddr 127.0.0.1")?;
        world.as_planned("restart");
        world.run("doctor").exits(0).says("client-port-blocked").never_says("quorum-lost");
        world.run("recover --yes").exits(4).says("has a quorum");

        reject_own_calls(&world, "")?;
        let pids = world.pids(0..3);
        world.run("restart").exits(4).says("not known whether it serves");
        world.run("doctor").exits(3).says("a firewall").never_says("quorum-lost");
        world.run("recover --yes").exits(4).says("it is not known whether");
        world.set_setting("snapshot-count", json!(4321));
        world.untouched_by(|| world.run("apply --yes").exits(4).says("firewall"));
        assert_eq!(world.pids(0..3), pids);
        Ok(())
    })
}

#[test]
fn whichever_read_fails_nothing_is_changed() -> Result<()> {
    let world = World::running(3, 3)?;
    let (pids, ids) = (world.pids(0..3), world.member_ids());
    let refuses = || world.run("apply --yes").exits(4).says("etcd2").says("Input/output error");
    let reads = [
        ("od", "*.wal"),
        ("systemctl", "show*"),
        ("tr", "*"),
        ("grep", "*/environ"),
        ("grep", "*/fib_trie"),
        ("grep", "*/record.json*"),
        ("grep", "*/root-key.pem*"),
        ("readlink", "*/ns/pid"),
        ("readlink", "*/current"),
        ("readlink", "*/current/bin"),
        ("readlink", "-m*"),
        ("readlink", "*/usr/local/bin/*"),
        ("stat", "--printf*"),
        ("stat", "'-L --printf'*"),
        ("stat", "'-L -c'*"),
        ("stat", "-f*"),
        ("stat", "'-c %i'*"),
        ("sha256sum", "*"),
        ("getent", "passwd*"),
        ("ls", "-lnAL*"),
        ("cut", "*/mountinfo"),
        ("uname", "*"),
        ("date", "*"),
    ];
    Writer::during(&world, || {
        for (program, pattern) in reads {
            println!("{program} {pattern}");
            while_failing(&world, program, pattern, || {
                let run = world.run("apply --yes").exits(4).says("etcd2");
                assert_eq!(run.done(), [""; 0]);
                world.run("recover --yes").exits(4);
            })?;
        }
        while_failing(&world, "od", "*.wal", || refuses().says(WAL))?;
        // A read of this file fails for root too.
        for file in
            ["record.json", "current/flags", "current/ca.pem", "tls/peer.pem", "tls/root-key.pem"]
        {
            let path = format!("/etc/etcdctl-provision/etcd/{file}");
            world.host(1).sh(&format!("mv {path} /run/kept; ln -s /proc/self/mem {path}"))?;
            refuses().says(file);
            world.host(1).sh(&format!("mv /run/kept {path}"))?;
        }
        Ok(())
    })?;
    assert_eq!((world.pids(0..3), world.member_ids()), (pids, ids));
    assert_eq!(world.apply("").done(), [""; 0]);
    Ok(())
}

#[test]
fn a_recovery_does_not_pass_over_a_log_that_it_cannot_read() -> Result<()> {
    let world = World::running(3, 3)?;
    world.host(0).sh("systemctl stop etcd")?;
    let put = format!("--endpoints={} put newest yes", world.endpoints()[1]);
    wait_until("a write goes through", DEADLINE, || {
        Ok((world.etcdctl(&put).code == Some(0)).then_some(()))
    })?;
    world.host(1).sh("systemctl stop etcd")?;
    world.host(2).reinstall()?;

    world.host(1).sh(&format!("cp -a {WAL} /srv/sound"))?;
    // The head, a hole, and everything after the head.
    for sectors in ["seek=0 count=1", "seek=1 count=1", "seek=1 count=4096"] {
        let zero = format!("dd if=/dev/zero of=$(echo {WAL}/*.wal) bs=512 {sectors} conv=notrunc");
        world.host(1).sh(&zero)?;
        world.untouched_by(|| world.run("recover --yes").exits(4).says("the log of etcd2"));
        world.host(1).sh(&format!("cp -a /srv/sound/. {WAL}"))?;
    }
    world.host(1).sh(&format!("LC_ALL=C sed -i s/newest/Xewest/ {WAL}/*.wal"))?;
    // Its database has that write, so nothing is lost.
    world.run("recover --dry-run").exits(0).says("is damaged after").says("with what etcd2 has");
    world.host(1).sh(&format!("cp -a /srv/sound/. {WAL}"))?;
    world.host(1).sh(&format!("mv {WAL} /srv/away"))?;
    world.untouched_by(|| world.run("recover --yes").exits(4).says("its log is gone"));
    world.run("reset --dry-run").exits(0).says("a last copy");
    world.host(1).sh(&format!("mv /srv/away {WAL}"))?;
    world.run("recover --yes").exits(0);
    assert_eq!(world.get("newest"), "yes");
    Ok(())
}
