//! `certs revoke`, and what is revoked without it.

use std::fs::File;

use super::*;

fn revoked(world: &World) -> Vec<String> {
    let rows = world.run("certs list --format json").exits(0).json()["certificates"].take();
    let rows = rows.as_array().unwrap().iter().filter(|row| row["state"] == "revoked");
    let mut names: Vec<_> = rows.map(|row| row["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

/// A client that holds one connection open, and writes what it sees to `seen`.
fn watch(world: &World, pair: &str) -> Result<Background> {
    let mut command = world.lab.command(Release::v3_5()?.dir.join("etcdctl"));
    let login = format!(
        "--endpoints={} --cacert=pki/lab/ca.pem --cert={pair}.pem --key={pair}-key.pem",
        world.endpoints()[0]
    );
    command.args(login.split(' ')).args(["watch", "--prefix", "news/"]);
    Ok(Background(command.stdout(File::create(world.path("seen"))?).spawn()?))
}

fn await_news(world: &World, key: &str) -> Result<()> {
    wait_until("the watcher has seen a write", DEADLINE, || {
        world.etcdctl(&format!("put news/{key} yes")).exits(0);
        Ok(std::fs::read_to_string(world.path("seen"))?.contains(key).then_some(()))
    })
}

#[test]
fn a_revoked_client_is_refused_everywhere_and_for_good() -> Result<()> {
    let world = World::running(4, 3)?;
    world.run("certs issue app").exits(0);
    shell(&world, "cp pki/lab/app.pem first.pem; cp pki/lab/app-key.pem first-key.pem");
    world.run("certs issue app").exits(0).says("earlier certificate stays valid");
    world.run("certs issue other").exits(0);
    world.run("backup --out before.db").exits(0);
    let _watcher = watch(&world, "first")?;
    await_news(&world, "before")?;
    let assert_refused = |hosts: &[usize]| {
        for &host in hosts {
            assert!(
                !opens(&world, "first", host, 2379) && !opens(&world, "pki/lab/app", host, 2379)
            );
            assert!(opens(&world, "pki/lab/other", host, 2379));
        }
    };

    world.untouched_by(|| {
        world.run("certs revoke app").exits(4).says("--allow cutoff").never_says("stays valid");
        world.run("certs revoke nobody --yes").exits(2).says("no certificate of nobody");
        world.run("certs revoke pki/lab/ca.pem --yes").exits(2).says("a CA's certificate");
    });
    // It takes no key, and nothing else of tls.dir.
    shell(&world, "mv pki elsewhere");
    let pids = world.pids(0..3);
    world.as_planned("certs revoke app --no-restart --yes");
    shell(&world, "rm -r pki; mv elsewhere pki");
    assert_eq!(world.pids(0..3), pids);
    assert_refused(&[0, 1, 2]);
    await_news(&world, "still-open")?;

    Writer::during(&world, || Ok(world.kill_after_each_step("certs revoke app --yes", || {})))?;
    assert!(world.pids(0..3).iter().all(|pid| !pids.contains(pid)));
    assert_eq!(world.run("certs revoke app").exits(0).done(), [""; 0]);
    assert_eq!(revoked(&world), ["app", "app.pem"]);
    world.run("export secret --client app").exits(2).says("revoked");
    world.etcdctl("put news/too-late yes").exits(0);

    world.set_members(0..4);
    world.apply("");
    assert_refused(&[3]);
    assert!(!std::fs::read_to_string(world.path("seen"))?.contains("too-late"));

    world.set_members(0..1);
    for host in world.lab.hosts() {
        host.reinstall()?;
    }
    world.run("restore before.db --yes").exits(0);
    assert_refused(&[0]);

    // Of a name that was issued again, only the revoked certificates outlive the hosts' ledgers.
    world.run("certs issue app").exits(0);
    world.host(0).reinstall()?;
    world.run("restore before.db --yes").exits(0);
    world.as_planned("certs renew --clients").says("app.pem");
    world.run("certs revoke other --dry-run").exits(0).says("an earlier one stays valid");
    Ok(())
}

#[test]
fn a_backup_revokes_what_no_host_or_clone_knows_of() -> Result<()> {
    let world = World::new(1, 1)?;
    crate::store::use_store(&world, "store");
    world.apply("");
    world.run("certs issue app").exits(0);
    world.run("certs issue other").exits(0);
    world.run("backup").exits(0);
    world.run("certs revoke app --no-restart --yes").exits(0);
    world.etcdctl("put later yes").exits(0);
    world.run("backup").exits(0);
    world.run("backup --out copy.db").exits(0);
    steal(&world, 0, "root", "lost")?;
    assert!(opens(&world, "lost", 0, 2379));

    for source in ["--revision 1", "copy.db"] {
        world.host(0).reinstall()?;
        shell(&world, "rm pki/lab/revoked.json");
        world
            .as_planned(&format!("restore {source} --yes"))
            .says("that members had at the backup are revoked");
        assert!(!opens(&world, "lost", 0, 2379) && !opens(&world, "pki/lab/app", 0, 2379));
        assert!(opens(&world, "pki/lab/other", 0, 2379));
        assert_eq!(world.apply("").done(), [""; 0]);
        // The first cluster may be alive, and would act on this file.
        let kept: Value =
            serde_json::from_slice(&std::fs::read(world.path("pki/lab/revoked.json"))?)?;
        assert_eq!(kept["certificates"].as_object().unwrap().len(), 1, "{kept}");
    }
    Ok(())
}

/// etcd's releases read the list, and apply the rule for peers, each in their own way.
pub fn assert_restricts(release: &Release) -> Result<()> {
    let world = World::new(3, 2)?;
    world.set_release(release);
    let_peers_call_from_the_hub(&world);
    world.apply("");
    world.run("certs issue app --empty-cn").exits(0);
    steal(&world, 0, "peer", "leaked")?;
    assert!(opens(&world, "pki/lab/app", 1, 2379) && !opens(&world, "pki/lab/app", 1, 2380));
    assert!(opens(&world, "leaked", 1, 2379) && opens(&world, "leaked", 1, 2380));
    world.as_planned("certs revoke app --no-restart --yes");
    world.as_planned("certs revoke leaked.pem --no-restart --yes");
    world.set_members(0..3);
    world.apply("");
    for host in 1..3 {
        assert!(!opens(&world, "pki/lab/app", host, 2379) && !opens(&world, "leaked", host, 2380));
    }
    world.assert_healthy();
    Ok(())
}

#[test]
fn etcd_3_4_turns_away_the_same() -> Result<()> {
    assert_restricts(&Release::v3_4()?)
}

#[test]
fn what_leaves_with_a_host_is_revoked() -> Result<()> {
    let world = World::new(4, 4)?;
    let_peers_call_from_the_hub(&world);
    world.apply("");
    for (host, role, name) in [
        (3, "peer", "gone"),
        (3, "root", "gone-root"),
        (2, "root", "old-disk"),
        (1, "peer", "leaked"),
    ] {
        steal(&world, host, role, name)?;
        assert!(opens(&world, name, 0, if role == "peer" { 2380 } else { 2379 }));
    }
    shell(&world, "cp pki/lab/admin.pem old.pem; cp pki/lab/admin-key.pem old-key.pem");
    let pid = world.pids([0]);

    world.host(3).power_off()?;
    world.set_members(0..3);
    world.apply("--allow delete --give-up etcd4").says("the root certificate of etcd4");
    assert!(
        !opens(&world, "gone", 0, 2380)
            && !opens(&world, "gone", 0, 2379)
            && !opens(&world, "gone-root", 0, 2379)
    );
    world.host(2).reinstall()?;
    world.apply("");
    assert!((0..3).all(|host| !opens(&world, "old-disk", host, 2379)));
    assert_eq!(world.pids([0]), pid);

    world.as_planned("certs revoke leaked.pem --no-restart --yes");
    assert!(!opens(&world, "leaked", 0, 2380));
    world.as_planned("certs revoke admin --yes");
    assert!(!opens(&world, "old", 0, 2379));
    world.assert_healthy();
    assert_eq!(world.apply("").done(), [""; 0]);
    assert_eq!(revoked(&world).len(), 8, "{:?}", revoked(&world));

    // Either file alone is enough to bring the other back, and etcd lets nobody in without its list.
    shell(&world, "rm pki/lab/revoked.json");
    world.host(0).sh("cd /etc/etcdctl-provision/etcd; echo '{' >certificates.json")?;
    for host in 1..3 {
        world.host(host).sh("cd /etc/etcdctl-provision/etcd; rm certificates.json revoked.crl")?;
    }
    assert!(!opens(&world, "pki/lab/admin", 1, 2379));
    let message = world.first_error().unwrap()["message"].to_string();
    assert!(message.contains("revoked.crl on etcd") && message.contains("is missing"), "{message}");
    assert_eq!(world.follow_the_hints(), ["apply"]);
    assert!((0..3).all(|host| !opens(&world, "gone-root", host, 2379)));
    Ok(())
}
