//! A cluster that the last release built is today's binary's to manage.

use crate::security::opens;
use crate::support::*;

#[test]
#[ignore = "needs the released binary, which `cargo xtask test --full` builds"]
fn a_cluster_of_the_last_release_goes_through_status_apply_restore_and_reset() -> Result<()> {
    let world = World::new(3, 3)?;
    let binary = std::env::var_os("PROVISION_RELEASED_BINARY").expect("no released binary");
    let released =
        |arguments: &str| Run::of(world.lab.command(&binary).args(arguments.split(' '))).exits(0);
    let bare = world.files();
    world.edit(|inventory| inventory["auth"] = json!({}));
    released("apply");
    world.etcdctl("put key saved").exits(0);
    released("backup --out released.db");
    world.etcdctl("put key later").exits(0);
    let (members, pids) = (world.member_ids(), world.pids(0..3));

    released("certs issue app --empty-cn");
    world.untouched_by(|| {
        world.run("status").exits(0);
        world.run("doctor").exits(0).says("peer-port-open");
        world.run("plan --check").exits(3).says("is to admit members only");
    });
    assert!(opens(&world, "pki/lab/app", 0, 2380));

    world.set_setting("snapshot-count", json!(5000));
    released("plan --out released.plan");
    world.run("apply --plan released.plan").exits(0);
    assert_eq!(world.member_ids(), members);
    assert!(world.pids(0..3).iter().all(|pid| !pids.contains(pid)));
    world.kill_after_each_step("apply", || drop(world.etcdctl("put key later").exits(0)));
    assert!((0..3).all(|host| !opens(&world, "pki/lab/app", host, 2380)));
    Run::of(world.lab.command(&binary).arg("apply")).exits(4).says("has format 3");
    world.run("certs renew --clients").exits(0).says("with --empty-cn");
    assert_eq!(world.apply("").done(), [""; 0]);

    world.as_planned("restore released.db --yes");
    world.assert_healthy();
    assert_eq!(world.get("key"), "saved");

    world.as_planned("reset --yes");
    assert_eq!(world.files(), bare);
    Ok(())
}
