//! What no two clusters can both have.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use provision_inventory::{Address, Cluster, HostPath, Member, Resource};
use provision_plan::state;
use provision_plan::state::layout;

use crate::Failure;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Name(String),
    TlsDir(PathBuf),
    Service(Machine, String),
    Port(Machine, u16),
    Data(Machine, HostPath),
    File(Machine, String),
}

/// Private addresses repeat from site to site, so the way there is part of what tells hosts apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Machine {
    address: Address,
    route: (Option<String>, Option<u16>, Option<String>),
}

/// A failure for each side of every clash, as there is no telling which inventory is the wrong one.
pub fn among<'a>(
    clusters: impl Iterator<Item = (usize, &'a Path, &'a Cluster)>,
) -> BTreeMap<usize, Failure> {
    let mut owners = BTreeMap::<Claim, BTreeMap<usize, &Path>>::new();
    for (index, file, cluster) in clusters {
        for claim in claims(cluster) {
            owners.entry(claim).or_default().insert(index, file);
        }
    }
    // Data inside another's directory lays claim to that too.
    for (claim, inner) in owners.clone() {
        let Claim::Data(host, dir) = claim else { continue };
        for above in layout::ancestors(&dir) {
            owners.entry(Claim::Data(host.clone(), above)).and_modify(|outer| outer.extend(&inner));
        }
    }
    let mut failures = BTreeMap::new();
    for (claim, owners) in &owners {
        for (index, file) in owners {
            let Some((_, other)) = owners.iter().find(|(other, _)| *other != index) else { break };
            failures.entry(*index).or_insert_with(|| claim.failure(file, other));
        }
    }
    failures
}

fn claims(cluster: &Cluster) -> Vec<Claim> {
    let mut claims = vec![Claim::Name(cluster.name.to_string())];
    claims.extend(cluster.tls.enabled.then(|| Claim::TlsDir(resolved(&cluster.tls.dir))));
    claims.extend(cluster.members.iter().flat_map(|member| on_host(cluster, member)));
    claims
}

fn on_host(cluster: &Cluster, member: &Member) -> Vec<Claim> {
    let (etcd, ssh) = (&cluster.etcd, &member.ssh);
    let host = || Machine {
        address: member.address.clone(),
        route: (ssh.host.clone(), ssh.port, ssh.jump.clone()),
    };
    let mut claims = vec![Claim::Service(host(), etcd.service.to_string())];
    let ports = [etcd.client_port, etcd.peer_port].into_iter().chain(etcd.metrics_port);
    claims.extend(ports.map(|port| Claim::Port(host(), port)));
    claims.extend(layout::data_dirs(member).map(|dir| Claim::Data(host(), dir.clone())));
    // Loading has rendered these tasks once, so this does not fail. A folder can be shared, as it
    // is removed only when empty.
    let tasks = state::outline(cluster, member).unwrap_or_default();
    let files = tasks.iter().filter(|task| !matches!(task.resource, Resource::Directory { .. }));
    let paths = files.filter_map(|task| layout::place(cluster, &task.resource));
    claims.extend(paths.map(|(path, _)| Claim::File(host(), path.to_string())));
    claims
}

/// Without links and `..`, although its end may not exist yet.
fn resolved(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
        path.canonicalize().unwrap_or(path)
    })
}

impl Claim {
    fn failure(&self, file: &Path, other: &Path) -> Failure {
        let (what, hint) = match self {
            Self::Name(name) => (
                format!("the name {name}"),
                "the clusters of one run need different names; run these two one by one",
            ),
            Self::TlsDir(dir) => (
                format!("the tls.dir {}", dir.display()),
                "give each its own; to share a CA, name it as `tls.ca` in both",
            ),
            Self::Service(host, name) => (
                format!("the service {name} on {}", host.address),
                "give one of them another `etcd.service`, and other ports",
            ),
            Self::Port(host, port) => (
                format!("port {port} on {}", host.address),
                "give one of them another `etcd.client_port`, `peer_port` or `metrics_port`",
            ),
            Self::Data(host, dir) => (
                format!("data under {dir} on {}", host.address),
                "give each a `data_dir` and `wal_dir` outside the other's",
            ),
            Self::File(host, path) => (
                format!("{path} on {}", host.address),
                "a reset of either would remove it; keep the task in one of them, or put \
                 `{{ cluster.service }}` in its path",
            ),
        };
        Failure::bad_input(format!("{}: {} has {what} too", file.display(), other.display()), hint)
    }
}
