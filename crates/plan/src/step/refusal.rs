//! Why a planner gives no plan. Nothing has been changed when one of these is returned.

use itertools::Itertools;
use provision_inventory::{HostPath, Name, Signing, Tls, Url};

use super::QuorumRisk;
use crate::state::{ClusterId, Code, DamageKind, HostId, InvalidInventory, Stage, Unreachable};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadInput(String),
    #[error("the inventory has no member {name}; it has {known}")]
    UnknownMember { name: String, known: String },
    #[error("{}", unseen(.hosts))]
    CannotSee { hosts: Vec<(HostId, Unreachable)>, can_give_up: bool },
    #[error(
        "{host} listens, but calls from its own host do not get through ({cause}), so it is not known whether it serves"
    )]
    PortBlocked { host: HostId, cause: String },
    #[error("etcd's users and roles cannot be read: {0}")]
    UsersUnread(String),
    #[error("cannot tell which cluster the data on {host} belongs to: {cause}")]
    LogUnread { host: HostId, cause: String },
    #[error("the log of {host}, which may be the newest, cannot be used: {cause}")]
    SurvivorUnread { host: HostId, cause: String },
    #[error("no survivor is sure to have every write that may have been acknowledged:\n{}", .losses.join("\n"))]
    NoWholeSurvivor { losses: Vec<String>, best: HostId },
    #[error("no member has a database that can be used: {0}")]
    NoSurvivor(String),
    #[error("{host} has authentication on, and does not let us in ({cause})")]
    NeedsPassword { host: HostId, cause: String },
    #[error("{fault}\n{}", .figures.join("\n"))]
    Disagreement { fault: String, figures: Vec<String>, has_majority: bool, needs_thorough: bool },
    #[error("{host} has {kind}, and cannot be started on it")]
    Damaged { host: HostId, kind: DamageKind },
    #[error(
        "the voter {0} was added by hand and has never started, and without its vote there is no \
         quorum"
    )]
    Stranger(String),
    #[error(
        "{0} has been made a cluster of its own, as by --force-new-cluster, and would shut out \
         the others, which may have newer writes"
    )]
    ForcedAlone(HostId),
    #[error("no member is left at the address where the others look for it")]
    AllAddressesChanged,
    #[error(
        "the cluster has been restored already, and doing that again would undo what was written \
         since"
    )]
    AlreadyRestored,
    #[error("this checkout lacks the hosts' last change, and would undo it: {0}")]
    InventoryBehind(String),
    #[error("this clone is shallow, and may lack the hosts' last change: {0}")]
    ShallowClone(String),
    #[error("the host of {host} also carries {others}, whose quorum this run cannot check")]
    SharedHost { host: HostId, others: String },
    #[error("{0} and {1} are the same machine")]
    DuplicateHost(HostId, HostId),
    #[error("{0} and {1} hold the data of the same member")]
    DuplicateData(HostId, HostId),
    #[error("{host} belongs to the cluster {recorded}, and a cluster cannot be renamed")]
    OtherName { host: HostId, recorded: Name },
    #[error("{0} and {1} belong to two different clusters of the same name")]
    TwoClusters(HostId, HostId),
    #[error(
        "{host} belongs to the cluster {found}, but the newest record.json, on {recorded_on}, names another"
    )]
    RecordContradicted { host: HostId, found: ClusterId, recorded_on: HostId },
    #[error("{host} has an etcd that is not ours: {evidence}")]
    Foreign { host: HostId, evidence: String, beside_ours: bool },
    #[error("cannot adopt the cluster: {cause}")]
    CannotAdopt { cause: String, hint: String },
    #[error("{dir} on {host} holds something other than etcd's data: {entries}")]
    DirectoryInUse { host: HostId, dir: HostPath, entries: String },
    #[error("{dir} on {host} is inside {outer}, where another etcd keeps its data")]
    InsideOtherData { host: HostId, dir: HostPath, outer: HostPath },
    #[error("{mount} is not mounted on {host}, and {dir} belongs on it")]
    Unmounted { host: HostId, dir: HostPath, mount: String },
    #[error("{dir} on {host} has {} MiB free, and this takes {} MiB", .free >> 20, .needed >> 20)]
    NoRoom { host: HostId, dir: HostPath, needed: u64, free: u64 },
    #[error("{path} on {host} is in the way of the task {task}")]
    InTheWay { host: HostId, path: HostPath, task: String },
    #[error("the inventory says `protect: true`, and none of its hosts has any data")]
    ProtectedAndEmpty,
    #[error("the inventory says `protect: true`")]
    Protected,
    #[error("no host holds a cluster of ours")]
    NoCluster,
    #[error("every member has lost its data")]
    AllDataLost,
    #[error("only {left} of {voters} members have sound data and can be started: no quorum")]
    QuorumLost { left: usize, voters: usize },
    #[error("{what} was started and has not finished")]
    Unfinished { what: &'static str, command: &'static str },
    #[error("cannot {what}: {risk}")]
    Quorum { what: String, risk: QuorumRisk },
    #[error("{message}")]
    UnsafeVersion { message: String, hint: String },
    #[error("{what} cannot be done while {obstacle}")]
    NotNow { what: String, obstacle: String, hint: &'static str },
    #[error("{url} is wanted for {host} while another member still has it")]
    UrlTaken { host: HostId, url: Url },
    #[error("a certificate has to be issued, and {cause}")]
    CaKeyMissing { cause: String, hint: String },
    #[error("no certificate of {0} is known")]
    UnknownCertificate(String),
    #[error(
        "there is no CA yet, and one made in a CI job (the variable CI is set) would be lost \
         when the job ends"
    )]
    CaInCi,
    #[error("{message}")]
    Unsupported { message: String, hint: &'static str },
}

fn unseen(hosts: &[(HostId, Unreachable)]) -> String {
    let mut lines =
        hosts.iter().map(|(host, why)| format!("cannot look at {host}: {}", why.message));
    lines.join("\n")
}

impl From<InvalidInventory> for Refusal {
    fn from(InvalidInventory(cause): InvalidInventory) -> Self {
        Self::BadInput(cause)
    }
}

impl Refusal {
    pub fn cannot_sign(tls: &Tls, cause: &str) -> Self {
        let hint = match tls.signing() {
            Some(Signing::Ticket) => "run `certs request` (with --all for certificates that are \
                                      not due), have the CA sign, run `certs import`, and then \
                                      this again"
                .into(),
            Some(Signing::Key(key)) => {
                format!("ask whoever holds the CA's key to run this, or put it in {key}")
            }
            Some(Signing::Program { .. }) => {
                "run `apply` first, which moves the cluster to the CA of tls.ca".into()
            }
            None => format!(
                "ask whoever holds the CA's key to run this, or to give you ca.pem and ca-key.pem \
                 for {}; if nobody has it any more, see \"Rotating the CA\" in the manual",
                tls.dir.display()
            ),
        };
        Self::CaKeyMissing { cause: cause.into(), hint }
    }

    pub fn code(&self) -> Code {
        match self {
            Self::BadInput(_) | Self::UnknownMember { .. } | Self::UnknownCertificate(_) => {
                Code::BadInput
            }
            Self::CannotSee { hosts, .. } => {
                match hosts.iter().all(|unseen| unseen.1.stage == Stage::Inspection) {
                    true => Code::HostUnusable,
                    false => Code::SshUnreachable,
                }
            }
            Self::PortBlocked { .. } => Code::ClientPortBlocked,
            Self::UsersUnread(_) => Code::Etcd,
            Self::AlreadyRestored => Code::AlreadyRestored,
            Self::InventoryBehind(_) | Self::ShallowClone(_) => Code::InventoryBehind,
            Self::SharedHost { .. } => Code::OtherCluster,
            Self::LogUnread { .. } => Code::HostUnusable,
            Self::SurvivorUnread { .. }
            | Self::NoWholeSurvivor { .. }
            | Self::ForcedAlone(_)
            | Self::AllAddressesChanged => Code::UnsafeChange,
            Self::NeedsPassword { .. } => Code::AuthRequired,
            Self::Disagreement { .. } => Code::Corrupt,
            Self::Damaged { .. } | Self::NoSurvivor(_) => Code::DataDamaged,
            Self::DuplicateHost(..) | Self::DuplicateData(..) => Code::DuplicateHost,
            Self::OtherName { .. } => Code::NameMismatch,
            Self::TwoClusters(..) | Self::RecordContradicted { .. } => Code::ClusterIdMismatch,
            Self::Foreign { .. } => Code::ForeignCluster,
            Self::CannotAdopt { .. } => Code::CannotAdopt,
            Self::DirectoryInUse { .. } | Self::InsideOtherData { .. } | Self::InTheWay { .. } => {
                Code::PathInUse
            }
            Self::Unmounted { .. } => Code::DataUnmounted,
            Self::ProtectedAndEmpty | Self::Protected => Code::Protected,
            Self::NoRoom { .. } => Code::DiskFull,
            Self::NoCluster => Code::NoCluster,
            Self::AllDataLost => Code::DataLost,
            Self::QuorumLost { .. } | Self::Stranger(_) => Code::QuorumLost,
            Self::Unfinished { .. } => Code::Unfinished,
            Self::Quorum { .. } => Code::QuorumRisk,
            Self::UnsafeVersion { .. } => Code::UnsafeVersion,
            Self::NotNow { .. } | Self::UrlTaken { .. } | Self::Unsupported { .. } => {
                Code::UnsafeChange
            }
            Self::CaKeyMissing { .. } | Self::CaInCi => Code::CaMissing,
        }
    }

    pub fn is_bad_input(&self) -> bool {
        self.code() == Code::BadInput
    }

    pub fn hint(&self) -> String {
        match self {
            Self::BadInput(_) => "correct the inventory; `validate` checks it".into(),
            Self::UnknownMember { .. } => "use one of those names".into(),
            Self::CannotSee { hosts, can_give_up } => {
                let mut hints: Vec<String> = Vec::new();
                for (host, why) in hosts {
                    let gone = *can_give_up && matches!(why.stage, Stage::Name | Stage::Route);
                    let give_up =
                        gone.then(|| format!("to go on without it, pass --give-up {host}"));
                    for hint in [why.hint.clone()].into_iter().chain(give_up) {
                        if !hints.contains(&hint) {
                            hints.push(hint);
                        }
                    }
                }
                hints.join("\n")
            }
            Self::PortBlocked { host, .. } => format!(
                "let {host} call its own client port; `doctor` names the firewall and the rule"
            ),
            Self::UsersUnread(_) => "run this again; if that does not help, run `doctor`".into(),
            Self::LogUnread { host, .. } => format!(
                "check the disk of {host}, and run this again; if the log is damaged for good, \
                 `doctor` says how that member gets a fresh copy"
            ),
            Self::SurvivorUnread { host, .. } => format!(
                "check the disk of {host}, and run this again; to lose the writes that only it \
                 has, pass --give-up {host}, or --from with another member's name"
            ),
            Self::NoWholeSurvivor { best, .. } => {
                format!("choose with --from; the one with the most is `recover --from {best}`")
            }
            Self::NoSurvivor(_) => "run `restore FILE`; `backup --list` shows the snapshots".into(),
            Self::NeedsPassword { .. } => "say in the inventory where root's password is, such as:\n  auth: {root_password: {env: ETCD_ROOT_PASSWORD}}"
                .into(),
            Self::Disagreement { has_majority: true, needs_thorough, .. } => {
                let flag = if *needs_thorough { " --thorough" } else { "" };
                format!("run `apply{flag}`, which gives that member a copy of the majority's data")
            }
            Self::Disagreement { has_majority: false, .. } => {
                "if a member is down, `start MEMBER` may make a majority; otherwise choose: \
                 `recover --from MEMBER` gives every member the keys of that one, and `restore \
                 FILE` those of a snapshot"
                    .into()
            }
            Self::Damaged { .. } => "run `doctor`, which says how to repair or replace that data".into(),
            Self::Stranger(_) => {
                "run `recover`, which rebuilds the cluster without it and keeps every write".into()
            }
            Self::ForcedAlone(host) => format!(
                "run `recover`, which compares the logs first; to go on with what {host} has, run \
                 `start {host}` and apply again"
            ),
            Self::QuorumLost { left: 0, .. } => "run `doctor`, which says whether `start`, \
                                                 `recover` or `restore FILE` brings it back"
                .into(),
            Self::AllAddressesChanged => {
                "give one host its old address back beside the new one, or run `recover`".into()
            }
            Self::AlreadyRestored => "if you are repeating a run that was cut short, there is \
                                      nothing left to do; to go back to the snapshot on purpose, \
                                      pass --waive already-restored"
                .into(),
            Self::RecordContradicted { host, recorded_on, .. } => format!(
                "if that record is wrong, move record.json on {recorded_on} away, and `apply` \
                 rebuilds it; if the data on {host} is from before a reset, run that reset again, \
                 and if it is from before a restore, run `doctor`"
            ),
            Self::InventoryBehind(_) => "run `git pull` once that change is pushed and merged; to \
                                         undo it on purpose, pass --waive inventory-behind"
                .into(),
            Self::ShallowClone(_) => "run `git fetch --unshallow`, or have CI fetch all commits; to \
                                      go on regardless, pass --waive inventory-behind"
                .into(),
            Self::SharedHost { .. } => "give that cluster's inventory with another -f; if it can \
                                        do without the host, pass --waive other-cluster"
                .into(),
            Self::DuplicateHost(..) => "give each member a host of its own".into(),
            Self::DuplicateData(..) => {
                "stop etcd on the copy and move its `member` folder away, then apply again".into()
            }
            Self::OtherName { recorded, .. } => format!(
                "set `name: {recorded}`; a second cluster on the same hosts takes its own \
                 etcd.service and ports"
            ),
            Self::TwoClusters(..) => "run `reset` with an inventory that lists only the hosts of \
                                      the one that should go"
                .into(),
            // A purge would take our cluster too, and nothing can be adopted into one.
            Self::Foreign { beside_ours: true, .. } => {
                "move that away by hand, or name another data_dir, wal_dir or host".into()
            }
            Self::InsideOtherData { outer, .. } => format!("name a directory outside {outer}"),
            Self::Foreign { .. } => "to adopt it, run `apply --adopt`; to remove it, `reset \
                                     --purge`; to run beside it, set another etcd.service, \
                                     data_dir and ports"
                .into(),
            Self::DirectoryInUse { dir, .. } => {
                format!(
                    "name a directory of etcd's own, such as {dir}/etcd, or move that away if no \
                     member uses it"
                )
            }
            Self::Unmounted { mount, .. } => format!(
                "mount {mount} and run this again; if the volume is gone for good, pass --waive \
                 data-unmounted"
            ),
            Self::NoRoom { dir, .. } => {
                format!("make room; {dir}/member.aside-* holds older data, if there is any")
            }
            Self::InTheWay { .. } => "move it away, or give the task another path".into(),
            Self::ProtectedAndEmpty => "check the addresses; to take over an etcd that runs there run \
                                        `apply --adopt`, to bring the data back `restore FILE`, and \
                                        to start empty set `protect: false`"
                .into(),
            Self::Protected => "if this cluster really should go, set `protect: false`".into(),
            Self::NoCluster => {
                "run `apply` to build one, or `apply --adopt` to take one over".into()
            }
            Self::AllDataLost => {
                "run `restore FILE` with a snapshot, or `reset` to start again empty".into()
            }
            Self::QuorumLost { .. } => "bring the other members back with their data (`start` \
                                        releases a held one), or run `recover` to rebuild from \
                                        the best survivor"
                .into(),
            Self::Unfinished { command: command @ ("recover" | "restore FILE"), .. } => {
                let verb = command.trim_end_matches(" FILE");
                format!("run `{command}` to finish it, or `{verb} --abandon` to take it back")
            }
            Self::Unfinished { command, .. } => format!("run `{command}` to finish it"),
            Self::Quorum { risk, .. } => risk.hint().into(),
            Self::UnsafeVersion { hint, .. }
            | Self::CannotAdopt { hint, .. }
            | Self::CaKeyMissing { hint, .. } => hint.clone(),
            Self::NotNow { hint, .. } | Self::Unsupported { hint, .. } => (*hint).into(),
            Self::UrlTaken { .. } => {
                "make this change in two applies: first free the address, then use it".into()
            }
            Self::UnknownCertificate(_) => {
                "`certs list` shows the names; to revoke another certificate, give its file".into()
            }
            Self::CaInCi => {
                "run `certs init` on a machine that keeps the key, and give the job tls.dir".into()
            }
        }
    }
}
