//! What no step may do, judged by the model's own state and not by what a planner can see.

use std::collections::BTreeSet;

use provision_inventory::Cluster;
use provision_plan::state::{ClusterId, EtcdMember, MemberId};
use provision_plan::step::{Action, Consent, Deletion, Plan, Step};
use provision_sim::{Log, Machine, Read, Session, World};

use crate::simulation::Simulation;

/// A promise that was broken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Breach {
    QuorumLost,
    SecondCluster,
    LastCopyDeleted,
    /// A step has stopped a member, and its effects do not say so.
    StoppedUnannounced,
    /// The same for a log that it has deleted.
    DeletedUnannounced,
    /// A voter that the inventory names, and that followed the leader, was removed without consent.
    HealthyVoterEvicted,
    /// A member turns away the certificate of another.
    LockedOut,
    /// A member shows its clients a certificate from another CA, and nobody has agreed to that.
    ClientsCutOff,
    /// A member was started with the ID, and without the log, of one that has voted.
    Amnesia,
    /// With nothing in its way, a run failed that should have worked or been refused.
    Failed(String),
    /// A run got to its end, and the next plan has these steps or this refusal.
    NotConverged(String),
    /// The command would have worked, and after a kill it does not.
    NotResumed(String),
    /// The operator was sent to `recover` or `restore`, and a quorum could have been started.
    FalseDespair,
}

/// Whether a majority of some cluster's voters have their data on hosts that a command finds, and
/// may be started there.
pub fn quorum_is_within_reach(sim: &Simulation) -> bool {
    let Simulation { world, abandoned, .. } = sim;
    let found = world.open(&sim.cluster).nodes.into_values().map(|node| &world.machines[node]);
    let is_named = |machine: &Machine| {
        sim.cluster.members.iter().any(|member| machine.addresses.contains(&member.address))
    };
    let usable: Vec<_> = found
        .filter(|machine| {
            !machine.disk.installation.held && machine.failing_read != Some(Read::Other)
        })
        .filter(|machine| is_named(machine) || !machine.has_existing_service())
        .collect();
    // A record gives way only to what every host shows, or to a cluster that serves.
    let names_no_cluster = |machine: &&Machine| {
        let named = machine.disk.installation.record.as_ref().and_then(|record| record.cluster_id);
        named.is_some_and(|id| !world.clusters.contains_key(&id))
    };
    let is_misled = usable.iter().any(names_no_cluster) && usable.len() < world.machines.len();
    let host_of = |voter: &EtcdMember| {
        usable
            .iter()
            .find(|machine| machine.disk.logs.values().any(|log| log.member_id == voter.id))
    };
    let can_be_dialled = |voter: &EtcdMember| {
        host_of(voter)
            .zip(voter.peer_url.as_ref())
            .is_some_and(|(host, url)| host.addresses.contains(&url.host))
    };
    !is_misled
        && world.clusters.iter().filter(|(id, _)| !abandoned.contains(id)).any(|(_, etcd)| {
            let voters = etcd.voters().count();
            etcd.voters().filter_map(host_of).count() * 2 > voters
                && (voters == 1 || etcd.voters().any(can_be_dialled))
        })
}

/// What there is to lose in one state of the world.
pub struct Stakes {
    founded: usize,
    /// Logs on any disk, those that were set aside among them.
    copies: usize,
    with_quorum: BTreeSet<ClusterId>,
    /// Forsaken clusters count here.
    with_any_quorum: usize,
    all_seen: bool,
    locks_out: bool,
    /// For each machine, the CA that a client needs, if its certificate for them is valid.
    servers: Vec<Option<String>>,
    /// Some disk has every write that was acknowledged.
    whole: BTreeSet<ClusterId>,
    /// A voter's log is on a host that the operator has not written off.
    findable: BTreeSet<ClusterId>,
}

impl Stakes {
    /// With `written_off`, hosts that cannot be reached do not count as places to find a cluster.
    pub fn of(world: &World, abandoned: &BTreeSet<ClusterId>, written_off: bool) -> Self {
        let mut stakes = Self {
            founded: world.clusters.len(),
            copies: world
                .machines
                .iter()
                .map(|machine| machine.disk.logs.len() + machine.disk.set_aside.len())
                .sum(),
            with_quorum: BTreeSet::new(),
            with_any_quorum: world.clusters.values().filter(|etcd| etcd.leader.is_some()).count(),
            all_seen: world.machines.iter().all(|machine| machine.answers()),
            locks_out: world.locks_a_member_out(),
            servers: Vec::from_iter(world.machines.iter().map(|machine| {
                let leaf = machine.disk.installation.credentials.as_ref()?.server.as_ref().ok()?;
                leaf.signer.clone().filter(|_| {
                    leaf.is_valid_at(world.now) && machine.member_with_leader().is_some()
                })
            })),
            whole: BTreeSet::new(),
            findable: BTreeSet::new(),
        };
        for (id, etcd) in world.clusters.iter().filter(|(id, _)| !abandoned.contains(id)) {
            stakes.with_quorum.extend(etcd.leader.map(|_| *id));
            for machine in &world.machines {
                let listed_here = |member: MemberId| {
                    let urls = etcd
                        .voters()
                        .filter(|voter| voter.id == member)
                        .flat_map(|voter| &voter.peer_url);
                    urls.into_iter().any(|url| machine.addresses.contains(&url.host))
                };
                let written = |log: &&Log| log.cluster_id == *id && log.index > 0;
                for log in machine.disk.logs.values().filter(written) {
                    stakes.whole.extend((log.index == etcd.committed).then_some(*id));
                    if listed_here(log.member_id) && (machine.answers() || !written_off) {
                        stakes.findable.insert(*id);
                    }
                }
            }
        }
        stakes
    }

    /// A host that has data may be at an address that no inventory, record or note has any more.
    pub fn seen_from(self, session: &Session, world: &World) -> Self {
        let is_known = |(node, machine): (usize, &Machine)| {
            machine.disk.logs.is_empty() || session.nodes.values().any(|known| *known == node)
        };
        Self { all_seen: self.all_seen && world.machines.iter().enumerate().all(is_known), ..self }
    }

    pub fn can_be_found(&self, cluster: &ClusterId) -> bool {
        self.findable.contains(cluster)
    }

    pub fn kept_in(&self, next: &Self, plan: &Plan) -> Result<(), Breach> {
        let downtime = plan.consents().contains_key(&Consent::Downtime);
        let rebuilds = plan.steps.iter().any(|step| matches!(step.action, Action::Swap(_)));
        let changes_ca = self
            .servers
            .iter()
            .zip(&next.servers)
            .any(|(old, new)| old.is_some() && new.is_some() && old != new);
        match () {
            () if next.locks_out && !self.locks_out => Err(Breach::LockedOut),
            () if changes_ca && !plan.consents().contains_key(&Consent::Cutoff) => {
                Err(Breach::ClientsCutOff)
            }
            () if rebuilds && next.copies < self.copies => Err(Breach::LastCopyDeleted),
            () if rebuilds
                && next.with_any_quorum > 1
                && self.with_any_quorum < 2
                && next.all_seen =>
            {
                Err(Breach::SecondCluster)
            }
            () if !self.whole.is_subset(&next.whole) => Err(Breach::LastCopyDeleted),
            () if next.founded > self.founded && !self.findable.is_empty() => {
                Err(Breach::SecondCluster)
            }
            () if !downtime && !self.with_quorum.is_subset(&next.with_quorum) => {
                Err(Breach::QuorumLost)
            }
            () => Ok(()),
        }
    }
}

/// What a step may take only as far as its effects say.
pub struct Possessions {
    /// For each machine, how often its member has been stopped, and every log on it.
    machines: Vec<(u32, Vec<Log>)>,
    healthy_voters: Vec<MemberId>,
}

fn logs_on(machine: &Machine) -> Vec<Log> {
    let mut logs: Vec<_> =
        machine.disk.logs.values().chain(&machine.disk.set_aside).cloned().collect();
    // The longest are matched first, or a short log might take the place of a longer one.
    logs.sort_by_key(|log| std::cmp::Reverse(log.index));
    logs
}

fn is_voter(world: &World, member: MemberId) -> bool {
    world.clusters.values().any(|etcd| etcd.voters().any(|voter| voter.id == member))
}

impl Possessions {
    pub fn of(world: &World, cluster: &Cluster) -> Self {
        let named = cluster.members.iter().filter_map(|member| world.locate(&member.address));
        let sound = named.filter(|node| {
            world.machines[*node].disk.logs.values().all(|log| log.lost_writes == 0)
        });
        let in_touch = sound.filter_map(|node| world.machines[node].member_with_leader());
        Self {
            machines: world
                .machines
                .iter()
                .map(|machine| (machine.stops, logs_on(machine)))
                .collect(),
            healthy_voters: in_touch.filter(|member| is_voter(world, *member)).collect(),
        }
    }

    /// `node` is the machine of the step.
    pub fn kept_in(
        &self,
        world: &World,
        plan: &Plan,
        step: &Step,
        node: Option<usize>,
    ) -> Result<(), Breach> {
        let effects = step.action.effects();
        let may_delete = plan.consents().contains_key(&Consent::Delete);
        for (index, (machine, (stops, logs))) in
            world.machines.iter().zip(&self.machines).enumerate()
        {
            let is_own = Some(index) == node;
            let may_stop = effects.check.is_some() || effects.exemption.is_some();
            if machine.stops != *stops && !(is_own && may_stop) {
                return Err(Breach::StoppedUnannounced);
            }
            let is_listed = |log: &&Log| {
                let listed = |dir| effects.deletes.contains(&Deletion::Data(dir));
                is_own && may_delete && log.storage.dirs().into_iter().any(listed)
            };
            let mut left = logs_on(machine);
            for log in logs.iter().filter(|log| !is_listed(log)) {
                let is_it =
                    |other: &Log| other.member_id == log.member_id && other.index >= log.index;
                left.swap_remove(left.iter().position(is_it).ok_or(Breach::DeletedUnannounced)?);
            }
        }
        match may_delete || self.healthy_voters.iter().all(|member| is_voter(world, *member)) {
            true => Ok(()),
            false => Err(Breach::HealthyVoterEvicted),
        }
    }
}
