//! Where things are on a host.

use provision_inventory::{Cluster, HostPath, Member, Resource};

/// In a data directory: the snapshot taken before the last change of version.
pub const UPGRADE_SNAPSHOT: &str = "before-upgrade.db";

/// In a generation: the revoked certificates that no connection may have been opened with.
pub const DISCONNECTED: &str = "disconnected";

pub fn data_dirs(member: &Member) -> impl Iterator<Item = &HostPath> {
    std::iter::once(&member.data_dir).chain(&member.wal_dir)
}

/// Whether etcd, we or the file system put an entry of this name in a data or WAL directory.
/// `delete_data` in the engine's scripts deletes the same names, less `lost+found`.
pub fn belongs_in_data_dir(name: &str) -> bool {
    ["lost+found", "member", "wal", "wal.tmp", ".first-start"].contains(&name)
        || ["member.aside-", "wal.aside-", UPGRADE_SNAPSHOT]
            .iter()
            .any(|start| name.starts_with(start))
        || is_old_copy(name)
        || (name.starts_with('.') && name.ends_with(".etcdctl-provision"))
}

/// Whether a move has left an entry of this name behind.
pub fn is_old_copy(name: &str) -> bool {
    ["snap.moved-", "wal.moved-"].iter().any(|start| name.starts_with(start))
}

pub fn current(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("current")
}

pub fn generation(cluster: &Cluster, name: &str) -> HostPath {
    cluster.config_dir().join("generations").join(name)
}

pub fn certificates(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("tls")
}

/// Where keys wait for their certificates.
pub fn requests(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("requests")
}

pub fn ledger(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("certificates.json")
}

pub fn history(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("history")
}

pub fn revocation_list(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("revoked.crl")
}

/// Where an adoption keeps the old installation's files, each under its old path.
pub fn existing_files(cluster: &Cluster) -> HostPath {
    cluster.config_dir().join("predecessor")
}

pub fn unit_name(cluster: &Cluster) -> String {
    format!("{}.service", cluster.etcd.service)
}

pub fn unit_file(cluster: &Cluster, name: &str) -> HostPath {
    etc(cluster).join("systemd").join("system").join(name)
}

/// The file that keeps a sysctl across reboots.
pub fn sysctl_file(cluster: &Cluster, key: &str) -> HostPath {
    let name =
        format!("90-etcdctl-provision-{}-{}.conf", cluster.etcd.service, key.replace('/', "_"));
    etc(cluster).join("sysctl.d").join(&name)
}

pub fn sysctl_line(key: &str, value: &str) -> String {
    format!("{key} = {value}\n")
}

fn etc(cluster: &Cluster) -> HostPath {
    let config = cluster.config_dir();
    ancestors(&config).nth(1).unwrap_or(config)
}

/// From the parent up, without the root.
pub fn ancestors(path: &HostPath) -> impl Iterator<Item = HostPath> + use<> {
    std::iter::successors(path.parent(), HostPath::parent).filter(|path| path.as_str() != "/")
}

/// The one path that a resource occupies, and the text it has there if it is a text file.
pub fn place(cluster: &Cluster, resource: &Resource) -> Option<(HostPath, Option<String>)> {
    Some(match resource {
        Resource::File { path, content, .. } => (path.clone(), Some(content.clone())),
        Resource::Unit { name, content, .. } => (unit_file(cluster, name), Some(content.clone())),
        Resource::Sysctl { key, value } => {
            (sysctl_file(cluster, key), Some(sysctl_line(key, value)))
        }
        Resource::Directory { path, .. }
        | Resource::Secret { path, .. }
        | Resource::Binary { path, .. }
        | Resource::Link { path, .. }
        | Resource::Certificates { path, .. } => (path.clone(), None),
        Resource::User { .. } | Resource::Command { .. } => return None,
    })
}

pub fn lock_file(cluster: &Cluster) -> String {
    format!("/run/etcdctl-provision.{}.lock", cluster.etcd.service)
}
