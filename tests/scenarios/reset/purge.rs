//! What others have left: the audit names it, and `--purge` clears as much as is safe.

use provision_lab::Host;

use super::{assert_found, findings, holds, saved};
use crate::support::*;

/// Writes the key `written-on` with the value `precious-HOST`, as soon as etcd takes it.
fn put(host: &Host, etcdctl: &str, port: u16) -> Result<()> {
    let put = format!(
        "{etcdctl} --endpoints=http://127.0.0.1:{port} --command-timeout=300ms put written-on precious-{}",
        host.name()
    );
    wait_until("the foreign etcd serves", DEADLINE, || {
        Ok(host.try_sh(&put)?.status.success().then_some(()))
    })
}

/// What a KubeKey 1.0 cluster leaves once its installer has deleted it.
const STORY: &str = r#"
printf '#!/bin/bash\n/usr/bin/docker run --env-file=/etc/etcd.env --name=etcd1 etcd:v3.3.12\n' >/usr/local/bin/etcd
mkdir -p /usr/local/bin/kube-scripts /etc/ssl/etcd/ssl /var/backups/kube_etcd /etc/cron.d
echo 'etcdctl snapshot save x' >/usr/local/bin/kube-scripts/etcd-backup.sh
echo '0 2 * * * root sh /usr/local/bin/kube-scripts/etcd-backup.sh' >/etc/cron.d/backup
echo 'bash: kubectl: command not found' >/etc/ssl/etcd/ssl/ca.pem
echo '-----BEGIN CERTIFICATE-----' >/etc/ssl/etcd/ssl/member-host0.pem
echo backup >/var/backups/kube_etcd/snapshot.db
printf '#!/bin/sh\n' >/usr/local/bin/helm
chmod +x /usr/local/bin/etcd /usr/local/bin/helm
cd /etc/systemd/system
printf '[Service]\nExecStart=/usr/local/bin/kubelet\n[Install]\nWantedBy=multi-user.target\n' >kubelet.service
systemctl -q enable kubelet
ln -s /etc/systemd/system/backup-etcd.timer multi-user.target.wants/
cd /home/ops
cat - /etc/skel/.bashrc >.bashrc <<'END'
source <(kubectl completion bash)
source <(helm completion bash)
command -v kubeadm >/dev/null && source <(kubeadm completion bash)
if [ -n "$USER" ]; then
    . ~/.kk-completion
fi
echo "welcome, $USER"
END
chmod 640 .bashrc
echo 'export ETCDCTL_USER=root:hunter2' >/etc/profile.d/etcd.sh
"#;

#[test]
fn a_deleted_cluster_no_longer_breaks_the_next() -> Result<()> {
    let world = World::new(2, 2)?;
    let host = world.host(0);
    host.sh(STORY)?;
    let original = host.read("/home/ops/.bashrc")?;

    let audit = world.untouched_by(|| {
        world.run("reset --purge --dry-run").exits(0).says("/home/ops/.bashrc:1");
        world.run("reset --purge").exits(4).says("consent");
        world.run("reset").exits(3).says("KubeKey").never_says("hunter2");
        world.run("reset --format json").exits(3).never_says("hunter2")
    });
    assert_eq!(
        findings(&audit),
        "error leftover etcd1 /usr/local/bin/etcd\n\
         warning unit-broken etcd1 /etc/systemd/system/kubelet.service\n\
         warning unit-broken etcd1 /etc/systemd/system/multi-user.target.wants/backup-etcd.timer\n\
         warning leftover etcd1 /etc/ssl/etcd/ssl/ca.pem\n\
         warning leftover etcd1 /etc/ssl/etcd\n\
         warning leftover etcd1 /usr/local/bin/kube-scripts\n\
         warning leftover etcd1 /etc/cron.d/backup:1\n\
         warning shell-rc etcd1 /etc/profile.d/etcd.sh:1\n\
         warning shell-rc etcd1 /home/ops/.bashrc:1\n\
         warning shell-rc etcd1 /home/ops/.bashrc:5\n\
         warning shell-rc etcd1 /home/ops/.bashrc:7\n\
         note leftover etcd1 /var/backups/kube_etcd\n"
    );

    let purged = world.as_planned("reset --purge --yes");
    assert_eq!(findings(&purged), "note leftover etcd1 /var/backups/kube_etcd\n");
    assert_eq!(host.read("/home/ops/.bashrc.before-purge~")?, original);
    assert_eq!(host.sh("stat -c '%U %a' /home/ops/.bashrc")?, "ops 640\n");
    assert_eq!(
        host.sh("bash -n /home/ops/.bashrc; grep -c 'disabled by' /home/ops/.bashrc")?,
        "3\n"
    );
    assert_eq!(
        host.sh("ls /usr/local/bin /var/backups/kube_etcd | grep -v :")?,
        "helm\n\nsnapshot.db\n"
    );
    assert_eq!(
        host.sh("ls -R /etc/ssl /etc/systemd/system | grep -c 'etcd\\|kube' || true")?,
        "0\n"
    );

    world.apply("");
    world.assert_healthy();
    Ok(())
}

#[test]
fn foreign_etcds_outlive_apply_and_reset_and_not_a_purge() -> Result<()> {
    let world = World::new(3, 3)?;
    for (index, layout) in [Layout::A, Layout::BPlain, Layout::Debian].into_iter().enumerate() {
        layout.install(&world.lab, &[index], &Release::v3_4()?)?;
        let folder = if layout == Layout::A { "/opt/kubernetes/bin" } else { "/usr/bin" };
        put(world.host(index), &format!("{folder}/etcdctl"), 2379)?;
    }

    let pids = world.pids(0..3);
    let audit = world.untouched_by(|| {
        world.run("apply --yes").exits(4);
        world.run("reset --yes --format json").exits(3)
    });
    assert_eq!(world.pids(0..3), pids);
    assert_found(
        &audit,
        &[
            "error leftover etcd1 /usr/lib/systemd/system/etcd.service",
            "error port-in-use etcd1 /opt/kubernetes/bin/etcd",
            "error leftover etcd1 /var/lib/etcd/default.etcd",
            "error leftover etcd2 /etc/systemd/system/etcd.service",
            "warning leftover etcd2 /opt/etcd",
            "error leftover etcd3 /usr/lib/systemd/system/etcd.service",
        ],
    );

    world.set_members(0..2);
    let killed = world.kill_after_each_step("reset --purge --yes", || {});
    assert!(killed.iter().any(|step| step.ends_with("save-leftovers")), "{killed:?}");
    assert_eq!(
        findings(&world.run("reset --format json").exits(0)),
        "note leftover etcd1 /opt/kubernetes/ssl/ca.pem\n"
    );
    for (index, host) in world.lab.hosts().iter().enumerate().take(2) {
        let copies = saved(&world, &format!("purged-etcd{}", index + 1));
        assert!(copies.iter().any(|copy| holds(copy, &format!("precious-{}", host.name()))));
        assert!(!host.try_sh("pgrep -x etcd || systemctl cat etcd")?.status.success());
    }
    assert_eq!(
        world.host(0).sh("find /opt /var/lib/etcd -type f")?,
        "/opt/kubernetes/ssl/ca.pem\n"
    );
    assert_eq!(
        world.host(1).sh("find /opt /usr/bin/etcd /etc -name '*etcd*' 2>/dev/null || true")?,
        ""
    );

    world.set_members(2..3);
    world.run("reset --purge --yes").exits(3).says("apt-get purge etcd-server");
    assert!(holds(&saved(&world, "purged-etcd3")[0], "precious-host2"));
    // Of the package's files, only the one that its user has edited differs.
    let differences = "pgrep -x etcd || dpkg --verify etcd-server | grep -v /share/";
    assert_eq!(world.host(2).sh(differences)?, "??5?????? c /etc/default/etcd\n");

    world.set_members(0..2);
    world.apply("");
    assert_eq!(world.get("written-on"), "");
    Ok(())
}

#[test]
fn a_purge_spares_what_works_and_what_is_not_etcds() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    let release = Release::v3_4()?.dir;
    host.copy_in(release.join("etcd"), "/opt/bin/etcd")?;
    host.copy_in(release.join("etcdctl"), "/opt/bin/etcdctl")?;
    // One etcd beside us, and one on our ports that no unit knows of.
    host.sh("cd /etc/systemd/system
        echo '[Service]
        ExecStart=/opt/bin/etcd --data-dir /var/lib/etcd-events --listen-peer-urls http://127.0.0.1:2382 \
          --listen-client-urls http://127.0.0.1:2383 --advertise-client-urls http://127.0.0.1:2383' >events.service
        printf '[Service]\nExecStart=/bin/sleep infinity\n' >kubelet.service
        systemctl start events kubelet
        systemd-run -q --unit=jobs sh -c '/opt/bin/etcd --data-dir /srv/kv & exec sleep infinity'
        rm /run/systemd/transient/jobs.service")?;
    put(host, "/opt/bin/etcdctl", 2383)?;
    put(host, "/opt/bin/etcdctl", 2379)?;
    host.sh("echo mine >/srv/kv/notes
        mkdir -p /srv/linked/member/snap /srv/keys /etc/etcd /etc/kubernetes/ssl /etc/systemd/system/etcd.service.d
        echo db >/srv/linked/member/snap/db && ln -s /srv/linked /opt/etcd
        echo '-----BEGIN X-----' | tee /srv/keys/a.pem >/etc/kubernetes/ssl/ca-key.pem
        ln -s /srv/keys /etc/etcd/ssl
        mkdir -p /etc/kubernetes/manifests /etc/kubernetes/pki/etcd
        cd /etc/kubernetes && cp ssl/ca-key.pem pki/etcd/ca.crt && cp ssl/ca-key.pem pki/etcd/peer.key
        echo '- --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt' >manifests/kube-apiserver.yaml
        printf '[Service]\nExecStart=\nExecStart=/bin/true\n' >/etc/systemd/system/etcd.service.d/old.conf")?;
    assert_found(
        &world.run("reset --format json").exits(3),
        &[
            "error port-in-use etcd1 /opt/bin/etcd",
            "error leftover etcd1 /etc/systemd/system/etcd.service.d/old.conf",
            "note leftover etcd1 /etc/systemd/system/events.service",
        ],
    );

    world.kill_after_each_step("reset --purge --yes", || {});
    assert!(holds(&saved(&world, "srv-kv")[0], "precious-host0"));
    assert_eq!(
        host.sh("find /srv /opt/bin /etc/kubernetes -type f | sort; systemctl is-active events kubelet jobs")?,
        "/etc/kubernetes/manifests/kube-apiserver.yaml\n/etc/kubernetes/pki/etcd/ca.crt\n\
         /etc/kubernetes/ssl/ca-key.pem\n/opt/bin/etcd\n/opt/bin/etcdctl\n/srv/keys/a.pem\n/srv/kv/notes\n\
         /srv/linked/member/snap/db\nactive\nactive\nactive\n"
    );

    // Two clusters of ours: the one is no leftover to the other, and its port is not to be had.
    world.apply("");
    let first = world.inventory();
    world.edit(|inventory| {
        (inventory["name"], inventory["etcd"]["service"]) = (json!("second"), json!("second"))
    });
    world.run("reset --purge --yes").exits(3).says("another cluster of ours").says("other-cluster");
    world.edit(|inventory| *inventory = first);
    world.assert_healthy();
    put(host, "/opt/bin/etcdctl", 2383)
}

#[test]
fn the_clusters_of_installers_are_saved_and_purged() -> Result<()> {
    for layout in [Layout::B, Layout::KubeKey, Layout::Kubespray] {
        let world = World::foreign(layout, 1, &Release::v3_5_old()?)?;
        let (host, (ca, ca_key)) = (world.host(0), world.old_ca());
        let copies = |of: &std::path::Path| {
            let line = std::fs::read_to_string(of)?.lines().nth(2).unwrap().to_owned();
            host.sh(&format!("grep -rlF -e '{line}' /etc /usr/local || true"))
        };
        world.etcdctl("put key precious").exits(0);
        if layout == Layout::KubeKey {
            host.sh(
                "cd /etc/ssl/etcd/ssl; ETCDCTL_API=2 /usr/local/bin/etcdctl --ca-file ca.pem \
                --cert-file node-host0.pem --key-file node-host0-key.pem \
                --endpoints https://127.0.0.1:2379 set /flannel subnets",
            )?;
        }
        world.set_members([0]);
        Writer::during(&world, || Ok(world.run("apply --yes").exits(4).says("not ours")))?;
        world.assert_healthy();
        assert_ne!(copies(&ca_key)?, "");

        world.run("reset --purge --yes").exits(0);
        assert!(holds(&saved(&world, "purged")[0], "precious"));
        let here = |script: &str| Run::of(world.lab.command("sh").args(["-c", script]));
        here("grep -q subnets backups/lab/*-v2/member/wal/*.wal")
            .exits(if layout == Layout::KubeKey { 0 } else { 2 });
        let key = format!(
            "find backups/lab/*-files -perm 600 -exec cmp -s {} {{}} ';' -print",
            ca_key.display()
        );
        assert_ne!(here(&key).exits(0).stdout, "", "the CA's key has no copy");
        assert_eq!(
            host.sh("pgrep -x etcd || systemctl list-unit-files --no-legend '*etcd*' || true")?,
            ""
        );
        assert_eq!(copies(&ca_key)?, "");
        let anchor = "/usr/local/share/ca-certificates/etcd-ca.crt\n";
        assert_eq!(copies(&ca)?, if layout == Layout::Kubespray { anchor } else { "" });
    }
    Ok(())
}
