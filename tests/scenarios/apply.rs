//! From bare hosts to a cluster.

use crate::support::*;

#[test]
fn three_members_with_tls_as_a_sudo_user() -> Result<()> {
    let world = World::new(3, 3)?;
    let folder = || std::fs::read_dir(world.lab.dir()).unwrap().count();
    let entries = folder();
    world.untouched_by(|| {
        world.run("plan").exits(0).says("create-ca");
        world.run("apply --dry-run").exits(0);
        world.run("status").exits(3).says("lab is absent");
    });
    assert_eq!(folder(), entries, "a dry run wrote in the inventory's folder");

    world.as_planned("apply");
    world.assert_healthy();
    world.etcdctl("put greeting hello").exits(0);
    assert_eq!(world.get("greeting"), "hello");
    world.bare_etcdctl("--cacert=pki/lab/ca.pem --command-timeout=1s get greeting").exits(1);

    let pids = world.pids(0..3);
    world.untouched_by(|| {
        world.run("apply").exits(0).says("No changes");
        world.run("plan --check").exits(0);
        world.run("status").exits(0).says("lab is healthy").says("leader");
    });
    assert_eq!(world.pids(0..3), pids);

    let host = world.host(0);
    assert_eq!(host.sh(&format!("ps -o user= -p {}", pids[0]))?.trim(), "etcd");
    assert_eq!(
        host.sh("stat -Lc '%U %a' /etc/etcdctl-provision/etcd/tls/root-key.pem")?.trim(),
        "root 600"
    );
    assert!(host.sh("etcdctl version")?.contains(&Release::v3_5()?.version));
    Ok(())
}

#[test]
fn a_first_apply_in_a_pipe_is_told_in_sentences_and_step_ids_are_for_verbose() -> Result<()> {
    let world = World::new(3, 3)?;
    let plainly = |arguments| Run::of(world.command(arguments).env_remove(VERBOSE)).exits(0);
    let (run, version) = (plainly("apply"), Release::v3_5()?.version);
    // A busy machine may make any step a long one.
    let told: Vec<_> = run.stderr.lines().filter(|line| !line.starts_with("Still ")).collect();
    let all = "etcd1, etcd2 and etcd3";
    assert_eq!(
        told,
        [
            "Created a CA in pki/lab.".to_owned(),
            "Issued the client certificate admin.pem.".to_owned(),
            format!("Configured {all}."),
            format!("Installed etcd {version} on {all}."),
            format!("Installed etcdctl {version} on {all}."),
            format!("Installed etcdutl {version} on {all}."),
            format!("Issued certificates for {all}."),
            format!("Started {all}."),
            format!("{all} are healthy."),
        ]
    );
    assert_eq!(
        plainly("restart etcd2 --verbose").says("Restarted etcd2.").done()[0],
        "etcd2/restart"
    );
    Ok(())
}

#[test]
fn five_members_on_3_4_in_plain_http_as_root() -> Result<()> {
    let world = World::new(5, 5)?;
    world.set_release(&Release::v3_4()?);
    world.edit(|inventory| {
        (inventory["tls"]["enabled"], inventory["ssh"]["user"]) = (json!(false), json!("root"))
    });
    world.apply("").says("plain HTTP");
    for command in ["plan", "apply", "status"] {
        world.run(command).exits(0).never_says("warning");
    }
    world.assert_healthy();
    assert!(!world.path("pki").exists());
    Ok(())
}

#[test]
fn one_member_behind_a_noisy_login_shell_and_a_sudo_password() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    host.sh(r#"
        sed -i '1i source <(kubectl completion bash)\necho "Welcome to $(hostname)"\numask 077\nexport ETCDCTL_ENDPOINTS=nowhere' ~ops/.bashrc
        echo 'ops:sesame seed' | chpasswd
        sed -i 's/NOPASSWD://' /etc/sudoers.d/*
    "#)?;
    world.edit(|inventory| inventory["ssh"]["sudo_password"] = json!({"file": "password"}));

    world.write("password", "wrong horse\n");
    world.untouched_by(|| {
        world.run("apply").exits(4).says("etcd1").says("password").never_says("wrong horse")
    });

    world.write("password", "sesame seed\n");
    world.apply("").never_says("sesame");
    world.assert_healthy();
    let installed =
        host.read(format!("/opt/etcdctl-provision/etcd/{}/etcd", Release::v3_5()?.version))?;
    assert!(
        installed == std::fs::read(Release::v3_5()?.dir.join("etcd"))?,
        "etcd did not arrive intact"
    );
    assert_eq!(
        host.sh("cat /etc/etcdctl-provision/etcd/current/ca.pem")?,
        std::fs::read_to_string(world.path("pki/lab/ca.pem"))?
    );
    assert_eq!(
        host.sh("stat -c %a /etc/etcdctl-provision/etcd /etc/systemd/system/etcd.service")?,
        "755\n644\n"
    );

    let logs = std::fs::read_dir(world.lab.home().join(".local/state/etcdctl-provision"))?;
    let logs: String =
        logs.map(|log| std::fs::read_to_string(log.unwrap().path()).unwrap()).collect();
    assert!(
        logs.contains("etcd1/start") && !logs.contains("sesame") && !logs.contains("PRIVATE KEY")
    );
    Ok(())
}

/// The controller reaches only the jump host, and none of etcd's ports.
#[test]
fn through_a_jump_host_with_a_download_from_the_default_url() -> Result<()> {
    let world = World::new(2, 1)?;
    let (release, hub) = (Release::v3_5()?, world.lab.hub_address());
    for port in [22, 2379, 2380] {
        world.host(0).drop_inbound(port, Some(hub))?;
    }
    world.edit(|inventory| {
        inventory["etcd"].as_object_mut().unwrap().remove("source");
        inventory["ssh"]["jump"] = json!(format!("ops@{}", world.host(1).address()));
    });
    let mirror = Mirror::of(&world, &release)?;
    let apply = || Run::of(world.command("apply").env("ETCDCTL_PROVISION_MIRROR", &mirror.url));

    world.edit(|inventory| inventory["etcd"]["sha256"] = json!({Mirror::ARCH: "a".repeat(64)}));
    world.untouched_by(|| apply().exits(2).says(&"a".repeat(64)));

    world.edit(|inventory| drop(inventory["etcd"].as_object_mut().unwrap().remove("sha256")));
    apply().exits(0).says("Downloading etcd");
    world.run("status").exits(0);

    let requests = mirror.requests();
    world.host(0).sh("rm /opt/etcdctl-provision/etcd/*/etcdctl")?;
    apply().exits(0).says("install-etcdctl");
    assert_eq!(mirror.requests(), requests, "the release was not cached");
    Ok(())
}

#[test]
fn the_cluster_returns_after_a_power_cut_and_stopped_members_are_started() -> Result<()> {
    let world = World::running(3, 3)?;
    world.etcdctl("put kept yes").exits(0);
    world.lab.hosts().iter().try_for_each(|host| host.power_off())?;
    world.run("status --format json").exits(3).says(r#""health": "unknown""#);
    world.lab.hosts().iter().try_for_each(|host| host.power_on())?;
    world.await_healthy()?;

    world.host(1).sh("systemctl stop etcd")?;
    let status = world.run("status --format json").exits(3).json();
    assert_eq!(
        (&status["health"], &status["members"][1]["healthy"]),
        (&json!("degraded"), &json!(false))
    );
    assert_eq!(world.apply("").done(), ["etcd2/start", "verify"]);

    for host in world.lab.hosts() {
        host.sh("systemctl stop etcd")?;
    }
    world.run("status").exits(3).says("lab is down");
    world.apply("");
    assert_eq!(world.get("kept"), "yes");

    // The third member is away while two come back empty, which is when they would found anew.
    world.lab.hosts().iter().try_for_each(|host| host.power_off())?;
    for host in &world.lab.hosts()[..2] {
        host.remove("/var/lib/etcd/member")?;
        host.power_on()?;
        wait_until("the unit has refused to start", DEADLINE, || {
            Ok(host.sh("systemctl show -p ExecMainStatus etcd")?.contains("=78").then_some(()))
        })?;
        assert!(!host.exists("/var/lib/etcd/member")?);
    }
    world.host(2).power_on()?;
    world.untouched_by(|| world.run("apply --yes").exits(4).says("no quorum").says("recover"));
    Ok(())
}

#[test]
fn a_member_that_cannot_start_is_quoted() -> Result<()> {
    let world = World::new(1, 1)?;
    world.set_setting("cipher-suites", json!("NO_SUCH_CIPHER"));
    let failure = world.run("apply --format json").exits(1).says("NO_SUCH_CIPHER").json();
    assert_eq!(failure["error"]["changed"], true);
    assert!(std::path::Path::new(failure["error"]["log"].as_str().unwrap()).exists());

    world.edit(|inventory| drop(inventory["etcd"].as_object_mut().unwrap().remove("settings")));
    world.apply("");
    world.assert_healthy();
    Ok(())
}
