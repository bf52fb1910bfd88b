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

    world.apply("");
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
