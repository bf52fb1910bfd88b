//! Steps that start and stop a member.

use std::collections::BTreeSet;

use provision_plan::state::{ClusterId, DamageKind, EtcdMember, Founding, MemberId, Storage, live};
use provision_plan::step::{Admission, FirstStart, Readdress, Switch};

use crate::machine::{Log, Staged};
use crate::perform::Task;
use crate::{Disk, Etcd, Fault};

/// The size of a database with next to nothing in it.
const EMPTY_DATABASE: u64 = 20 << 10;

impl super::World {
    /// The cluster exists from the moment that its first member has a log.
    pub(crate) fn found(
        &mut self,
        founding: &Founding,
        version: provision_spec::Version,
        committed: u64,
    ) -> ClusterId {
        let founders = founding.founders.iter().map(|(name, url)| EtcdMember {
            id: MemberId::of_founder(url, &founding.token),
            name: name.to_string(),
            peer_url: Some(url.clone()),
            started: false,
            learner: false,
        });
        let id = founding.cluster_id();
        self.clusters.entry(id).or_insert_with(|| {
            let mut members: Vec<_> = founders.collect();
            members.sort_by_key(|member| member.id);
            Etcd {
                members,
                leader: None,
                committed,
                line: version.minor_line(),
                downgrade: None,
                db_size: EMPTY_DATABASE,
                alarms: BTreeSet::new(),
                access: Default::default(),
            }
        });
        id
    }
}

impl Task<'_> {
    pub fn start(
        &mut self,
        switch: Option<&Switch>,
        first: Option<&FirstStart>,
    ) -> Result<(), Fault> {
        if first.is_none() && switch.is_none() && self.machine()?.process.is_some() {
            return Ok(());
        }
        self.machine()?.stop();
        switch.map_or(Ok(()), |switch| self.switch(switch))?;
        if let Some(first) = first {
            self.write_first_log(first)?;
        }
        self.start_on_data()
    }

    fn start_on_data(&mut self) -> Result<(), Fault> {
        let seen = self.session.seen.seen().find(|(id, _)| Some(*id) == self.step.member.as_ref());
        let mends =
            seen.is_some_and(|(_, host)| host.damage_kind() == Some(DamageKind::Permissions));
        let machine = self.machine()?;
        machine.disk.logs.values_mut().filter(|_| mends).for_each(|log| log.damage = None);
        (machine.disk.installation.had_wal, machine.supervised) = (true, true);
        Ok(())
    }

    fn write_first_log(&mut self, FirstStart { storage, entry }: &FirstStart) -> Result<(), Fault> {
        let machine = self.machine()?;
        Fault::unless(!machine.disk.logs.contains_key(&storage.wal), "it holds a log")?;
        let staged = machine.launchable().filter(|staged| staged.storage == *storage).cloned();
        let staged = staged.ok_or_else(|| Fault::failed("it lacks something to start with"))?;
        // A cluster of one is gone with its only log, and its first apply may begin again.
        if let Admission::Found(founding) = entry
            && founding.founders.len() == 1
        {
            let mut logs =
                self.world.machines.iter().flat_map(|machine| machine.disk.logs.values());
            if logs.all(|log| log.cluster_id != founding.cluster_id()) {
                self.world.clusters.remove(&founding.cluster_id());
            }
        }
        let (cluster_id, member_id) = match entry {
            Admission::Found(founding) => self.found(founding, &staged)?,
            Admission::Join { peer_url, .. } => {
                Fault::unless(staged.peer_url == *peer_url, "its own URL differs from its entry")?;
                self.find_entry(&staged)?
            }
        };
        let etcd = self.world.clusters.get(&cluster_id).filter(|etcd| etcd.suits(&staged));
        let listed = etcd.and_then(|etcd| etcd.member(member_id));
        if listed.ok_or_else(|| Fault::failed("the cluster will not have it"))?.started {
            return Err(Fault::Amnesia);
        }
        let log = Log {
            storage: storage.clone(),
            member_id,
            cluster_id,
            index: 0,
            stale: BTreeSet::new(),
            damage: None,
            lost_writes: 0,
        };
        self.machine()?.disk.logs.insert(storage.wal.clone(), log);
        Ok(())
    }

    fn found(&mut self, founding: &Founding, own: &Staged) -> Result<(ClusterId, MemberId), Fault> {
        let named = founding.founders.iter().any(|(name, url)| {
            own.flags.get("name") == Some(name.as_str()) && own.peer_url == *url
        });
        Fault::unless(named, "it is not in the initial cluster")?;
        let id = self.world.found(founding, own.version, 0);
        Ok((id, MemberId::of_founder(&own.peer_url, &founding.token)))
    }

    /// A joiner learns who it is from the first member that it can reach.
    fn find_entry(&mut self, own: &Staged) -> Result<(ClusterId, MemberId), Fault> {
        let statuses = self.statuses()?;
        let live = live(statuses.values()).ok_or_else(|| Fault::failed("there is no quorum"))?;
        let entry =
            live.members.iter().find(|member| member.peer_url.as_ref() == Some(&own.peer_url));
        let entry = entry.ok_or_else(|| Fault::failed("it has not been added"))?;
        let machine = self.world.machines.get(self.node()?).ok_or(Fault::Lost)?;
        let reaches = self.world.running(live.cluster_id).any(|(other, _)| {
            let mut urls = live.members.iter().flat_map(|member| &member.peer_url);
            urls.any(|url| machine.dials(own, other, url, self.world.now))
        });
        Fault::unless(reaches, "cannot fetch cluster info from peer urls")?;
        Ok((live.cluster_id, entry.id))
    }

    pub fn restart(
        &mut self,
        switch: Option<&Switch>,
        readdress: Option<&Readdress>,
    ) -> Result<(), Fault> {
        let before = self.statuses()?;
        if let Some(Readdress { id, to, .. }) = readdress {
            self.api()?.update(*id, to)?;
            self.pass()?;
        }
        self.machine()?.stop();
        self.pass()?;
        let old = self.machine()?.disk.clone();
        let had_quorum = live(before.values()).is_some();
        let switched = switch.map_or(Ok(()), |switch| self.switch(switch));
        let Err(fault) = switched.and_then(|()| self.bring_back(had_quorum)) else { return Ok(()) };

        let Some(switch) = switch.filter(|_| matches!(fault, Fault::Failed(_))) else {
            return Err(fault);
        };
        let others = before.iter().filter(|(id, _)| Some(*id) != self.step.member.as_ref());
        let mut lines =
            others.filter_map(|(_, status)| Some(status.report()?.version?.minor_line()));
        if !switch.upgrade.is_some_and(|line| lines.all(|other| other == line)) {
            self.roll_back(switch, old)?;
            match (self.bring_back(had_quorum), readdress) {
                (Ok(()), Some(Readdress { id, from: Some(url), .. })) => {
                    self.api()?.update(*id, url)?;
                }
                (Err(Fault::Killed), _) => return Err(Fault::Killed),
                _ => {}
            }
        }
        Err(fault)
    }

    fn bring_back(&mut self, had_quorum: bool) -> Result<(), Fault> {
        self.start_on_data()?;
        self.await_return(had_quorum)
    }

    pub fn await_return(&mut self, had_quorum: bool) -> Result<(), Fault> {
        self.pass()?;
        Fault::unless(self.machine()?.process.is_some(), "etcd has exited")?;
        if had_quorum { self.await_own() } else { Ok(()) }
    }

    fn roll_back(&mut self, switch: &Switch, old: Disk) -> Result<(), Fault> {
        let machine = self.machine()?;
        machine.stop();
        let switched = machine.disk.installation.current.as_ref() == Some(&switch.generation);
        if let Some((from, to)) = switch.relocate.as_ref().filter(|_| switched) {
            relocate(&mut machine.disk, to, from)?;
        }
        (machine.disk.files, machine.disk.installation) = (old.files, old.installation);
        Ok(())
    }

    pub fn switch(&mut self, switch: &Switch) -> Result<(), Fault> {
        let cluster = self.session.cluster;
        let disk = &mut self.machine()?.disk;
        if let Some((from, to)) = &switch.relocate {
            relocate(disk, from, to)?;
        }
        switch.changes.iter().for_each(|change| disk.apply(cluster, change));
        disk.installation.current = Some(switch.generation.clone());
        Ok(())
    }
}

fn relocate(disk: &mut Disk, from: &Storage, to: &Storage) -> Result<(), Fault> {
    let log =
        disk.logs.remove(&from.wal).ok_or_else(|| Fault::failed("there is no data to move"))?;
    disk.put_aside(to);
    disk.logs.insert(to.wal.clone(), Log { storage: to.clone(), ..log });
    Ok(())
}
