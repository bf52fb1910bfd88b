//! The codes of findings and failures, which scripts rely on. `docs/troubleshooting.md` explains each.

use std::fmt;

macro_rules! codes {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    // Findings, in the order of causes before their effects. A command may fail with one, too.
    SshUnreachable "ssh-unreachable",
    HostUnusable "host-unusable",
    DuplicateHost "duplicate-host",
    AddressMissing "address-missing",
    PeerUnreachable "peer-unreachable",
    ClientPortBlocked "client-port-blocked",
    PortInUse "port-in-use",
    ClockSkew "clock-skew",
    CertExpired "cert-expired",
    CertInvalid "cert-invalid",
    RevocationMissing "revocation-missing",
    AuthRequired "auth-required",
    DataUnmounted "data-unmounted",
    DiskFull "disk-full",
    DiskReadOnly "disk-read-only",
    DataDamaged "data-damaged",
    DataLost "data-lost",
    Diverged "diverged",
    ClusterIdMismatch "cluster-id-mismatch",
    MemberRemoved "member-removed",
    NameMismatch "name-mismatch",
    UnitBroken "unit-broken",
    PeerLatency "peer-latency",
    Corrupt "corrupt",
    NoSpace "nospace",
    RecordDamaged "record-damaged",
    Leftover "leftover",
    ShellRc "shell-rc",
    KubeadmDataDir "kubeadm-data-dir",
    Unfinished "unfinished",
    LearnerStuck "learner-stuck",
    MemberDown "member-down",
    QuorumLost "quorum-lost",
    DiskSlow "disk-slow",
    DiskNetwork "disk-network",
    LeaderFlapping "leader-flapping",
    CertExpiring "cert-expiring",
    PeerPortOpen "peer-port-open",
    KubernetesConfig "kubernetes-config",
    Fragmented "fragmented",
    VersionRisk "version-risk",
    StaleMembers "stale-members",
    AuditFailed "audit-failed",
    OtherCluster "other-cluster",
    NotManaged "not-managed",
    BackupOverdue "backup-overdue",
    BackupFailed "backup-failed",
    Store "store",
    // Failures alone.
    BadInput "bad-input",
    BadBinary "bad-binary",
    BadSnapshot "bad-snapshot",
    Pki "pki",
    Locked "locked",
    ConsentMissing "consent-missing",
    StalePlan "stale-plan",
    InventoryBehind "inventory-behind",
    QuorumRisk "quorum-risk",
    AlreadyRestored "already-restored",
    UnsafeVersion "unsafe-version",
    UnsafeChange "unsafe-change",
    ForeignCluster "foreign-cluster",
    CannotAdopt "cannot-adopt",
    AdoptionFailed "adoption-failed",
    PathInUse "path-in-use",
    Protected "protected",
    NoCluster "no-cluster",
    CaMissing "ca-missing",
    Unhealthy "unhealthy",
    AuthLockout "auth-lockout",
    SshLost "ssh-lost",
    HostCommand "host-command",
    Etcd "etcd",
    Download "download",
    LocalFile "local-file",
    Worker "worker",
    Interrupted "interrupted",
    NoRandomness "no-randomness",
}

impl Code {
    /// The checks that `--waive` can turn off.
    pub const WAIVABLE: [Self; 18] = [
        Self::AddressMissing,
        Self::PeerUnreachable,
        Self::ClientPortBlocked,
        Self::PortInUse,
        Self::ClockSkew,
        Self::PeerLatency,
        Self::DataUnmounted,
        Self::DiskFull,
        Self::DiskNetwork,
        Self::NoSpace,
        Self::UnitBroken,
        Self::Leftover,
        Self::ShellRc,
        Self::KubeadmDataDir,
        Self::AuditFailed,
        Self::OtherCluster,
        Self::AlreadyRestored,
        Self::InventoryBehind,
    ];

    pub fn waivable(name: &str) -> Option<Self> {
        Self::WAIVABLE.into_iter().find(|code| code.name() == name)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
