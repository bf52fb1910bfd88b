//! The peer port.

use super::*;
use crate::adopt::{bring_the_ca, import};

#[test]
fn only_members_get_in_on_the_peer_port() -> Result<()> {
    let world = World::new(3, 3)?;
    let_peers_call_from_the_hub(&world);
    world.apply("");
    let names = format!("localhost,*.localhost,{}", world.lab.hub_address());
    world.run("certs issue nameless --empty-cn").exits(0);
    world.run(&format!("certs issue named --server --san {names}")).exits(0);
    for role in ["server", "peer", "root"] {
        steal(&world, 0, role, role)?;
    }
    for pair in ["pki/lab/nameless", "pki/lab/named", "pki/lab/admin", "server", "root"] {
        assert!(opens(&world, pair, 1, 2379) && !opens(&world, pair, 1, 2380), "{pair}");
    }
    assert!(opens(&world, "peer", 1, 2380));
    for asked in [
        "a --san lab.etcd-peer.localhost",
        "a --san *.ETCD-peer.localhost.",
        "lab.etcd-peer.localhost",
    ] {
        world.run(&format!("certs issue {asked}")).exits(2).says("peer port");
    }

    world.set_setting("peer-cert-allowed-cn", json!("etcd1 (peer),etcd2 (peer)"));
    world.untouched_by(|| world.run("apply").exits(4).says("would lock out etcd3"));
    world.set_setting("peer-cert-allowed-cn", json!("etcd1 (peer),etcd2 (peer),etcd3 (peer)"));
    Writer::during(&world, || Ok(world.apply("")))?;
    assert!(opens(&world, "peer", 1, 2380) && !opens(&world, "pki/lab/nameless", 1, 2380));
    Ok(())
}

#[test]
fn an_open_peer_port_is_reported_without_the_key_and_closed_with_it() -> Result<()> {
    let release = Release::v3_5()?;
    let world = World::foreign(Layout::Kubespray, 3, &release)?;
    import(&world, &release);
    world.apply("--adopt --yes").says("the peer port admits any");
    let fix = |run: Run| {
        let findings = run.json()["findings"].as_array().unwrap().clone();
        findings
            .into_iter()
            .find(|finding| finding["code"] == "peer-port-open")
            .map(|finding| finding["fix"].to_string())
    };
    assert!(fix(world.run("doctor --format json")).unwrap().contains("whoever holds the CA's key"));

    bring_the_ca(&world)?;
    world.run("certs issue nameless --empty-cn").exits(0);
    assert!(opens(&world, "pki/lab/nameless", 0, 2380));
    world.run("plan").exits(0).says("is to admit members only");
    Writer::during(&world, || Ok(world.kill_after_each_step("apply --yes", || {})))?;
    world.assert_healthy();
    assert!((0..3).all(|host| !opens(&world, "pki/lab/nameless", host, 2380)));
    assert_eq!(fix(world.run("doctor --format json")), None);
    Ok(())
}
