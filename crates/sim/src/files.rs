//! What playbooks make on a host, and how each thing is undone.

use std::collections::BTreeMap;

use provision_inventory::{Attrs, BinarySource, Cluster, HostPath, Resource};
use provision_plan::state::{
    OwnedResource, Ownership, PathKind, PathState, Storage, UnitState, layout, sha256,
};
use provision_plan::step::{Change, FinishMove};

use crate::{Disk, Installation, Log};

/// The folders that a host has before we come.
const STANDARD_FOLDERS: [&str; 22] = [
    "/etc",
    "/etc/cron.d",
    "/etc/default",
    "/etc/security",
    "/etc/security/limits.d",
    "/etc/sysctl.d",
    "/etc/systemd",
    "/etc/systemd/system",
    "/home",
    "/mnt",
    "/opt",
    "/root",
    "/srv",
    "/usr",
    "/usr/local",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/share",
    "/var",
    "/var/backups",
    "/var/lib",
    "/var/log",
];

/// The longest text that a host sends along for a diff.
const LONGEST_SHOWN: usize = 65536;

#[derive(Debug, Clone)]
pub struct Files {
    pub paths: BTreeMap<HostPath, PathState>,
    /// Whether we made each.
    pub users: BTreeMap<String, bool>,
    pub units: BTreeMap<String, UnitState>,
    pub sysctls: BTreeMap<String, String>,
    pub commands: BTreeMap<String, String>,
    pub(crate) originals: BTreeMap<HostPath, PathState>,
}

impl Default for Files {
    fn default() -> Self {
        let folders = STANDARD_FOLDERS.iter().filter_map(|path| path.parse().ok());
        Self {
            paths: folders.map(|path| (path, by_root(PathKind::Directory, 0o755))).collect(),
            users: BTreeMap::new(),
            units: BTreeMap::new(),
            sysctls: BTreeMap::new(),
            commands: BTreeMap::new(),
            originals: BTreeMap::new(),
        }
    }
}

impl Files {
    pub(crate) fn put(&mut self, cluster: &Cluster, task: &str, resource: &Resource, save: bool) {
        let place = layout::place(cluster, resource);
        let text = |text: &str| PathKind::File {
            sha256: sha256(text),
            installed_sha256: None,
            content: (text.len() <= LONGEST_SHOWN).then(|| text.to_owned()),
        };
        let state = match resource {
            Resource::User { name, .. } => {
                self.users.entry(name.clone()).or_insert(true);
                return;
            }
            Resource::Command { run, .. } => {
                self.commands.insert(sha256(task), sha256(run));
                return;
            }
            Resource::Certificates { .. } => return,
            Resource::Directory { attrs, .. } => with(PathKind::Directory, attrs),
            Resource::File { attrs, content, .. } => with(text(content), attrs),
            Resource::Secret { attrs, .. } => with(text(""), attrs),
            Resource::Link { target, .. } => by_root(PathKind::Link(target.clone()), 0o777),
            Resource::Binary { path, attrs, source } => {
                let sha256 = match source {
                    BinarySource::Release(_) => path.to_string(),
                    BinarySource::Local { sha256, .. } => sha256.clone(),
                };
                let installed_sha256 = Some(sha256.clone());
                with(PathKind::File { sha256, installed_sha256, content: None }, attrs)
            }
            Resource::Unit { name, content, enabled, started } => {
                let active = *started || self.units.get(name).is_some_and(|unit| unit.active);
                let fragment = layout::unit_file(cluster, name).to_string();
                self.units.insert(name.clone(), UnitState { fragment, enabled: *enabled, active });
                by_root(text(content), 0o644)
            }
            Resource::Sysctl { key, value } => {
                self.sysctls.insert(key.clone(), value.clone());
                by_root(text(&layout::sysctl_line(key, value)), 0o644)
            }
        };
        let Some((path, _)) = place else { return };
        self.make_parents(&path);
        if let Some(original) = self.paths.insert(path.clone(), state).filter(|_| save) {
            self.originals.entry(path).or_insert(original);
        }
    }

    pub(crate) fn make_parents(&mut self, path: &HostPath) {
        for folder in layout::ancestors(path) {
            if self.paths.contains_key(&folder) {
                break;
            }
            self.paths.insert(folder, by_root(PathKind::Directory, 0o755));
        }
    }

    pub(crate) fn remove_tree(&mut self, tree: &HostPath) {
        self.paths.retain(|path, _| !path.starts_with(tree));
    }

    fn remove_file(&mut self, path: &HostPath, replaced: bool) {
        match self.originals.remove(path) {
            Some(original) => drop(self.paths.insert(path.clone(), original)),
            None if replaced => {}
            None => drop(self.paths.remove(path)),
        }
    }

    fn remove_directory(&mut self, path: &HostPath, before: Option<&Ownership>) {
        let occupied = self.paths.keys().any(|other| other != path && other.starts_with(path));
        match (self.paths.get_mut(path), before) {
            (Some(state), Some(before)) => state.ownership = before.clone(),
            _ if occupied => {}
            _ => drop(self.paths.remove(path)),
        }
    }
}

impl Disk {
    pub(crate) fn apply(&mut self, cluster: &Cluster, change: &Change) {
        match change {
            Change::Put { task, resource, original } => {
                self.files.put(cluster, task, resource, *original);
            }
            Change::Undo(owned_resource) => self.undo(cluster, owned_resource),
        }
    }

    pub fn wipe(&mut self, dir: &HostPath) {
        self.logs.retain(|_, log| !log.storage.dirs().contains(dir));
        self.set_aside.retain(|log| !log.storage.dirs().contains(dir));
    }

    pub(crate) fn put_aside(&mut self, place: &Storage) {
        self.set_aside.extend(self.logs.remove(&place.wal));
    }

    pub(crate) fn finish_move(&mut self, FinishMove { vacated, storage, .. }: &FinishMove) {
        let is_left = |log: &Log| log.storage.dirs().iter().any(|dir| vacated.contains(dir));
        let stale = self.logs.values().filter(|log| is_left(log) && log.storage != *storage);
        for place in Vec::from_iter(stale.map(|log| log.storage.clone())) {
            self.put_aside(&place);
        }
        for log in self.set_aside.iter_mut().filter(|log| is_left(log)) {
            log.storage = storage.clone();
        }
    }

    pub(crate) fn undo(&mut self, cluster: &Cluster, resource: &OwnedResource) {
        let files = &mut self.files;
        match resource {
            OwnedResource::User { name } => files.users.retain(|user, ours| user != name || !*ours),
            OwnedResource::Tree { path } => {
                files.remove_tree(path);
                if *path == cluster.config_dir() {
                    files.commands.clear();
                    self.installation = Installation::default();
                }
            }
            OwnedResource::Directory { path, before }
            | OwnedResource::Data { path, before, .. } => {
                files.remove_directory(path, before.as_ref())
            }
            OwnedResource::File { path, replaced } => files.remove_file(path, *replaced),
            OwnedResource::Unit { name, replaced, was_enabled, was_active } => {
                files.remove_file(&layout::unit_file(cluster, name), *replaced);
                if let Some(unit) = files.units.remove(name).filter(|_| *replaced) {
                    let unit = UnitState { enabled: *was_enabled, active: *was_active, ..unit };
                    files.units.insert(name.clone(), unit);
                }
            }
            OwnedResource::Sysctl { key, before } => {
                files.remove_file(&layout::sysctl_file(cluster, key), false);
                files.sysctls.remove(key);
                files.sysctls.extend(before.clone().map(|value| (key.clone(), value)));
            }
            OwnedResource::Command { id, .. } => drop(files.commands.remove(&sha256(id))),
        }
    }
}

fn by_root(kind: PathKind, mode: u32) -> PathState {
    with(kind, &Attrs { owner: "root".into(), group: "root".into(), mode })
}

fn with(kind: PathKind, attrs: &Attrs) -> PathState {
    let Attrs { owner, group, mode } = attrs.clone();
    PathState { kind, ownership: Ownership { owner, group, mode } }
}
