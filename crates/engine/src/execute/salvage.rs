//! The steps that make a database of what a member has left.

use std::fmt::Write as _;

use provision_plan::state::{Code, Storage, count};
use provision_plan::step::Survivor;

use super::Task;
use crate::Failure;
use crate::controller::backups::{self, Saved};
use crate::controller::snapshot_file::SnapshotFile;
use crate::observe::wal::read_last_segment;
use crate::session::Script;
use crate::session::snapshots::save_output;

impl Task<'_> {
    pub(super) async fn salvage(self, survivors: &[Survivor]) -> Result<(), Failure> {
        let (mut faults, mut way_out) = (Vec::new(), "");
        for survivor in survivors {
            faults.last().inspect(|fault| {
                self.run.session.warn(&format!("{fault}; trying the next survivor"))
            });
            match self.salvage_from(survivor).await {
                Ok(Saved { path, .. }) => {
                    let file = SnapshotFile::open(path.clone(), true).await?;
                    self.note(&format!(
                        "the database recovered from {}, with {} at revision {}, is also in {}",
                        survivor.host,
                        count(file.database.keys, "key"),
                        file.database.revision,
                        path.display()
                    ));
                    let _ = self.run.snapshot.set(file);
                    return Ok(());
                }
                Err(failure) if [Code::HostCommand, Code::DataDamaged].contains(&failure.code) => {
                    faults.push(failure.message);
                    way_out = &survivor.way_out;
                }
                Err(failure) => return Err(failure),
            }
        }
        let message = "no member that has every write has a usable database";
        let hint = format!("fix that if you can, and run this again; otherwise {way_out}");
        Err(Failure::failed(Code::DataDamaged, message, hint).with_evidence(faults))
    }

    async fn salvage_from(
        self,
        Survivor { host, storage, replays, .. }: &Survivor,
    ) -> Result<Saved, Failure> {
        let node = self.run.node(host)?;
        let mut script = Script::unbound(&[]);
        match read_last_segment(node, &storage.wal).await?.filter(|_| *replays) {
            None if *replays => return Err(node.unread("the log is gone")),
            None => _ = script.call("cat --", &[&storage.snap().join("db")]),
            Some((segment, position)) => {
                let mut record = String::new();
                position
                    .sound
                    .committing_record()
                    .iter()
                    .for_each(|byte| _ = write!(record, "\\0{byte:03o}"));
                script = self.script();
                self.open_scratch(&mut script, host, &storage.data_dir);
                script.call(
                    "salvage",
                    &[&storage.snap(), &storage.wal, &segment, &position.sound.bytes, &record],
                );
            }
        }
        let path =
            backups::new_path(self.cluster(), &self.run.settings.backup_dir, "recovered-bare")?;
        save_output(self.cluster(), node, &script, &path).await
    }

    pub(super) async fn confirm_log(self, storage: &Storage, last: u64) -> Result<(), Failure> {
        let node = self.node()?;
        let log = read_last_segment(node, &storage.wal).await?;
        let mut entries = log.iter().flat_map(|(_, position)| &position.entries);
        if entries.any(|entry| entry.is_write && entry.index > last) {
            let message = format!("{} has taken a write since the recovery was planned", node.id);
            return Err(Failure::failed(
                Code::StalePlan,
                message,
                "run the same command again, which keeps it",
            ));
        }
        Ok(())
    }
}
