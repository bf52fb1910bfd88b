//! Derives from a host's tasks what its record has to list.

use provision_inventory::{Cluster, HostPath, Resource, Task};

use crate::safety::context::Site;
use crate::state::layout;
use crate::state::observed::{Host, recorded};
use crate::state::record::{Key, Owned, Thing};

/// What we own on a host once `tasks` have run. Whether a thing was there before us is decided
/// when it is first listed, and never again.
pub(crate) fn claims(cluster: &Cluster, site: &Site, tasks: &[&Task]) -> Vec<Owned> {
    let host = site.host;
    let trees = [cluster.config_dir(), cluster.install_dir()];
    let mut claims = Claims { recorded: recorded(host), claims: Vec::new() };

    for tree in &trees {
        claims.ancestors(host, tree);
        // Shared by our clusters, and so removed with the last of them whichever made it.
        if let Some(path) = tree.parent() {
            claims.add(Thing::Directory { path, before: None }, false);
        }
        claims.add(Thing::Tree { path: tree.clone() }, false);
    }
    let mut things = Vec::new();
    let mut paths = Vec::new();
    for task in tasks {
        let path = layout::place(cluster, &task.resource).map(|(path, _)| path);
        if path.as_ref().is_some_and(|path| trees.iter().any(|tree| path.starts_with(tree))) {
            continue;
        }
        things.extend(thing(site, task, path.as_ref()).map(|thing| (thing, task.restarts)));
        paths.extend(path);
    }
    for (thing, restarts) in things {
        claims.add(thing, restarts);
    }
    for path in &paths {
        claims.ancestors(host, path);
    }
    // An adoption may have opened the way to the data, and no task stands for that.
    if host.record.as_ref().is_some_and(|record| record.adopted.is_some()) {
        for path in layout::data_dirs(site.member).flat_map(layout::ancestors) {
            if let Some(thing) = claims.earlier(Key::Folder(&path)).cloned() {
                claims.add(thing, false);
            }
        }
    }
    claims.claims
}

fn thing(site: &Site, task: &Task, path: Option<&HostPath>) -> Option<Thing> {
    let host = site.host;
    let state = path.and_then(|path| host.paths.get(path));
    let before = state.map(|state| state.ownership.clone());
    Some(match &task.resource {
        Resource::User { name, .. } if host.users.get(name) == Some(&false) => return None,
        Resource::User { name, .. } => Thing::User { name: name.clone() },
        Resource::Directory { path, .. }
            if layout::data_dirs(site.member).any(|dir| dir == path) =>
        {
            let mount = host.volumes.get(path).map(|volume| volume.mount.clone());
            Thing::Data { path: path.clone(), before, mount: mount.unwrap_or_default() }
        }
        Resource::Directory { path, .. } => Thing::Directory { path: path.clone(), before },
        Resource::File { path, .. }
        | Resource::Binary { path, .. }
        | Resource::Link { path, .. } => {
            Thing::File { path: path.clone(), replaced: state.is_some() }
        }
        Resource::Unit { name, .. } => {
            let unit = host.units.get(name);
            Thing::Unit {
                name: name.clone(),
                replaced: state.is_some(),
                was_enabled: unit.is_some_and(|unit| unit.enabled),
                was_active: unit.is_some_and(|unit| unit.active),
            }
        }
        Resource::Sysctl { key, .. } => {
            Thing::Sysctl { key: key.clone(), before: host.sysctls.get(key).cloned() }
        }
        Resource::Command { undo, .. } => {
            Thing::Command { id: task.id.clone(), undo: undo.clone() }
        }
        Resource::Certificates { .. } => return None,
    })
}

struct Claims<'a> {
    recorded: &'a [Owned],
    claims: Vec<Owned>,
}

impl Claims<'_> {
    fn earlier(&self, key: Key) -> Option<&Thing> {
        self.recorded.iter().map(|owned| &owned.thing).find(|thing| thing.key() == key)
    }

    fn add(&mut self, thing: Thing, restarts: bool) {
        if self.claims.iter().any(|owned| owned.thing.key() == thing.key()) {
            return;
        }
        let thing = match (self.earlier(thing.key()), thing) {
            (
                Some(Thing::Data { before, .. } | Thing::Directory { before, .. }),
                Thing::Data { path, mount, .. },
            ) => Thing::Data { path, before: before.clone(), mount },
            (None | Some(Thing::Command { .. }), thing) => thing,
            (Some(earlier), _) => earlier.clone(),
        };
        self.claims.push(Owned { thing, restarts });
    }

    /// The folders above `path` that exist only because of us.
    fn ancestors(&mut self, host: &Host, path: &HostPath) {
        for path in layout::ancestors(path).collect::<Vec<_>>().into_iter().rev() {
            let made = matches!(
                self.earlier(Key::Folder(&path)),
                Some(Thing::Directory { before: None, .. } | Thing::Data { before: None, .. })
            );
            if made || !host.paths.contains_key(&path) {
                self.add(Thing::Directory { path, before: None }, false);
            }
        }
    }
}
