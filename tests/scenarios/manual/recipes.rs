//! The pages of `docs/recipes`, each from the situation that it starts with.

use super::*;
use crate::security::{cfssl, make_ca, opens, shell};
use crate::store::await_stored;

/// Bare hosts, and the inventory that the recipes assume, with `settings` for etcd.
fn bare(hosts: usize, settings: &str) -> Result<World> {
    let world = World::new(hosts, 3)?;
    let Release { version, dir } = Release::v3_5()?;
    let mut inventory = format!(
        "name: prod\netcd:\n  version: {version}\n  source: {dir:?}\n  settings:\n    {settings}\n\
         members:\n"
    );
    for (number, host) in (1..=3).zip(world.lab.hosts()) {
        inventory += &format!("  - {{name: etcd{number}, address: {}}}\n", host.address());
    }
    world.write("cluster.yaml", &inventory);
    world.write_ssh_config("");
    Ok(world)
}

/// The same, applied, with the key `greeting`.
fn running(hosts: usize, settings: &str) -> Result<World> {
    let world = bare(hosts, settings)?;
    world.run("apply").exits(0);
    world.etcdctl("put greeting hello").exits(0);
    Ok(world)
}

#[test]
fn patch_night() -> Result<()> {
    let world = running(3, "")?;
    // The lab has no mirror. Only one host asks for a reboot, so that both cases are seen.
    let apt = "#!/bin/sh\necho \"$* $(systemctl is-active etcd)\" >>/root/patched\n\
               [ \"$(uname -n)\" != host1 ] || touch /run/reboot-required\n";
    for host in world.lab.hosts() {
        host.write("/usr/local/bin/apt-get", apt)?;
        host.sh("chmod +x /usr/local/bin/apt-get")?;
    }
    let boot = |index| world.host(index).sh("cat /proc/sys/kernel/random/boot_id").unwrap();
    let before = [0, 1, 2].map(boot);

    Reader::open("recipes/patch-night.md", &world)?.finish()?;
    for host in world.lab.hosts() {
        assert_eq!(host.sh("cat /root/patched")?, "update inactive\n-y upgrade inactive\n");
    }
    assert_eq!([0, 1, 2].map(|index| boot(index) != before[index]), [false, true, false]);
    world.assert_healthy();
    Ok(())
}

#[test]
fn dead_host() -> Result<()> {
    let world = running(4, "")?;
    world.host(2).power_off()?;
    wait_until("the other two serve", DEADLINE, || {
        let health = format!("--endpoints={} endpoint health", world.endpoints()[..2].join(","));
        Ok((world.etcdctl(&health).code == Some(0)).then_some(()))
    })?;

    Reader::open("recipes/dead-host.md", &world)?.finish()?;
    assert_eq!(Vec::from_iter(world.member_ids().into_keys()), ["etcd1", "etcd2", "etcd4"]);
    world.assert_healthy();
    let on_the_new_one = format!("--endpoints={} get greeting", world.endpoints()[2]);
    world.etcdctl(&on_the_new_one).exits(0).says("hello");
    Ok(())
}

#[test]
fn leaked_key() -> Result<()> {
    let world = running(3, "")?;
    world.run("certs issue shop").exits(0);
    shell(&world, "cp pki/prod/shop.pem leaked.pem; cp pki/prod/shop-key.pem leaked-key.pem");
    assert!(opens(&world, "leaked", 0, 2379));

    Reader::open("recipes/leaked-key.md", &world)?.finish()?;
    for host in 0..3 {
        assert!(!opens(&world, "leaked", host, 2379) && opens(&world, "pki/prod/shop", host, 2379));
    }
    Ok(())
}

#[test]
fn deleted_prefix() -> Result<()> {
    let world = running(3, "")?;
    for pair in ["currency EUR", "language en", "theme light"] {
        world.etcdctl(&format!("put /shop/{pair}")).exits(0);
    }
    world.run("backup --out nightly.db").exits(0);
    for command in ["del --prefix /shop/", "put /shop/theme dark", "put greeting later"] {
        world.etcdctl(command).exits(0);
    }
    let pids = world.pids(0..3);

    Reader::open("recipes/deleted-prefix.md", &world)?.finish()?;
    let keys = ["/shop/currency", "/shop/language", "/shop/theme", "greeting"];
    assert_eq!(keys.map(|key| world.get(key)), ["EUR", "en", "dark", "later"]);
    assert_eq!(world.pids(0..3), pids);
    Ok(())
}

#[test]
fn full_database() -> Result<()> {
    let world = running(3, "quota-backend-bytes: 2097152")?;
    world.fill_database("/jobs/state", 120_000)?;

    Reader::open("recipes/full-database.md", &world)?.finish()?;
    assert_eq!(world.etcdctl("alarm list").exits(0).stdout.trim(), "");
    assert_eq!(world.get("/jobs/state").len(), 120_000);
    world.etcdctl("put more room").exits(0);
    Ok(())
}

#[test]
fn company_ca() -> Result<()> {
    let world = bare(3, "")?;
    make_ca(&world, "corp");
    // The CA's key is not the operator's to have.
    shell(&world, "mkdir ../ca answers; cp corp.pem ../ca; mv corp-key.pem profiles.json ../ca");
    let mut reader = Reader::open("recipes/company-ca.md", &world)?;

    reader.follow_through("certs request")?;
    let sign = cfssl("corp").join(" ");
    let answer = format!("(cd ../ca; {sign}) <$csr >answers/$(basename $csr .csr).pem");
    shell(&world, &format!("for csr in pki/prod/requests/*.csr; do {answer}; done"));

    reader.finish()?;
    let admin = "--cert=pki/prod/admin.pem --key=pki/prod/admin-key.pem";
    world.bare_etcdctl(&format!("--cacert=corp.pem {admin} endpoint health")).exits(0);
    assert!(!world.path("pki/prod/ca-key.pem").exists());
    Ok(())
}

#[test]
fn off_site_backups() -> Result<()> {
    let world = running(3, "")?;
    let mut reader = Reader::open("recipes/off-site-backups.md", &world)?;

    reader.follow_through("put greeting")?;
    await_stored(&world)?;
    reader.follow_through("--verify")?;
    world.lab.hosts().iter().try_for_each(|host| host.reinstall())?;

    reader.finish()?;
    world.assert_healthy();
    assert_eq!(world.get("greeting"), "goodbye");
    Ok(())
}

#[test]
fn pull_requests() -> Result<()> {
    let world = bare(3, "snapshot-count: 10000")?;
    world.run("apply").exits(0);
    shell(
        &world,
        "git init -q -b main; git config user.name Ada; git config user.email ada@example.com
         echo etcd-release >.git/info/exclude; git add .; git commit -qm 'Describe prod'",
    );
    let mut reader = Reader::open("recipes/pull-requests.md", &world)?;
    let before = world.pids(0..3);

    reader.follow_through("--out")?;
    assert_eq!(world.pids(0..3), before);

    reader.finish()?;
    for host in world.lab.hosts() {
        let started =
            host.sh("journalctl -u etcd -o cat | grep 'starting an etcd server' | tail -1")?;
        assert!(started.contains(r#""snapshot-count":5000"#), "{started}");
    }
    world.assert_healthy();
    Ok(())
}
