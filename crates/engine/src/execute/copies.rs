//! Copies to the controller of files that no snapshot holds, before they are deleted.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use provision_inventory::HostPath;
use provision_plan::state::Storage;

use super::Task;
use crate::Failure;
use crate::controller::{backups, local};
use crate::observe::store::find_v2_keys;
use crate::session::Script;
use crate::session::snapshots::receive;

const COPIES: &str = include_str!("copies.sh");

impl Task<'_> {
    /// Keys of the v2 API are only in the raft snapshots and the WAL, so a member that has any, or
    /// of which that cannot be told, is copied as a data directory.
    pub(super) async fn save_v2_keys(
        self,
        storage: &Storage,
        occasion: &str,
    ) -> Result<(), Failure> {
        let node = self.node()?;
        let found = find_v2_keys(node, storage).await;
        if found == Ok(None) {
            return Ok(());
        }
        let mut script = Script::unbound(&[COPIES]);
        script.call("see_data_files", &[&storage.snap(), &storage.wal]);
        let Some(folder) = self.copy_files(&script, &format!("{occasion}-v2")).await? else {
            return Ok(());
        };
        let has = if found.is_ok() { "has" } else { "may have" };
        self.note(&format!(
            "{} on {} {has} keys of the v2 API, so its files are in {}",
            storage.data_dir,
            node.id,
            folder.display()
        ));
        Ok(())
    }

    pub(super) async fn save_leftover_files(
        self,
        files: &BTreeSet<HostPath>,
    ) -> Result<(), Failure> {
        let id = &self.node()?.id;
        let mut script = Script::unbound(&[COPIES]);
        script.call_with("see_small_files", files);
        if let Some(folder) = self.copy_files(&script, &format!("purged-{id}-files")).await? {
            self.note(&format!("the files that {id} loses are in {}", folder.display()));
        }
        Ok(())
    }

    /// The script names each file, and its place in the copy. Returns the folder, if there are any.
    async fn copy_files(self, script: &Script, occasion: &str) -> Result<Option<PathBuf>, Failure> {
        let node = self.node()?;
        let copy = async {
            let facts = node.read(script).await?;
            if facts.one::<2>("file").is_none() {
                return Ok(None);
            }
            let folder = self.private_folder(occasion)?;
            for [file, place] in facts.all("file") {
                // A host must not name a place outside the folder, and this type has no `..`.
                let place: HostPath = place
                    .parse()
                    .map_err(|_| node.unread(&format!("{file:?} cannot be copied")))?;
                let path = folder.join(place.as_str().trim_start_matches('/'));
                let staged = local::stage(&path)?;
                receive(node, Script::unbound(&[]).call("cat --", &[&file]), &staged).await?;
                local::commit(staged, &path, 0o600)?;
            }
            Ok(Some(folder))
        };
        copy.await.map_err(|failure: Failure| Failure {
            hint: format!("{}; or pass --no-backup", failure.hint),
            ..failure
        })
    }

    fn private_folder(self, occasion: &str) -> Result<PathBuf, Failure> {
        let snapshot = backups::new_path(self.cluster(), &self.run.settings.backup_dir, occasion)?;
        let folder = snapshot.with_extension("");
        local::write(&folder.join(".gitignore"), b"*\n", 0o644)?;
        std::fs::set_permissions(&folder, Permissions::from_mode(0o700))
            .map_err(|cause| Failure::local("write in", &folder, &cause))?;
        Ok(folder)
    }
}
