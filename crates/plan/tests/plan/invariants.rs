//! What no step may do, judged by the model's own state and not by what a planner can see.

use std::collections::BTreeSet;

use provision_plan::action::Action;
use provision_plan::ids::{ClusterId, MemberId};
use provision_plan::model::{Log, World};
use provision_plan::step::{Consent, Plan};

use crate::scene::Scene;

/// A promise that was broken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Breach {
    QuorumLost,
    SecondCluster,
    LastCopyDeleted,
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
pub fn quorum_is_within_reach(scene: &Scene) -> bool {
    let Scene { world, forsaken, .. } = scene;
    let found = world.open(&scene.cluster).nodes.into_values().map(|node| &world.machines[node]);
    let usable = found.filter(|machine| !machine.disk.installation.held);
    let logs: Vec<&Log> = usable.flat_map(|machine| machine.disk.logs.values()).collect();
    world.clusters.iter().filter(|(id, _)| !forsaken.contains(id)).any(|(_, etcd)| {
        let present = etcd.voters().filter(|it| logs.iter().any(|log| log.member_id == it.id));
        present.count() * 2 > etcd.voters().count()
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
    all_in_sight: bool,
    /// Some disk has every write that was acknowledged.
    whole: BTreeSet<ClusterId>,
    /// A voter's log is on a host that the operator has not written off.
    findable: BTreeSet<ClusterId>,
}

impl Stakes {
    /// With `written_off`, hosts that cannot be reached do not count as places to find a cluster.
    pub fn of(world: &World, forsaken: &BTreeSet<ClusterId>, written_off: bool) -> Self {
        let mut stakes = Self {
            founded: world.clusters.len(),
            copies: world
                .machines
                .iter()
                .map(|it| it.disk.logs.len() + it.disk.set_aside.len())
                .sum(),
            with_quorum: BTreeSet::new(),
            with_any_quorum: world.clusters.values().filter(|etcd| etcd.leader.is_some()).count(),
            all_in_sight: world.machines.iter().all(|it| it.answers()),
            whole: BTreeSet::new(),
            findable: BTreeSet::new(),
        };
        for (id, etcd) in world.clusters.iter().filter(|(id, _)| !forsaken.contains(id)) {
            stakes.with_quorum.extend(etcd.leader.map(|_| *id));
            for machine in &world.machines {
                let listed_here = |member: MemberId| {
                    let urls =
                        etcd.voters().filter(|it| it.id == member).flat_map(|it| &it.peer_url);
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

    pub fn can_be_found(&self, cluster: &ClusterId) -> bool {
        self.findable.contains(cluster)
    }

    pub fn kept_in(&self, next: &Self, plan: &Plan) -> Result<(), Breach> {
        let downtime = plan.consents().contains_key(&Consent::Downtime);
        let rebuilds = plan.steps.iter().any(|step| matches!(step.action, Action::Swap(_)));
        match () {
            () if rebuilds && next.copies < self.copies => Err(Breach::LastCopyDeleted),
            () if rebuilds
                && next.with_any_quorum > 1
                && self.with_any_quorum < 2
                && next.all_in_sight =>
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
