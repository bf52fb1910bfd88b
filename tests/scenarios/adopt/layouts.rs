//! Each layout is imported, adopted, upgraded and reset, under a writer with the old certificate.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use super::*;

const MOVED: &str = "/var/lib/etcd-data";

/// `adopt` runs the adoption. Returns the report of the reset.
fn live_through(world: &World, data: &str, adopt: impl FnOnce() -> Result<()>) -> Result<Run> {
    let (before, newest) = (identity(world), Release::v3_5()?);
    let database = || world.host(1).sh(&format!("stat -c %i {data}/member/snap/db"));
    let inode = (data != MOVED).then(database).transpose()?;
    Writer::during(world, || {
        adopt()?;
        world.assert_healthy();
        assert_eq!(identity(world), before);
        let now = database()?;
        assert!(inode.is_none_or(|inode| inode == now), "the data was copied");
        world.set_release(&newest);
        world.run("apply --yes").exits(0).never_says("leftover");
        world.assert_healthy();
        Ok(())
    })?;
    for index in 0..3 {
        let ours = format!("etcd /opt/etcdctl-provision/etcd/{}/etcd", newest.version);
        assert_eq!(running(world, index)?, ours);
    }
    let mut saved = std::fs::read_dir(world.path("backups/lab"))?.flatten();
    assert!(saved.any(|entry| entry.path().to_string_lossy().ends_with("adoption.db")));

    world.run("reset --yes").exits(4).says("protect");
    world.edit(|inventory| inventory["protect"] = json!(false));
    let reset = world.run("reset --yes --purge --no-backup --format json");
    for host in world.lab.hosts() {
        for path in [data, "/etc/etcdctl-provision", "/etc/systemd/system/etcd.service"] {
            assert!(!host.exists(path)?, "{path} is left");
        }
        assert_eq!(host.sh("pgrep -c -x etcd || true")?.trim(), "0");
    }
    Ok(reset)
}

/// A purge works from what it saw before our files went, so a second one proves the host.
#[track_caller]
fn assert_clean(world: &World, reset: Run) {
    let findings = reset.exits(0).json()["findings"].clone();
    let grave = findings.as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
    assert_eq!(grave.count(), 0, "{findings:#}");
    assert_eq!(world.run("status --format json").json()["health"], "absent");
}

#[test]
fn layout_a_keeps_its_certificates_for_want_of_the_key() -> Result<()> {
    let release = Release::v3_4()?;
    let world = World::foreign(Layout::A, 3, &release)?;
    let imported = import(&world, &release);
    tells(&imported, &["the CA is /opt/kubernetes/ssl/ca.pem", "signs for Kubernetes"]);
    tells(&world.run("apply").exits(4), &["not ours", "apply --adopt"]);

    let reset = live_through(&world, "/var/lib/etcd/default.etcd", || {
        let refused = world.untouched_by(|| world.run("apply --adopt").exits(4));
        let lost = "can no longer use http://127.0.0.1:2379";
        tells(&refused, &[lost, "keep their certificates", "rules out renewing"]);
        world.apply("--adopt --allow cutoff");
        let host = world.host(2);
        host.sh("cmp /opt/kubernetes/ssl/server.pem /etc/etcdctl-provision/etcd/tls/server.pem")?;
        assert!(host.exists(format!("{KEPT}/opt/kubernetes/cfg/etcd"))?);
        assert!(!host.exists("/usr/lib/systemd/system/etcd.service")?);
        tells(&world.run("certs rotate-ca").exits(4), &["also signs for Kubernetes"]);
        world.run("certs renew").exits(4).says("ca-key.pem");
        world.run("etcdctl -- endpoint health").exits(0);
        Ok(())
    })?;
    assert_clean(&world, reset);
    assert!(world.host(0).exists("/opt/kubernetes/ssl/ca.pem")?);
    Ok(())
}

#[test]
fn layout_b_gets_new_certificates_from_its_old_ca() -> Result<()> {
    let release = Release::v3_5_old()?;
    let world = World::foreign(Layout::B, 3, &release)?;
    tells(&import(&world, &release), &["its key is /etc/kubernetes/pki/etcd/ca-key.pem"]);
    bring_the_ca(&world)?;
    let shared = "/etc/kubernetes/pki/etcd";
    world.host(0).sh(&format!("cp {shared}/ca.pem /etc/kubernetes/pki/ca.crt"))?;
    let reset = live_through(&world, "/opt/etcd", || {
        world.apply("--adopt --allow cutoff");
        std::fs::set_permissions(world.path("pki/lab/ca-key.pem"), Permissions::from_mode(0o644))?;
        tells(&world.run("doctor").exits(0), &["others on this machine can read", "chmod 600"]);
        world.bare_etcdctl(
            "--cacert=pki/lab/ca.pem --cert=pki/lab/admin.pem --key=pki/lab/admin-key.pem put a b",
        )
        .exits(0);
        // The unit that was shadowed would found a cluster of its own once ours is gone.
        for unit in ["/etc/systemd/system/etcd.service", "/usr/lib/systemd/system/etcd.service"] {
            assert!(world.host(0).exists(format!("{KEPT}{unit}"))?);
        }
        Ok(())
    })?;
    assert_clean(&world, reset);
    assert_eq!(world.host(0).sh(&format!("ls {shared}"))?, "ca-key.pem\nca.pem\n");
    assert!(!world.host(1).exists(shared)?);
    Ok(())
}

#[test]
fn kubekeys_timer_gives_way_to_ours_by_a_saved_plan() -> Result<()> {
    let release = Release::v3_5_old()?;
    let world = World::foreign(Layout::KubeKey, 3, &release)?;
    tells(&import(&world, &release), &["Nice=-20", "backup-etcd.timer"]);
    assert_eq!(world.inventory()["etcd"]["settings"]["election-timeout"], 5000);
    bring_the_ca(&world)?;

    let v2 = |arguments: &str| {
        let ssl = "/etc/ssl/etcd/ssl";
        world.host(0).sh(&format!(
            "ETCDCTL_API=2 /usr/local/bin/etcdctl --endpoints https://127.0.0.1:2379 --ca-file \
             {ssl}/ca.pem --cert-file {ssl}/node-host0.pem --key-file {ssl}/node-host0-key.pem \
             {arguments}"
        ))
    };
    v2("set /flannel x")?;
    tells(&world.run("apply --adopt").exits(4), &["keys of the v2 API", "etcdctl rm -r"]);
    v2("rm /flannel")?;

    let reset = live_through(&world, "/var/lib/etcd", || {
        world.untouched_by(|| world.run("plan --adopt --out saved.json").exits(0));
        world.run("apply --plan saved.json").exits(0);
        world.run("plan --check").exits(0);
        let host = world.host(1);
        host.sh("! systemctl is-active backup-etcd.timer && systemctl start etcd-backup.service")?;
        host.sh("ls /var/backups/etcd/*.db && test -L /usr/local/bin/etcdctl")?;
        assert!(host.exists(format!("{KEPT}/etc/etcd.env"))? && !host.exists("/etc/etcd.env")?);
        Ok(())
    })?;
    assert_clean(&world, reset);
    Ok(())
}

#[test]
fn kubesprays_adoption_survives_a_kill_at_each_member() -> Result<()> {
    let release = Release::v3_5_old()?;
    let world = World::foreign(Layout::Kubespray, 3, &release)?;
    import(&world, &release);
    look_without_owning(&world);
    world.host(2).sh("systemctl stop etcd")?;
    world.untouched_by(|| {
        world.run("status").exits(3).says("degraded").says("stopped");
        tells(&world.run("doctor").exits(3).never_says("delete it"), &["etcd3 is not running"]);
    });
    world.host(2).sh("systemctl start etcd")?;
    let (cert, key) = world.old_ca();
    world.edit(|inventory| inventory["tls"]["ca"] = json!({"cert": cert, "key": key}));
    let reset = live_through(&world, "/var/lib/etcd", || {
        let command = "apply --adopt";
        assert!(world.kill_after(command, |step| step.ends_with("/record")).is_some());
        assert!(world.kill_after(command, |step| step.ends_with("/take-over")).is_some());
        world.await_rest()?;
        tells(&world.run("restart").exits(4), &["an adoption was started", "apply --adopt"]);
        world.run("status --wait 60s").says("healthy");
        // The member that is ours by now has to be back before the next one can be spared.
        for host in world.lab.hosts() {
            host.sh("test ! -e /etc/etcdctl-provision/etcd/had-wal || systemctl stop etcd")?;
        }
        assert!(world.kill_after(command, |step| step.ends_with("/take-over")).is_some());
        world.run(command).exits(0);
        world.run("plan --check").exits(0);
        tells(&world.run("doctor").exits(0), &["/etc/ssl/etcd", "unless clients or jobs use it"]);
        Ok(())
    })?;
    assert_clean(&world, reset);
    Ok(())
}

#[test]
fn debians_package_is_shadowed_and_left_to_dpkg() -> Result<()> {
    let release = Release::v3_4()?;
    let world = World::foreign(Layout::Debian, 3, &release)?;
    import(&world, &release);
    assert_eq!(world.inventory()["tls"]["enabled"], false);
    look_without_owning(&world);
    let imported = world.inventory();
    world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/var/lib/etcd"));
    tells(&world.run("plan --adopt").exits(4), &["a purge of its package", MOVED]);
    world.edit(|inventory| *inventory = imported);
    let reset = live_through(&world, MOVED, || {
        tells(&world.run("apply --adopt").exits(0), &["the package etcd-server stays"]);
        world.run("plan --check").exits(0);
        world.host(1).sh(&format!("dpkg --purge etcd-server; test -f {MOVED}/member/snap/db"))?;
        world.run("apply").exits(0);
        Ok(())
    })?;
    reset.exits(3).says("etcd-server");
    for host in world.lab.hosts() {
        host.sh("! systemctl is-enabled etcd && dpkg --purge etcd-server")?;
    }
    assert_clean(&world, world.run("reset --format json"));
    Ok(())
}
