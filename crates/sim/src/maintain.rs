//! A visit of `maintain` to one host. Its command always succeeds, and changes nothing.

use provision_plan::state::{JobMark, JobProgress, Reboot};
use provision_plan::step::Visit;

use crate::Fault;
use crate::perform::Task;

impl Task<'_> {
    pub fn maintain(&mut self, visit: &Visit) -> Result<(), Fault> {
        let machine = self.machine()?;
        (machine.disk.installation.held, machine.disk.installation.maintenance.holds) =
            (true, true);
        machine.stop();
        self.pass()?;
        self.machine()?.jobs += u32::from(visit.left.command.is_some());
        if visit.left.reboot == Reboot::Always {
            self.mark(visit, JobProgress::RebootDue)?;
            self.machine()?.boot();
        }
        self.mark(visit, JobProgress::StartDue)?;
        self.machine()?.disk.installation.held = false;
        self.start(None, None)?;
        self.pass()?;
        self.await_own()?;
        self.mark(visit, JobProgress::Finished)
    }

    fn mark(&mut self, visit: &Visit, progress: JobProgress) -> Result<(), Fault> {
        let (digest, for_all) = (visit.digest.clone(), visit.for_all);
        let mark = JobMark { digest, for_all, at: self.world.now, progress };
        self.machine()?.disk.installation.maintenance.mark = Some(mark);
        self.pass()
    }
}
