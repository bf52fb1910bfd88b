//! Everything that can happen in a history. To add to it, write a function and list it here.

use std::sync::LazyLock;

use provision_inventory::Cluster;
use provision_plan::planners::operation::Operation;
use provision_plan::planners::reset::Reset;
use provision_sim::{Machine, Read};

use crate::run::{APPLY, RECOVER, RESTORE};
use crate::simulation;
use crate::simulation::{DAY, Scene};

pub const VERSIONS: [&str; 6] = ["3.4.37", "3.5.16", "3.5.32", "3.5.33", "3.6.14", "3.7.1"];

/// Changes the inventory or the world, and says what it did. It is given the earlier inventories.
type Change = fn(&mut Scene, &[Cluster]) -> String;
type Choice = fn(&mut Scene) -> Operation;
type Accident = (&'static str, fn(&mut Machine));

/// Each with its weight.
pub const CHANGES: &[(usize, Change)] = &[
    (4, setting),
    (2, ports),
    (6, version),
    (5, grow),
    (4, shrink),
    (2, replace),
    (1, swap_all),
    (2, rename),
    (3, new_address),
    (2, data_dir),
    (3, tls_on),
    (1, own_ca),
    (2, playbook),
    (4, take_back),
    (2, authentication),
    (15, accident),
    (1, accident_everywhere),
    (3, repair),
    (1, age),
];

pub const COMMANDS: &[(usize, Choice)] = &[
    (28, |_| APPLY),
    (1, |_| Operation::Renew),
    (3, |_| Operation::RotateCa { finish: false }),
    (2, |_| Operation::RotateCa { finish: true }),
    (2, |_| RESTORE),
    (3, |_| RECOVER),
    (1, |_| Operation::Restart(None)),
    (1, |scene| Operation::Restart(Some(someone(scene)))),
    (2, |scene| Operation::Stop(someone(scene))),
    (1, |scene| Operation::Start(someone(scene))),
    (1, |scene| Operation::Reset(Reset { data_only: scene.dice.one_in(2), ..Reset::default() })),
];

pub const ACCIDENTS: &[Accident] = &[
    ("loses power", simulation::power_off),
    ("is cut off from its peers", simulation::cut_off),
    ("loses its data", simulation::wipe),
    ("has its etcd stopped by hand", Machine::stop),
    ("stops answering our calls", |machine| machine.silent = true),
    ("is reinstalled", simulation::reinstall),
    ("stops answering SSH", |machine| machine.reachable = false),
    ("fails to read its log", |machine| machine.failing_read = Some(Read::Log)),
    ("fails to read some other fact", |machine| machine.failing_read = Some(Read::Other)),
    ("has its record emptied", simulation::empty_the_record),
    ("has its record deleted", simulation::delete_the_record),
    ("has its record name another cluster", simulation::falsify_the_record),
];

/// The accidents that a run can sit through, or that end it.
pub const IN_MID_RUN: std::ops::Range<usize> = 0..5;

fn someone(scene: &mut Scene) -> String {
    scene.dice.pick(&scene.cluster.members).name.to_string()
}

fn unused_address(scene: &mut Scene) -> String {
    format!("2001:db8::{}", scene.unique())
}

fn setting(scene: &mut Scene, _: &[Cluster]) -> String {
    let value = scene.unique().to_string();
    if scene.dice.one_in(3) {
        let name = someone(scene);
        scene.edit(&name, |member| drop(member.settings.insert("snapshot-count".into(), value)));
        return format!("a setting of {name} changes");
    }
    scene.set("snapshot-count", &value);
    "a setting changes".into()
}

fn ports(scene: &mut Scene, _: &[Cluster]) -> String {
    let etcd = &mut scene.cluster.etcd;
    let (which, port) = match scene.dice.one_in(3) {
        true => ("client", &mut etcd.client_port),
        false => ("peer", &mut etcd.peer_port),
    };
    *port += 100;
    format!("the {which} port becomes {port}")
}

fn version(scene: &mut Scene, _: &[Cluster]) -> String {
    let now = scene.cluster.etcd.version.to_string();
    let place = VERSIONS.iter().position(|version| *version == now).unwrap();
    let version =
        scene.dice.pick(&VERSIONS[place.saturating_sub(2)..VERSIONS.len().min(place + 3)]);
    scene.version(version);
    for member in &mut scene.cluster.members {
        member.settings.remove("next-cluster-version-compatible");
    }
    if version.starts_with("3.4") {
        scene.set("next-cluster-version-compatible", "true");
    }
    format!("the version becomes {version}")
}

fn grow(scene: &mut Scene, _: &[Cluster]) -> String {
    let room = 5usize.saturating_sub(scene.cluster.members.len());
    let added = (0..room.min(1 + scene.dice.below(2))).map(|_| {
        let (name, address) = (format!("m{}", scene.unique()), unused_address(scene));
        scene.add(&name, &address);
        name
    });
    format!("added: {:?}", added.collect::<Vec<_>>())
}

fn shrink(scene: &mut Scene, _: &[Cluster]) -> String {
    let dropped = (0..(scene.cluster.members.len() - 1).min(1 + scene.dice.below(2))).map(|_| {
        let name = someone(scene);
        scene.remove(&name);
        name
    });
    format!("dropped: {:?}", dropped.collect::<Vec<_>>())
}

fn rehouse(scene: &mut Scene, name: &str) {
    let address = unused_address(scene).parse().unwrap();
    scene.edit(name, |member| member.address = address);
}

fn replace(scene: &mut Scene, _: &[Cluster]) -> String {
    let name = someone(scene);
    rehouse(scene, &name);
    format!("{name} gets a new host")
}

fn swap_all(scene: &mut Scene, _: &[Cluster]) -> String {
    for member in scene.cluster.members.clone() {
        rehouse(scene, member.name.as_str());
    }
    "every member gets a new host".into()
}

fn rename(scene: &mut Scene, _: &[Cluster]) -> String {
    let (old, new) = (someone(scene), format!("m{}", scene.unique()));
    scene.edit(&old, |member| member.name = new.parse().unwrap());
    format!("{old} is renamed to {new}")
}

fn new_address(scene: &mut Scene, _: &[Cluster]) -> String {
    let (name, address, keeps) = (someone(scene), unused_address(scene), scene.dice.one_in(2));
    scene.move_to(&name, &address, keeps);
    format!(
        "the host of {name} gets {address}, and {} the old",
        if keeps { "keeps" } else { "loses" }
    )
}

fn data_dir(scene: &mut Scene, _: &[Cluster]) -> String {
    let (name, dir) =
        (someone(scene), *scene.dice.pick(&["/var/lib/etcd", "/srv/etcd", "/mnt/etcd"]));
    let wal = scene.dice.one_in(3).then_some("/mnt/wal");
    scene.edit(&name, |member| {
        (member.data_dir, member.wal_dir) =
            (dir.parse().unwrap(), wal.map(|it| it.parse().unwrap()));
    });
    format!("{name} keeps its data in {dir} and its WAL in {wal:?}")
}

fn tls_on(scene: &mut Scene, _: &[Cluster]) -> String {
    let tls = &mut scene.cluster.tls;
    (tls.enabled, tls.allow_plain_clients) = (true, scene.dice.one_in(3));
    format!("TLS is on, with allow_plain_clients {}", tls.allow_plain_clients)
}

fn own_ca(scene: &mut Scene, _: &[Cluster]) -> String {
    let trusts = scene.dice.one_in(2);
    scene.own_ca(trusts);
    format!(
        "tls.ca names a new CA, {} the old under tls.trust",
        if trusts { "with" } else { "without" }
    )
}

fn playbook(scene: &mut Scene, _: &[Cluster]) -> String {
    let chosen = simulation::playbooks().iter().filter(|_| scene.dice.one_in(2));
    scene.cluster.playbooks = chosen.cloned().collect();
    let names = scene.cluster.playbooks.iter().flat_map(|playbook| playbook.file.file_name());
    format!("the playbooks are {:?}", names.collect::<Vec<_>>())
}

fn take_back(scene: &mut Scene, earlier: &[Cluster]) -> String {
    let Some(previous) = earlier.iter().rev().find(|it| **it != scene.cluster) else {
        return "there is no edit to take back".into();
    };
    scene.cluster = previous.clone();
    scene.world.provide_hosts(&scene.cluster);
    "the last edit is taken back".into()
}

fn accident(scene: &mut Scene, _: &[Cluster]) -> String {
    let (name, (what, happening)) = (someone(scene), *scene.dice.pick(ACCIDENTS));
    scene.on(&name, happening);
    format!("{name} {what}")
}

fn accident_everywhere(scene: &mut Scene, _: &[Cluster]) -> String {
    let (what, happening) = *scene.dice.pick(ACCIDENTS);
    scene.world.machines.iter_mut().for_each(happening);
    scene.world.settle();
    format!("every host {what}")
}

fn authentication(scene: &mut Scene, _: &[Cluster]) -> String {
    static DECLARED: LazyLock<Cluster> = LazyLock::new(|| {
        let auth = "auth: {roles: {app: [{prefix: /app/, access: readwrite}]}, users: {app: {roles: [app]}}}";
        simulation::parse(&[include_str!("fixtures/cluster.yaml"), auth].concat())
    });
    let declares = scene.cluster.tls.enabled && scene.cluster.auth.is_none();
    scene.cluster.auth = DECLARED.auth.clone().filter(|_| declares);
    format!("authentication is declared: {declares}")
}

pub fn repair(scene: &mut Scene, _: &[Cluster]) -> String {
    scene.world.machines.iter_mut().for_each(simulation::mend);
    scene.world.settle();
    "power, network and disks are back everywhere".into()
}

fn age(scene: &mut Scene, _: &[Cluster]) -> String {
    let days = *scene.dice.pick(&[600, 800]);
    scene.world.now += days * DAY;
    scene.world.settle();
    format!("{days} days pass")
}
