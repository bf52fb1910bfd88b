//! What was seen of an etcd that something else installed.

use std::collections::BTreeMap;

use provision_inventory::HostPath;
use provision_spec::Version;
use serde::{Deserialize, Serialize};

use super::{Authority, Flags, Host, Intent, Leaf, MemberStatus, Observation, Ownership, Storage};

/// What a host runs in the place of our member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ExistingEtcd {
    /// The unit runs no etcd. These other units do.
    Absent {
        other_units: Vec<String>,
    },
    /// The names of those that run outside any unit, where nothing says which is meant.
    Several(Vec<String>),
    Service(Box<ExistingService>),
}

/// What starts an etcd, and would start it again.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Runner {
    #[default]
    Unit,
    /// The unit with this name starts its container.
    Wrapper(String),
    /// It is a static pod.
    Kubelet {
        runs: bool,
    },
    /// Docker or Podman, with no unit.
    Engine,
    /// A stop would remove this: "the container", or "its volume".
    Disposable(&'static str),
    /// This would start it again after a stop: Swarm, or Podman at the next boot.
    Persistent(&'static str),
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ExistingService {
    pub runner: Runner,
    /// It is in a container with a network of its own.
    pub has_own_network: bool,
    /// The unit's name, without `.service`.
    pub service: String,
    /// All that it was told, by arguments, environment or file. Paths are as the host sees them.
    pub flags: Flags,
    /// `None` if its flags name a path that we cannot follow.
    pub storage: Option<Storage>,
    pub existing_files: ExistingFiles,
    /// The package that its program belongs to.
    pub package: Option<String>,
    /// What its unit sets and ours has no counterpart of, such as `Nice=-20`.
    pub directives: Vec<String>,
    /// The units that systemd stops whenever this one stops.
    pub dependents: Vec<String>,
    /// The cron tables that mention etcd.
    pub cron: Vec<String>,
    /// The `OnCalendar` of its timer.
    pub schedule: Option<String>,
    pub holds_v2_data: bool,
    /// Authentication is on, and it does not take us for root.
    pub locks_us_out: bool,
    /// Why there is no telling whether it does.
    pub auth_unread: Option<String>,
    /// `None` unless it has certificate files for both ports.
    pub pki: Option<Pki>,
}

/// What an adoption sets aside, with all that it takes to put it back. It is kept in the record,
/// as a run that dies halfway leaves no process to ask.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExistingFiles {
    pub version: Option<Version>,
    /// Unit files, drop-ins, settings and programs.
    pub files: Vec<HostPath>,
    pub enabled: bool,
    pub timers: Vec<Timer>,
    /// `uid:gid` of the process, and so of its data.
    pub runs_as: String,
    /// The data directories, and those above them that the user `etcd` cannot pass through.
    pub folders: BTreeMap<HostPath, Ownership>,
    /// For an etcd that is not the main process of a unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    /// Where the data is, if the adoption moves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moves_from: Option<Storage>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    /// A checksum of how its process is started, by which that is found again.
    pub signature: String,
    /// Its manifests are among the files.
    pub is_static_pod: bool,
    pub has_unit: bool,
    pub engine: Option<Engine>,
}

/// A container as Docker or Podman knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Engine {
    pub kind: EngineKind,
    pub id: String,
    pub name: String,
    /// Its policy, as `--restart` takes it.
    pub restart: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    Docker,
    Podman,
}

impl std::fmt::Display for EngineKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    pub name: String,
    pub enabled: bool,
    pub active: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pki {
    pub server: Presented,
    pub peer: Presented,
    /// The CAs whose clients it lets in. With none, it lets in everybody.
    pub client_trust: Vec<Authority>,
    /// The CA of the server certificate, if that is on the host or the controller.
    pub ca: Option<Authority>,
    /// Where the host has that CA, and its key.
    pub ca_file: Option<HostPath>,
    pub ca_key_file: Option<HostPath>,
    pub signs_for_kubernetes: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Presented {
    pub files: PairFiles,
    pub leaf: Result<Leaf, String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PairFiles {
    pub cert: HostPath,
    pub key: HostPath,
}

impl ExistingEtcd {
    pub fn existing_service(&self) -> Option<&ExistingService> {
        match self {
            Self::Service(existing_service) => Some(existing_service),
            _ => None,
        }
    }
}

impl ExistingService {
    /// Whether a purge of its package deletes this folder. Debian's takes all of `/var/lib/etcd`,
    /// whoever runs etcd by then, and an rpm leaves data alone.
    pub fn is_purged_with_its_package(&self, dir: &HostPath) -> bool {
        let name = self.package.as_deref().and_then(|package| package.split(':').next());
        name == Some("etcd-server")
            && "/var/lib/etcd".parse().is_ok_and(|its| dir.starts_with(&its))
    }
}

impl Pki {
    /// When the first of the member's certificates expires, and its file.
    pub fn expiry(&self) -> Option<(i64, &HostPath)> {
        let pairs = [&self.server, &self.peer].into_iter();
        pairs.filter_map(|pair| Some((pair.leaf.as_ref().ok()?.not_after, &pair.files.cert))).min()
    }
}

impl Observation {
    /// Whether the members run, and something else manages them.
    pub fn is_foreign(&self) -> bool {
        self.record().is_none() && self.seen().any(|(_, host)| host.existing_service().is_some())
    }
}

impl Host {
    pub fn existing_service(&self) -> Option<&ExistingService> {
        self.existing_etcd.as_ref()?.existing_service()
    }

    /// What its member is set up with, by us or by another installation.
    pub fn flags(&self) -> Option<&Flags> {
        let ours = self.current.as_ref().map(|current| &current.flags);
        ours.or(self.existing_service().map(|old| &old.flags))
    }

    /// Adds what was found in the place of our member, with the status of its unit.
    pub fn add_existing(&mut self, existing_etcd: ExistingEtcd, status: MemberStatus) {
        // Our unit runs no etcd without a generation, though systemd has a process for each try.
        let runs_no_etcd =
            matches!(existing_etcd, ExistingEtcd::Absent { .. }) && self.current.is_none();
        self.status = if runs_no_etcd { MemberStatus::STOPPED } else { status };
        self.existing_etcd = Some(existing_etcd);
    }
}

/// Whether the folder is a volume of Docker's or Podman's, which a prune deletes once its container is gone.
pub fn is_in_a_volume(dir: &HostPath) -> bool {
    format!("{dir}/").split_once("/volumes/").is_some_and(|(_, rest)| rest.contains("/_data/"))
}

/// Whether there is, or may be, an old installation to look at.
pub fn is_open(seen: &Observation) -> bool {
    seen.record().is_none_or(|record| matches!(record.intent, Some(Intent::Adopt { .. })))
}

/// A host is marked once its member has served under our unit, and is ours from then on.
pub fn is_taken(host: &Host) -> bool {
    host.had_wal
}
