//! What was seen on the hosts, in etcd and on the controller. Nothing here is a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use provision_inventory::{Address, Cluster, HostPath, Url};
use provision_spec::{Arch, Version};

use super::kubernetes::Kubernetes;
use super::{
    AccessState, Agreement, Authority, CertRole, Certificates, ClusterId, Controller, Damage,
    DamageKind, DatabaseFile, ExistingEtcd, Fact, Flags, HostId, Inspection, Leaf, Ledger, LogTail,
    MaintenanceState, MemberId, MemberRecord, Owned, Ownership, Record, Storage, Store, Unusable,
    Waiting, layout,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Observation {
    /// One entry for each member of the inventory.
    pub hosts: BTreeMap<HostId, HostObservation>,
    /// Hosts that the cluster is known to have had and that the inventory no longer names.
    pub former: BTreeMap<HostId, Former>,
    pub controller: Controller,
    /// Absent where no users are declared or recorded.
    pub access: Fact<AccessState>,
    /// Whether authentication is on. Asked only before a change between 3.4 and 3.5.
    pub auth_enabled: Result<bool, String>,
    /// Asked only of members of 3.5 that are to run 3.6.
    pub stores: BTreeMap<HostId, Result<Store, String>>,
    pub agreement: Agreement,
    /// Read only of members whose data may go out of use or be recovered, and of one to compare with.
    pub logs: BTreeMap<HostId, Result<LogTail, Unusable>>,
    /// Read only for a recovery, and with `--thorough`.
    pub databases: BTreeMap<HostId, Result<DatabaseFile, Unusable>>,
    /// Read only for `maintain`, and for `stop` where a member is held.
    pub maintenance: BTreeMap<HostId, MaintenanceState>,
}

/// A host that could not be seen is never an empty one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostObservation {
    Seen(Box<Host>),
    Unseen(Unreachable),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Former {
    pub listed: MemberRecord,
    /// `None` if we looked, and nothing of this cluster is there.
    pub observed: Option<HostObservation>,
    /// It is a machine of its own without any record, so nothing says where its data might be.
    pub is_unrecorded: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unreachable {
    pub stage: Stage,
    pub message: String,
    pub hint: String,
    /// Its member still has its vote if only some fact about the host could not be read.
    pub status: Option<Box<MemberStatus>>,
}

/// How far the attempt to look at a host got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Name,
    Route,
    HostKey,
    Login,
    Sudo,
    /// We were root, and the host lacks something or its answer made no sense.
    Inspection,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// Equal for two entries only if they are one running system.
    pub machine: String,
    pub arch: Arch,
    /// The host's time, in Unix seconds.
    pub clock: i64,
    /// Its own addresses, less loopback and link-local ones.
    pub addresses: BTreeSet<IpAddr>,
    /// What the host takes its member's address to be.
    pub resolved: Vec<IpAddr>,
    /// As the host has it or, with a `record_fault`, as it should be.
    pub record: Option<Record>,
    /// What is wrong with the record on the host, which then has to be written again.
    pub record_fault: Option<String>,
    /// For each file that was there before us and that we keep, the SHA-256 of its path.
    pub originals: BTreeSet<String>,
    /// Where its timer saves snapshots. Asked only of a former host.
    pub snapshot_dir: Option<String>,
    /// Tells a wiped member from one that never started.
    pub had_wal: bool,
    /// Taken out for maintenance by `stop`.
    pub held: bool,
    /// The generation that the member would start with.
    pub current: Option<Current>,
    /// The write-ahead log where `current` keeps it, else where the inventory does.
    pub data: Fact<Data>,
    /// A second one, where the inventory wants the first moved to.
    pub data_at_destination: Fact<Data>,
    /// The data and WAL directories of the inventory and of `current`.
    pub volumes: BTreeMap<HostPath, Volume>,
    /// The paths that the playbooks name, their ancestors, and our generations. One that is not
    /// listed does not exist.
    pub paths: BTreeMap<HostPath, PathState>,
    /// Of our installation directory and the folder of our links, those that cannot take a program.
    pub barriers: BTreeMap<HostPath, Barrier>,
    /// The folders in our installation directory.
    pub installed: BTreeSet<String>,
    /// The accounts that the playbooks name and the host has, and whether we made each.
    pub users: BTreeMap<String, bool>,
    /// The units that the playbooks name and systemd knows.
    pub units: BTreeMap<String, UnitState>,
    pub sysctls: BTreeMap<String, String>,
    /// For each command that has run, the SHA-256 of its task's id and of its text.
    pub commands: BTreeMap<String, String>,
    /// By task, the secrets that the host is not known to have as they are now.
    pub secrets: BTreeMap<String, SecretState>,
    pub certificates: Option<Certificates>,
    pub requests: BTreeMap<CertRole, Waiting>,
    /// Empty if the host has none, or a damaged one.
    pub ledger: Ledger,
    /// The serial numbers on the list that etcd reads. `None` if it has none that etcd could use.
    pub revoked: Option<BTreeSet<String>>,
    pub kubernetes: Kubernetes,
    /// Looked for in an adoption, and by commands that only look. If it is a service, `status` is its status.
    pub existing_etcd: Option<ExistingEtcd>,
    pub status: MemberStatus,
    pub inspection: Inspection,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Barrier {
    #[error("is read-only")]
    ReadOnly,
    #[error("is mounted noexec")]
    NoExec,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecretState {
    Differs,
    /// With why it is not at hand.
    Unchecked(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Current {
    /// The name of its folder.
    pub generation: String,
    pub flags: Flags,
    pub version: Option<Version>,
    pub trust: Vec<Authority>,
}

/// A write-ahead log, which says whose it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Data {
    pub storage: Storage,
    pub member_id: MemberId,
    pub cluster_id: ClusterId,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Volume {
    /// The mount point that the directory is on, or would be on.
    pub mount: String,
    /// Its device and inode, if it exists: equal for two paths that lead to one directory.
    pub inode: Option<String>,
    /// A mount point above or at the directory that `/etc/fstab` lists and that is not mounted.
    pub unmounted: Option<String>,
    pub entries: BTreeSet<String>,
    /// Those of the entries that are etcd data directories themselves.
    pub nested_data: BTreeSet<String>,
    /// The folders above it that are, less the member's own under any name.
    pub enclosing_data: BTreeSet<HostPath>,
    /// It holds a database, or the segments of a log, where a member would keep them.
    pub has_database: bool,
    pub has_log: bool,
    pub free_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathState {
    pub kind: PathKind,
    pub ownership: Ownership,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathKind {
    /// A directory, or a link to one where a directory is wanted.
    Directory,
    File {
        sha256: String,
        /// For a binary: what we installed there.
        installed_sha256: Option<String>,
        /// Only for a small text file that differs from what it should be.
        content: Option<String>,
    },
    Link(String),
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnitState {
    /// The file that systemd loaded it from.
    pub fragment: String,
    pub enabled: bool,
    pub active: bool,
}

/// What can change from one second to the next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberStatus {
    pub process: Process,
    pub api: Api,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Process {
    /// Also between the attempts of a member that keeps failing.
    Stopped,
    Running {
        pid: u32,
        /// The digest of what it read at its start; `None` if our launcher did not start it.
        generation: Option<String>,
        /// systemd is about to stop or restart it, so it counts as down.
        job_pending: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Api {
    /// No process of ours is there to ask.
    Off,
    /// It was seen to take no calls, as a member does that started and has found no quorum.
    NotReady(String),
    /// It took our call and gave no answer, so it may be serving others.
    NoResponse(String),
    /// It listens and our call does not get to it, so it may be serving others.
    Blocked(String),
    /// We were not let in, so it may be serving others.
    AccessDenied(String),
    /// The same over plain HTTP, where only root's password would let us in.
    NeedsPassword(String),
    Answered(Box<Report>),
}

/// One member's own account of itself and its cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    pub cluster_id: ClusterId,
    pub member_id: MemberId,
    pub version: Option<Version>,
    pub leader: Option<MemberId>,
    pub raft_index: u64,
    pub revision: i64,
    pub db_size: u64,
    pub db_size_in_use: u64,
    pub learner: bool,
    /// It served a linearizable read, which takes a quorum and having caught up.
    pub serving: bool,
    /// Empty on a learner, which does not tell.
    pub members: Vec<EtcdMember>,
    pub alarms: BTreeSet<Alarm>,
    /// A downgrade has been enabled and is neither done nor cancelled.
    pub downgrading: bool,

    /// It answered only at its own address.
    pub loopback_blocked: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EtcdMember {
    pub id: MemberId,
    /// Empty until a member that was added has started.
    pub name: String,
    pub peer_url: Option<Url>,
    /// It has run and announced its client URLs.
    pub started: bool,
    pub learner: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    NoSpace,
    Corrupt,
}

/// The latest word from each host that still answers.
pub type Statuses = BTreeMap<HostId, MemberStatus>;

impl Unreachable {
    pub fn new(stage: Stage, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { stage, message: message.into(), hint: hint.into(), status: None }
    }

    /// For a host on which a read has failed.
    pub fn unread(message: String, status: &MemberStatus) -> Self {
        let hint = "put that right on the host, and run the same command again";
        Self {
            status: Some(Box::new(status.clone())),
            ..Self::new(Stage::Inspection, message, hint)
        }
    }
}

impl HostObservation {
    pub fn status(&self) -> Option<&MemberStatus> {
        match self {
            Self::Seen(host) => Some(&host.status),
            Self::Unseen(why) => why.status.as_deref(),
        }
    }
    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Seen(host) => Some(host),
            Self::Unseen(_) => None,
        }
    }
}

impl Observation {
    /// Before any host has been looked at.
    pub fn new(controller: Controller) -> Self {
        let (hosts, former) = (BTreeMap::new(), BTreeMap::new());
        let auth_enabled = Err("it was not asked".into());
        Self {
            hosts,
            former,
            controller,
            access: Fact::Absent,
            auth_enabled,
            stores: BTreeMap::new(),
            agreement: Agreement::default(),
            logs: BTreeMap::new(),
            databases: BTreeMap::new(),
            maintenance: BTreeMap::new(),
        }
    }
    /// The inventory's hosts, then the former ones.
    pub fn observed_hosts(&self) -> impl Iterator<Item = (&HostId, &HostObservation)> {
        let former =
            self.former.iter().filter_map(|(id, host)| Some((id, host.observed.as_ref()?)));
        self.hosts.iter().chain(former)
    }

    pub fn seen(&self) -> impl Iterator<Item = (&HostId, &Host)> {
        self.observed_hosts().filter_map(|(id, observed)| Some((id, observed.host()?)))
    }

    pub fn host(&self, id: &HostId) -> Option<&Host> {
        self.seen().find(|(other, _)| *other == id).map(|(_, host)| host)
    }

    pub fn host_mut(&mut self, id: &HostId) -> Option<&mut Host> {
        let former = self.former.get_mut(id).and_then(|former| former.observed.as_mut());
        match self.hosts.get_mut(id).or(former)? {
            HostObservation::Seen(host) => Some(host),
            HostObservation::Unseen(_) => None,
        }
    }

    pub fn statuses(&self) -> Statuses {
        let cluster = self.record().and_then(|record| record.cluster_id);
        let statuses =
            self.observed_hosts().filter_map(|(id, observed)| Some((id, observed.status()?)));
        statuses.map(|(id, status)| (id.clone(), status.clone().within(cluster))).collect()
    }

    /// The record that speaks for the cluster: the newest, where one that has had data outranks
    /// the remains of a first apply that never got that far.
    pub fn record(&self) -> Option<&Record> {
        let founded: BTreeSet<_> = self
            .seen()
            .filter(|(_, host)| host.has_run())
            .filter_map(|(_, host)| Some(&host.record.as_ref()?.identity))
            .collect();
        self.seen()
            .filter_map(|(_, host)| host.record.as_ref())
            .max_by_key(|record| (founded.contains(&record.identity), record.serial))
    }
}

impl Host {
    pub fn damage_kind(&self) -> Option<DamageKind> {
        self.inspection.damage.as_ref().map(|damage| damage.kind)
    }

    /// What is wrong with its data, if only other data can cure it.
    pub fn spoiled(&self) -> Option<&Damage> {
        self.inspection.damage.as_ref().filter(|damage| damage.kind.spoils_the_data())
    }

    /// Something of a member's data is there, though perhaps too little to start on.
    pub fn has_data_files(&self) -> bool {
        let has_log = || self.had_wal && self.volumes.values().any(|volume| volume.has_log);
        self.data.may_exist() || self.has_database_without_log() || has_log()
    }

    /// Its member has lost the log, and the database may still hold writes that no other has.
    pub fn has_database_without_log(&self) -> bool {
        let volume = self.storage().and_then(|storage| self.volumes.get(&storage.data_dir));
        self.had_wal && self.data.is_absent() && volume.is_some_and(|volume| volume.has_database)
    }

    /// The quota that its member is set up with.
    pub fn quota(&self) -> Option<u64> {
        Some(self.flags()?.quota())
    }

    /// Where its member would listen for peers if it started now.
    pub fn configured_peer_url(&self) -> Option<Url> {
        self.current.as_ref()?.flags.peer_url()
    }

    /// The fingerprint of the CA that has signed its peer certificate.
    pub fn peer_signer(&self) -> Option<&String> {
        self.peer_leaf()?.signer.as_ref()
    }

    pub fn peer_leaf(&self) -> Option<&Leaf> {
        self.certificates.as_ref()?.peer.as_ref().ok()
    }

    /// Its member is set up to read our list of revoked certificates at each new connection.
    pub fn reads_revocations(&self, cluster: &Cluster) -> bool {
        let list = layout::revocation_list(cluster);
        self.current
            .iter()
            .any(|current| current.flags.0.values().any(|value| value == list.as_str()))
    }

    pub fn holds_data_of(&self, cluster: Option<ClusterId>) -> bool {
        self.data.present().is_some_and(|data| Some(data.cluster_id) == cluster)
    }

    pub fn has_run(&self) -> bool {
        self.had_wal || self.data.may_exist()
    }

    /// Where its member would look for its data if it started now.
    pub fn configured_storage(&self) -> Option<Storage> {
        self.current.as_ref()?.flags.storage()
    }

    /// Where its data is, or would be if its log could be read.
    pub fn storage(&self) -> Option<Storage> {
        self.data.present().map(|data| data.storage.clone()).or_else(|| self.configured_storage())
    }

    /// The version that runs, or else would start.
    pub fn version(&self) -> Option<Version> {
        let running = self.status.report().and_then(|report| report.version);
        running.or_else(|| self.current.as_ref()?.version)
    }
}

impl MemberStatus {
    pub const STOPPED: Self = Self { process: Process::Stopped, api: Api::Off };

    /// A member of another cluster has no say about this one.
    pub fn within(self, cluster: Option<ClusterId>) -> Self {
        match self.report().map(|report| report.cluster_id) {
            Some(other) if cluster.is_some_and(|ours| ours != other) => {
                Self { api: Api::NotReady(format!("it is part of the cluster {other}")), ..self }
            }
            _ => self,
        }
    }

    pub fn is_running(&self) -> bool {
        self.process != Process::Stopped
    }

    /// It runs, and nothing shows whether it serves.
    pub fn is_in_doubt(&self) -> bool {
        match self.api {
            Api::NoResponse(_) | Api::Blocked(_) | Api::AccessDenied(_) | Api::NeedsPassword(_) => {
                true
            }
            Api::Off | Api::NotReady(_) | Api::Answered(_) => false,
        }
    }

    /// Nothing shows that it has no part in a quorum.
    pub fn may_be_in_a_quorum(&self) -> bool {
        self.is_in_doubt() || self.report().is_some_and(|report| report.leader.is_some())
    }

    pub fn report(&self) -> Option<&Report> {
        match &self.api {
            Api::Answered(report) => Some(report),
            _ => None,
        }
    }

    /// Its report, if it is a voter that can be counted on right now.
    pub fn serving(&self) -> Option<&Report> {
        let steady = matches!(self.process, Process::Running { job_pending: false, .. });
        self.report().filter(|report| steady && report.serving && !report.learner)
    }
}

impl Report {
    pub fn is_leader(&self) -> bool {
        self.leader == Some(self.member_id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &EtcdMember> {
        self.members.iter().filter(|member| !member.learner)
    }
}

impl EtcdMember {
    pub fn label(&self) -> String {
        match (&self.peer_url, self.name.is_empty()) {
            (_, false) => self.name.clone(),
            (Some(url), true) => url.to_string(),
            (None, true) => self.id.to_string(),
        }
    }
}

impl std::fmt::Display for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NoSpace => "NOSPACE",
            Self::Corrupt => "CORRUPT",
        })
    }
}

/// The account of the cluster to go by: the freshest from a member that has a quorum behind it.
pub fn live<'a>(statuses: impl IntoIterator<Item = &'a MemberStatus>) -> Option<&'a Report> {
    statuses.into_iter().filter_map(MemberStatus::serving).max_by_key(|report| report.raft_index)
}

pub fn recorded(host: &Host) -> &[Owned] {
    host.record.as_ref().map_or(&[], |record| &record.owned)
}

impl Host {
    /// Its member is set up to listen at an address that it no longer has.
    pub(crate) fn has_lost_its_address(&self) -> bool {
        let mut urls =
            self.current.iter().flat_map(|current| current.flags.urls("listen-peer-urls"));
        urls.any(|url| match url.host {
            Address::Ip(ip) => {
                !(ip.is_unspecified() || ip.is_loopback() || self.addresses.contains(&ip))
            }
            Address::Dns(_) => false,
        })
    }
}
