//! Members that something else has installed, without TLS, and the step that takes one over.

use provision_plan::state::{
    ExistingEtcd, ExistingFiles, ExistingService, HostObservation, is_open, is_taken, live,
};
use provision_plan::step::Adopt;

use crate::perform::Task;
use crate::{Disk, Fault, Machine, Session, World};

impl Machine {
    /// Leaves the member running, as if its unit and its data were somebody else's work.
    pub fn disown(&mut self) {
        let Some(staged) = self.current().cloned() else { return };
        let ours = std::mem::take(&mut self.disk);
        self.disk =
            Disk { logs: ours.logs, existing_service: Some(staged.clone()), ..Disk::default() };
        let [_, unit_file] = &staged.needs;
        let dirs = staged.storage.dirs();
        let kept = ours
            .files
            .paths
            .into_iter()
            .filter(|(path, _)| path == unit_file || dirs.contains(path));
        self.disk.files.paths.extend(kept);
        self.disk.files.units = ours.files.units;
    }

    pub fn has_existing_service(&self) -> bool {
        self.disk.existing_service.is_some()
    }
}

impl World {
    pub(crate) fn observe_existing(&self, session: &mut Session) {
        if !is_open(&session.seen) || !(session.adopt || session.seen.record().is_some()) {
            return;
        }
        for (id, observed) in &mut session.seen.hosts {
            let machine = session.nodes.get(id).and_then(|node| self.machines.get(*node));
            let (HostObservation::Seen(host), Some(machine)) = (observed, machine) else {
                continue;
            };
            if is_taken(host) {
                continue;
            }
            let running =
                machine.disk.existing_service.as_ref().filter(|_| machine.process.is_some());
            let existing_etcd = running.map(|old| {
                let [_, unit_file] = old.needs.clone();
                let existing_files = ExistingFiles {
                    version: Some(old.version),
                    files: vec![unit_file],
                    enabled: true,
                    ..ExistingFiles::default()
                };
                let (flags, storage) = (old.flags.clone(), Some(old.storage.clone()));
                ExistingEtcd::Service(Box::new(ExistingService {
                    flags,
                    storage,
                    existing_files,
                    ..ExistingService::default()
                }))
            });
            let existing_etcd =
                existing_etcd.unwrap_or(ExistingEtcd::Absent { other_units: Vec::new() });
            host.add_existing(existing_etcd, self.status(machine, true));
        }
    }
}

impl Task<'_> {
    pub fn adopt(&mut self, Adopt { existing_files, switch, .. }: &Adopt) -> Result<(), Fault> {
        let had_quorum = live(self.statuses()?.values()).is_some();
        let machine = self.machine()?;
        machine.stop();
        let old = machine.disk.clone();
        machine.disk.existing_service = None;
        machine.disk.files.paths.retain(|path, _| !existing_files.files.contains(path));
        machine.disk.files.units.retain(|_, unit| {
            existing_files.files.iter().all(|file| file.as_str() != unit.fragment)
        });
        self.pass()?;
        self.switch(switch)?;
        self.machine()?.supervised = true;
        let outcome = self.await_return(had_quorum);
        let machine = self.machine()?;
        match outcome {
            Ok(()) => machine.disk.installation.had_wal = true,
            Err(Fault::Failed(_)) => {
                machine.stop();
                machine.disk = Disk { logs: std::mem::take(&mut machine.disk.logs), ..old };
                machine.supervised = true;
            }
            Err(_) => {}
        }
        outcome
    }
}
