//! On a cluster that was healthy.

use super::*;

const TLS: &str = "/etc/etcdctl-provision/etcd/tls";
/// Quicker than a stop, in which etcd waits for its peers.
const KILL: &str = "systemctl kill -s KILL etcd || true; systemctl stop etcd";

fn await_status(world: &World, health: &str) -> Result<Value> {
    wait_until(&format!("the cluster is {health}"), DEADLINE, || {
        Ok(Some(world.run("status --format json").json())
            .filter(|member| member["health"] == health))
    })
}

/// Gives etcd2 a peer certificate that openssl made, for its present key.
fn forge(world: &World, signing: &str, extensions: &str) -> Result<()> {
    std::fs::write(world.path("peer.key"), world.host(1).read(format!("{TLS}/peer-key.pem"))?)?;
    world.write("extensions", extensions);
    let script = format!(
        "openssl req -new -key peer.key -subj /CN=forged |
         openssl x509 -req {signing} -extfile extensions -out forged.pem"
    );
    Run::of(world.lab.command("sh").args(["-c", &script])).exits(0);
    world.host(1).write(format!("{TLS}/peer.pem"), std::fs::read(world.path("forged.pem"))?)
}

#[test]
fn faults_of_the_network_and_of_certificates() -> Result<()> {
    let world = World::running(3, 3)?;
    let (host, address) = (world.host(1), world.host(1).address());
    assert_eq!(world.untouched_by(|| warnings(&world)), json!([]));
    let shows_tests_of_ports = |command| {
        let hung_up = |line: &str| line.contains("rejected connection") && line.contains("EOF");
        world.run(command).exits(0).stdout.lines().any(hung_up)
    };
    assert!(shows_tests_of_ports("logs --level debug"));
    assert!(!shows_tests_of_ports("logs"));

    host.drop_inbound(2380, Some(world.host(0).address()))?;
    mentions(&cause(&world, "peer-unreachable", "etcd2"), "etcd1 cannot reach etcd2");
    // A rolling restart rests on every link. Starting a member does not.
    world.set_setting("snapshot-count", json!(5000));
    world.untouched_by(|| world.run("apply").exits(4).says("--waive peer-unreachable"));
    world.edit(|inventory| inventory["etcd"]["settings"] = json!({}));
    // Both ends hold on to a connection that was cut until they restart: the end of one may
    // never reach the other, as its FIN queues behind data that nobody acknowledges.
    for script in [KILL, "systemctl start etcd"] {
        [world.host(0), host].into_iter().try_for_each(|end| end.sh(script).map(drop))?;
    }
    wait_until("etcd has worked around the link", DEADLINE, || {
        let status = world.run("status --format json").json();
        let alone = status["problems"] == json!(["etcd1 has no connection to etcd2"]);
        Ok((alone && status["health"] == "degraded").then_some(()))
    })?;
    world.etcdctl("put still works").exits(0);
    world.host(2).sh(KILL)?;
    world.run("apply").exits(0).says("(peer-unreachable)");
    host.clear_rules()?;
    await_status(&world, "healthy")?;

    let ours = "-CA pki/lab/ca.pem -CAkey pki/lab/ca-key.pem";
    let named = format!("subjectAltName=IP:{address}\n");
    for (signing, extensions, code, text) in [
        ("-signkey peer.key", named.clone(), "cert-invalid", "not signed by a CA of this cluster"),
        (
            ours,
            "subjectAltName=DNS:other.lab\n".into(),
            "cert-invalid",
            "does not name 198.18.0.12",
        ),
        (ours, format!("{named}extendedKeyUsage=serverAuth\n"), "cert-invalid", "not for client"),
        (&format!("{ours} -days 0"), named.clone(), "cert-expired", "peer certificate of etcd2"),
    ] {
        forge(&world, signing, &extensions)?;
        mentions(&cause(&world, code, "etcd2"), text);
    }
    forge(&world, &format!("{ours} -days 9"), &named)?;
    assert_eq!(warnings(&world), json!([["cert-expiring", "etcd2"]]));

    // Calls come from the address that a host has had the longest.
    let other = "198.18.0.97".parse()?;
    host.add_address(other)?;
    host.remove_address(address)?;
    host.add_address(address)?;
    mentions(&cause(&world, "cert-invalid", "etcd2"), "calls its peers from 198.18.0.97");
    host.remove_address(other)?;

    host.sh(&format!("cat {TLS}/server.pem >{TLS}/peer.pem"))?;
    mentions(&cause(&world, "cert-invalid", "etcd2"), "does not match its key");
    host.sh(&format!("echo 404 >{TLS}/peer.pem && systemctl restart etcd"))?;
    mentions(&cause(&world, "cert-invalid", "etcd2"), "is not a PEM certificate");
    host.sh(KILL)?;
    world.follow_the_hints();

    // Behind NAT only the peer that is called can tell where a call comes from.
    host.add_address("198.18.0.96".parse()?)?;
    host.nft(
        "add table ip nat
         add chain ip nat out { type nat hook postrouting priority 100; }
         add rule ip nat out tcp dport 2380 snat to 198.18.0.96\n",
    )?;
    host.sh("systemctl restart etcd")?;
    await_status(&world, "degraded")?;
    wait_until("a peer turns the caller away", DEADLINE, || {
        Ok(world.run("logs etcd1 --level warn").stdout.contains("198.18.0.96").then_some(()))
    })?;
    mentions(&cause(&world, "cert-invalid", "etcd2"), "calls its peers from 198.18.0.96");
    Ok(())
}

#[test]
fn faults_of_members_and_their_data() -> Result<()> {
    let world = World::running(3, 3)?;
    let host = world.host(1);
    world.etcdctl("put fruit pomegranate").exits(0);
    world.await_healthy()?;

    host.sh("systemctl stop etcd")?;
    cause(&world, "member-down", "etcd2");

    host.sh("systemd-run --unit=squatter --socket-property=ListenStream=2380 sleep 600")?;
    host.sh("systemctl start etcd")?;
    cause(&world, "port-in-use", "etcd2");
    host.sh("systemctl stop etcd squatter.socket squatter.service || true")?;

    host.sh("sed -i s/pomegranate/POMEGRANATE/g /var/lib/etcd/member/snap/db")?;
    host.sh("systemctl start etcd")?;
    world.await_healthy()?;
    cause(&world, "corrupt", "etcd2");
    host.sh("systemctl stop etcd; rm -r /var/lib/etcd/member")?;
    cause(&world, "data-lost", "etcd2");

    // The data of a cluster of one, in the place of the member's own.
    host.sh("setpriv --reuid etcd etcd --data-dir /var/lib/etcd 2>/dev/null &
         until ls /var/lib/etcd/member/wal/*.wal; do kill -0 $!; sleep 0.05; done; kill -9 $!")?;
    cause(&world, "cluster-id-mismatch", "etcd2");
    world.follow_the_hints();
    assert_eq!(warnings(&world), json!([]));

    let id = format!("{:x}", world.member_ids()["etcd2"]);
    let through_first = |command: &str| {
        world.change_members(&format!("--endpoints={} member {command}", world.endpoints()[0]))
    };
    through_first(&format!("update {id} --peer-urls=https://{}:2390", host.address()))?;
    mentions(&cause(&world, "name-mismatch", "etcd2"), ":2390");
    through_first(&format!("remove {id}"))?;
    cause(&world, "member-removed", "etcd2");

    host.sh(KILL)?;
    world.kill_after("apply", |step| step == "etcd2/add-learner");
    world.await_rest()?;
    cause(&world, "learner-stuck", "etcd2");
    world.follow_the_hints();

    for index in 0..3 {
        world.host(index).sh(KILL)?;
    }
    let codes: Vec<_> = findings(&world).iter().map(|finding| finding["code"].clone()).collect();
    assert_eq!(codes, ["member-down", "quorum-lost", "member-down", "member-down"]);
    assert_eq!(world.follow_the_hints(), ["apply"]);
    Ok(())
}

#[test]
fn a_full_database_and_leaders_that_do_not_last() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_setting("quota-backend-bytes", json!(2 << 20));
    world.set_setting("heartbeat-interval", json!(50));
    world.set_setting("election-timeout", json!(500));
    world.run("apply").exits(0);

    for _ in 0..4 {
        let leader = |status: Value| {
            let mut members = status["members"].as_array().unwrap().iter();
            members.position(|member| member["role"] == "leader")
        };
        let frozen = leader(await_status(&world, "healthy")?).unwrap();
        world.host(frozen).sh("systemctl kill -s STOP etcd")?;
        let other = &world.endpoints()[(frozen + 1) % 3];
        wait_until("another member leads", DEADLINE, || {
            let put =
                world.etcdctl(&format!("--endpoints={other} --command-timeout=300ms put a b"));
            Ok((put.code == Some(0)).then_some(()))
        })?;
        world.host(frozen).sh("systemctl kill -s CONT etcd")?;
    }
    await_status(&world, "healthy")?;
    assert_eq!(warnings(&world), json!([["leader-flapping", null]]));

    world.fill_database("big", 100_000)?;
    await_status(&world, "degraded")?;
    let finding = &findings(&world)[0];
    assert_eq!((&finding["code"], &finding["severity"]), (&json!("nospace"), &json!("error")));

    let revision = &world.etcdctl("del big -w json").exits(0).json()["header"]["revision"];
    world.etcdctl(&format!("compact --physical {revision}")).exits(0);
    wait_until("the free space is noticed", DEADLINE, || {
        // etcd counts its free pages when it next commits.
        world.etcdctl("alarm disarm");
        world.etcdctl("put a b");
        Ok(findings(&world).iter().any(|finding| finding["code"] == "fragmented").then_some(()))
    })
}
