//! Why a step is in a plan. A saved plan holds these words, and is stale once they change,
//! unless `saved/wording.rs` knows the old ones.

use itertools::Itertools;
use provision_inventory::{HostPath, Url};
use provision_spec::{Tool, Version};

use crate::state::{DamageKind, Host, HostId, Problem, abridged, count};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    // Files and settings.
    #[error("{0}")]
    Drift(Drift),
    #[error("{tool} {version}")]
    Tool { tool: Tool, version: Version },
    #[error("{path}: {drift}")]
    Binary { path: HostPath, drift: Drift },
    #[error("{id} in {playbook}: {drift}{}", if *.private { "; private, so its text is not shown" } else { "" })]
    Task { id: String, playbook: String, drift: Drift, private: bool },
    #[error("no longer in the inventory or its playbooks")]
    NoLongerWanted,
    #[error("no longer used")]
    Unused,
    #[error("its configuration was edited by hand")]
    EditedByHand,
    #[error("its first configuration")]
    FirstConfiguration,
    #[error("its new configuration, beside the live one")]
    NewConfiguration,
    #[error("it has no configuration")]
    NoConfiguration,
    #[error("it was started with another configuration")]
    OtherConfiguration,
    #[error("version {from} to {to}")]
    VersionChanges { from: Version, to: Version },
    #[error("changed: {}", abridged(.0))]
    FlagsChange(Vec<String>),
    #[error("the CAs it trusts change")]
    TrustChanges,
    #[error("playbook: {}", abridged(.0))]
    TasksChange(Vec<String>),
    #[error("it now serves from its new directories")]
    Moved,
    #[error("{}", .0.iter().format("; "))]
    Several(Vec<Reason>),

    // Records.
    #[error("its record {fault}; it is rebuilt")]
    RecordRebuilt { fault: String },
    #[error("note on the host that the members change")]
    MembersChange,
    #[error("note on the host that the CAs change")]
    CasChange,
    #[error("note on the host that the inventory changed")]
    InventoryChanged,
    #[error("note on the host what this run will create")]
    WillCreate,
    #[error("note on the host that the work is done")]
    WorkDone,

    // Certificates.
    #[error("a new CA, kept in {dir}")]
    NewCa { dir: String },
    #[error("there is no CA")]
    NoCa,
    #[error("ca.pem gets the CAs that the members trust")]
    TrustPublished,
    #[error("its certificates have expired; it starts again in the plan that follows")]
    AllExpired,
    #[error("their names differ from the inventory's")]
    NamesDiffer,
    #[error("they are the old installation's, and the CA's key is here now")]
    CaKeyArrived,
    #[error("they have expired, and its vote is needed until it has left")]
    ExpiredButNeeded,
    #[error("the {name} certificate {why}")]
    CertificateDue { name: &'static str, why: Due },
    #[error("{name}.pem and {name}-key.pem, in {dir}")]
    ClientFiles { name: String, dir: String },
    #[error("{dir}/requests/{name}.csr, for the CA")]
    ClientRequest { name: String, dir: String },
    #[error("the CA has answered")]
    Answered,
    #[error("the next `apply` puts it to use")]
    AnswerWaits,
    #[error("the peer certificate lacks the name that tells a member from a client")]
    PeerNameMissing,
    #[error("its peer port admits any client's certificate, and is to admit members only")]
    PeerPortCloses,
    #[error("it is to turn away revoked certificates")]
    ReadsRevocations,
    #[error("to end the connections of revoked certificates")]
    Disconnects,
    #[error("list the issued certificates, so that each can be revoked")]
    CertificatesNoted,
    #[error("its list of revoked certificates is missing or damaged, which locks everybody out")]
    RevocationsLost,
    #[error("{}, refused on both ports from the next connection on", count(.0, "certificate"))]
    Revoked(usize),
    #[error("so that no older release undoes this")]
    NewerFormat,

    // Starts, stops and waits.
    #[error("on request")]
    Requested,
    #[error("on request; it stays down until `start`")]
    HoldRequested,
    #[error("its member is stopped meanwhile, and has to serve again before the next host")]
    Maintenance,
    #[error("an earlier run was cut short here")]
    MaintenanceResumed,
    #[error("to {0}, unless the leader is there already")]
    Preferred(String),
    #[error("it is not running")]
    NotRunning,
    #[error("it founds the cluster")]
    Founds,
    #[error("until it has caught up")]
    CatchingUp,
    #[error("their votes are needed")]
    VotesNeeded,
    #[error("its vote is needed until it has left")]
    VoteNeededToLeave,
    #[error("the rest is planned once there is a quorum")]
    QuorumFirst,
    #[error("every member has to be healthy")]
    MustBeHealthy,
    #[error("{0}")]
    Unhealthy(Problem),

    // Members.
    #[error("it is not a member")]
    NotAMember,
    #[error("it joins as a learner")]
    Joins,
    #[error("once it has caught up")]
    CaughtUp,
    #[error("its peers are to dial {0}")]
    NewPeerUrl(Url),
    #[error("not in the inventory")]
    NotInInventory,
    #[error("a stale learner")]
    StaleLearner,
    #[error("a learner that cannot go on")]
    StuckLearner,
    #[error("its host holds none of its data")]
    NoData,
    #[error("it has lost its data")]
    LostData,
    #[error("it has {0}")]
    Damaged(DamageKind),
    #[error("its keys differ from the majority's")]
    Outvoted,
    #[error("the owner and mode of its data are put right")]
    PermissionsMended,
    #[error("its data is from before a restore")]
    DataBeforeRestore,
    #[error("it was removed from the cluster")]
    WasRemoved,
    #[error("{member}: {why}")]
    Hostless { member: String, why: Box<Reason> },

    // Versions.
    #[error("before leaving {0}")]
    BeforeUpgrade(Version),
    #[error("{to} cannot read the storage of {from}")]
    StorageTooNew { from: Version, to: Version },
    #[error("a downgrade job is left, and holds the cluster back")]
    DowngradeLeft,
    #[error("a downgrade job, if one is left, would hold the cluster back")]
    DowngradeMayBeLeft,
    #[error("the database of {host} {fault}, and a restart on 3.5 corrects that")]
    StaleMemberList { host: HostId, fault: String },

    // Users and roles.
    #[error("note on the host which users and roles are managed")]
    AccountsClaimed,
    #[error("declared in the inventory")]
    Declared,
    #[error("after a check that this tool can still log in as root")]
    WayInProved,
    #[error("no longer in the inventory")]
    NoLongerDeclared,
    #[error("note on the host which users and roles remain")]
    AccountsRemain,

    // Adoption.
    #[error("before anything is touched")]
    BeforeAdoption,
    #[error("note on the host how to undo the adoption")]
    AdoptionBegun,
    #[error("copied from the existing installation")]
    CertificatesCopied,
    #[error("it restarts under our unit, with the same data")]
    Adopted,
    #[error("it restarts under our unit; version {from} to {to}")]
    AdoptedOnOtherVersion { from: Version, to: Version },
    #[error("once it runs under our unit")]
    AfterAdoption,
    #[error("the files that the adoption added")]
    AdoptionUndone,

    // Restore and recovery.
    #[error("note on the host that the rebuild has begun")]
    RebuildBegun,
    #[error("the rebuild is abandoned")]
    Abandoned,
    #[error("as it was before the rebuild")]
    AsBefore,
    #[error("no write may have come in since the copy was made")]
    NoLaterWrite,
    #[error("last log entries: {}", .0.iter().map(|(id, index)| format!("{id} at {index}")).format(", "))]
    NewestLog(Vec<(HostId, u64)>),
    #[error("the new data, beside the old")]
    NewData,
    #[error("no old member may run beside the new ones")]
    NoOldMember,
    #[error("the old data is kept beside the new")]
    OldDataKept,
    #[error("on the new data")]
    OnNewData,
    #[error("clears the alarms that came with the data")]
    OldAlarms,

    #[error("under {prefix}, from {from}")]
    KeysFrom { prefix: String, from: String },

    // Upkeep.
    #[error("to the current revision")]
    Compaction,
    #[error("to give back the space that old revisions held")]
    Fragmented,
    #[error("the members that remain hold the same keys")]
    KeysAgree,
    #[error("there is room again")]
    RoomAgain,
    #[error("the database fits its quota")]
    FitsQuota,
    #[error("while a test client writes; its keys are deleted afterwards")]
    Drill,
    #[error("restored and started in a scratch folder, which is then removed")]
    Rehearsal,

    // Reset and purge.
    #[error("a last copy, on this machine")]
    LastCopy,
    #[error("note on the host that a reset has begun")]
    ResetBegun,
    #[error("before any data is deleted, or running members would copy it back")]
    StopBeforeDeleting,
    #[error("the private keys of unanswered certificate requests")]
    WaitingKeys,
    #[error("a former member")]
    FormerMember,
    #[error("the cluster is emptied")]
    Emptied,
    #[error("everything that this tool created on the host")]
    AllRecorded,
    #[error("the next apply founds a new cluster")]
    NextApplyFounds,
    #[error("left by another installation, and broken or in the way")]
    ForeignProcess,
    #[error("these lines are broken or out of date")]
    BrokenLines,
    #[error("left by another installation")]
    Leftover,
}

impl Reason {
    /// Why a member that is down is started.
    pub fn to_start(host: &Host) -> Self {
        match host.damage_kind() {
            Some(DamageKind::Permissions) => {
                Self::Several(vec![Self::NotRunning, Self::PermissionsMended])
            }
            _ => Self::NotRunning,
        }
    }
}

/// How a host differs from one resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Drift {
    #[error("new")]
    Missing,
    #[error("differs from the playbook")]
    Changed,
    #[error("owner or mode differs")]
    Permissions,
    #[error("not set to start at boot as it should be")]
    Enablement,
    #[error("not running")]
    Stopped,
    /// A directory stands where a file should, or the other way round.
    #[error("differs from the playbook")]
    Blocked,
}

/// Why a certificate is issued.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Due {
    #[error("is new")]
    New,
    #[error("is not from the CA that now signs")]
    OtherCa,
    #[error("is revoked")]
    Revoked,
    #[error("has expired")]
    Expired,
    #[error("is not valid yet")]
    NotYetValid,
    #[error("expires soon")]
    Expiring,
    #[error("is renewed on request")]
    Requested,
    /// With what is wrong with its files.
    #[error("{0}")]
    Unusable(String),
}

impl Drift {
    /// Whether a process that read the resource has read something else.
    pub fn is_substantial(self) -> bool {
        matches!(self, Self::Missing | Self::Changed)
    }
}
