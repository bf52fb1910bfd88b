//! What etcd and systemd do by themselves: start, exit, elect, replicate and agree on a version.

use std::collections::BTreeSet;

use provision_plan::state::{Alarm, ClusterId, EtcdMember, MemberId};
use provision_plan::step::majority;
use provision_spec::Line;

use crate::World;
use crate::machine::{Machine, Running, Staged};

/// What a cluster has agreed on.
#[derive(Debug, Clone)]
pub struct Etcd {
    /// Sorted by ID.
    pub members: Vec<EtcdMember>,
    /// There is one exactly when there is a quorum.
    pub leader: Option<MemberId>,
    /// The last entry that was acknowledged. Somebody writes whenever there is a quorum.
    pub committed: u64,
    /// The cluster version.
    pub line: Line,
    /// The target of a downgrade job.
    pub downgrade: Option<Line>,
    pub db_size: u64,
    pub alarms: BTreeSet<Alarm>,
    pub access: provision_plan::state::AccessState,
}

impl Etcd {
    pub fn voters(&self) -> impl Iterator<Item = &EtcdMember> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub(crate) fn member(&self, id: MemberId) -> Option<&EtcdMember> {
        self.members.iter().find(|member| member.id == id)
    }

    /// A binary runs at the cluster version or one above it, and below only by 3.4's flag.
    pub(crate) fn suits(&self, staged: &Staged) -> bool {
        let (own, agreed) = (staged.version.minor, self.line.minor);
        let by_flag = staged.flags.get("next-cluster-version-compatible") == Some("true");
        own == agreed || own == agreed + 1 || (by_flag && own + 1 == agreed)
    }
}

impl World {
    /// Lets everything happen that follows from a change to a machine or a cluster.
    pub fn settle(&mut self) {
        for machine in &mut self.machines {
            let viable = |staged: &Staged, machine: &Machine| {
                let log = machine.disk.logs.get(&staged.storage.wal)?;
                let etcd = self.clusters.get(&log.cluster_id)?;
                let misreads = staged.version.minor_line() >= Line::V3_6
                    && log.stale.iter().any(|id| etcd.member(*id).is_some());
                // A member that was removed exits as soon as it hears of that.
                (machine.powered
                    && etcd.member(log.member_id).is_some()
                    && etcd.suits(staged)
                    && !misreads
                    && log.damage.is_none())
                .then_some((log.member_id, log.cluster_id))
            };
            if machine
                .process
                .as_ref()
                .is_some_and(|process| viable(&process.read, machine).is_none())
            {
                machine.process = None;
            }
            let idle = machine.supervised && machine.process.is_none();
            let Some(read) = idle.then(|| machine.launchable().cloned()).flatten() else {
                continue;
            };
            if let Some((member_id, cluster_id)) = viable(&read, machine) {
                let (ready, in_touch) = (false, false);
                machine.process = Some(Running { read, member_id, cluster_id, ready, in_touch });
                machine.starts += 1;
            }
        }
        for id in self.clusters.keys().copied().collect::<Vec<_>>() {
            let (leader, followers) = self.elect(id).unzip();
            self.replicate(id, leader, &followers.unwrap_or_default());
        }
    }

    /// Early releases of 3.5 leave a promotion out of their database.
    pub(crate) fn miss_promotion(&mut self, promoted: MemberId) {
        let misses = |process: &&Running| {
            (Line::V3_5.patch(1)..=Line::V3_5.patch(19)).contains(&process.read.version)
        };
        for Machine { process, disk, .. } in &mut self.machines {
            let wal = process.as_ref().filter(misses).map(|process| &process.read.storage.wal);
            if let Some(log) = wal.and_then(|wal| disk.logs.get_mut(wal)) {
                log.stale.insert(promoted);
            }
        }
    }

    /// The machines on which members of the cluster run.
    pub(crate) fn running(&self, id: ClusterId) -> impl Iterator<Item = (&Machine, &Running)> {
        let all =
            self.machines.iter().filter_map(|machine| Some((machine, machine.process.as_ref()?)));
        all.filter(move |(_, process)| process.cluster_id == id)
    }

    /// A voter with every acknowledged entry that a majority follows, and all who follow it.
    fn elect(&self, id: ClusterId) -> Option<(MemberId, Vec<MemberId>)> {
        let etcd = self.clusters.get(&id)?;
        let dials = |(from, own): (&Machine, &Running), (to, other): (&Machine, &Running)| {
            let url = etcd.member(other.member_id).and_then(|entry| entry.peer_url.as_ref());
            url.is_some_and(|url| from.dials(&own.read, to, url, self.now))
        };
        let votes = |id: MemberId| etcd.member(id).is_some_and(|entry| !entry.learner);
        let mut candidates: Vec<_> = self.running(id).collect();
        candidates.retain(|(machine, process)| {
            let log = machine.disk.logs.get(&process.read.storage.wal);
            votes(process.member_id) && log.is_some_and(|log| log.index == etcd.committed)
        });
        candidates.sort_by_key(|(_, process)| Some(process.member_id) != etcd.leader);
        candidates.into_iter().find_map(|leader| {
            // One connection carries messages both ways, whoever made it.
            let followers = self.running(id).filter(|&other| {
                other.1.member_id == leader.1.member_id
                    || dials(leader, other)
                    || dials(other, leader)
            });
            let followers: Vec<_> = followers.map(|(_, process)| process.member_id).collect();
            let quorum = majority(etcd.voters().count());
            (followers.iter().filter(|id| votes(**id)).count() >= quorum)
                .then_some((leader.1.member_id, followers))
        })
    }

    fn replicate(&mut self, id: ClusterId, leader: Option<MemberId>, followers: &[MemberId]) {
        let Some(etcd) = self.clusters.get_mut(&id) else { return };
        etcd.leader = leader;
        etcd.committed += u64::from(leader.is_some());
        let mut lines = Vec::new();
        let starting = self.machines.iter().filter_map(|machine| machine.process.as_ref());
        let starting =
            starting.filter(|process| !process.ready && followers.contains(&process.member_id));
        let published: Vec<_> = starting.map(|process| process.member_id).collect();
        for Machine { process, disk, .. } in &mut self.machines {
            let Some(process) = process.as_mut().filter(|process| process.cluster_id == id) else {
                continue;
            };
            process.in_touch = followers.contains(&process.member_id);
            if !process.in_touch {
                continue;
            }
            lines.push(process.read.version.minor_line());
            if let Some(log) = disk.logs.get_mut(&process.read.storage.wal) {
                log.index = etcd.committed;
                if process.read.version >= Line::V3_5.patch(26) {
                    log.stale.retain(|id| !published.contains(id));
                }
            }
            if etcd.db_size > process.read.flags.quota() {
                etcd.alarms.insert(Alarm::NoSpace);
            }
            let entry = etcd.members.iter_mut().find(|entry| entry.id == process.member_id);
            if let Some(entry) = entry.filter(|_| !process.ready) {
                entry.name = process.read.flags.get("name").unwrap_or_default().to_owned();
                (entry.started, process.ready) = (true, true);
            }
        }

        // The version moves only when every member has been heard, and that is the point of no return.
        let lowest = lines.iter().copied().min().filter(|_| lines.len() == etcd.members.len());
        let Some(lowest) = lowest else { return };
        etcd.line = etcd.downgrade.map_or(lowest, |target| target.min(lowest));
        // A job that has led to 3.5 can linger, and shows again after the next upgrade.
        if etcd.line >= Line::V3_6 && lines.iter().all(|line| Some(*line) == etcd.downgrade) {
            etcd.downgrade = None;
        }
    }
}
