//! Steps that make a new cluster out of a database.

use provision_plan::state::{DamageKind, MemberId, Storage, layout};
use provision_plan::step::{PutBack, Survivor, Swap, Unpack};

use crate::perform::Task;
use crate::{Fault, Log};

impl Task<'_> {
    pub fn salvage(&mut self, survivors: &[Survivor]) -> Result<(), Fault> {
        let index = survivors.iter().find_map(|Survivor { host, storage, replays, .. }| {
            let machine = self.world.machines.get(*self.session.nodes.get(host)?)?;
            let log = machine
                .disk
                .logs
                .get(&storage.wal)
                .filter(|_| machine.member_with_leader().is_none())?;
            let fails = log.damage == Some(DamageKind::Database)
                || (*replays && log.damage == Some(DamageKind::Log));
            (!fails).then_some(log.index)
        });
        self.world.database =
            Some(index.ok_or_else(|| Fault::failed("no survivor yields a database"))?);
        Ok(())
    }

    pub fn confirm_log(&mut self, storage: &Storage, last: u64) -> Result<(), Fault> {
        let log = self.machine()?.disk.logs.get(&storage.wal);
        Fault::unless(log.is_none_or(|log| log.index <= last), "it has taken a write")
    }

    pub fn put_back(
        &mut self,
        PutBack { storage, staging, swapped, held, was_empty }: &PutBack,
    ) -> Result<(), Fault> {
        let unit = layout::unit_name(self.session.cluster);
        let disk = &mut self.machine()?.disk;
        disk.unpacked = None;
        let Some(staging) = staging else { return Ok(()) };
        if *swapped {
            disk.put_aside(storage);
        }
        if let Some((_, old, generation)) = disk.swapped.take_if(|(name, ..)| name == staging) {
            let place = disk.set_aside.iter().position(|log| *log == old);
            disk.logs
                .extend(place.map(|place| (storage.wal.clone(), disk.set_aside.remove(place))));
            disk.installation.current = generation
                .filter(|name| disk.installation.generations.contains_key(name))
                .or(disk.installation.current.take());
        }
        disk.installation.had_wal &= !was_empty;
        disk.installation.held |= held;
        disk.files.units.get_mut(&unit).into_iter().for_each(|unit| unit.enabled = true);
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
            damage: None,
            lost_writes: 0,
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
        if let Some(log) = disk.logs.get(&storage.wal).filter(|_| unpacked.is_some()) {
            disk.swapped = Some((staging.clone(), log.clone(), disk.installation.current.clone()));
        }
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
        if let Some(unit) = disk.files.units.get_mut(&layout::unit_name(cluster)) {
            unit.enabled = true;
        }
        Ok(())
    }
}
