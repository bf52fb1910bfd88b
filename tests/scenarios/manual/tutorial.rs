//! `docs/tutorial.md`, on three bare hosts as `cargo xtask demo --bare` hands them over.

use super::*;

#[test]
fn the_tutorial_builds_changes_loses_and_restores_a_cluster() -> Result<()> {
    let world = World::new(3, 3)?;
    std::fs::remove_file(world.path("cluster.yaml"))?;
    let mut reader = Reader::open("tutorial.md", &world)?;

    reader.follow_through("status")?;
    world.assert_healthy();
    assert_eq!(world.get("greeting"), "hello");
    let (first_ids, first_pids) = (world.member_ids(), world.pids(0..3));

    reader.follow_through("apply")?;
    assert!(world.pids(0..3).iter().all(|pid| !first_pids.contains(pid)));
    assert_eq!(world.member_ids(), first_ids);

    reader.follow_through("rm -r")?;
    for host in world.lab.hosts() {
        assert!(!host.exists("/var/lib/etcd/member")?);
    }
    world.run("apply").exits(4);

    reader.finish()?;
    world.assert_healthy();
    assert_eq!(world.get("greeting"), "hello");
    assert_ne!(world.member_ids(), first_ids);
    picture::check()
}
