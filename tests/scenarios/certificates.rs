//! Renewal, rotation, other people's CAs, and the move to TLS.

use crate::support::*;

/// etcdctl with the CAs that clients are told to trust, and the pair at `pair`.
fn as_client(world: &World, pair: &str, arguments: &str) -> Run {
    world.bare_etcdctl(&format!("--cacert=pki/lab/ca.pem --cert={pair}.pem --key={pair}-key.pem --command-timeout=3s {arguments}"))
}

/// A client that has only the files which were copied to `old`, and calls every member.
fn with_old_files(world: &World, pair: &str) -> Run {
    world.bare_etcdctl(&format!("--cacert=old/ca.pem --cert=old/{pair}.pem --key=old/{pair}-key.pem --command-timeout=3s endpoint health"))
}

fn served_serial(world: &World, index: usize) -> String {
    let script = format!(
        "openssl s_client -connect {}:2379 -cert pki/lab/admin.pem -key pki/lab/admin-key.pem </dev/null 2>/dev/null | openssl x509 -noout -serial",
        world.host(index).address()
    );
    Run::of(world.lab.command("sh").args(["-c", &script])).exits(0).stdout
}

#[test]
fn renewal_restarts_nothing_and_a_rotation_survives_kills() -> Result<()> {
    let world = World::running(3, 3)?;
    world.as_planned(
        "certs issue apiserver --san *.example.com --empty-cn --server --valid-for 30d",
    );
    let shell =
        |script: &str| Run::of(world.lab.command("sh").args(["-ec", script])).exits(0).stdout;
    let options = || {
        shell(
            "f=pki/lab/apiserver.pem; openssl x509 -in $f -noout -subject -ext subjectAltName,extendedKeyUsage; ! openssl x509 -in $f -noout -checkend 2600000",
        )
    };
    let asked = options();
    shell("cp -r pki/lab old");
    Writer::during(&world, || {
        let (pids, serial) = (world.pids(0..3), served_serial(&world, 1));
        world.as_planned("certs renew");
        assert_ne!(served_serial(&world, 1), serial);
        world.edit(|inventory| inventory["tls"] = json!({"sans": ["etcd.example.com"]}));
        world.apply("");
        world.run("certs list").exits(0).never_says("cannot read");
        let (stray, whole) =
            (world.path("pki/lab/stray.pem"), std::fs::read(world.path("pki/lab/ca.pem"))?);
        for damaged in [b"\xff\xfe-\0", &whole[..whole.len() / 2], b""] {
            std::fs::write(&stray, damaged)?;
            let listed = world.run("certs list").exits(0).says("cannot read").says("stray.pem");
            listed.says("etcd.example.com").says("*.example.com");
        }
        std::fs::remove_file(stray)?;
        assert_eq!(world.pids(0..3), pids);

        let old_key = std::fs::read_to_string(world.path("pki/lab/ca-key.pem"))?;
        world.kill_after("certs rotate-ca", |step| step.ends_with("/restart"));
        world.untouched_by(|| world.run("apply").exits(4).says("certs rotate-ca"));
        world.kill_after_each_step("certs rotate-ca", || {});
        world.as_planned("certs renew");
        with_old_files(&world, "apiserver").exits(0);
        let files = std::fs::read_dir(world.path("pki/lab"))?
            .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
        assert_eq!(files.filter(|text| *text == old_key).count(), 1, "the old key is not archived");
        as_client(&world, "pki/lab/apiserver", "endpoint health").exits(0);
        assert_eq!(world.apply("").done(), [""; 0]);

        world.untouched_by(|| {
            world.run("certs rotate-ca --finish").exits(4).says("still on it: apiserver")
        });
        // A clone without the client's files knows its options from the hosts.
        shell("rm pki/lab/apiserver*");
        world.as_planned("certs issue apiserver");
        assert_eq!(options(), asked);
        world.run("certs rotate-ca --finish").exits(4).never_says("still on it");
        with_old_files(&world, "apiserver").exits(0);
        world.kill_after_each_step("certs rotate-ca --finish --yes", || {});
        Ok(())
    })?;
    world.assert_healthy();
    as_client(&world, "old/apiserver", "get key").exits(1);
    as_client(&world, "pki/lab/apiserver", "get key").exits(0);
    world.as_planned("certs issue apiserver --fresh");
    assert!(shell("openssl x509 -in pki/lab/apiserver.pem -noout -subject").contains("apiserver"));
    assert_eq!(std::fs::read_to_string(world.path("pki/lab/ca.pem"))?.matches("BEGIN").count(), 1);
    assert_eq!(world.apply("").done(), [""; 0]);
    Ok(())
}

#[test]
fn expired_certificates_and_a_lost_ca_key_are_recovered_from() -> Result<()> {
    let world = World::running(3, 3)?;
    world.etcdctl("put kept yes").exits(0);
    // The run may or may not outlast what it issues.
    world.edit(|inventory| inventory["tls"] = json!({"valid_for": "4s"}));
    world.run("certs renew --health-timeout 1s");
    world.edit(|inventory| inventory["tls"] = json!({}));
    for host in world.lab.hosts() {
        host.sh("systemctl stop etcd")?;
    }
    wait_until("all have expired", DEADLINE, || {
        Ok((world.run("status").stdout.matches("have expired").count() == 3).then_some(()))
    })?;
    for host in world.lab.hosts() {
        host.sh("systemctl start etcd")?;
    }
    world.run("apply").exits(0).never_says("restart ");
    assert_eq!(world.get("kept"), "yes");

    std::fs::rename(world.path("pki/lab"), world.path("old"))?;
    world.untouched_by(|| {
        world.run("certs renew").exits(4).says("ask whoever holds").never_says("rotate-ca")
    });
    world.as_planned("certs rotate-ca");
    with_old_files(&world, "admin").exits(0);
    world.assert_healthy();
    Ok(())
}

#[test]
fn when_even_the_ca_has_expired_the_hints_lead_to_a_new_one() -> Result<()> {
    provision_lab::install_packages(&["faketime"])?;
    let world = World::new(3, 3)?;
    // It lasts a day, of which 45 seconds are left.
    let script = "mkdir -p pki/lab && cd pki/lab && faketime -f -86355 openssl req -x509 -days 1 -nodes -subj /CN=old \
                  -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout ca-key.pem -out ca.pem";
    Run::of(world.lab.command("sh").args(["-c", script])).exits(0);
    world.run("apply").exits(0);
    world.etcdctl("put kept yes").exits(0);
    wait_until("all have expired", DEADLINE, || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        Ok((world.etcdctl("get kept --command-timeout=1s").stderr.contains("expired"))
            .then_some(()))
    })?;
    world.untouched_by(|| world.run("certs rotate-ca --yes").exits(4).says("--allow downtime"));
    assert_eq!(world.follow_the_hints(), ["certs rotate-ca"]);
    assert_eq!(world.get("kept"), "yes");
    Ok(())
}

#[test]
fn plain_http_moves_to_tls_and_survives_kills() -> Result<()> {
    let world = World::new(3, 3)?;
    world.edit(|inventory| inventory["tls"] = json!({"enabled": false}));
    world.apply("");
    let plain =
        format!("--endpoints={} --command-timeout=2s endpoint health", world.endpoints().join(","));
    Writer::during(&world, || {
        world.edit(|inventory| inventory["tls"] = json!({"enabled": true}));
        world.untouched_by(|| world.run("apply").exits(4).says("allow_plain_clients"));
        world.edit(|inventory| inventory["tls"]["allow_plain_clients"] = json!(true));
        world.kill_after_each_step("apply", || {});
        world.bare_etcdctl(&plain).exits(0);
        world.etcdctl("member list").exits(0).never_says("http://");

        world.edit(|inventory| inventory["tls"] = json!({}));
        world.apply("--allow cutoff");
        Ok(())
    })?;
    world.assert_healthy();
    world.bare_etcdctl(&plain).exits(1);
    Ok(())
}

#[test]
fn a_ca_from_cfssl_signs_a_cluster_and_gives_way_to_an_intermediate() -> Result<()> {
    let world = World::new(1, 1)?;
    let make = r#"
        echo '{"CN": "corp", "key": {"algo": "rsa", "size": 2048}}' | cfssl gencert -initca - | cfssljson -bare corp
        echo '{"CN": "etcd", "key": {"algo": "ecdsa", "size": 256}}' | cfssl genkey -initca - | cfssljson -bare sub
        echo '{"signing": {"default": {"expiry": "87600h", "usages": ["cert sign"], "ca_constraint": {"is_ca": true}}}}' >sign.json
        cfssl sign -ca corp.pem -ca-key corp-key.pem -config sign.json sub.csr | cfssljson -bare sub
        cat corp.pem >>sub.pem
    "#;
    Run::of(world.lab.command("sh").args(["-ec", make])).exits(0);

    world.edit(|inventory| {
        inventory["tls"] = json!({"ca": {"cert": "corp.pem", "key": "sub-key.pem"}})
    });
    world.untouched_by(|| world.run("apply").exits(2).says("key"));
    world.edit(|inventory| inventory["tls"]["ca"]["key"] = json!("corp-key.pem"));
    world.apply("");
    world.assert_healthy();
    assert!(!world.path("pki/lab/ca-key.pem").exists());
    world.run("certs issue app").exits(0);

    world.edit(|inventory| inventory["tls"] = json!({"ca": {"cert": "sub.pem", "key": {"file": "sub-key.pem"}}, "trust": ["corp.pem"]}));
    world.apply("--allow downtime");
    as_client(&world, "pki/lab/app", "endpoint health").exits(0);
    world.edit(|inventory| inventory["tls"]["trust"] = json!([]));
    world.apply("--allow downtime,cutoff");
    world.assert_healthy();
    as_client(&world, "pki/lab/app", "get key").exits(1);
    Ok(())
}

#[test]
fn a_controller_whose_clock_is_fast_leaves_nothing_that_is_not_valid_yet() -> Result<()> {
    provision_lab::install_packages(&["faketime"])?;
    let world = World::new(1, 1)?;
    for command in [&["apply"][..], &["certs", "rotate-ca", "--allow", "downtime"]] {
        let mut fast = world.lab.command("faketime");
        Run::of(fast.args(["--exclude-monotonic", "-f", "+5h"]).arg(product()).args(command))
            .exits(0);
        world.assert_healthy();
        world.as_planned("certs renew");
        world.assert_healthy();
    }
    Ok(())
}
