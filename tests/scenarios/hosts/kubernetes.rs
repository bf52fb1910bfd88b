//! A host that has kubeadm. A file of that name stands in for it here, and `tools::consumers` runs
//! the real one.

use super::*;

#[test]
fn no_data_is_put_where_kubeadm_would_delete_it() -> Result<()> {
    let world = World::new(2, 1)?;
    let add_kubeadm = |index| world.host(index).sh("install /dev/null /usr/bin/kubeadm");
    let keep_in = |dir: &str| world.edit(|inventory| inventory["etcd"]["data_dir"] = json!(dir));
    world.apply("");
    world.etcdctl("put kept yes").exits(0);
    add_kubeadm(0)?;
    let found = findings(&world, "kubeadm-data-dir");
    assert_eq!(found[0]["severity"], "warning");
    assert!(found[0]["fix"].as_str().unwrap().ends_with("\n  data_dir: /var/lib/etcd-data"));
    world.run("restart --allow downtime").exits(0);
    keep_in("/var/lib/etcd-data");
    world.apply("--allow downtime");
    assert_eq!(
        (findings(&world, "kubeadm-data-dir").len(), world.get("kept").as_str()),
        (0, "yes")
    );

    let refused = || {
        world.untouched_by(|| {
            tells(&world.run("apply --yes").exits(4), &["`kubeadm reset` empties"])
        })
    };
    let manifest = "/etc/kubernetes/manifests/etcd.yaml.orig";
    world.host(0).write(manifest, "    - --listen-peer-urls=https://198.18.0.11:2380\n")?;
    tells(&world.run("doctor").exits(3), &[manifest, "takes our ports"]);
    world.run("restart --allow downtime").exits(4).says(manifest);
    world.host(0).remove(manifest)?;

    keep_in("/var/lib/etcd");
    refused();
    world.run("reset --yes --no-backup").exits(0);
    add_kubeadm(1)?;
    world.set_members([1]);
    world.host(1).sh("mkdir /srv/disk; ln -s /srv/disk /var/lib/etcd")?;
    for dir in ["/var/lib/etcd/main", "/srv/disk"] {
        keep_in(dir);
        refused();
    }
    Ok(())
}
