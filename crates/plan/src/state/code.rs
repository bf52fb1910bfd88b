//! The codes of findings, in the order of causes before their effects.

macro_rules! codes {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

codes! {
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
    DataUnmounted "data-unmounted",
    DiskFull "disk-full",
    DataLost "data-lost",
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
    Unfinished "unfinished",
    LearnerStuck "learner-stuck",
    MemberDown "member-down",
    QuorumLost "quorum-lost",
    DiskSlow "disk-slow",
    DiskNetwork "disk-network",
    LeaderFlapping "leader-flapping",
    CertExpiring "cert-expiring",
    Fragmented "fragmented",
    VersionRisk "version-risk",
    StaleMembers "stale-members",
    AuditFailed "audit-failed",
    OtherCluster "other-cluster",
}

impl Code {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }
}
