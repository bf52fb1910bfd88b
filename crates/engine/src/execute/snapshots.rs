//! Steps that save a snapshot before something that cannot be taken back.

use provision_inventory::HostPath;
use provision_plan::state::Code;

use super::Task;
use crate::Failure;
use crate::controller::backups;
use crate::controller::backups::Saved;
use crate::session::snapshots::{copy_database, save};

impl Task<'_> {
    async fn save(self, occasion: &str) -> Result<Saved, Failure> {
        let path = backups::new_path(self.cluster(), &self.run.settings.backup_dir, occasion)?;
        let progress = |done: u64, total: u64| {
            self.progress(&format!("{} of {} MiB", done >> 20, total >> 20))
        };
        save(self.cluster(), self.node()?, &path, progress).await
    }

    pub(super) async fn snapshot(
        self,
        occasion: &str,
        keep: Option<&HostPath>,
    ) -> Result<(), Failure> {
        let node = self.node()?;
        self.await_serving(std::slice::from_ref(&node.id)).await?;
        let Saved { path, manifest } = self.save(occasion).await?;
        let mut places = path.display().to_string();
        if let Some(keep) = keep {
            let mut script = self.script();
            script.call("receive", &[keep, &manifest.sha256, &manifest.size]);
            self.send(script.call("commit", &[keep, &"root:root", &"600"]), &path, manifest.size)
                .await?;
            places = format!("{places}, and in {keep} on {}", node.id);
        }
        self.note(&format!("a snapshot is in {places}"));
        Ok(())
    }

    pub(super) async fn last_snapshot(self, database: &HostPath) -> Result<(), Failure> {
        let saved = match self.save("before-reset").await {
            Err(failure) if [Code::Etcd, Code::MemberDown].contains(&failure.code) => {
                tracing::info!("no snapshot, so the database file is copied: {failure}");
                let path = backups::new_path(
                    self.cluster(),
                    &self.run.settings.backup_dir,
                    &format!("before-reset-{}-bare", self.node()?.id),
                )?;
                copy_database(self.cluster(), self.node()?, database, &path).await
            }
            saved => saved,
        };
        let Saved { path, manifest } = saved.map_err(|failure| Failure {
            hint: format!("{}; or pass --no-backup", failure.hint),
            ..failure
        })?;
        self.note(&match manifest.bare {
            true => format!(
                "etcd served no snapshot; a copy of its database file is in {}",
                path.display()
            ),
            false => format!("a last snapshot is in {}", path.display()),
        });
        Ok(())
    }
}
