//! What the audit saw on one host. Start-up files and cron tables may hold secrets, so what
//! carries their text has no `Debug`, and no finding quotes them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use provision_inventory::HostPath;
use provision_plan::state::Record;

#[derive(Clone, Default)]
pub struct AuditFacts {
    /// Our clusters on the host, by service; with what is wrong with a record that cannot be read.
    pub records: BTreeMap<String, Result<Record, String>>,
    /// The units and data directories that an unfinished purge has stopped.
    pub marked_for_removal: BTreeSet<String>,
    pub paths: BTreeMap<HostPath, PathFacts>,
    /// Looked for and not there. Of a path that is in neither, nothing is known.
    pub absent: BTreeSet<HostPath>,
    /// The certificates and keys of CAs that also sign for Kubernetes.
    pub shared_with_kubernetes: BTreeSet<HostPath>,
    pub listed: Vec<CataloguedPath>,
    pub units: Vec<Unit>,
    pub drop_ins: Vec<DropIn>,
    /// Links that enable a unit which does not exist.
    pub dangling: Vec<HostPath>,
    /// Every etcd, and whatever listens on our ports.
    pub processes: BTreeMap<u32, Process>,
    pub listeners: Vec<Listener>,
    pub containers: Vec<Container>,
    /// The manifests of static pods that mention etcd, and the paths in each.
    pub pods: BTreeMap<HostPath, BTreeSet<HostPath>>,
    /// The text of the cron tables that mention etcd.
    pub cron: BTreeMap<HostPath, String>,
    pub startup: Vec<Startup>,
    pub printed: Vec<Printed>,
    /// The programs in each folder that may be on somebody's `PATH`.
    pub programs: BTreeMap<HostPath, BTreeSet<String>>,
    /// Names that are surely programs, and never a shell's own.
    pub watched_programs: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathFacts {
    pub kind: Kind,
    pub linked: Linked,
    pub package: Option<Package>,
    /// The names in a folder whose path says etcd or kube.
    pub contents: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    /// A program called `etcd` that is no binary.
    Script,
    /// A file that is named like a certificate or key, and is none.
    NotPem,
    Dangling,
    Folder,
    Data {
        database: bool,
    },
    /// A write-ahead log that is kept apart from its data directory.
    Wal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linked {
    No,
    /// It is a symbolic link, or its `member` is.
    Itself,
    /// The way to it leads through one.
    Above,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Package {
    Deb(String),
    Rpm(String),
}

/// A path that the catalogue knows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CataloguedPath {
    pub path: HostPath,
    pub origin: String,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    Unit,
    File,
    Folder,
    Data,
    /// Only ever reported, in these words.
    Keep(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unit {
    pub name: String,
    pub alias_of: Option<String>,
    /// The one that counts, then those that it hides.
    pub files: Vec<HostPath>,
    pub running: bool,
    pub enabled: bool,
    pub main_pid: Option<u32>,
    pub program: Option<HostPath>,
    /// The paths among the words of its command.
    pub words: Vec<HostPath>,
    /// The paths in it, and in the text files that it names.
    pub named: BTreeSet<HostPath>,
    /// Its data and WAL directories.
    pub stores: BTreeSet<HostPath>,
    /// Its environment files.
    pub settings: BTreeSet<HostPath>,
    pub mentions_etcd: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DropIn {
    pub unit: String,
    pub path: HostPath,
    pub sets_command: bool,
    pub mentions_etcd: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub name: String,
    /// In ticks since the boot, which tells it from a later one with the same ID.
    pub started: u64,
    pub program: Option<HostPath>,
    pub supervisor: Supervisor,
    pub is_etcd: bool,
    /// The paths in its arguments and environment.
    pub named: BTreeSet<HostPath>,
    /// The data and WAL directories that it has open.
    pub holds: BTreeSet<HostPath>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Supervisor {
    None,
    Unit(String),
    Docker(String),
    Podman(String),
    Kubelet,
    OtherContainer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    pub pid: Option<u32>,
}

/// One of Docker's, running or not, whose name or image says etcd.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Container {
    pub id: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Startup {
    pub path: HostPath,
    /// `None` for a file that every account reads.
    pub home: Option<HostPath>,
    pub text: String,
}

/// What an account's shell prints before it runs a command for sshd.
#[derive(Clone)]
pub struct Printed {
    pub account: String,
    pub text: String,
    /// From bash: the same, with a line `+@FILE:LINE@` before each command.
    pub trace: String,
}

impl AuditFacts {
    pub fn kind(&self, path: &HostPath) -> Option<Kind> {
        self.paths.get(path).map(|entry| entry.kind)
    }

    pub fn package(&self, path: &HostPath) -> Option<&Package> {
        self.paths.get(path)?.package.as_ref()
    }

    pub fn is_gone(&self, path: &HostPath) -> bool {
        self.absent.contains(path) || self.kind(path) == Some(Kind::Dangling)
    }
}

impl Package {
    pub fn name(&self) -> &str {
        let (Self::Deb(name) | Self::Rpm(name)) = self;
        name
    }

    /// `apt-get remove` would leave an init script, from which systemd makes a unit.
    pub fn removal(&self) -> String {
        match self {
            Self::Deb(name) if name == "etcd-server" => {
                format!(
                    "`apt-get purge {name}`, which deletes ALL of /var/lib/etcd and the user etcd"
                )
            }
            Self::Deb(name) => format!("`apt-get purge {name}`"),
            Self::Rpm(name) => format!("`rpm -e {name}`"),
        }
    }
}

pub(super) fn file_name(path: &HostPath) -> &str {
    path.as_str().rsplit('/').next().unwrap_or_default()
}
