//! Keeps two tasks from managing one thing, and users' tasks out of our folders.

use std::borrow::Cow;

use crate::playbook::order::Placed;
use crate::{Cluster, Error, HostPath, Member, Resource, Task};

/// What a resource takes for itself on the host.
#[derive(PartialEq)]
enum Claim<'a> {
    Folder(&'a HostPath),
    /// A file or a link, which nothing can be inside of.
    Leaf(Cow<'a, HostPath>),
    User(&'a str),
    Sysctl(&'a str),
}

impl<'a> Claim<'a> {
    fn of(resource: &'a Resource) -> Option<Self> {
        Some(match resource {
            Resource::Directory { path, .. } | Resource::Certificates { path, .. } => {
                Self::Folder(path)
            }
            Resource::File { path, .. }
            | Resource::Secret { path, .. }
            | Resource::Binary { path, .. }
            | Resource::Link { path, .. } => Self::Leaf(Cow::Borrowed(path)),
            Resource::Unit { name, .. } => {
                Self::Leaf(Cow::Owned(HostPath::root().join("etc/systemd/system").join(name)))
            }
            Resource::User { name, .. } => Self::User(name),
            Resource::Sysctl { key, .. } => Self::Sysctl(key),
            Resource::Command { .. } => return None,
        })
    }

    fn path(&self) -> Option<&HostPath> {
        match self {
            Self::Folder(path) => Some(path),
            Self::Leaf(path) => Some(path),
            Self::User(_) | Self::Sysctl(_) => None,
        }
    }

    /// Whether having this rules out having `other`.
    fn excludes(&self, other: &Self) -> bool {
        match (self, other.path()) {
            (Self::Leaf(leaf), Some(path)) => path.starts_with(leaf),
            _ => self == other,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Folder(path) => path.to_string(),
            Self::Leaf(path) => path.to_string(),
            Self::User(name) => format!("the user `{name}`"),
            Self::Sysctl(key) => format!("the kernel parameter `{key}`"),
        }
    }
}

/// Checks each of the user's tasks against all that come before it.
pub(super) fn check(
    cluster: &Cluster,
    member: &Member,
    tasks: &[(Placed, Task)],
) -> Result<(), Error> {
    let mut earlier: Vec<(&Placed, Claim)> = Vec::new();
    for (placed, task) in tasks {
        let Some(claim) = Claim::of(&task.resource) else { continue };
        if !task.builtin {
            check_outside_ours(cluster, member, placed, &task.resource, &claim)?;
            let clashes = |other: &Claim| claim.excludes(other) || other.excludes(&claim);
            if let Some((owner, other)) = earlier.iter().find(|(_, other)| clashes(other)) {
                let cause = format!(
                    "on {}, `{}` clashes with {}, which manages {}",
                    member.name,
                    task.id,
                    owner.mention(),
                    other.describe()
                );
                let hint = "let one task manage it; to change etcd's unit, add a drop-in file";
                return Err(placed.error(cause, hint));
            }
        }
        earlier.push((placed, claim));
    }
    Ok(())
}

fn check_outside_ours(
    cluster: &Cluster,
    member: &Member,
    placed: &Placed,
    resource: &Resource,
    claim: &Claim,
) -> Result<(), Error> {
    let path = match resource {
        Resource::User { home, .. } => home.as_ref(),
        _ => claim.path(),
    };
    let Some(path) = path else { return Ok(()) };
    let roots = [HostPath::config_root(), cluster.etcd.install_root.clone()];
    let mut ours = roots.iter().chain([&member.data_dir]).chain(&member.wal_dir);
    match ours.find(|ours| path.starts_with(ours) || claim.excludes(&Claim::Folder(ours))) {
        Some(ours) => Err(placed.error(
            format!(
                "`{}` writes to {path}, but {ours} is managed by etcdctl-provision",
                placed.id()
            ),
            "choose a path outside that folder",
        )),
        None => Ok(()),
    }
}
