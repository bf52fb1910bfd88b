//! Steps that move a member's data, and the one way to delete any.

use provision_inventory::HostPath;
use provision_plan::state::{Code, Storage};
use provision_plan::step::{Action, Deletion, FinishMove};

use super::Task;
use crate::Failure;
use crate::session::Script;

/// A folder that differs between two places for a member's data, and the directory of each.
pub(super) struct Move {
    pub from: HostPath,
    pub from_dir: HostPath,
    pub to: HostPath,
    pub to_dir: HostPath,
}

pub(super) fn moves(relocate: Option<&(Storage, Storage)>) -> Vec<Move> {
    let Some((old, new)) = relocate else { return Vec::new() };
    let (from_dir, to_dir) = (old.data_dir.clone(), new.data_dir.clone());
    let database = Move { from: old.snap(), from_dir, to: new.snap(), to_dir };
    let (from, to) = (old.wal.clone(), new.wal.clone());
    let log = Move { from, from_dir: old.wal_dir(), to, to_dir: new.wal_dir() };
    [database, log].into_iter().filter(|folder| folder.from != folder.to).collect()
}

impl Task<'_> {
    /// Adds to `script` the deletions that the plan lists for this step. It takes no path from
    /// its caller, and none that the host's record does not name as ours.
    pub(super) fn delete_data(self, script: &mut Script) -> Result<(), Failure> {
        for deletion in self.step.action.effects().deletes {
            let (what, dir) = match &deletion {
                Deletion::Data(dir) => ("all", self.own_directory(dir)?),
                Deletion::OldCopies(dir) => ("old-copies", self.own_directory(dir)?),
                Deletion::Foreign(dir) => ("foreign", dir),
            };
            script.call("delete_data", &[&what, dir]);
        }
        Ok(())
    }

    fn own_directory(self, dir: &HostPath) -> Result<&HostPath, Failure> {
        let steps = self.run.plan.steps.iter().filter(|step| step.member == self.step.member);
        let written = steps.filter_map(|step| match &step.action {
            Action::Record(record) => Some(&**record),
            _ => None,
        });
        let records = self.seen().and_then(|host| host.record.as_ref()).into_iter().chain(written);
        let mut owned = records.flat_map(|record| &record.owned);
        match owned.any(|owned| owned.resource.data_dir() == Some(dir)) {
            true => Ok(dir),
            false => Err(Failure::failed(
                Code::PathInUse,
                format!("{dir} is not ours, so nothing in it is deleted"),
                "report this",
            )),
        }
    }

    pub(super) async fn wipe(self) -> Result<(), Failure> {
        let mut script = self.script();
        self.delete_data(&mut script)?;
        self.change(script.call("unmark had-wal", &[]).call("unmark hold", &[])).await
    }

    /// What lies where the data is to go is kept, as only its owner can say what it is.
    pub(super) async fn clear_the_way(
        self,
        relocate: Option<&(Storage, Storage)>,
    ) -> Result<(), Failure> {
        let Some((from, to)) = relocate else { return Ok(()) };
        let member = (from.data_dir != to.data_dir).then(|| to.member());
        let wal = (from.wal != to.wal).then(|| to.wal.clone());
        let mut script = self.script();
        script.call_with(
            "clear_the_way",
            [from.member(), from.wal.clone()].into_iter().chain(member).chain(wal),
        );
        let node = self.node()?;
        for aside in node.change(&script).await?.lines() {
            self.note(&format!("what was in the way on {} is kept in {aside}", node.id));
        }
        Ok(())
    }

    pub(super) async fn finish_move(self, finish: &FinishMove) -> Result<(), Failure> {
        let (mut script, storage) = (self.script(), &finish.storage);
        self.delete_data(&mut script)?;
        for dir in &finish.vacated {
            script.call("vacate", &[dir, &storage.data_dir, &storage.wal_dir(), &storage.wal]);
        }
        self.change(&script).await
    }
}
