//! The ownership record that each host keeps: which cluster it belongs to, who the other members
//! are, what is under way, and everything that we created there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use provision_inventory::{Address, Auth, Cluster, HostPath, Member, Name, Ssh, Url};
use provision_spec::DEFAULTS_EDITION;
use serde::{Deserialize, Serialize};

use super::stored::StoredError;
use super::{Applied, ClusterId, ExistingFiles, MemberId, stored};

pub const RECORD_FORMAT: u32 = 1;
/// Only an adopted cluster has it, so that older releases go on reading the others' records.
pub const ADOPTED_FORMAT: u32 = 2;
/// The members have [`Restrictions`](super::Restrictions), which older releases would take away.
pub const RESTRICTED_FORMAT: u32 = 3;
/// An adoption stops containers or moves data, which older releases could not put back.
pub const CONTAINED_FORMAT: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub cluster: Name,
    /// Random, and kept for the cluster's whole life, restores included.
    pub identity: String,
    /// Grows with every write, so that the newest record can be told among the hosts'.
    pub serial: u64,
    /// `None` once `reset --data-only` has emptied the cluster.
    pub cluster_id: Option<ClusterId>,
    /// The edition of default settings and built-in playbooks that the cluster was built with.
    pub defaults: u32,
    /// A digest of the inventory that was last applied.
    pub inventory: String,
    /// Unknown if that was not from a git checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Box<Applied>>,
    /// That inventory has a `backup.store`, of which nothing else on a host knows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_store: bool,
    /// The cluster's CAs, the one that signs first. Those of `tls.trust` are not among them.
    pub authorities: Vec<Authority>,
    pub members: Vec<MemberRecord>,
    pub intent: Option<Intent>,
    /// By name, the client certificates that are older than the ledger.
    #[serde(default)]
    pub clients: BTreeMap<String, Client>,
    /// What we manage of etcd's authentication, if anything.
    #[serde(default)]
    pub accounts: Option<Accounts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Adopted>,
    /// The last restore that got to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<Restored>,
    /// Where the last restore or recovery branched off from the cluster before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branched_from: Option<LogPoint>,
    /// The cluster that it made, and the revision at which that began, where etcd could set one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_revision: Option<(ClusterId, i64)>,
    /// The `slot` of this host's own entry in `members`.
    pub slot: String,
    /// In the order of creation.
    pub owned: Vec<Owned>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restored {
    /// Of the snapshot.
    pub sha256: String,
    /// The cluster that it made, and the revision at which that began.
    pub cluster_id: ClusterId,
    pub revision: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPoint {
    pub cluster_id: ClusterId,
    pub index: u64,
}

/// What lasts of a cluster's having been built by something else.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adopted {
    /// The fingerprint of its CA, if that also signs for Kubernetes.
    pub kubernetes_ca: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authority {
    pub fingerprint: String,
    pub not_after: i64,
    pub pem: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    /// Known only from the ledger.
    #[serde(skip)]
    pub not_before: i64,
    pub not_after: i64,
    /// The fingerprint of its CA.
    pub signer: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accounts {
    pub roles: BTreeSet<String>,
    /// With whether each has a password that somebody knows.
    pub users: BTreeMap<String, bool>,
}

/// A host of the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberRecord {
    /// Stays with the host when its member's name or address changes.
    pub slot: String,
    pub name: Name,
    pub peer_url: Url,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Name>,
    #[serde(rename = "standing")]
    pub state: MemberState,
    pub route: Route,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberState {
    Voter,
    /// Anywhere between an empty host and a voter.
    Joining,
    /// Anywhere between a voter and a clean host.
    Leaving,
}

/// How to log in to a host once the inventory has stopped saying so.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub jump: Option<String>,
    pub host_key: Option<String>,
    /// These two only where the member differed from the cluster, whose values are each
    /// operator's own.
    pub user: Option<String>,
    pub key: Option<PathBuf>,
}

/// Work that takes several hosts. It is written down before it starts, and a rerun continues it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Intent {
    Adopt {
        #[serde(rename = "estates")]
        files_by_member: BTreeMap<MemberId, ExistingFiles>,
    },
    Bootstrap(Founding),
    Rebuild(Rebuild),
    Reset {
        data_only: bool,
    },
    RotateCa {
        finish: bool,
    },
}

/// A restore or a recovery: a new cluster on existing data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rebuild {
    pub founding: Founding,
    pub origin: Origin,
    /// The cluster that it replaces.
    pub previous: Option<ClusterId>,
    /// The revision that it starts at, where etcd can set one.
    pub revision: Option<i64>,
    /// What `--abandon` goes back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<BeforeRebuild>>,
    /// It is being taken back, and can no longer be finished.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
}

/// What a rebuild changes in the record and of the members, as it was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BeforeRebuild {
    pub inventory: String,
    pub authorities: Vec<Authority>,
    pub members: Vec<MemberRecord>,
    pub restored: Option<Restored>,
    pub branched_from: Option<LogPoint>,
    /// These two hold slots.
    pub running: BTreeSet<String>,
    pub held: BTreeSet<String>,
    pub had_quorum: bool,
    /// The new data goes to another directory than the old is in.
    pub moves_data: bool,
    /// The new members get certificates that the old ones would not trust.
    pub changes_ca: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Snapshot { sha256: String },
    Survivor { member: String },
}

/// The arguments from which etcd derives a new cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founding {
    pub token: String,
    pub founders: BTreeMap<Name, Url>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owned {
    #[serde(flatten)]
    pub resource: OwnedResource,
    /// Undoing it takes a restart of the member.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restarts: bool,
}

/// Something we created or changed, with what it takes to put the host back. `before` and
/// `replaced` say that it was there before us.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum OwnedResource {
    User {
        name: String,
    },
    /// A folder that is ours with all it holds.
    Tree {
        path: HostPath,
    },
    /// Removed only while empty.
    Directory {
        path: HostPath,
        before: Option<Ownership>,
    },
    /// A data or WAL directory, and the mount point it was last seen on.
    Data {
        path: HostPath,
        before: Option<Ownership>,
        mount: String,
    },
    /// A file, link or binary.
    File {
        path: HostPath,
        replaced: bool,
    },
    Unit {
        name: String,
        replaced: bool,
        was_enabled: bool,
        was_active: bool,
    },
    Sysctl {
        key: String,
        before: Option<String>,
    },
    Command {
        id: String,
        undo: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    pub owner: String,
    pub group: String,
    pub mode: u32,
}

impl Ownership {
    pub fn etcd_may_read(&self) -> bool {
        self.bits_for_etcd() & 0o4 != 0
    }

    pub fn etcd_may_enter(&self) -> bool {
        self.bits_for_etcd() & 0o1 != 0
    }

    fn bits_for_etcd(&self) -> u32 {
        match () {
            () if self.owner == "etcd" => self.mode >> 6,
            () if self.group == "etcd" => self.mode >> 3,
            () => self.mode,
        }
    }
}

/// What makes two things the same thing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    User(&'a str),
    Folder(&'a HostPath),
    File(&'a HostPath),
    Unit(&'a str),
    Sysctl(&'a str),
    Command(&'a str),
}

impl Record {
    /// The revision that this cluster was rebuilt at, if it is the one that was.
    pub fn rebuilt_at(&self, cluster_id: ClusterId) -> Option<i64> {
        self.first_revision.filter(|(id, _)| *id == cluster_id).map(|(_, revision)| revision)
    }

    pub fn parse(text: &str) -> Result<Self, StoredError> {
        let record: Self = stored::parse(text, CONTAINED_FORMAT)?;
        // With the templates of an earlier edition, every member would be restarted on them.
        if record.defaults > DEFAULTS_EDITION {
            return Err(StoredError::Newer {
                what: "edition",
                found: record.defaults,
                known: DEFAULTS_EDITION,
            });
        }
        check_routes(&record.members)?;
        Ok(record)
    }

    /// Whether writing `other` over this one would tell a later run nothing new. Of a route only
    /// the far end counts, as two operators may get there in different ways.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let plain = |record: &Self| {
            let mut record = Self { serial: 0, applied: None, ..record.clone() };
            for MemberRecord { route, .. } in &mut record.members {
                *route = Route { host: route.host.take(), port: route.port, ..Route::default() };
            }
            record
        };
        plain(self) == plain(other)
    }

    pub fn listed(&self, slot: &str) -> Option<&MemberRecord> {
        self.members.iter().find(|listed| listed.slot == slot)
    }
}

impl Route {
    pub fn of(cluster: &Cluster, member: &Member) -> Self {
        let ssh = &member.ssh;
        Self {
            host: ssh.host.clone(),
            port: ssh.port,
            jump: ssh.jump.clone(),
            host_key: ssh.host_key.clone(),
            user: ssh.user.clone().filter(|_| ssh.user != cluster.ssh.user),
            key: ssh.key.clone().filter(|_| ssh.key != cluster.ssh.key),
        }
    }

    /// The settings to log in with, taking the rest from today's inventory.
    pub fn over(&self, shared: &Ssh) -> Ssh {
        Ssh {
            host: self.host.clone(),
            port: self.port.or(shared.port),
            jump: self.jump.clone().or_else(|| shared.jump.clone()),
            host_key: self.host_key.clone(),
            user: self.user.clone().or_else(|| shared.user.clone()),
            key: self.key.clone().or_else(|| shared.key.clone()),
            ..shared.clone()
        }
    }
}

impl MemberRecord {
    pub fn address(&self) -> &Address {
        &self.peer_url.host
    }
}

impl Founding {
    pub fn cluster_id(&self) -> ClusterId {
        ClusterId::of_founders(self.founders.values(), &self.token)
    }
}

impl Rebuild {
    /// The folder in a data or WAL directory that holds the new data until the swap.
    pub fn staging(&self) -> String {
        format!(".rebuilt-{}.etcdctl-provision", self.founding.cluster_id())
    }
}

impl Accounts {
    pub fn of(auth: &Auth) -> Self {
        let users = auth.accounts().into_iter().map(|(name, user)| (name, user.password.is_some()));
        Self { roles: auth.roles.keys().cloned().collect(), users: users.collect() }
    }
}

impl Intent {
    /// What is under way, and the command that finishes it.
    pub fn describe(&self) -> (&'static str, &'static str) {
        match self {
            Self::Adopt { .. } => ("an adoption", "apply --adopt"),
            Self::Bootstrap(_) => ("the first apply", "apply"),
            Self::Rebuild(Rebuild { abandoned: true, .. }) => {
                ("the way back from a rebuild", "recover --abandon")
            }
            Self::Rebuild(Rebuild { origin: Origin::Snapshot { .. }, .. }) => {
                ("a restore", "restore FILE")
            }
            Self::Rebuild(_) => ("a recovery", "recover"),
            Self::Reset { data_only: false } => ("a reset", "reset"),
            Self::Reset { data_only: true } => ("a reset", "reset --data-only"),
            Self::RotateCa { finish: false } => ("a CA rotation", "certs rotate-ca"),
            Self::RotateCa { finish: true } => ("a CA rotation", "certs rotate-ca --finish"),
        }
    }
}

impl OwnedResource {
    pub fn key(&self) -> Key<'_> {
        match self {
            Self::User { name } => Key::User(name),
            Self::Tree { path } | Self::Directory { path, .. } | Self::Data { path, .. } => {
                Key::Folder(path)
            }
            Self::File { path, .. } => Key::File(path),
            Self::Unit { name, .. } => Key::Unit(name),
            Self::Sysctl { key, .. } => Key::Sysctl(key),
            Self::Command { id, .. } => Key::Command(id),
        }
    }

    pub fn data_dir(&self) -> Option<&HostPath> {
        match self {
            Self::Data { path, .. } => Some(path),
            _ => None,
        }
    }

    /// What undoing it does, as a line of a plan.
    pub fn undoing(&self) -> String {
        match self {
            Self::User { name } => format!("remove user {name}"),
            Self::Tree { path } => format!("remove {path}"),
            Self::Directory { path, before: None } => format!("remove {path}, if empty"),
            Self::Directory { path, before: Some(_) } => format!("restore the owner of {path}"),
            Self::Data { path, before: None, .. } => {
                format!("delete {path} with its data, also any that was set aside")
            }
            Self::Data { path, before: Some(_), .. } => {
                format!("delete the data in {path}, also any that was set aside")
            }
            Self::File { path, replaced: false } => format!("remove {path}"),
            Self::File { path, replaced: true } => format!("put back the original {path}"),
            Self::Unit { name, replaced: false, .. } => format!("remove unit {name}"),
            Self::Unit { name, replaced: true, .. } => format!("put back the original {name}"),
            Self::Sysctl { key, .. } => format!("restore sysctl {key}"),
            Self::Command { undo: Some(undo), .. } => format!("run: {undo}"),
            Self::Command { id, undo: None } => format!("forget that {id} has run"),
        }
    }
}

/// A route comes from a host or a file and goes to SSH, so it has to be one that an inventory
/// could have given.
pub fn check_routes(members: &[MemberRecord]) -> Result<(), StoredError> {
    members.iter().try_for_each(|MemberRecord { name, route, .. }| {
        match route.over(&Ssh::default()).invalid_key() {
            Some(key) => Err(StoredError::Damaged(format!("the ssh.{key} of {name} is not valid"))),
            None => Ok(()),
        }
    })
}

/// The order of undoing: last made first, then folders from the inside out, then accounts.
pub fn undo_order<'a>(owned: impl DoubleEndedIterator<Item = &'a Owned>) -> Vec<OwnedResource> {
    let mut resources: Vec<_> = owned.rev().map(|owned| owned.resource.clone()).collect();
    resources.sort_by_key(|resource| match resource.key() {
        Key::Folder(path) => (1, std::cmp::Reverse(path.as_str().matches('/').count())),
        Key::User(_) => (2, std::cmp::Reverse(0)),
        _ => (0, std::cmp::Reverse(0)),
    });
    resources
}
