//! A cluster's whole life on each of the lab's other systems.

use super::*;

fn live_on(system: System, signs: &str) -> Result<()> {
    let world = World::on(system, 4, 3)?;
    world.host(0).sh(signs)?;
    let fresh = world.files();
    let is_sound = || {
        let findings = world.run("doctor --format json").exits(0).json()["findings"].take();
        let mut codes = findings.as_array().unwrap().iter().map(|finding| &finding["code"]);
        assert!(codes.all(|code| code == "version-risk"), "{findings:#}");
        world.assert_healthy();
    };
    world.set_release(&Release::v3_5_old()?);
    world.edit(|inventory| inventory["backup"] = json!({"schedule": "daily"}));
    world.apply("");
    is_sound();
    world.etcdctl("put kept yes").exits(0);
    world.host(0).sh("systemctl start etcd-backup.service; ls /var/backups/etcd/*.db")?;
    world.run("backup --out kept.db").exits(0);

    Writer::during(&world, || {
        world.set_release(&Release::v3_5()?);
        world.apply("--yes");
        world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/srv/etcd"));
        world.apply("");
        world.run("certs renew").exits(0);
        world.run("defrag").exits(0);
        Ok(())
    })?;
    world.set_members(1..4);
    world.apply("--allow delete");
    world.host(2).power_off()?;
    world.host(2).power_on()?;
    world.await_healthy()?;
    world.etcdctl("del kept").exits(0);
    world.run("restore kept.db --yes").exits(0);
    assert_eq!(world.get("kept"), "yes");
    for host in &world.lab.hosts()[1..] {
        assert_eq!(host.sh("find /srv/etcd/member ! -user etcd -o ! -group etcd")?, "");
    }
    world.host(1).sh("systemctl start etcd-backup.service")?;
    is_sound();
    world.run("etcdctl -- get kept").exits(0).says("yes");
    world.run("logs etcd2").exits(0).says("ready to serve");

    world.run("reset --yes --no-backup").exits(0);
    for (left, fresh) in world.files().into_iter().zip(fresh) {
        let ours = left
            .keys()
            .filter(|path| !fresh.contains_key(*path) && !path.starts_with("/var/backups"));
        assert_eq!(
            Vec::from_iter(ours.filter(|path| path.to_string_lossy().contains("etcd"))),
            [""; 0]
        );
    }
    Ok(())
}

#[test]
#[ignore = "builds an image; part of the full tier"]
fn debian_13() -> Result<()> {
    live_on(System::Debian13, "grep -q '^13' /etc/debian_version")
}

#[test]
#[ignore = "builds an image; part of the full tier"]
fn the_newest_systemd_with_sudo_rs_and_uutils() -> Result<()> {
    live_on(System::Newest, "sudo --version | grep sudo-rs; chown --version | grep uutils")
}
