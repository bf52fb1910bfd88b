//! Sorts what differs on one host by when it may be done: while the member runs, while it is
//! stopped, after it is back, or once the whole cluster has proved healthy.

use std::collections::BTreeSet;

use provision_inventory::{BinarySource, Cluster, HostPath, Resource, Task};
use provision_spec::Version;

use super::{claims, drift};
use crate::safety::MemberHost;
use crate::state::{
    Barrier, Desired, Key, Owned, OwnedResource, PathKind, Process, SecretState, in_generation,
    layout, recorded, sha256, undo_order,
};
use crate::step::{Action, Change, Diff, Drift, Install, Reason, Refusal};

/// A step that has yet to be given its place.
#[derive(Debug, Clone)]
pub(crate) struct Item {
    pub name: String,
    pub action: Action,
    pub reason: Reason,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Work {
    pub before: Vec<Item>,
    pub switch: Vec<Change>,
    pub after: Vec<Item>,
    pub tidy: Vec<Change>,
    /// Data directories that the inventory no longer names.
    pub vacated: BTreeSet<HostPath>,
    /// What the record lists when all is done.
    pub owned: Vec<Owned>,
    /// What it lists meanwhile: that, and what is yet to be undone.
    pub owned_meanwhile: Vec<Owned>,
    pub diffs: Vec<Diff>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Before,
    Switch,
    After,
}

impl Work {
    pub fn new(
        cluster: &Cluster,
        member_host: &MemberHost,
        desired: &Desired,
    ) -> Result<Self, Refusal> {
        let mut work = Self::default();
        let mut tasks: Vec<&Task> = Vec::new();
        for task in &desired.tasks {
            let (id, current) = (&member_host.id, layout::current(cluster));
            let occupied = occupied_link(member_host, task).map(|path| {
                format!("{path} on {id} is not ours and stays; ours is in {current}/bin")
            });
            let unwritable = || {
                let folder = unwritable_links(member_host, task)?;
                Some(format!(
                    "{folder} on {id} is read-only, so it gets no links; etcdctl is in {current}/bin"
                ))
            };
            match occupied.or_else(unwritable) {
                None => tasks.push(task),
                // It is news only once.
                Some(_) if member_host.observed.current.is_some() => {}
                Some(warning) => work.warnings.push(warning),
            }
        }
        require_own_installation(cluster, member_host)?;
        work.owned = claims(cluster, member_host, &tasks);
        require_same_kinds(cluster, member_host, &tasks, &work.owned)?;
        work.undo_dropped(cluster, member_host, desired);

        for (task, phase) in phases(&tasks) {
            if in_generation(cluster, &task.resource) {
                continue;
            }
            let drift = drift(cluster, member_host.observed, &task.id, &task.resource);
            if let Some(SecretState::Unchecked(cause)) = member_host.observed.secrets.get(&task.id)
            {
                work.warnings
                    .push(format!("the secret of the task {} is unchecked, as {cause}", task.id));
            }
            let Some(drift) = drift else { continue };
            let place = layout::place(cluster, &task.resource);
            let barrier = member_host.observed.barriers.get(&cluster.install_dir());
            if let Some(barrier) =
                barrier.filter(|_| task.builtin && matches!(task.resource, Resource::Binary { .. }))
            {
                return Err(Refusal::Unsupported {
                    message: format!(
                        "etcd cannot be installed on {}: {} {barrier}",
                        member_host.id,
                        cluster.install_dir()
                    ),
                    hint: "set `etcd.install_dir` to a folder that programs may run from, such as /var/lib",
                });
            }
            if let (Drift::Blocked, Some((path, _))) = (drift, &place) {
                let (host, path, task) = (member_host.id.clone(), path.clone(), task.id.clone());
                return Err(Refusal::InTheWay { host, path, task });
            }
            work.diffs.extend(place.and_then(|place| diff(member_host, task, drift, place)));
            work.put(cluster, member_host, task, phase, drift);
        }
        Ok(work)
    }

    fn put(
        &mut self,
        cluster: &Cluster,
        host: &MemberHost,
        task: &Task,
        phase: Phase,
        drift: Drift,
    ) {
        let original = self.owned.iter().any(|owned| match (&owned.resource, &task.resource) {
            (OwnedResource::Unit { name, replaced, .. }, Resource::Unit { name: ours, .. }) => {
                *replaced && name == ours
            }
            (OwnedResource::File { path, replaced }, resource) => {
                *replaced && layout::place(cluster, resource).is_some_and(|(ours, _)| ours == *path)
            }
            _ => false,
        });

        if let Resource::Binary { path, attrs, source } = &task.resource {
            let version = cluster.etcd.version;
            let reason = match source {
                BinarySource::Release(tool) if drift == Drift::Missing => {
                    Reason::Tool { tool: *tool, version }
                }
                _ => Reason::Binary { path: path.clone(), drift },
            };
            let (path, attrs, source, arch) =
                (path.clone(), attrs.clone(), source.clone(), host.observed.arch);
            let action = Action::Install(Install { path, attrs, source, version, arch, original });
            let items = if phase == Phase::After { &mut self.after } else { &mut self.before };
            items.push(Item { name: format!("install-{}", task.id), action, reason });
            return;
        }

        let change =
            Change::Put { task: task.id.clone(), resource: task.resource.clone(), original };
        let items = match phase {
            Phase::Switch if drift.is_substantial() => return self.switch.push(change),
            Phase::Before | Phase::Switch => &mut self.before,
            Phase::After => &mut self.after,
        };
        // The built-in tasks share one step, which saves round trips and lines.
        let name = if task.builtin { "configure".to_owned() } else { format!("task-{}", task.id) };
        match items.iter_mut().find(|item| item.name == name) {
            Some(Item { action: Action::Configure(changes), .. }) => changes.push(change),
            _ => {
                let private = is_private(&task.resource) && drift.is_substantial();
                let (id, playbook) = (task.id.clone(), task.playbook.clone());
                let reason = match task.builtin {
                    true => Reason::Drift(drift),
                    false => Reason::Task { id, playbook, drift, private },
                };
                items.push(Item { name, action: Action::Configure(vec![change]), reason });
            }
        }
    }

    fn undo_dropped(&mut self, cluster: &Cluster, host: &MemberHost, desired: &Desired) {
        let kept: BTreeSet<Key> = self.owned.iter().map(|owned| owned.resource.key()).collect();
        let dropped: Vec<&Owned> = recorded(host.observed)
            .iter()
            .filter(|owned| !kept.contains(&owned.resource.key()))
            .collect();
        // A process with the desired digest was started after the undoing, whatever the record says.
        let restarted = matches!(&host.observed.status.process,
            Process::Running { generation: Some(digest), .. } if *digest == desired.generation.digest);

        let mut early = Vec::new();
        for resource in undo_order(dropped.iter().copied()) {
            let restarts = dropped.iter().any(|owned| owned.restarts && owned.resource == resource);
            // What is in such a directory is never deleted with it.
            let resource = match resource {
                OwnedResource::Data { path, before, .. } => {
                    self.vacated.insert(path.clone());
                    OwnedResource::Directory { path, before }
                }
                resource => resource,
            };
            let changes = match resource.key() {
                Key::Folder(_) | Key::User(_) => &mut self.tidy,
                _ if restarts && !restarted => &mut self.switch,
                _ => &mut early,
            };
            changes.push(Change::Undo(resource));
        }
        if !early.is_empty() {
            let (name, reason) = ("undo".to_owned(), Reason::NoLongerWanted);
            self.before.push(Item { name, action: Action::Configure(early), reason });
        }

        let version = cluster.etcd.version.to_string();
        let superseded = host.observed.installed.iter().filter(|folder| **folder != version);
        let trees = superseded
            .map(|folder| OwnedResource::Tree { path: cluster.install_dir().join(folder) });
        self.tidy.extend(trees.map(Change::Undo));

        // Kept in their old order, so that an unfinished run's record is not written again.
        let current =
            |old: &Owned| self.owned.iter().find(|new| new.resource.key() == old.resource.key());
        self.owned_meanwhile =
            recorded(host.observed).iter().map(|old| current(old).unwrap_or(old).clone()).collect();
        for new in &self.owned {
            if self.owned_meanwhile.iter().all(|old| old.resource.key() != new.resource.key()) {
                self.owned_meanwhile.push(new.clone());
            }
        }
        self.owned = self.owned_meanwhile.clone();
        self.owned
            .retain(|owned| dropped.iter().all(|gone| gone.resource.key() != owned.resource.key()));
    }
}

/// All that is in our folder of binaries is deleted sooner or later.
fn require_own_installation(cluster: &Cluster, host: &MemberHost) -> Result<(), Refusal> {
    let dir = cluster.install_dir();
    let is_ours =
        recorded(host.observed).iter().any(|owned| owned.resource.key() == Key::Folder(&dir));
    match host.observed.installed.iter().find(|name| !is_ours && name.parse::<Version>().is_err()) {
        Some(name) => Err(Refusal::Unsupported {
            message: format!("{dir} on {} is to be ours alone, and holds {name}", host.id),
            hint: "move that away, or set another `etcd.install_dir`",
        }),
        None => Ok(()),
    }
}

/// Undoing a dropped task would remove the file that another was just found to have in order.
fn require_same_kinds(
    cluster: &Cluster,
    host: &MemberHost,
    tasks: &[&Task],
    kept: &[Owned],
) -> Result<(), Refusal> {
    let keys = recorded(host.observed).iter().map(|owned| owned.resource.key());
    for key in keys.filter(|key| kept.iter().all(|owned| owned.resource.key() != *key)) {
        let path = match key {
            Key::File(path) => path.clone(),
            Key::Unit(name) => layout::unit_file(cluster, name),
            Key::Sysctl(key) => layout::sysctl_file(cluster, key),
            Key::User(_) | Key::Folder(_) | Key::Command(_) => continue,
        };
        let is_there = |task: &&&Task| {
            layout::place(cluster, &task.resource).is_some_and(|placed| placed.0 == path)
        };
        if let Some(Task { id, .. }) = tasks.iter().find(is_there) {
            return Err(Refusal::Unsupported {
                message: format!(
                    "{id} wants {path} on {}, which another kind of task made",
                    host.id
                ),
                hint: "apply without the new task first, which undoes the old one",
            });
        }
    }
    Ok(())
}

/// The links in `/usr/local/bin` are a convenience, and never replace somebody's program.
fn occupied_link<'a>(host: &MemberHost, task: &'a Task) -> Option<&'a HostPath> {
    let Resource::Link { path, target } = &task.resource else { return None };
    let foreign = host.observed.paths.get(path)?.kind != PathKind::Link(target.clone());
    let ours = recorded(host.observed).iter().any(|owned| owned.resource.key() == Key::File(path));
    (task.builtin && !task.restarts && foreign && !ours).then_some(path)
}

fn unwritable_links(host: &MemberHost, task: &Task) -> Option<HostPath> {
    let Resource::Link { path, .. } = &task.resource else { return None };
    let is_missing = task.builtin && !host.observed.paths.contains_key(path);
    path.parent().filter(|folder| {
        is_missing
            && !task.restarts
            && host.observed.barriers.get(folder) == Some(&Barrier::ReadOnly)
    })
}

/// The ids of the tasks that the chosen ones need, directly or through others.
fn needed_by_restarts<'a>(tasks: &[&'a Task]) -> BTreeSet<&'a str> {
    let mut needed = BTreeSet::new();
    for task in tasks.iter().rev() {
        if task.restarts || needed.contains(task.id.as_str()) {
            needed.extend(task.needs.iter().map(String::as_str));
        }
    }
    needed
}

/// A task that restarts is done while the member is stopped, and what needs it follows the
/// restart, unless another task that restarts needs that in turn. Certificates are issued after
/// all that comes before the restart, so what needs them follows it too.
fn phases<'a>(tasks: &[&'a Task]) -> Vec<(&'a Task, Phase)> {
    let awaited = needed_by_restarts(tasks);
    let mut late: BTreeSet<&str> = BTreeSet::new();
    let mut phased = Vec::new();
    for &task in tasks {
        let follows = task.needs.iter().any(|need| late.contains(need.as_str()));
        let phase = match (task.restarts, follows) {
            (false, false) => Phase::Before,
            (false, true) if !awaited.contains(task.id.as_str()) => Phase::After,
            _ => Phase::Switch,
        };
        if phase != Phase::Before || matches!(task.resource, Resource::Certificates { .. }) {
            late.insert(&task.id);
        }
        phased.push((task, phase));
    }
    phased
}

/// The text of a file that not everyone on the host may read is taken to be a secret.
fn is_private(resource: &Resource) -> bool {
    matches!(resource, Resource::File { attrs, .. } | Resource::Secret { attrs, .. } if !is_public(attrs.mode))
}

fn is_public(mode: u32) -> bool {
    mode & 0o004 != 0
}

/// Links, the user's binaries and live kernel parameters are shown as a line of text each.
fn diff(
    host: &MemberHost,
    task: &Task,
    drift: Drift,
    place: (HostPath, Option<String>),
) -> Option<Diff> {
    let (path, text) = place;
    let state = host.observed.paths.get(&path);
    if !drift.is_substantial() || is_private(&task.resource) || (task.builtin && state.is_none()) {
        return None;
    }
    let link = |target: &str| format!("(a link to {target})\n");
    let opaque = |sum: &str| format!("(a file with the SHA-256 {sum})\n");
    let after = match &task.resource {
        Resource::Link { target, .. } => link(target),
        Resource::Binary { source: BinarySource::Local { sha256, .. }, .. } => opaque(sha256),
        _ => text?,
    };
    let member = host.id.clone();
    let before = match state.map(|state| (&state.kind, is_public(state.ownership.mode))) {
        None => String::new(),
        Some((PathKind::Link(target), _)) => link(target),
        Some((PathKind::File { sha256: sum, .. }, _)) if *sum == sha256(&after) => {
            let Resource::Sysctl { key, .. } = &task.resource else { return None };
            let before = layout::sysctl_line(key, host.observed.sysctls.get(key)?.trim());
            return Some(Diff { member, path: "the running kernel".into(), before, after });
        }
        // What was private until now stays so, and may be in the new text too.
        Some((PathKind::File { .. }, false)) => return None,
        Some((PathKind::File { content, sha256, .. }, true)) => {
            content.clone().filter(|text| !text.contains('\0')).unwrap_or_else(|| opaque(sha256))
        }
        Some((PathKind::Directory | PathKind::Other, _)) => return None,
    };
    Some(Diff { member, path: path.to_string(), before, after })
}
