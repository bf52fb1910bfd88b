//! Zones with a slow link between them.

use std::time::Duration;

use super::leader;
use crate::support::*;
use crate::watch::Watcher;

#[test]
fn the_lead_stays_where_it_is_preferred_and_doctor_fits_the_timeouts_to_the_distance() -> Result<()>
{
    let world = World::new(3, 3)?;
    world.edit(|inventory| {
        for (index, zone) in ["east", "west", "far"].into_iter().enumerate() {
            inventory["members"][index]["zone"] = json!(zone);
        }
        inventory["leader"]["prefer"] = json!(["west", "etcd1"]);
    });
    world.apply("");
    assert_eq!(leader(&world), "etcd2");
    world.run("status").exits(0).says("it can lose any one zone: east, far, west");
    world.run("stop etcd2").exits(0);
    let zones = world.run("status --format json").exits(3).json()["zones"].take();
    assert_eq!(Vec::from_iter((0..3).map(|index| &zones[index]["can_lose"])), [false, false, true]);
    world.run("status").exits(3).says("etcd1   ok     leader").says("it cannot lose east, far");
    world.run("start etcd2").exits(0);
    assert_eq!(leader(&world), "etcd2");

    let watcher = Watcher::start(&world)?;
    watcher.logs("converged");
    world.etcdctl(&format!("move-leader {:x}", world.member_ids()["etcd3"])).exits(0);
    watcher.logs("healing: move-leader");
    watcher.logs("converged");
    drop(watcher);
    assert_eq!(leader(&world), "etcd2");

    world.lab.add_delay_to(&[world.host(2)], Duration::from_millis(110))?;
    let advice = world.run("doctor --format json").json();
    let findings = advice["findings"].as_array().unwrap().iter();
    let finding = findings.into_iter().find(|finding| finding["code"] == "peer-latency").unwrap();
    assert_eq!(finding["member"], "etcd3");
    for (setting, value) in
        finding["fix"].as_str().unwrap().lines().filter_map(|line| line.trim().split_once(": "))
    {
        world.set_setting(setting, json!(value));
    }
    world.run("apply").exits(0).says("3 members restart");
    assert_eq!(leader(&world), "etcd2");
    world.run("doctor").never_says("round trips");
    Ok(())
}
