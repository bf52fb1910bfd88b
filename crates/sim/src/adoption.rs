//! Members that something else has installed, without TLS, and the step that takes one over.

use provision_plan::state::existing::{Estate, Incumbent, Predecessor, is_open, is_taken};
use provision_plan::state::observed::{Sight, live};
use provision_plan::step::action::TakeOver;

use crate::perform::Task;
use crate::{Disk, Fault, Machine, Session, World};

impl Machine {
    /// Leaves the member running, as if its unit and its data were somebody else's work.
    pub fn disown(&mut self) {
        let Some(staged) = self.current().cloned() else { return };
        let ours = std::mem::take(&mut self.disk);
        self.disk = Disk { logs: ours.logs, predecessor: Some(staged.clone()), ..Disk::default() };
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

    pub fn has_predecessor(&self) -> bool {
        self.disk.predecessor.is_some()
    }
}

impl World {
    pub(crate) fn meet_incumbents(&self, session: &mut Session) {
        if !is_open(&session.seen) || !(session.adopt || session.seen.record().is_some()) {
            return;
        }
        for (id, sight) in &mut session.seen.hosts {
            let machine = session.nodes.get(id).and_then(|node| self.machines.get(*node));
            let (Sight::Seen(host), Some(machine)) = (sight, machine) else { continue };
            if is_taken(host) {
                continue;
            }
            let running = machine.disk.predecessor.as_ref().filter(|_| machine.process.is_some());
            let incumbent = running.map(|old| {
                let [_, unit_file] = old.needs.clone();
                let estate = Estate {
                    version: Some(old.version),
                    files: vec![unit_file],
                    enabled: true,
                    ..Estate::default()
                };
                let (flags, storage) = (old.flags.clone(), Some(old.storage.clone()));
                Incumbent::Service(Box::new(Predecessor {
                    flags,
                    storage,
                    estate,
                    ..Predecessor::default()
                }))
            });
            let incumbent = incumbent.unwrap_or(Incumbent::Absent { other_units: Vec::new() });
            host.meet(incumbent, self.pulse(machine, true));
        }
    }
}

impl Task<'_> {
    pub fn take_over(&mut self, TakeOver { estate, switch }: &TakeOver) -> Result<(), Fault> {
        let had_quorum = live(self.pulses()?.values()).is_some();
        let machine = self.machine()?;
        machine.stop();
        let old = machine.disk.clone();
        machine.disk.predecessor = None;
        machine.disk.files.paths.retain(|path, _| !estate.files.contains(path));
        machine
            .disk
            .files
            .units
            .retain(|_, unit| estate.files.iter().all(|file| file.as_str() != unit.fragment));
        self.pass()?;
        self.switch(switch)?;
        self.machine()?.supervised = true;
        let outcome = self.see_it_back(had_quorum);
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
