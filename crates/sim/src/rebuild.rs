//! Steps that make a new cluster out of a database.

use std::collections::BTreeMap;

use provision_plan::state::{HostId, LogPosition, MemberId, Storage};
use provision_plan::step::{Swap, Unpack};

use crate::perform::Task;
use crate::{Fault, Log, World};

impl World {
    /// What `recover` reads from the hosts' files.
    pub fn log_positions(
        &self,
        session: &super::Session,
    ) -> BTreeMap<HostId, Result<LogPosition, String>> {
        let positions = session.seen.seen().filter_map(|(id, host)| {
            let logs = &self.machines.get(*session.nodes.get(id)?)?.disk.logs;
            let index = logs.get(&host.data.present()?.storage.wal)?.index;
            Some((id.clone(), Ok(LogPosition { committed: index, last: index, database_bytes: 0 })))
        });
        positions.collect()
    }
}

impl Task<'_> {
    pub fn salvage(&mut self, storage: &Storage) -> Result<(), Fault> {
        let machine = self.machine()?;
        Fault::unless(machine.process.is_none(), "its files change while they are copied")?;
        let log =
            machine.disk.logs.get(&storage.wal).ok_or_else(|| Fault::failed("it has no log"))?;
        self.world.database = Some(log.index);
        Ok(())
    }

    pub fn unpack(&mut self, Unpack { name, storage, rebuild }: &Unpack) -> Result<(), Fault> {
        let index = self.world.database.ok_or_else(|| Fault::failed("there is no database"))?;
        let founding = &rebuild.founding;
        let url = founding.founders.get(name).ok_or_else(|| Fault::failed("it is no founder"))?;
        let (member_id, cluster_id) =
            (MemberId::of_founder(url, &founding.token), founding.cluster_id());
        let log = Log {
            storage: storage.clone(),
            member_id,
            cluster_id,
            index,
            stale: Default::default(),
        };
        self.machine()?.disk.unpacked = Some((rebuild.staging(), log, founding.clone()));
        Ok(())
    }

    pub fn swap(&mut self, Swap { storage, old, staging, switch, .. }: &Swap) -> Result<(), Fault> {
        let cluster = self.session.cluster;
        let machine = self.machine()?;
        machine.stop();
        let disk = &mut machine.disk;
        let unpacked = disk.unpacked.take_if(|(name, ..)| name == staging);
        for place in old.iter().chain(unpacked.as_ref().map(|_| storage)) {
            disk.put_aside(place);
        }
        if let Some((_, log, founding)) = unpacked {
            let index = log.index;
            disk.logs.insert(storage.wal.clone(), log);
            self.world.found(&founding, cluster.etcd.version, index);
            self.pass()?;
        }
        Fault::unless(
            self.machine()?.disk.logs.contains_key(&storage.wal),
            "the unpacked data is gone",
        )?;
        switch.as_ref().map_or(Ok(()), |switch| self.switch(switch))?;
        let disk = &mut self.machine()?.disk;
        (disk.installation.had_wal, disk.installation.held) = (true, false);
        if let Some(unit) =
            disk.files.units.get_mut(&provision_plan::state::layout::unit_name(cluster))
        {
            unit.enabled = true;
        }
        Ok(())
    }
}
