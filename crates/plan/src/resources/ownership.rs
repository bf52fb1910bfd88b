//! Derives from a host's tasks what its record has to list.

use provision_inventory::{Cluster, HostPath, Resource, Task};

use crate::safety::MemberHost;
use crate::state::{Host, Key, Owned, OwnedResource, layout, recorded};

/// What we own on a host once `tasks` have run. Whether a thing was there before us is decided
/// when it is first listed, and never again.
pub(crate) fn claims(cluster: &Cluster, member_host: &MemberHost, tasks: &[&Task]) -> Vec<Owned> {
    let host = member_host.observed;
    let trees = [cluster.config_dir(), cluster.install_dir()];
    let mut claims = Claims { recorded: recorded(host), claims: Vec::new() };

    for tree in &trees {
        claims.ancestors(host, tree);
        // Shared by our clusters, and so removed with the last of them whichever made it.
        if let Some(path) = tree.parent() {
            claims.add(OwnedResource::Directory { path, before: None }, false);
        }
        claims.add(OwnedResource::Tree { path: tree.clone() }, false);
    }
    let mut resources = Vec::new();
    let mut paths = Vec::new();
    for task in tasks {
        let path = layout::place(cluster, &task.resource).map(|(path, _)| path);
        if path.as_ref().is_some_and(|path| trees.iter().any(|tree| path.starts_with(tree))) {
            continue;
        }
        resources.extend(
            resource(member_host, task, path.as_ref()).map(|resource| (resource, task.restarts)),
        );
        paths.extend(path);
    }
    for (resource, restarts) in resources {
        claims.add(resource, restarts);
    }
    for path in &paths {
        claims.ancestors(host, path);
    }
    // An adoption may have opened the way to the data, and no task stands for that.
    if host.record.as_ref().is_some_and(|record| record.adopted.is_some()) {
        for path in layout::data_dirs(member_host.member).flat_map(layout::ancestors) {
            if let Some(resource) = claims.earlier(Key::Folder(&path)).cloned() {
                claims.add(resource, false);
            }
        }
    }
    claims.claims
}

fn resource(
    member_host: &MemberHost,
    task: &Task,
    path: Option<&HostPath>,
) -> Option<OwnedResource> {
    let host = member_host.observed;
    let state = path.and_then(|path| host.paths.get(path));
    let before = state.map(|state| state.ownership.clone());
    Some(match &task.resource {
        Resource::User { name, .. } if host.users.get(name) == Some(&false) => return None,
        Resource::User { name, .. } => OwnedResource::User { name: name.clone() },
        Resource::Directory { path, .. }
            if layout::data_dirs(member_host.member).any(|dir| dir == path) =>
        {
            let mount = host.volumes.get(path).map(|volume| volume.mount.clone());
            OwnedResource::Data { path: path.clone(), before, mount: mount.unwrap_or_default() }
        }
        Resource::Directory { path, .. } => OwnedResource::Directory { path: path.clone(), before },
        Resource::File { path, .. }
        | Resource::Secret { path, .. }
        | Resource::Binary { path, .. }
        | Resource::Link { path, .. } => {
            OwnedResource::File { path: path.clone(), replaced: state.is_some() }
        }
        Resource::Unit { name, .. } => {
            let unit = host.units.get(name);
            OwnedResource::Unit {
                name: name.clone(),
                replaced: state.is_some(),
                was_enabled: unit.is_some_and(|unit| unit.enabled),
                was_active: unit.is_some_and(|unit| unit.active),
            }
        }
        Resource::Sysctl { key, .. } => {
            OwnedResource::Sysctl { key: key.clone(), before: host.sysctls.get(key).cloned() }
        }
        Resource::Command { undo, .. } => {
            OwnedResource::Command { id: task.id.clone(), undo: undo.clone() }
        }
        Resource::Certificates { .. } => return None,
    })
}

struct Claims<'a> {
    recorded: &'a [Owned],
    claims: Vec<Owned>,
}

impl Claims<'_> {
    fn earlier(&self, key: Key) -> Option<&OwnedResource> {
        self.recorded.iter().map(|owned| &owned.resource).find(|resource| resource.key() == key)
    }

    fn add(&mut self, resource: OwnedResource, restarts: bool) {
        if self.claims.iter().any(|owned| owned.resource.key() == resource.key()) {
            return;
        }
        let resource = match (self.earlier(resource.key()), resource) {
            (
                Some(OwnedResource::Data { before, .. } | OwnedResource::Directory { before, .. }),
                OwnedResource::Data { path, mount, .. },
            ) => OwnedResource::Data { path, before: before.clone(), mount },
            (None | Some(OwnedResource::Command { .. }), resource) => resource,
            (Some(earlier), _) => earlier.clone(),
        };
        self.claims.push(Owned { resource, restarts });
    }

    /// The folders above `path` that exist only because of us.
    fn ancestors(&mut self, host: &Host, path: &HostPath) {
        for path in layout::ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            let made = matches!(
                self.earlier(Key::Folder(&path)),
                Some(
                    OwnedResource::Directory { before: None, .. }
                        | OwnedResource::Data { before: None, .. }
                )
            );
            if made || !host.paths.contains_key(&path) {
                self.add(OwnedResource::Directory { path, before: None }, false);
            }
        }
    }
}
