//! What was measured for a diagnosis, beyond the observation. None of it is a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use provision_plan::state::{HostId, MemberId};
use serde::Serialize;

/// What is missing here was not measured, and no rule draws a conclusion from that.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Examination {
    pub hosts: BTreeMap<HostId, Readings>,
    /// One for each ordered pair of hosts that were seen.
    pub links: Vec<Link>,
    /// The same for the client and metrics ports.
    pub client_links: Vec<Link>,
    /// Read only where the database is near its quota.
    #[serde(skip)]
    pub usage: Option<crate::usage::Usage>,
    #[serde(skip)]
    pub kubeadm: Option<KubeadmEtcd>,
}

/// What the ConfigMap `kubeadm-config` in the cluster says of etcd.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KubeadmEtcd {
    Local,
    External(Vec<provision_inventory::Url>),
    /// It may be encrypted.
    Unread,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Readings {
    /// Why the host, which was seen a moment before, gave no readings.
    pub failure: Option<String>,
    pub clock: Option<Offset>,
    /// The type of file system under each data or WAL directory.
    pub file_systems: BTreeMap<String, String>,
    /// The mean time of a small synchronous write, on a host where no etcd runs.
    pub sync_write: Option<Duration>,
    /// Asked only of the ends of a broken link.
    pub firewall: Option<Firewall>,
    pub journal: Journal,
    pub metrics: Option<Metrics>,

    /// Asked only of a member of 3.5.
    pub stored_members: Option<provision_plan::state::StoredMembers>,
}

/// The bounds of how far a host's clock is ahead of the controller's, in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Offset {
    pub least: i64,
    pub most: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Firewall {
    Firewalld,
    Ufw,
    /// The base chains that can drop a packet.
    Nftables(Vec<Chain>),
    Iptables,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Chain {
    /// Family, table and chain, as `nft` takes them.
    pub path: String,
    pub inbound: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Journal {
    /// What ended the process, since it last served.
    pub fatal: Vec<String>,
    /// Its latest errors and warnings.
    pub complaints: Vec<String>,
    /// Callers whose certificate did not name the address that they came from.
    pub unnamed_callers: BTreeSet<UnnamedCaller>,
    /// How often it took over in the last ten minutes from a leader that had not stepped down.
    pub elections_won: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnnamedCaller {
    pub source: IpAddr,
    /// The addresses that its certificate did name.
    pub named: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Metrics {
    pub active_peers: BTreeSet<MemberId>,
    /// Lower bounds of the 99th percentile since the start, given enough samples.
    pub wal_fsync: Option<Duration>,
    pub backend_commit: Option<Duration>,
}

/// One host's call to a port of another, at the inventory's address.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Link {
    pub from: HostId,
    pub to: HostId,
    pub port: u16,
    pub reach: Reach,
    /// What the caller takes the address to be.
    pub resolved: Vec<IpAddr>,
    /// The address that the call came from.
    pub source: Option<IpAddr>,
    pub round_trip: Option<Duration>,
}

/// From the best outcome to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    Open,
    /// It connects, and full-sized packets do not arrive.
    LargeDropped,
    /// Refused, as it would be on an open path: nothing is known to listen there.
    Closed,
    /// Refused, although something listens there.
    Refused,
    Dropped,
    NoRoute,
    /// The caller's own rules forbid the call.
    Forbidden,
    Unresolved,
    Untested,
}

impl Reach {
    pub fn is_broken(self) -> bool {
        !matches!(self, Self::Open | Self::Closed | Self::Untested)
    }

    /// A cell of the matrix.
    pub fn word(self) -> &'static str {
        match self {
            Self::Open => "ok",
            Self::LargeDropped => "small only",
            Self::Closed => "closed",
            Self::Refused => "refused",
            Self::Dropped => "dropped",
            Self::NoRoute => "no route",
            Self::Forbidden => "forbidden",
            Self::Unresolved => "no name",
            Self::Untested => "untested",
        }
    }
}

impl Offset {
    /// How far this clock is certainly ahead of the other; negative if it is certainly behind.
    pub fn lead(self, other: Self) -> i64 {
        self.least.saturating_sub(other.most).max(0) + self.most.saturating_sub(other.least).min(0)
    }
}
