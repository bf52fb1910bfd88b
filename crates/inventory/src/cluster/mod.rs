//! The cluster that an inventory asks for, with defaults filled in.

pub mod claims;
pub mod context;
pub mod store;
pub mod tasks;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use provision_spec::{Arch, Defect, Exposure, Version};
use serde::{Deserialize, Serialize};

use crate::{Address, HostPath, Name, Playbook, SecretRef, Url, Window};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cluster {
    pub name: Name,
    pub protect: bool,
    /// The inventory's folder, absolute. Every other local path here is absolute too.
    pub folder: PathBuf,
    pub etcd: Etcd,
    /// The settings at the cluster's level. Each member carries its own, merged over these.
    pub ssh: Ssh,
    pub tls: Tls,
    /// Sorted by name.
    pub members: Vec<Member>,
    pub auth: Option<crate::Auth>,
    /// Root's password on a cluster without TLS. It only lets us in, and no user is managed.
    pub root_login: Option<crate::SecretRef>,
    pub backup: Option<Backup>,
    pub store: Option<store::Store>,
    /// The user's playbooks. The built-in ones always apply and are not listed.
    pub playbooks: Vec<Playbook>,
    /// Zones and members, the best first.
    pub preferred_leaders: Vec<Name>,
    /// For upkeep that nobody has asked for.
    pub window: Option<Window>,
    pub sources: Sources,
    pub warnings: Vec<String>,
}

/// The files that a cluster was read from.
#[derive(Debug, Clone, Default, Eq)]
pub struct Sources {
    pub inventory: PathBuf,
    pub bases: Vec<PathBuf>,
    /// Playbooks and their templates.
    pub texts: BTreeSet<PathBuf>,
}

/// Two clusters are equal if they ask for the same, wherever that is written.
impl PartialEq for Sources {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Etcd {
    pub version: Version,
    pub source: Source,
    /// Checksums of tarballs, in lower-case hex.
    pub sha256: BTreeMap<Arch, String>,
    pub service: Name,
    /// The folder of ours, in `etcd.install_dir`, that holds each cluster's folder of binaries.
    pub install_root: HostPath,
    pub client_port: u16,
    pub peer_port: u16,
    pub metrics_port: Option<u16>,
}

/// Where binaries come from. A path or URL may hold `{version}` and `{arch}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Upstream,
    Path(String),
    Url(String),
}

/// How to reach a host. No value starts with `-`, so none can be taken for an option.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ssh {
    pub host: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub key: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub host_keys: Option<HostKeys>,
    pub host_key: Option<String>,
    pub jump: Option<String>,
    pub password: Option<SecretRef>,
    pub sudo_password: Option<SecretRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay: Option<bool>,
}

/// What to do about a host whose key is not yet known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HostKeys {
    Strict,
    AcceptNew,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    pub enabled: bool,
    /// Whether the client port also serves plain HTTP. It means nothing without `enabled`.
    pub allow_plain_clients: bool,
    pub dir: PathBuf,
    pub ca: Option<OwnCa>,
    pub trust: Vec<PathBuf>,
    /// Sorted, without repeats.
    pub sans: Vec<Address>,
    pub valid_for: Duration,
    pub renew_before: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnCa {
    pub cert: PathBuf,
    pub signing: Signing,
}

/// How the user's CA is got to sign.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signing {
    Key(SecretRef),
    /// A program on the controller, which takes a CSR and gives a certificate.
    Program {
        program: PathBuf,
        arguments: Vec<String>,
    },
    /// People carry the requests to the CA, and its answers back.
    Ticket,
}

impl Tls {
    pub fn signing(&self) -> Option<&Signing> {
        self.ca.as_ref().map(|own| &own.signing)
    }

    pub fn ca_key(&self) -> Option<&SecretRef> {
        match self.signing()? {
            Signing::Key(key) => Some(key),
            Signing::Program { .. } | Signing::Ticket => None,
        }
    }

    pub fn is_by_ticket(&self) -> bool {
        self.signing() == Some(&Signing::Ticket)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub name: Name,
    pub address: Address,
    pub zone: Option<Name>,
    pub listen: Option<IpAddr>,
    pub ssh: Ssh,
    pub data_dir: HostPath,
    pub wal_dir: Option<HostPath>,
    /// The member's settings over the cluster's, spelled as in the inventory.
    pub settings: BTreeMap<String, String>,
}

/// Snapshots that the members take by themselves.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Backup {
    pub schedule: String,
    pub keep: u32,
    pub dir: HostPath,
    pub after: Option<String>,
}

impl Cluster {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name.as_str() == name)
    }

    pub fn peer_url(&self, member: &Member) -> Url {
        Url { tls: self.tls.enabled, host: member.address.clone(), port: self.etcd.peer_port }
    }

    pub fn client_url(&self, member: &Member) -> Url {
        Url { tls: self.tls.enabled, host: member.address.clone(), port: self.etcd.client_port }
    }

    /// The known defects that would touch this cluster on `version`.
    pub fn defects(&self, version: Version) -> impl Iterator<Item = &'static Defect> + use<> {
        let auth = self.auth.is_some() || self.root_login.is_some();
        provision_spec::defects(
            version,
            Exposure { auth, tls: self.tls.enabled, members: self.members.len() },
        )
    }

    /// For `validate`, and the `plan` of a new inventory. Other commands do not repeat these.
    pub fn advisories(&self) -> impl Iterator<Item = String> + use<> {
        let version = self.etcd.version;
        self.defects(version)
            .map(move |defect| defect.describe(version))
            .chain(self.zone_advisories())
    }

    pub fn config_dir(&self) -> HostPath {
        HostPath::config_root().join(self.etcd.service.as_str())
    }

    pub fn install_dir(&self) -> HostPath {
        self.etcd.install_root.join(self.etcd.service.as_str())
    }
}
