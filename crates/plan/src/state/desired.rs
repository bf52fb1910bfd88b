//! What one host should have: the playbooks' tasks, rendered, with the generation set apart.

use std::collections::BTreeMap;

use provision_inventory::{Attrs, BinarySource, Cluster, Member, Rendered, Resource, Task};

use super::{Authority, Flags, Host, InvalidInventory, Restrictions, Transport, layout, sha256};

/// How the members talk to each other, and whom they trust.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsState {
    pub transport: Transport,
    pub trust: Vec<Authority>,
    pub restrictions: Restrictions,
}

#[derive(Debug, Clone)]
pub struct Desired {
    pub flags: Flags,
    pub generation: Generation,
    /// In an order that respects `needs`, with those that make up the generation among them.
    pub tasks: Vec<Task>,
}

impl Desired {
    pub fn new(
        cluster: &Cluster,
        member: &Member,
        host: &Host,
        tls_state: &TlsState,
        defaults: u32,
    ) -> Result<Self, InvalidInventory> {
        let flags = Flags::wanted(
            cluster,
            member,
            host,
            (tls_state.transport, &tls_state.restrictions),
            defaults,
        )?;
        // Sorted, so that which CA signs makes no difference to what a member has read.
        let trust: BTreeMap<_, _> =
            tls_state.trust.iter().map(|ca| (&ca.fingerprint, ca.pem.as_str())).collect();
        let trust = trust.into_values().collect();
        let tasks = render(
            cluster,
            member,
            &Rendered { flags: flags.to_string(), trust, arch: host.arch, edition: defaults },
        )?;
        Ok(Self { flags, generation: generation(cluster, &tasks, &tls_state.restrictions), tasks })
    }
}

/// The tasks of a member whose host has not been seen. Only the generation depends on the host.
pub fn outline(cluster: &Cluster, member: &Member) -> Result<Vec<Task>, InvalidInventory> {
    render(cluster, member, &Rendered::default())
}

fn render(
    cluster: &Cluster,
    member: &Member,
    rendered: &Rendered,
) -> Result<Vec<Task>, InvalidInventory> {
    cluster.tasks(member, rendered).map_err(|error| InvalidInventory(error.message()))
}

pub fn in_generation(cluster: &Cluster, resource: &Resource) -> bool {
    let (Resource::File { path, .. } | Resource::Link { path, .. }) = resource else {
        return false;
    };
    path.starts_with(&layout::current(cluster))
}

/// The launcher takes the same digest of the same files. What it cannot hash itself (links, and
/// files outside the generation) is represented by a line in the file `inputs`.
fn generation(cluster: &Cluster, tasks: &[Task], restrictions: &Restrictions) -> Generation {
    let current = layout::current(cluster);
    let mut resources = Vec::new();
    let mut inputs = Vec::new();
    for task in tasks.iter().filter(|task| task.restarts) {
        let inside = in_generation(cluster, &task.resource);
        if inside {
            resources.push(task.resource.clone());
        }
        if !inside || !matches!(task.resource, Resource::File { .. }) {
            inputs.push(fingerprint(&task.resource));
        }
    }
    inputs.sort();
    let file = |name: &str, content| Resource::File {
        path: current.join(name),
        attrs: Attrs { owner: "root".into(), group: "root".into(), mode: 0o644 },
        content,
    };
    resources.push(file("inputs", inputs.concat()));
    // etcd does not read it. It makes a restart that is owed to a revocation one that can be observed.
    let serials: String =
        restrictions.disconnected.iter().flat_map(|serial| [serial, "\n"]).collect();
    resources.extend((!serials.is_empty()).then(|| file(layout::DISCONNECTED, serials)));

    let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let files = resources.iter().filter_map(|resource| match resource {
        Resource::File { path, content, .. } => Some((name(path.as_str()), sha256(content))),
        _ => None,
    });
    let sums = files.collect::<BTreeMap<_, _>>().into_iter();
    let digest = sha256(sums.map(|(name, sum)| format!("{sum}  {name}\n")).collect::<String>());

    let mut generation = Generation { digest, resources: Vec::new() };
    let folder = layout::generation(cluster, generation.name());
    for resource in &mut resources {
        if let Resource::File { path, .. } | Resource::Link { path, .. } = resource {
            *path = folder.join(&name(path.as_str()));
        }
    }
    generation.resources = resources;
    generation
}

/// One line that changes when, and only when, the substance of a resource does, secrets aside.
pub(crate) fn fingerprint(resource: &Resource) -> String {
    let (what, substance) = match resource {
        Resource::User { name, .. } => (format!("user {name}"), ""),
        Resource::Directory { path, .. } | Resource::Certificates { path, .. } => {
            (format!("directory {path}"), "")
        }
        Resource::File { path, content, .. } => (format!("file {path}"), content.as_str()),
        Resource::Binary { path, source: BinarySource::Local { sha256, .. }, .. } => {
            (format!("binary {path}"), sha256.as_str())
        }
        Resource::Binary { path, .. } => (format!("binary {path}"), ""),
        Resource::Secret { path, .. } => (format!("secret {path}"), ""),
        Resource::Link { path, target } => (format!("link {path}"), target.as_str()),
        Resource::Unit { name, content, .. } => (format!("unit {name}"), content.as_str()),
        Resource::Sysctl { key, value } => (format!("sysctl {key}"), value.as_str()),
        Resource::Command { run, env, .. } => (
            env.keys().fold("command".to_owned(), |what, name| format!("{what} {name}")),
            run.as_str(),
        ),
    };
    format!("{what} {}\n", sha256(substance))
}

/// What a member reads at its start, under a name that is the digest of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Generation {
    pub digest: String,
    /// Files and links, at their paths in the generation's folder.
    pub resources: Vec<Resource>,
}

impl Generation {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.resources.iter().find_map(|resource| match resource {
            Resource::File { path, content: text, .. } | Resource::Link { path, target: text } => {
                (path.as_str().rsplit('/').next() == Some(name)).then_some(text.as_str())
            }
            _ => None,
        })
    }

    /// The name of its folder.
    pub fn name(&self) -> &str {
        self.digest.get(..16).unwrap_or(&self.digest)
    }
}
