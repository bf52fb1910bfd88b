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
    StaticPod,
    Container,
    /// A process that no service has started.
    Loose,
    Service(Box<ExistingService>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ExistingService {
    /// The unit's name, without `.service`.
    pub service: String,
    /// All that it was told, by arguments, environment or file.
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

impl Host {
    /// Adds what was found in the place of our member, with the status of its unit.
    pub fn add_existing(&mut self, existing_etcd: ExistingEtcd, status: MemberStatus) {
        // Our unit runs no etcd without a generation, though systemd has a process for each try.
        let runs_no_etcd =
            matches!(existing_etcd, ExistingEtcd::Absent { .. }) && self.current.is_none();
        self.status = if runs_no_etcd { MemberStatus::STOPPED } else { status };
        self.existing_etcd = Some(existing_etcd);
    }
}

/// Whether there is, or may be, an old installation to look at.
pub fn is_open(seen: &Observation) -> bool {
    seen.record().is_none_or(|record| matches!(record.intent, Some(Intent::Adopt { .. })))
}

/// A host is marked once its member has served under our unit, and is ours from then on.
pub fn is_taken(host: &Host) -> bool {
    host.had_wal
}
