//! A CA that answers by ticket.

use super::*;

/// Has the CA `name` sign every request that waits, and imports the answers.
fn answer(world: &World, name: &str) {
    let sign = cfssl(name).join(" ");
    shell(
        world,
        &format!(
            "rm -rf answers; mkdir answers; for csr in pki/lab/requests/*.csr; do {sign} <$csr >answers/${{csr##*/}}.pem; done"
        ),
    );
    world.as_planned("certs import answers");
    assert_eq!(world.run("certs import answers").exits(0).done(), [""; 0]);
    assert_eq!(shell(world, "find pki/lab/requests pki/lab/waiting-keys -type f").stdout, "");
}

#[test]
fn tickets_serve_a_clusters_whole_life_and_members_keys_stay_on_their_hosts() -> Result<()> {
    let world = World::new(3, 2)?;
    make_ca(&world, "corp");
    make_ca(&world, "next");
    world.edit(|inventory| inventory["tls"] = json!({"ca": {"cert": "corp.pem"}}));
    let bare = world.files();
    world.untouched_by(|| world.run("apply").exits(4).says("certs request"));
    world.as_planned("certs request");
    world.as_planned("reset --yes");
    assert_eq!(world.files(), bare);

    world.run("certs request").exits(0).says("the 7 requests");
    let requests = || shell(&world, "cd pki/lab/requests; sha256sum *").stdout;
    let first = requests();
    assert!(first.lines().all(|line| line.ends_with(".csr")), "this folder is sent away: {first}");
    assert_eq!(shell(&world, "ls pki/lab/waiting-keys").stdout, "admin-key.pem\n");
    world.run("certs request").exits(0);
    assert_eq!(requests(), first, "a ticket that is under way stays good");
    shell(
        &world,
        &format!("{} <pki/lab/requests/peer@etcd1.csr >wrong.pem", cfssl("next").join(" ")),
    );
    world.untouched_by(|| {
        world.run("certs import wrong.pem").exits(2).says("wrong.pem").says("no chain")
    });
    answer(&world, "corp");
    world.apply("");
    world.run("certs import wrong.pem").exits(2).says("no request waits");

    world.set_members(0..3);
    world.run("certs request").exits(0).says("the 3 requests");
    world.run("certs issue app --empty-cn").exits(0).says("the 4 requests");
    answer(&world, "corp");
    world.apply("");
    assert!(opens(&world, "pki/lab/app", 2, 2379) && !opens(&world, "pki/lab/app", 2, 2380));

    steal(&world, 0, "root", "leaked")?;
    world.run("certs revoke etcd1 --yes").exits(4).says("--all");
    world.run("certs request --all").exits(0);
    answer(&world, "corp");
    world.as_planned("certs revoke etcd1 --no-restart --yes");
    assert!(!opens(&world, "leaked", 1, 2379));
    shell(&world, "cp -r pki/lab old");

    world.edit(|inventory| {
        inventory["tls"] = json!({"ca": {"cert": "next.pem"}, "trust": ["corp.pem"]})
    });
    world.run("certs request").exits(0).says("the 7 requests");
    answer(&world, "next");
    world.apply("");
    world
        .bare_etcdctl(
            "--cacert=old/ca.pem --cert=old/app.pem --key=old/app-key.pem endpoint health",
        )
        .exits(0);
    world.run("certs request --all").exits(0);
    answer(&world, "next");
    world.as_planned("certs revoke etcd2 --no-restart --yes");
    world.edit(|inventory| inventory["tls"]["trust"] = json!([]));
    world.run("certs request").exits(0);
    world.run("certs renew --clients").exits(0);
    answer(&world, "next");
    world.apply("--allow cutoff");
    world.assert_healthy();
    assert!(opens(&world, "pki/lab/app", 0, 2379) && !opens(&world, "old/app", 0, 2379));
    Ok(())
}
