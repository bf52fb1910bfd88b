//! A world, the inventory for it, and what can happen to its hosts.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use provision_inventory::{Access, Cluster, Playbook};
use provision_plan::state::{
    Authority, ClusterId, DamageKind, EtcdMember, MemberId, Overrides, Record, RunInputs,
    is_peer_name,
};
use provision_sim::{Disk, Machine, World};

use crate::dice::Dice;
use crate::flaws::Flaw;
use crate::run::{APPLY, Ending, Mishap};

pub const DAY: i64 = 24 * 60 * 60;

/// One member, and every playbook that an edit may pick.
static STARTER: LazyLock<Cluster> = LazyLock::new(|| {
    parse(
        &[include_str!("fixtures/cluster.yaml"), "playbooks: [dropin.yaml, tuning.yaml]"].concat(),
    )
});

/// Reads an inventory as if it were among the fixtures.
pub fn parse(text: &str) -> Cluster {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sim/fixtures/cluster.yaml");
    provision_inventory::parse(text, &path, Access::Anywhere).unwrap()
}

#[derive(Clone)]
pub struct Simulation {
    pub world: World,
    pub cluster: Cluster,
    pub overrides: Overrides,
    pub dice: Dice,
    /// Clusters that the operator has asked to have removed.
    pub abandoned: BTreeSet<ClusterId>,
    pub flaw: Option<Flaw>,
    /// What has happened, if somebody wants to know.
    pub story: Option<Vec<String>>,
    /// How many steps have been started.
    pub steps: usize,
    /// The last number that `unique` gave out.
    pub serial: u32,
}

pub fn playbooks() -> &'static [Playbook] {
    &STARTER.playbooks
}

impl Simulation {
    /// Empty hosts for the members `m1` at 192.0.2.1, `m2` at 192.0.2.2, and so on.
    pub fn empty(members: usize, seed: u64) -> Self {
        let mut sim = Self {
            world: World { now: 20_000 * DAY, ..World::default() },
            cluster: Cluster { playbooks: Vec::new(), ..STARTER.clone() },
            overrides: Overrides::default(),
            dice: Dice::new(seed),
            abandoned: BTreeSet::new(),
            flaw: None,
            story: None,
            steps: 0,
            serial: 100,
        };
        for n in 2..=members {
            sim.add(&format!("m{n}"), &format!("192.0.2.{n}"));
        }
        sim.world.provide_hosts(&sim.cluster);
        sim
    }

    /// The same, after a first `apply`.
    pub fn built(members: usize) -> Self {
        let mut sim = Self::empty(members, 0);
        assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
        sim
    }

    /// A first `apply` as the last release made it: any certificate opens the peer port, and
    /// nothing lists them.
    pub fn build_unrestricted(&mut self) {
        self.overrides.keep_peer_port_open = true;
        assert_eq!(self.run(&APPLY, Mishap::None), Ok(Ending::Done));
        self.overrides.keep_peer_port_open = false;
        for installation in
            self.world.machines.iter_mut().map(|machine| &mut machine.disk.installation)
        {
            (installation.ledger, installation.revoked) = Default::default();
            for leaf in installation.credentials.iter_mut().flat_map(|all| &mut all.peer) {
                leaf.sans.retain(|name| !is_peer_name(name));
            }
        }
    }

    pub fn tell(&mut self, line: impl FnOnce() -> String) {
        if let Some(story) = &mut self.story {
            story.push(line());
        }
    }

    /// A number that this simulation has not given out before.
    pub fn unique(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub fn authority(&mut self) -> Authority {
        let fingerprint = format!("ca{}", self.unique());
        let (pem, not_after) = (format!("<{fingerprint}>\n"), self.world.now + 7300 * DAY);
        Authority { fingerprint, not_after, pem }
    }

    pub fn run_inputs(&mut self) -> RunInputs {
        let ca = self.authority();
        RunInputs {
            now: self.world.now,
            token: format!("for-{}", ca.fingerprint),
            ca,
            ephemeral: false,
        }
    }

    /// Does something to a member's host, and lets the consequences follow.
    pub fn on(&mut self, member: &str, happening: impl FnOnce(&mut Machine)) {
        let node = self.world.locate(&self.cluster.member(member).unwrap().address).unwrap();
        happening(&mut self.world.machines[node]);
        self.world.settle();
    }

    pub fn give_up(&mut self, member: &str) {
        self.overrides.give_up.insert(member.to_owned());
    }
}

pub fn power_off(machine: &mut Machine) {
    machine.powered = false;
}

pub fn cut_off(machine: &mut Machine) {
    machine.connected = false;
}

pub fn wipe(machine: &mut Machine) {
    machine.disk.logs.clear();
}

pub fn empty_the_record(machine: &mut Machine) {
    let installation = &mut machine.disk.installation;
    installation.record_is_damaged |= installation.record.take().is_some();
}

pub fn delete_the_record(machine: &mut Machine) {
    let installation = &mut machine.disk.installation;
    (installation.record, installation.record_is_damaged) = (None, false);
}

/// It names another cluster, and is newer than any.
pub fn falsify_the_record(machine: &mut Machine) {
    if let Some(Record { cluster_id: Some(id), serial, .. }) = &mut machine.disk.installation.record
    {
        (id.0, *serial) = (id.0.wrapping_add(1), *serial + 1000);
    }
}

pub fn reinstall(machine: &mut Machine) {
    machine.disk = Disk::default();
    machine.boot();
}

pub fn mend(machine: &mut Machine) {
    (machine.reachable, machine.connected) = (true, true);
    (machine.silent, machine.failing_read) = (false, None);
    if !machine.powered {
        machine.boot();
    }
}

pub fn damage(machine: &mut Machine, kind: DamageKind) {
    machine.disk.logs.values_mut().for_each(|log| log.damage = Some(kind));
}

pub fn lose_writes(machine: &mut Machine) {
    let amount =
        1 + u64::from(machine.addresses.first().unwrap().to_string().bytes().last().unwrap() % 8);
    machine.disk.logs.values_mut().for_each(|log| log.lost_writes = amount);
}

/// Somebody runs `etcdctl member add`, and nothing ever listens at that URL.
pub fn add_a_stranger(sim: &mut Simulation) {
    let (id, peer_url) = (MemberId(sim.unique().into()), "https://198.51.100.9:2380".parse().ok());
    for etcd in sim.world.clusters.values_mut().filter(|etcd| etcd.leader.is_some()) {
        etcd.members.push(EtcdMember {
            id,
            name: String::new(),
            peer_url: peer_url.clone(),
            started: false,
            learner: false,
        });
        etcd.members.sort_by_key(|member| member.id);
    }
    sim.world.settle();
}
