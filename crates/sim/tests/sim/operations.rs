//! Everything that can happen in a history. To add to it, write a function and list it here.

use std::sync::LazyLock;

use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::planners::certs::{Revocation, Revoked};
use provision_plan::planners::maintain::Maintain;
use provision_plan::planners::reset::Reset;
use provision_plan::state::{Job, Reboot};
use provision_sim::{Machine, Read};

use crate::run::{APPLY, RECOVER, RESTORE};
use crate::simulation;
use crate::simulation::{DAY, Simulation};

pub const VERSIONS: [&str; 6] = ["3.4.37", "3.5.16", "3.5.32", "3.5.33", "3.6.14", "3.7.1"];

/// Changes the inventory or the world, and says what it did. It is given the earlier inventories.
type Change = fn(&mut Simulation, &[Cluster]) -> String;
type Choice = fn(&mut Simulation) -> Operation;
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
    (2, zones),
];

pub const COMMANDS: &[(usize, Choice)] = &[
    (28, |_| APPLY),
    (1, |_| Operation::Renew),
    (3, |_| Operation::RotateCa { finish: false }),
    (2, |_| Operation::RotateCa { finish: true }),
    (2, |sim| {
        let name = if sim.dice.one_in(2) { someone(sim) } else { "admin".into() };
        Operation::Revoke(Revocation { which: Revoked::Name(name), disconnect: sim.dice.one_in(2) })
    }),
    (2, |_| RESTORE),
    (3, |_| RECOVER),
    (1, |_| Operation::Restart(None)),
    (1, |sim| Operation::Restart(Some(someone(sim)))),
    (1, |_| Operation::Defrag { compact: false }),
    (2, |sim| {
        let members = Vec::from_iter(sim.dice.one_in(3).then(|| someone(sim)));
        maintain(members, *sim.dice.pick(&[Reboot::Never, Reboot::Always]))
    }),
    (2, |sim| Operation::Stop(someone(sim))),
    (1, |sim| Operation::Start(someone(sim))),
    (1, |sim| Operation::Reset(Reset { data_only: sim.dice.one_in(2), ..Reset::default() })),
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

pub fn maintain(members: Vec<String>, reboot: Reboot) -> Operation {
    let job = Job { command: Some("patch".into()), reboot };
    Operation::Maintain(Maintain { job, members, companions: [].into() })
}

fn someone(sim: &mut Simulation) -> String {
    sim.dice.pick(&sim.cluster.members).name.to_string()
}

fn unused_address(sim: &mut Simulation) -> String {
    format!("2001:db8::{}", sim.unique())
}

fn setting(sim: &mut Simulation, _: &[Cluster]) -> String {
    let value = sim.unique().to_string();
    if sim.dice.one_in(3) {
        let name = someone(sim);
        sim.edit(&name, |member| drop(member.settings.insert("snapshot-count".into(), value)));
        return format!("a setting of {name} changes");
    }
    sim.set("snapshot-count", &value);
    "a setting changes".into()
}

fn ports(sim: &mut Simulation, _: &[Cluster]) -> String {
    let etcd = &mut sim.cluster.etcd;
    let (which, port) = match sim.dice.one_in(3) {
        true => ("client", &mut etcd.client_port),
        false => ("peer", &mut etcd.peer_port),
    };
    *port += 100;
    format!("the {which} port becomes {port}")
}

fn version(sim: &mut Simulation, _: &[Cluster]) -> String {
    let now = sim.cluster.etcd.version.to_string();
    let place = VERSIONS.iter().position(|version| *version == now).unwrap();
    let version = sim.dice.pick(&VERSIONS[place.saturating_sub(2)..VERSIONS.len().min(place + 3)]);
    sim.version(version);
    for member in &mut sim.cluster.members {
        member.settings.remove("next-cluster-version-compatible");
    }
    if version.starts_with("3.4") {
        sim.set("next-cluster-version-compatible", "true");
    }
    format!("the version becomes {version}")
}

fn grow(sim: &mut Simulation, _: &[Cluster]) -> String {
    let room = 5usize.saturating_sub(sim.cluster.members.len());
    let added = (0..room.min(1 + sim.dice.below(2))).map(|_| {
        let (name, address) = (format!("m{}", sim.unique()), unused_address(sim));
        sim.add(&name, &address);
        name
    });
    format!("added: {:?}", added.collect::<Vec<_>>())
}

fn shrink(sim: &mut Simulation, _: &[Cluster]) -> String {
    let dropped = (0..(sim.cluster.members.len() - 1).min(1 + sim.dice.below(2))).map(|_| {
        let name = someone(sim);
        sim.remove(&name);
        name
    });
    format!("dropped: {:?}", dropped.collect::<Vec<_>>())
}

fn rehouse(sim: &mut Simulation, name: &str) {
    let address = unused_address(sim).parse().unwrap();
    sim.edit(name, |member| member.address = address);
}

fn replace(sim: &mut Simulation, _: &[Cluster]) -> String {
    let name = someone(sim);
    rehouse(sim, &name);
    format!("{name} gets a new host")
}

fn swap_all(sim: &mut Simulation, _: &[Cluster]) -> String {
    for member in sim.cluster.members.clone() {
        rehouse(sim, member.name.as_str());
    }
    "every member gets a new host".into()
}

fn rename(sim: &mut Simulation, _: &[Cluster]) -> String {
    let (old, new) = (someone(sim), format!("m{}", sim.unique()));
    sim.edit(&old, |member| member.name = new.parse().unwrap());
    format!("{old} is renamed to {new}")
}

fn new_address(sim: &mut Simulation, _: &[Cluster]) -> String {
    let (name, address, keeps) = (someone(sim), unused_address(sim), sim.dice.one_in(2));
    sim.move_to(&name, &address, keeps);
    format!(
        "the host of {name} gets {address}, and {} the old",
        if keeps { "keeps" } else { "loses" }
    )
}

fn data_dir(sim: &mut Simulation, _: &[Cluster]) -> String {
    let (name, dir) = (someone(sim), *sim.dice.pick(&["/var/lib/etcd", "/srv/etcd", "/mnt/etcd"]));
    let wal = sim.dice.one_in(3).then_some("/mnt/wal");
    sim.edit(&name, |member| {
        (member.data_dir, member.wal_dir) =
            (dir.parse().unwrap(), wal.map(|dir| dir.parse().unwrap()));
    });
    format!("{name} keeps its data in {dir} and its WAL in {wal:?}")
}

fn tls_on(sim: &mut Simulation, _: &[Cluster]) -> String {
    let tls = &mut sim.cluster.tls;
    (tls.enabled, tls.allow_plain_clients) = (true, sim.dice.one_in(3));
    format!("TLS is on, with allow_plain_clients {}", tls.allow_plain_clients)
}

fn own_ca(sim: &mut Simulation, _: &[Cluster]) -> String {
    let trusts = sim.dice.one_in(2);
    sim.own_ca(trusts);
    format!(
        "tls.ca names a new CA, {} the old under tls.trust",
        if trusts { "with" } else { "without" }
    )
}

fn playbook(sim: &mut Simulation, _: &[Cluster]) -> String {
    let chosen = simulation::playbooks().iter().filter(|_| sim.dice.one_in(2));
    sim.cluster.playbooks = chosen.cloned().collect();
    let names = sim.cluster.playbooks.iter().flat_map(|playbook| playbook.file.file_name());
    format!("the playbooks are {:?}", names.collect::<Vec<_>>())
}

fn take_back(sim: &mut Simulation, earlier: &[Cluster]) -> String {
    let Some(previous) = earlier.iter().rev().find(|cluster| **cluster != sim.cluster) else {
        return "there is no edit to take back".into();
    };
    sim.cluster = previous.clone();
    sim.world.provide_hosts(&sim.cluster);
    "the last edit is taken back".into()
}

fn accident(sim: &mut Simulation, _: &[Cluster]) -> String {
    let (name, (what, happening)) = (someone(sim), *sim.dice.pick(ACCIDENTS));
    sim.on(&name, happening);
    format!("{name} {what}")
}

fn accident_everywhere(sim: &mut Simulation, _: &[Cluster]) -> String {
    let (what, happening) = *sim.dice.pick(ACCIDENTS);
    sim.world.machines.iter_mut().for_each(happening);
    sim.world.settle();
    format!("every host {what}")
}

fn authentication(sim: &mut Simulation, _: &[Cluster]) -> String {
    static DECLARED: LazyLock<Cluster> = LazyLock::new(|| {
        let auth = "auth: {roles: {app: [{prefix: /app/, access: readwrite}]}, users: {app: {roles: [app]}}}";
        simulation::parse(&[include_str!("fixtures/cluster.yaml"), auth].concat())
    });
    let declares = sim.cluster.tls.enabled && sim.cluster.auth.is_none();
    sim.cluster.auth = DECLARED.auth.clone().filter(|_| declares);
    format!("authentication is declared: {declares}")
}

pub fn repair(sim: &mut Simulation, _: &[Cluster]) -> String {
    sim.world.machines.iter_mut().for_each(simulation::mend);
    sim.world.settle();
    "power, network and disks are back everywhere".into()
}

fn zones(sim: &mut Simulation, _: &[Cluster]) -> String {
    let mut zone = || sim.dice.pick(&["a", "b", "c"]).parse().unwrap();
    sim.cluster.members.iter_mut().for_each(|member| member.zone = Some(zone()));
    sim.cluster.preferred_leaders = vec![zone(), zone()];
    "the members get zones, of which some are to lead".into()
}

fn age(sim: &mut Simulation, _: &[Cluster]) -> String {
    let days = *sim.dice.pick(&[600, 800]);
    sim.world.now += days * DAY;
    sim.world.settle();
    format!("{days} days pass")
}
