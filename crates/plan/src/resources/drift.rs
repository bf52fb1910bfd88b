//! How a host differs from one resource.

use provision_inventory::{Attrs, BinarySource, Cluster, Resource};

use crate::state::{Host, PathKind, PathState, SecretState, layout, sha256};
use crate::step::Drift;

/// Certificates are judged elsewhere, as they depend on the CA and the time.
pub fn drift(cluster: &Cluster, host: &Host, id: &str, resource: &Resource) -> Option<Drift> {
    let place = layout::place(cluster, resource);
    let state = place.as_ref().and_then(|(path, _)| host.paths.get(path));
    let text = place.as_ref().and_then(|(_, text)| text.as_deref()).unwrap_or_default();
    let text_file = || file(state, |sum, _| sum == sha256(text));
    let permissions = |attrs: &Attrs| {
        let has = &state?.ownership;
        (has.owner != attrs.owner || has.group != attrs.group || has.mode != attrs.mode)
            .then_some(Drift::Permissions)
    };
    let is_outdated = host.secrets.get(id) == Some(&SecretState::Differs);
    match resource {
        Resource::Certificates { .. } => None,
        Resource::User { name, .. } => (!host.users.contains_key(name)).then_some(Drift::Missing),
        Resource::Directory { attrs, .. } => match state.map(|state| &state.kind) {
            None => Some(Drift::Missing),
            Some(PathKind::Directory) => permissions(attrs),
            Some(_) => Some(Drift::Blocked),
        },
        Resource::File { attrs, .. } => text_file().or_else(|| permissions(attrs)),
        Resource::Secret { attrs, .. } => {
            file(state, |_, _| !is_outdated).or_else(|| permissions(attrs))
        }
        Resource::Binary { attrs, source, .. } => {
            let intact = |sum: &str, installed: Option<&str>| match source {
                BinarySource::Release(_) => installed == Some(sum),
                BinarySource::Local { sha256, .. } => sha256 == sum,
            };
            file(state, intact).or_else(|| permissions(attrs))
        }
        Resource::Link { target, .. } => match state.map(|state| &state.kind) {
            None => Some(Drift::Missing),
            Some(PathKind::Link(actual)) if actual == target => None,
            Some(PathKind::Directory) => Some(Drift::Blocked),
            Some(_) => Some(Drift::Changed),
        },
        Resource::Unit { name, enabled, started, .. } => text_file().or_else(|| {
            let unit = host.units.get(name);
            // Without this section, as in a timer's service, there is nothing to turn on or off.
            let installable = text.lines().any(|line| line.trim() == "[Install]");
            if installable && unit.is_some_and(|unit| unit.enabled) != *enabled {
                return Some(Drift::Enablement);
            }
            (*started && !unit.is_some_and(|unit| unit.active)).then_some(Drift::Stopped)
        }),
        Resource::Sysctl { key, value } => text_file().or_else(|| {
            let actual = host.sysctls.get(key).map_or("", String::as_str);
            actual.split_whitespace().ne(value.split_whitespace()).then_some(Drift::Changed)
        }),
        Resource::Command { run, .. } => match host.commands.get(&sha256(id)) {
            None => Some(Drift::Missing),
            Some(ran) => (*ran != sha256(run) || is_outdated).then_some(Drift::Changed),
        },
    }
}

pub(crate) fn file(
    state: Option<&PathState>,
    intact: impl Fn(&str, Option<&str>) -> bool,
) -> Option<Drift> {
    match state.map(|state| &state.kind) {
        None => Some(Drift::Missing),
        Some(PathKind::File { sha256, installed_sha256, .. }) => {
            (!intact(sha256, installed_sha256.as_deref())).then_some(Drift::Changed)
        }
        Some(PathKind::Directory) => Some(Drift::Blocked),
        Some(PathKind::Link(_) | PathKind::Other) => Some(Drift::Changed),
    }
}
