//! Steps that change a host's files and leave its member's process alone.

use provision_inventory::{BinarySource, HostPath, Resource};
use provision_plan::state::{Generation, Key, OwnedResource, Record, layout, outline, sha256};
use provision_plan::step::{Change, Install};
use provision_spec::Tool;

use super::Task;
use super::resources::{original, owner_and_mode};
use super::upload::Upload;
use crate::Failure;
use crate::controller::local;
use crate::service::control::Stop;
use crate::session::Script;

impl Task<'_> {
    pub(super) async fn write_record(self, record: &Record) -> Result<(), Failure> {
        let mut script = self.script();
        let path = self.cluster().config_dir().join("record.json");
        script.put_text(&path, "root:root", "600", &local::json(record)?);
        let (session, id) = (self.run.session, &self.node()?.id);
        if self.seen().is_some_and(|host| host.record.is_none())
            && self.run.is_first_record(self.step)
        {
            // Along with the record, to save a round trip. The run's end warns of a host where it fails.
            super::history::catch_up(session, id, script.call("set +e", &[]));
            script.call("true", &[]);
        }
        self.change(&script).await
    }

    pub(super) async fn configure(self, changes: &[Change]) -> Result<(), Failure> {
        let mut script = self.script();
        changes.iter().for_each(|change| script.apply(self.cluster(), change, &self.run.secrets));
        script.reload_units_if_changed();
        self.change(&script).await
    }

    pub(super) async fn install(self, install: &Install) -> Result<(), Failure> {
        let Install { path, version, arch, .. } = install;
        let binary = self.run.binaries.find(install)?;
        let mut script = Script::default();
        if install.original {
            script.call("save_original", &[path, &original(self.cluster(), path)]);
        }
        match binary.examined {
            Some(known) => {
                script.call("receive_quickly", &[path, &binary.sha256, &binary.size, &known.cksum])
            }
            None => script.call("receive", &[path, &binary.sha256, &binary.size]),
        };
        if let BinarySource::Release(tool) = install.source {
            if arch.needs_unsupported_arch(*version) {
                script.call("export", &[&format!("ETCD_UNSUPPORTED_ARCH={arch}")]);
            }
            let argument = if tool == Tool::Etcd { "--version" } else { "version" };
            script.call("check_version", &[&argument, &format!("{tool} version: {version}")]);
        }
        let (owner, mode) = owner_and_mode(&install.attrs);
        script.call("commit", &[path, &owner, &mode]);
        // Without its stamp, a binary that fails here is installed and tried again by the next run.
        let is_a_member = self.seen().is_some_and(|host| host.has_run());
        if is_a_member && install.source == BinarySource::Release(Tool::Etcd) {
            self.prove(&mut script, path)?;
        }
        script.call("stamp_binary", &[path, &sha256(path.as_str()), &binary.sha256]);
        self.upload(Upload::binary(&binary), &script).await
    }

    /// Has the script fail unless the member could run this etcd.
    pub(super) fn prove(self, script: &mut Script, binary: &HostPath) -> Result<(), Failure> {
        let (cluster, id) = (self.cluster(), &self.node()?.id);
        let Some(member) = cluster.member(&id.0) else { return Ok(()) };
        let unit = outline(cluster, member)?.into_iter().find_map(|task| match task.resource {
            Resource::Unit { name, content, .. } if name == layout::unit_name(cluster) => {
                Some(content)
            }
            _ => None,
        });
        let arch =
            self.seen().map(|host| format!("Environment=ETCD_UNSUPPORTED_ARCH={}", host.arch));
        // A drop-in that the plan changes may be the cure.
        let mut steps = self.run.plan.steps.iter().filter(|step| step.member == self.step.member);
        let unit_stays = self.seen().is_some_and(|host| host.had_wal)
            && steps.all(|step| step.action.switched().is_empty());
        script.include(include_str!("prove.sh"));
        script.call(
            "prove_binary",
            &[binary, &arch.unwrap_or_default(), &unit.unwrap_or_default(), &unit_stays],
        );
        Ok(())
    }

    pub(super) async fn stage(self, generations: &[Generation]) -> Result<(), Failure> {
        let (cluster, mut script) = (self.cluster(), self.script());
        script.call_with("prune_generations", generations.iter().map(Generation::name));
        for generation in generations {
            let paths =
                generation.resources.iter().filter_map(|resource| layout::place(cluster, resource));
            let names =
                paths.filter_map(|(path, _)| path.as_str().rsplit('/').next().map(str::to_owned));
            let folder = layout::generation(cluster, generation.name()).to_string();
            script.call_with("prune_folder", [folder].into_iter().chain(names));
            generation
                .resources
                .iter()
                .for_each(|resource| script.put(cluster, "", resource, &self.run.secrets));
        }
        self.change(&script).await
    }

    pub(super) async fn uninstall(self, resources: &[OwnedResource]) -> Result<(), Failure> {
        self.stop(Stop::Halt, |_| ()).await?;
        let mut script = self.script();
        script.call("rm -f --", &[&layout::current(self.cluster())]);
        self.delete_data(&mut script)?;
        self.remove(script, resources).await?;
        if let Some(dir) = self.seen().and_then(|host| host.snapshot_dir.as_ref()) {
            let id = &self.node()?.id;
            self.note(&format!(
                "the snapshots in {dir} on {id} are kept; delete them when you are sure"
            ));
        }
        Ok(())
    }

    pub(super) async fn remove(
        self,
        mut script: Script,
        resources: &[OwnedResource],
    ) -> Result<(), Failure> {
        let cluster = self.cluster();
        let config = cluster.config_dir();
        let holds_record = |resource: &&OwnedResource| matches!(resource.key(), Key::Folder(path) if config.starts_with(path));
        resources
            .iter()
            .filter(|resource| !holds_record(resource))
            .for_each(|resource| script.undo(cluster, resource));
        script.reload_units_if_changed();
        // Only when all that is safely gone may the list of it go.
        script.call("sync", &[]).call("prune_folder", &[&config, &"record.json"]);
        resources.iter().filter(holds_record).for_each(|resource| script.undo(cluster, resource));
        self.change(&script).await
    }
}
