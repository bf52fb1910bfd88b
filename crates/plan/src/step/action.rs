//! Everything that a step can do. The executor knows how; nothing here is shell text.

use std::collections::BTreeSet;

use provision_inventory::{Attrs, BinarySource, HostPath, Name, Resource, Url};
use provision_spec::{Arch, Line, Version};

use super::{
    AccessChange, Answer, Exemption, ExistingCertificates, KeyChanges, LedgerCopy,
    MemberCertificates, Purge, ServerPair,
};
use crate::state::{
    Alarm, CertRole, ClientCertificate, ExistingFiles, Founding, Generation, HostId, Job, MemberId,
    OwnedResource, Rebuild, Record, Storage, list,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Saves the CA that was made for this run on the controller, archiving any other.
    CreateCa,
    /// Writes the bundle that clients trust to `ca.pem`.
    PublishTrust {
        pem: String,
    },
    IssueClient(ClientCertificate),
    /// Writes a client's key and its CSR on the controller, unless such a request waits there.
    RequestClient(ClientCertificate),
    /// The same for a member, whose keys wait on its host.
    Request {
        wanted: MemberCertificates,
        roles: Vec<CertRole>,
    },
    /// Puts a certificate beside the key that waits for it.
    Import(Box<Answer>),
    /// Writes a host's ledger, and the list of revoked certificates that its member reads.
    Ledger(Box<LedgerCopy>),

    Record(Box<Record>),
    /// Changes that the running member does not notice.
    Configure(Vec<Change>),
    Install(Install),
    Certificates(MemberCertificates),
    /// Copies the certificates of the old installation, in place of new ones.
    CopyCertificates(Box<ExistingCertificates>),
    /// Writes generations beside the live one, and drops any others that lie there.
    Stage(Vec<Generation>),

    /// Starts a member that is down, and waits only until it runs: it may need others to serve.
    Start {
        switch: Option<Switch>,
        first: Option<FirstStart>,
    },
    /// Hands over leadership, stops the member, switches, starts it and waits until it serves.
    /// If it does not, the switch is undone. Restarts that are ready together run one at a time,
    /// in an order chosen from live state.
    Restart {
        switch: Option<Switch>,
        readdress: Option<Readdress>,
    },
    /// A restart that sets the old installation aside, and puts it back if ours does not serve.
    Adopt(Box<Adopt>),
    /// Stops a member and keeps it down, across reboots.
    Hold,
    Release,
    /// Holds a member, does a job on its host, starts it and waits until it serves. It takes turns
    /// as a restart does.
    Maintain(Box<Visit>),
    /// Hands leadership to a member that the inventory prefers to the leader, if one serves.
    MoveLeader,
    /// Waits until these members serve, or with none named, until any does.
    Await(Vec<HostId>),
    /// Waits until the cluster is healthy, with so many further members excused.
    Verify {
        members: Vec<HostId>,
        excused: usize,
    },

    Readdress(Readdress),
    /// Takes a member out of etcd's list, after its leadership, and stops it if its host answers.
    Evict {
        id: MemberId,
        /// The inventory has dropped a voter, as opposed to us clearing up.
        dropped: bool,
    },
    /// Stops a process that is no member, and moves whatever data it has out of the way.
    SetAside(Vec<Storage>),
    AddLearner {
        peer_url: Url,
    },
    Promote {
        peer_url: Url,
    },
    Disarm(Vec<Alarm>),
    Access(Vec<AccessChange>),
    /// Writes the keys that this run has set aside, each unless somebody else has written it since.
    RestoreKeys(Box<KeyChanges>),
    /// Drops the history before the current revision.
    Compact,
    /// Hands over leadership first, and takes turns as a restart does.
    Defragment,
    /// Kills the leader under a probe writer, and times the recovery.
    KillLeader,

    /// Makes a database of a copy of the first of these that yields a sound one, and saves it on the
    /// controller. The members' own files stay as they are.
    Salvage(Vec<Survivor>),
    /// Fails if the log of a member that is now stopped has taken a write after the entry `last`.
    ConfirmLog {
        storage: Storage,
        last: u64,
    },
    /// Sends the run's database to a host, and makes a member's data of it beside the live data.
    Unpack(Box<Unpack>),
    /// Sets a stopped member's data aside, and puts what was unpacked in its place.
    Swap(Box<Swap>),
    /// Undoes an unpacking and a swap.
    PutBack(Box<PutBack>),
    /// Restores the run's database in a scratch folder under `dir`, and has an etcd start on it.
    Rehearse {
        dir: HostPath,
    },

    /// Saves a snapshot on the controller, and a copy at `keep` on the step's host.
    Snapshot {
        occasion: &'static str,
        keep: Option<HostPath>,
    },
    /// Saves a snapshot from the step's host, or else a copy of its database file.
    LastSnapshot {
        database: HostPath,
    },
    /// Has the cluster lower its storage version, and waits until every member has.
    BeginDowngrade(Line),
    CancelDowngrade,

    /// Stops a member of a cluster that is being taken down, so that no reboot starts it. Without
    /// an exemption, the cluster must still have no quorum.
    Halt(Option<Exemption>),
    FinishMove(Box<FinishMove>),
    /// Deletes the data in these directories and leaves them in place.
    Wipe(Vec<HostPath>),
    /// Undoes these things, and removes the record last.
    Uninstall(Vec<OwnedResource>),
    /// The same on a host that was never adopted, whose etcd goes on running.
    Withdraw(Vec<OwnedResource>),
    Purge(Purge),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// `original` says that what is there was there before us, and has to be saved first.
    Put {
        task: String,
        resource: Resource,
        original: bool,
    },
    Undo(OwnedResource),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub path: HostPath,
    pub attrs: Attrs,
    pub source: BinarySource,
    pub version: Version,
    pub arch: Arch,
    pub original: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Adopt {
    pub existing_files: ExistingFiles,
    /// From where to where the adoption moves the data. An earlier run may have made that move.
    pub moves: Option<(Storage, Storage)>,
    pub switch: Switch,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Visit {
    /// What earlier runs have left of the job.
    pub left: Job,
    /// Of the whole job, by which a rerun knows the host's progress.
    pub digest: String,
    /// Whether this run, or the one that it goes on with, is for every host.
    pub for_all: bool,
    /// The other clusters whose member on this host is held with ours.
    pub also: Vec<String>,
}

/// What happens while a member is stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Switch {
    pub generation: String,
    pub changes: Vec<Change>,
    /// The data moves from the first place to the second.
    pub relocate: Option<(Storage, Storage)>,
    /// The minor version that this switch upgrades to. The last member to reach it has passed the
    /// point of no return, and is not rolled back.
    pub upgrade: Option<Line>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unpack {
    pub name: Name,
    pub storage: Storage,
    pub rebuild: Rebuild,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Swap {
    pub storage: Storage,
    /// Where the old data is, if that is somewhere else.
    pub old: Option<Storage>,
    pub staging: String,
    /// The host has data that goes out of use.
    pub replaces: bool,
    pub switch: Option<Switch>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Survivor {
    pub host: HostId,
    pub storage: Storage,
    /// The copy applies its log, as far as that is sound. Otherwise its database is taken as it is.
    pub replays: bool,
    /// What to do if this fails, where it is the last.
    pub way_out: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PutBack {
    pub storage: Storage,
    /// The folder in which the rebuild has unpacked, which also marks what it has set aside.
    pub staging: Option<String>,
    /// The new data is in place, and goes out of use.
    pub swapped: bool,
    pub held: bool,
    /// There was no cluster before, so none has lost its data.
    pub was_empty: bool,
}

/// What is left to do in a member's former directories, once it serves from its new ones.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FinishMove {
    /// The copies that the move has left in these directories are deleted.
    pub old_copies: BTreeSet<HostPath>,
    /// All else of etcd's in these follows the member to `storage`.
    pub vacated: BTreeSet<HostPath>,
    pub storage: Storage,
}

/// The permission to start without data.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FirstStart {
    pub storage: Storage,
    pub entry: Admission,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Admission {
    Found(Founding),
    /// As the learner that was added under this URL.
    Join {
        name: Name,
        peer_url: Url,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Readdress {
    pub id: MemberId,
    pub from: Option<Url>,
    pub to: Url,
}

impl Action {
    /// The `action` of a step in JSON, which scripts may rely on.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CreateCa => "create-ca",
            Self::PublishTrust { .. } => "publish-trust",
            Self::IssueClient(_) => "issue-client",
            Self::RequestClient(_) | Self::Request { .. } => "request",
            Self::Import(_) => "import",
            Self::Ledger(copy) if copy.revokes.certificates.is_empty() => "ledger",
            Self::Ledger(_) => "revoke",
            Self::Record(_) => "record",
            Self::Configure(_) => "configure",
            Self::Install(_) => "install",
            Self::Certificates(_) | Self::CopyCertificates(_) => "certificates",
            Self::Stage(_) => "stage",
            Self::Start { .. } => "start",
            Self::Restart { .. } => "restart",
            Self::Adopt(_) => "take-over",
            Self::Hold => "stop",
            Self::Release => "release",
            Self::Maintain(_) => "maintain",
            Self::MoveLeader => "move-leader",
            Self::Await(_) => "await",
            Self::Verify { .. } => "verify",
            Self::Readdress(_) => "readdress",
            Self::Evict { .. } => "remove-member",
            Self::SetAside(_) => "set-aside",
            Self::AddLearner { .. } => "add-learner",
            Self::Promote { .. } => "promote",
            Self::Disarm(_) => "disarm",
            Self::Access(_) => "access",
            Self::Compact => "compact",
            Self::RestoreKeys(_) => "restore-keys",
            Self::Defragment => "defragment",
            Self::KillLeader => "kill-leader",
            Self::Salvage(_) => "salvage",
            Self::ConfirmLog { .. } => "confirm-log",
            Self::PutBack(_) => "put-back",
            Self::Unpack(_) => "unpack",
            Self::Swap(_) => "swap",
            Self::Rehearse { .. } => "rehearse",
            Self::Snapshot { .. } | Self::LastSnapshot { .. } => "snapshot",
            Self::BeginDowngrade(_) => "begin-downgrade",
            Self::CancelDowngrade => "cancel-downgrade",
            Self::Halt(_) => "halt",
            Self::FinishMove(_) => "finish-move",
            Self::Wipe(_) => "wipe",
            Self::Uninstall(_) | Self::Withdraw(_) => "uninstall",
            Self::Purge(_) => "purge",
        }
    }

    /// What it does to the playbooks' resources.
    pub fn changes(&self) -> &[Change] {
        match self {
            Self::Configure(changes) => changes,
            _ => self.switched(),
        }
    }

    /// Those of them that are done while the member is stopped.
    pub fn switched(&self) -> &[Change] {
        let switch = match self {
            Self::Start { switch, .. } | Self::Restart { switch, .. } => switch.as_ref(),
            Self::Adopt(adopt) => Some(&adopt.switch),
            Self::Swap(swap) => swap.switch.as_ref(),
            _ => None,
        };
        switch.map_or(&[], |switch| &switch.changes)
    }

    /// What it touches, a line for each thing, where its name and reason do not say.
    pub fn details(&self) -> Vec<String> {
        let switching = |switch: &Switch| {
            let moves = switch.relocate.iter().flat_map(|(from, to)| {
                let is_apart = from.separate_wal().or(to.separate_wal()).is_some();
                let wal = is_apart.then_some(("WAL", &from.wal, &to.wal));
                std::iter::once(("data", &from.data_dir, &to.data_dir))
                    .chain(wal)
                    .filter(|(_, from, to)| from != to)
                    .map(|(what, from, to)| format!("move the {what} from {from} to {to}"))
            });
            switch.changes.iter().map(Change::describe).chain(moves).collect::<Vec<_>>()
        };
        match self {
            Self::Configure(changes) => changes.iter().map(Change::describe).collect(),
            Self::Start { switch, .. } => switch.iter().flat_map(switching).collect(),
            Self::Restart { switch, readdress } => {
                let moved = readdress.iter().map(|new| format!("list it as {}", new.to));
                switch.iter().flat_map(switching).chain(moved).collect()
            }
            Self::Adopt(adopt) => {
                let ExistingFiles { timers, files, container, .. } = &adopt.existing_files;
                let engine = container.iter().flat_map(|container| &container.engine);
                let stops = engine.map(|engine| format!("stop the container {}", engine.name));
                let timers = timers.iter().map(|timer| format!("stop {}", timer.name));
                let files = files.iter().map(|file| format!("set aside {file}"));
                timers.chain(stops).chain(files).chain(switching(&adopt.switch)).collect()
            }
            Self::Wipe(dirs) => {
                dirs.iter().map(|dir| format!("delete the data in {dir}")).collect()
            }
            Self::Uninstall(resources) | Self::Withdraw(resources) => {
                resources.iter().map(OwnedResource::undoing).collect()
            }
            Self::FinishMove(finish) => {
                let copies = finish
                    .old_copies
                    .iter()
                    .map(|dir| format!("delete the old copy that the move left in {dir}"));
                let kept = finish
                    .vacated
                    .iter()
                    .map(|dir| format!("move along any data that was set aside in {dir}"));
                copies.chain(kept).collect()
            }
            Self::Salvage(survivors) => {
                let lines = survivors.iter().enumerate().map(|(place, survivor)| {
                    let what = if survivor.replays {
                        "the database and the log"
                    } else {
                        "the database alone"
                    };
                    format!(
                        "{}{what} of {}",
                        if place == 0 { "" } else { "failing that, " },
                        survivor.host
                    )
                });
                lines.collect()
            }
            Self::Maintain(visit) => {
                let also = visit.also.iter().map(|other| {
                    format!("hold the member of {other} too, if that cluster can spare it")
                });
                also.chain(visit.left.details()).collect()
            }
            Self::Purge(purge) => purge.details(),
            Self::RestoreKeys(keys) => keys.details(),
            Self::IssueClient(client) | Self::RequestClient(client) => {
                let options = client.options();
                Vec::from_iter((!options.is_empty()).then(|| format!("with {}", options.join(" "))))
            }
            Self::Certificates(wanted) if wanted.server == ServerPair::Kept => {
                vec!["keep the one that clients see, which is from the older CA".into()]
            }
            Self::Request { roles, .. } => {
                roles.iter().map(|role| format!("the {role} certificate")).collect()
            }
            Self::Ledger(copy) => {
                let holders =
                    copy.revokes.certificates.values().map(|issued| issued.holder.to_string());
                BTreeSet::from_iter(holders).into_iter().collect()
            }
            Self::Access(changes) => changes.iter().map(ToString::to_string).collect(),
            Self::Swap(swap) => swap.switch.iter().flat_map(switching).collect(),
            _ => Vec::new(),
        }
    }
}

impl Change {
    pub fn describe(&self) -> String {
        let resource = match self {
            Self::Undo(owned_resource) => return owned_resource.undoing(),
            Self::Put { resource, .. } => resource,
        };
        let with = |attrs: &Attrs| format!("({}:{}, {:04o})", attrs.owner, attrs.group, attrs.mode);
        match resource {
            Resource::User { name, .. } => format!("user {name}"),
            Resource::Directory { path, attrs } => format!("directory {path} {}", with(attrs)),
            Resource::File { path, attrs, .. } | Resource::Secret { path, attrs, .. } => {
                format!("file {path} {}", with(attrs))
            }
            Resource::Binary { path, attrs, .. } => format!("binary {path} {}", with(attrs)),
            Resource::Link { path, .. } => format!("link {path}"),
            Resource::Unit { name, .. } => format!("unit {name}"),
            Resource::Sysctl { key, value } => format!("sysctl {key} = {value}"),
            Resource::Command { run, env, .. } => match list(env.keys()) {
                Some(names) => format!("run, with {names} set: {run}"),
                None => format!("run: {run}"),
            },
            Resource::Certificates { path, .. } => format!("certificates in {path}"),
        }
    }
}
