//! The calls that make, and undo, each kind of resource.

use provision_inventory::{Attrs, Cluster, HostPath, Resource};
use provision_plan::state::{OwnedResource, Ownership, layout, sha256};
use provision_plan::step::Change;

use super::secrets::Secrets;
use crate::observe::questions::sysctl_path;
use crate::observe::secrets::proof;
use crate::session::Script;

/// As chown and chmod take them.
fn spelled(owner: &str, group: &str, mode: u32) -> (String, String) {
    // Five digits, or chmod would leave the setgid bit of a directory as it is.
    (format!("{owner}:{group}"), format!("{mode:05o}"))
}

pub(super) fn owner_and_mode(attrs: &Attrs) -> (String, String) {
    spelled(&attrs.owner, &attrs.group, attrs.mode)
}

pub(super) fn former_owner_and_mode(had: &Ownership) -> (String, String) {
    spelled(&had.owner, &had.group, had.mode)
}

/// Where the file that was at `path` before us is kept.
pub(super) fn original(cluster: &Cluster, path: &HostPath) -> HostPath {
    cluster.config_dir().join("originals").join(&sha256(path.as_str()))
}

fn command_marker(cluster: &Cluster, id: &str) -> HostPath {
    cluster.config_dir().join("done").join(&sha256(id))
}

/// The files that a change writes or removes.
pub(super) fn files_of(cluster: &Cluster, change: &Change) -> Vec<HostPath> {
    let path = match change {
        Change::Put { resource: Resource::Directory { .. }, .. } => None,
        Change::Put { resource, .. } => layout::place(cluster, resource).map(|(path, _)| path),
        Change::Undo(OwnedResource::File { path, .. }) => Some(path.clone()),
        Change::Undo(OwnedResource::Unit { name, .. }) => Some(layout::unit_file(cluster, name)),
        Change::Undo(OwnedResource::Sysctl { key, .. }) => Some(layout::sysctl_file(cluster, key)),
        Change::Undo(_) => None,
    };
    path.into_iter().flat_map(|path| [original(cluster, &path), path]).collect()
}

impl Script {
    pub(super) fn put_text(&mut self, path: &HostPath, owner: &str, mode: &str, text: &str) {
        self.call("put_file", &[path, &owner, &mode, &sha256(text), &text]);
        self.touches(path);
    }

    fn touches(&mut self, path: &HostPath) {
        self.units_changed |= path.as_str().contains("/systemd/");
    }

    pub(super) fn apply(&mut self, cluster: &Cluster, change: &Change, secrets: &Secrets) {
        match change {
            Change::Undo(owned_resource) => self.undo(cluster, owned_resource),
            Change::Put { task, resource, original: was_there } => {
                if let Some((path, _)) = layout::place(cluster, resource).filter(|_| *was_there) {
                    self.call("save_original", &[&path, &original(cluster, &path)]);
                }
                self.put(cluster, task, resource, secrets);
            }
        }
    }

    pub(super) fn put(
        &mut self,
        cluster: &Cluster,
        task: &str,
        resource: &Resource,
        secrets: &Secrets,
    ) {
        match resource {
            Resource::User { name, home } => {
                self.call(
                    "put_user",
                    &[name, &home.as_ref().map_or("/nonexistent", HostPath::as_str)],
                );
            }
            Resource::Directory { path, attrs } => {
                let (owner, mode) = owner_and_mode(attrs);
                self.call("put_directory", &[path, &owner, &mode]);
            }
            Resource::File { path, attrs, content } => {
                let (owner, mode) = owner_and_mode(attrs);
                self.put_text(path, &owner, &mode, content);
            }
            Resource::Secret { path, attrs, .. } => {
                let (owner, mode) = owner_and_mode(attrs);
                secrets.files.get(task).inspect(|text| self.put_text(path, &owner, &mode, text));
            }
            Resource::Link { path, target } => {
                self.call("put_link", &[path, target]);
                self.touches(path);
            }
            Resource::Unit { name, content, enabled, started } => {
                self.put_text(&layout::unit_file(cluster, name), "root:root", "644", content);
                self.call("set_enabled", &[name, if *enabled { &"enable" } else { &"disable" }]);
                if *started {
                    self.reload_units_if_changed();
                    self.call("restart_unit", &[name]);
                }
            }
            // The kernel goes first, so that a value which it refuses is not left for the next boot.
            Resource::Sysctl { key, value } => {
                self.call("set_sysctl", &[&sysctl_path(key), value]);
                let line = layout::sysctl_line(key, value);
                self.put_text(&layout::sysctl_file(cluster, key), "root:root", "644", &line);
            }
            Resource::Command { run, .. } => {
                self.reload_units_if_changed();
                let values = secrets.environments.get(task).map_or(&[][..], Vec::as_slice);
                let variables = values.iter().map(|(name, value)| format!("{name}={value}"));
                self.call_with("run_command", [run.clone()].into_iter().chain(variables));

                let (mut marker, mut mode) = (sha256(run) + "\n", "644");
                if !values.is_empty() {
                    (marker, mode) = (marker + &proof(&secrets.salt, values) + "\n", "600");
                }
                self.put_text(&command_marker(cluster, task), "root:root", mode, &marker);
            }
            // These come with content from the controller, and have actions of their own.
            Resource::Binary { .. } | Resource::Certificates { .. } => {}
        }
    }

    pub(super) fn undo(&mut self, cluster: &Cluster, resource: &OwnedResource) {
        match resource {
            OwnedResource::User { name } => _ = self.call("remove_user", &[name]),
            OwnedResource::Tree { path } => _ = self.call("remove_own", &[path]),
            OwnedResource::Directory { path, before }
            | OwnedResource::Data { path, before, .. } => {
                self.remove_directory(path, before.as_ref())
            }
            OwnedResource::File { path, replaced } => self.remove_file(cluster, path, *replaced),
            OwnedResource::Unit { name, replaced, was_enabled, was_active } => {
                self.call("remove_unit", &[name]);
                self.remove_file(cluster, &layout::unit_file(cluster, name), *replaced);
                if *was_enabled {
                    self.call("set_enabled", &[name, &"enable"]);
                }
                if *was_active {
                    self.reload_units_if_changed();
                    self.call("systemctl start --", &[name]);
                }
            }
            OwnedResource::Sysctl { key, before } => {
                self.remove_file(cluster, &layout::sysctl_file(cluster, key), false);
                if let Some(value) = before {
                    self.call("restore_sysctl", &[&sysctl_path(key), value]);
                }
            }
            OwnedResource::Command { id, undo } => {
                self.call(
                    "undo_command",
                    &[&command_marker(cluster, id), &undo.as_deref().unwrap_or(":")],
                );
            }
        }
    }

    fn remove_file(&mut self, cluster: &Cluster, path: &HostPath, replaced: bool) {
        self.call_with(
            "remove_file",
            [path.clone()].into_iter().chain(replaced.then(|| original(cluster, path))),
        );
        self.touches(path);
    }

    fn remove_directory(&mut self, path: &HostPath, before: Option<&Ownership>) {
        match before.map(former_owner_and_mode) {
            None => self.call("remove_directory", &[path]),
            Some((owner, mode)) => self.call("remove_directory", &[path, &owner, &mode]),
        };
    }
}
