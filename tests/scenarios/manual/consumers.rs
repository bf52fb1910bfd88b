//! The recipe that needs the real kubeadm, kubelet and API server.

use super::*;
use crate::adopt::identity;
use crate::tools::consumers::kubeadm::{
    control_plane, edit_api_servers, edit_kubeadm_config, kubectl,
};

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn leaving_kubeadm() -> Result<()> {
    let world = control_plane(6, 3, &Release::v3_5()?)?;
    kubectl(&world, 0, "create configmap kept").exits(0);
    let (cluster_id, _) = identity(&world);
    let mut reader = Reader::open("recipes/leaving-kubeadm.md", &world)?;

    reader.follow_through("import")?;
    // The lab cannot download upstream's release.
    let imported = std::fs::read_to_string(world.path("cluster.yaml"))?;
    world.write("cluster.yaml", &edits::patch(&imported, " etcd:\n+  source: etcd-release\n"));

    reader.follow_through("apply --adopt")?;
    edit_api_servers(&world, &reader.follow_through("plan")?)?;
    reader.follow_through("apply")?;
    edit_kubeadm_config(&world)?;

    reader.finish()?;
    world.assert_healthy();
    assert_eq!(identity(&world).0, cluster_id);
    for index in 0..3 {
        world.host(index).sh("! pgrep -x etcd")?;
        kubectl(&world, index, "get configmap kept").exits(0);
    }
    Ok(())
}
