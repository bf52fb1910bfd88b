//! Steps that clear what others have left on a host.

use provision_doctor::audit;
use provision_inventory::HostPath;
use provision_plan::state::Storage;
use provision_plan::step::{Edit, Purge, Removal, Stop};

use super::Task;
use crate::Failure;
use crate::controller::backups;
use crate::session::Script;
use crate::session::snapshots::copy_database;

impl Task<'_> {
    pub(super) async fn purge(self, purge: &Purge) -> Result<(), Failure> {
        let mut script = self.script();
        script.include(include_str!("purge.sh"));
        script.set("removal_marks", audit::removal_marks_file(self.cluster()));
        match purge {
            Purge::Save(dir) => return self.save_foreign(dir).await,
            Purge::SaveFiles(files) => return self.save_leftover_files(files).await,
            Purge::Stop(stop) => stopping(&mut script, stop),
            Purge::Remove(removal) => {
                removal.data.iter().for_each(|dir| _ = script.call("require_unused_data", &[dir]));
                self.delete_data(&mut script)?;
                removing(&mut script, removal);
            }
            Purge::Disable(edit) => disabling(&mut script, edit),
        }
        self.change(&script).await
    }

    /// The file of an etcd that has stopped is whole, whatever its release, certificates and users.
    async fn save_foreign(self, dir: &HostPath) -> Result<(), Failure> {
        let (cluster, node) = (self.cluster(), self.node()?);
        let place = dir.as_str().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let occasion = format!("purged-{}{place:.100}", node.id);
        let path = backups::new_path(cluster, &self.run.settings.backup_dir, &occasion)?;
        let database = dir.join("member/snap/db");
        let place = copy_database(cluster, node, &database, &path).await.map_err(|failure| {
            Failure { hint: format!("{}; or pass --no-backup", failure.hint), ..failure }
        })?;
        self.note(&format!("the database of {dir} on {} {place}", node.id));
        let storage = Storage { data_dir: dir.clone(), wal: dir.join("member/wal") };
        self.save_v2_keys(&storage, &occasion).await
    }
}

fn stopping(script: &mut Script, stop: &Stop) {
    let paths = stop.data.iter().map(ToString::to_string);
    script.call_with("mark_for_removal", stop.units.iter().cloned().chain(paths));
    for unit in &stop.units {
        script.call("stop_foreign_unit", &[unit]);
    }
    for (runtime, id) in &stop.containers {
        script.call("remove_container", &[runtime, id]);
    }
    for (pid, started) in &stop.processes {
        script.call("stop_process", &[pid, started]);
    }
}

fn removing(script: &mut Script, removal: &Removal) {
    for dir in &removal.data {
        script.call("remove_if_empty", &[dir]);
    }
    // Units go after what they name, so that a run which is cut short can still find the rest.
    for file in removal.files.iter().chain(&removal.unit_files) {
        script.call("remove_leftover", &[file]);
    }
    for folder in removal.folders.iter().rev() {
        script.call("remove_if_empty", &[folder]);
    }
    if !removal.unit_files.is_empty() {
        script.call_with("forget_units", &removal.units);
    }
    script.call(r#"sync; rm -f -- "$removal_marks""#, &[]);
}

fn disabling(script: &mut Script, edit: &Edit) {
    let lines = edit
        .lines
        .iter()
        .map(|(line, filler)| format!("{line}s/^/{filler}# disabled by etcdctl-provision: /\n"));
    let (lines, checker) = (lines.collect::<String>(), edit.checker.unwrap_or_default());
    script.call("disable_lines", &[&edit.file, &edit.backup(), &edit.sha256, &lines, &checker]);
}
