//! The codes of findings and failures, which scripts rely on.
//! `docs/reference/codes.md` is generated from the text here, so links start in that folder.

use std::fmt;

/// What the manual says of a code, in Markdown.
#[derive(Debug, Clone, Copy)]
pub struct Explanation {
    pub weight: Weight,
    pub meaning: &'static str,
    pub cure: &'static str,
}

#[derive(Debug, Clone, Copy)]
pub enum Weight {
    /// Of a finding.
    Severity(&'static str),
    /// Of a code that only a failing command has.
    Exit(&'static str),
}

macro_rules! codes {
    ($($variant:ident $name:literal {
        $weight:ident: $how_much:literal, meaning: $meaning:literal, cure: $cure:literal,
    })*) => {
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

            pub fn explanation(self) -> Explanation {
                match self {
                    $(Self::$variant => Explanation {
                        weight: Weight::$weight($how_much),
                        meaning: $meaning,
                        cure: $cure,
                    },)*
                }
            }
        }
    };
}

codes! {
    // Findings, in the order of causes before their effects. A command may fail with one, too.
    SshUnreachable "ssh-unreachable" {
        Severity: "error; warning for a dropped host",
        meaning: "SSH fails. The message names the stage: the name, the route, the host key, the \
                  login or sudo.",
        cure: "See [SSH](ssh.md). If the host is dead, replace it in the inventory.",
    }
    HostUnusable "host-unusable" {
        Severity: "error; warning if only some checks failed",
        meaning: "The host lacks systemd or a basic tool, a newer etcdctl-provision has written \
                  its record, or something on it could not be read.",
        cure: "Do what the message says.",
    }
    DuplicateHost "duplicate-host" {
        Severity: "error",
        meaning: "Two members are the same machine, or hold the same member's data.",
        cure: "Correct the address, or move the copy's `member` folder away.",
    }
    AddressMissing "address-missing" {
        Severity: "error; warning if NAT may explain it",
        meaning: "The host does not have its `address` or `listen`, or a peer resolves its name \
                  to another host or not at all.",
        cure: "Correct the inventory, DNS or `/etc/hosts`.",
    }
    PeerUnreachable "peer-unreachable" {
        Severity: "error",
        meaning: "One host cannot reach another's peer port, or etcd has no connection between \
                  them.",
        cure: "Run the commands that are shown for firewalld, ufw, nftables or iptables.",
    }
    ClientPortBlocked "client-port-blocked" {
        Severity: "error; warning if the member answers at its own address, or only other hosts \
                   are blocked",
        meaning: "A member's own host cannot call it on loopback, or the other hosts cannot reach \
                  its client or metrics port.",
        cure: "Run the commands that are shown for that firewall.",
    }
    PortInUse "port-in-use" {
        Severity: "error",
        meaning: "Another process, which is named, holds one of etcd's ports.",
        cure: "Stop it, or set another port.",
    }
    ClockSkew "clock-skew" {
        Severity: "warning; error if valid certificates are rejected",
        meaning: "A clock, which may be this machine's, differs by over 1 s from most others.",
        cure: "Run `timedatectl set-ntp true` there.",
    }
    CertExpired "cert-expired" {
        Severity: "error",
        meaning: "A member's certificate, the CA, `admin.pem` or an issued client certificate has \
                  expired.",
        cure: "Run `apply` for a member or the admin, `certs rotate-ca` for the CA, and `certs \
               issue NAME` for a client.",
    }
    CertInvalid "cert-invalid" {
        Severity: "error; warning for a file mode that still works, or a `ca-key.pem` that \
                   everybody can read",
        meaning: "A certificate is not PEM, is revoked, or has the wrong key, CA, name, usage or \
                  start date. Or a peer calls from an address that its certificate lacks, or etcd \
                  cannot read its list of revoked certificates.",
        cure: "Run `apply` or `certs renew`. Behind NAT, add the address to `tls.sans`.",
    }
    RevocationMissing "revocation-missing" {
        Severity: "error",
        meaning: "A member still accepts a [revoked](security.md) certificate.",
        cure: "Run `apply`.",
    }
    AuthRequired "auth-required" {
        Severity: "error",
        meaning: "Authentication was turned on by hand on a cluster without TLS, and root's \
                  password is missing or wrong.",
        cure: "Set [`auth.root_password`](keys.md#auth).",
    }
    DataUnmounted "data-unmounted" {
        Severity: "error",
        meaning: "The volume of the data directory is not mounted.",
        cure: "Mount it. If it is gone for good, run `apply --waive data-unmounted`.",
    }
    DiskFull "disk-full" {
        Severity: "error; warning if a copy of the database would not fit",
        meaning: "Less than 64 MB is free for the write-ahead log, or less than 128 MB before the \
                  first start.",
        cure: "Free some space, or set another `data_dir`.",
    }
    DiskReadOnly "disk-read-only" {
        Severity: "error",
        meaning: "The file system that holds the data is mounted read-only.",
        cure: "Repair it, and mount it for writing.",
    }
    DataDamaged "data-damaged" {
        Severity: "error",
        meaning: "A member has data, but [cannot use it](backups.md). When a command fails with \
                  this code, it has found no sound snapshot or surviving member.",
        cure: "Run `apply` if a majority of the members is sound. Otherwise run `recover` or \
               `restore FILE`.",
    }
    DataLost "data-lost" {
        Severity: "error",
        meaning: "A host that was a member has no data.",
        cure: "Run `apply` if a majority of the members has its data. Otherwise run `recover` or \
               `restore FILE`.",
    }
    Diverged "diverged" {
        Severity: "error",
        meaning: "A host that is outside the cluster has [writes that the cluster \
                  lacks](backups.md).",
        cure: "Keep the cluster's data with `apply --allow delete`, or that host's with `recover \
               --from MEMBER`.",
    }
    ClusterIdMismatch "cluster-id-mismatch" {
        Severity: "error",
        meaning: "A host's data belongs to another cluster.",
        cure: "If this tool manages the host, `apply` sets the data aside. Otherwise check the \
               address.",
    }
    MemberRemoved "member-removed" {
        Severity: "error",
        meaning: "A host has the data of a member that was removed.",
        cure: "Run `apply`, which adds the member again with empty data.",
    }
    NameMismatch "name-mismatch" {
        Severity: "error; warning for a change that is not yet applied",
        meaning: "etcd's member list differs from the inventory, or from the address at which a \
                  member serves. Or the cluster has another name.",
        cure: "Run `apply`, or correct the inventory.",
    }
    UnitBroken "unit-broken" {
        Severity: "any",
        meaning: "A systemd unit, or a link to one, names something that no longer exists.",
        cure: "Run `reset --purge`, or do what the finding says.",
    }
    PeerLatency "peer-latency" {
        Severity: "warning; error from half the election timeout",
        meaning: "A round trip between members takes over a tenth of `election-timeout`, or over \
                  two heartbeats.",
        cure: "Set the two values that are shown.",
    }
    Corrupt "corrupt" {
        Severity: "error",
        meaning: "The members [hold different keys](operations.md), or the CORRUPT alarm is set.",
        cure: "Run `apply`. If no majority agrees, run `recover --from MEMBER` or `restore FILE`.",
    }
    NoSpace "nospace" {
        Severity: "error; warning from 80% of the quota",
        meaning: "The database has reached its quota, and the NOSPACE alarm is set.",
        cure: "As the finding says, run `defrag` or `defrag --compact`, or delete the keys that \
               it names. Or raise `quota-backend-bytes` and run `apply`.",
    }
    RecordDamaged "record-damaged" {
        Severity: "warning",
        meaning: "The host's [record](glossary.md) is missing or damaged, or names another \
                  cluster than its member belongs to.",
        cure: "Run `apply`, which writes it again.",
    }
    Leftover "leftover" {
        Severity: "error if it is in the cluster's way",
        meaning: "Another tool has left a unit, a process, a file or data. Or the host of a \
                  dropped member has not been cleaned yet.",
        cure: "As the finding says, run `apply --adopt` or `reset --purge`, or remove it by hand. \
               `apply` cleans a dropped member's host.",
    }
    ShellRc "shell-rc" {
        Severity: "any",
        meaning: "A shell's startup file has a broken or outdated line.",
        cure: "Run `reset --purge`, or do what the finding says.",
    }
    KubeadmDataDir "kubeadm-data-dir" {
        Severity: "error; warning if the data is there already",
        meaning: "`kubeadm reset` would empty the data directory.",
        cure: "Set the `data_dir` that is shown.",
    }
    Unfinished "unfinished" {
        Severity: "error; warning while the cluster is healthy",
        meaning: "A first apply, an adoption, a reset, a restore, a recovery or a CA rotation was \
                  interrupted, or is still running.",
        cure: "Run that command again. `--abandon` takes back a restore or a recovery.",
    }
    LearnerStuck "learner-stuck" {
        Severity: "error",
        meaning: "A learner was added and never promoted.",
        cure: "Run `apply`.",
    }
    MemberDown "member-down" {
        Severity: "error; warning if it was stopped with `stop` or has yet to join",
        meaning: "A member is stopped or does not serve. The finding quotes its journal.",
        cure: "Run `apply`, or `start MEMBER`.",
    }
    QuorumLost "quorum-lost" {
        Severity: "error",
        meaning: "No majority of the members serves. If the cause is a voter that was added by \
                  hand and never started, it is named.",
        cure: "Bring members back. If you cannot, run `recover` or `restore FILE`.",
    }
    DiskSlow "disk-slow" {
        Severity: "warning",
        meaning: "On a bare host, a synchronous write takes over 10 ms. On a member, the 99th \
                  percentile is over 16 ms for the write-ahead log, or over 32 ms for commits.",
        cure: "Give `data_dir` or `wal_dir` an SSD of its own.",
    }
    DiskNetwork "disk-network" {
        Severity: "warning",
        meaning: "The data is on NFS, another network file system, or tmpfs.",
        cure: "Set a `data_dir` on a local disk.",
    }
    LeaderFlapping "leader-flapping" {
        Severity: "warning",
        meaning: "There were four or more elections in ten minutes. Handovers do not count, nor \
                  do elections from before this tool last wrote the record.",
        cure: "Look for slow disks and lost heartbeats, or raise `election-timeout`.",
    }
    CertExpiring "cert-expiring" {
        Severity: "warning",
        meaning: "A certificate expires within `tls.renew_before`. For a client's, that period is \
                  at most 30 days.",
        cure: "Do the same as for `cert-expired`.",
    }
    PeerPortOpen "peer-port-open" {
        Severity: "warning",
        meaning: "[The peer port](security.md) accepts clients' certificates.",
        cure: "Run `apply` on a machine that has the CA's key.",
    }
    KubernetesConfig "kubernetes-config" {
        Severity: "warning; note if it cannot be checked",
        meaning: "An API server or the ConfigMap `kubeadm-config` [does not name the \
                  members](../recipes/leaving-kubeadm.md).",
        cure: "Make the edit that is shown.",
    }
    Fragmented "fragmented" {
        Severity: "warning",
        meaning: "Over half of a database is free space, and that space is over 100 MiB or a \
                  quarter of the quota.",
        cure: "Run `defrag`.",
    }
    VersionRisk "version-risk" {
        Severity: "warning",
        meaning: "This release of etcd has a [known defect](security.md) that affects the \
                  cluster, or is past its end of life.",
        cure: "Set a later `etcd.version`.",
    }
    StaleMembers "stale-members" {
        Severity: "warning",
        meaning: "The database of a 3.5 member has an [outdated member list](operations.md), \
                  which 3.6 would start from.",
        cure: "Nothing is needed, because the upgrade to 3.6 corrects the list first.",
    }
    AuditFailed "audit-failed" {
        Severity: "warning; error in `reset`",
        meaning: "The host could not be searched for leftovers.",
        cure: "Run the command again.",
    }
    OtherCluster "other-cluster" {
        Severity: "note",
        meaning: "Another cluster that this tool manages shares the host.",
        cure: "Nothing is needed, but give `maintain` [both inventories](operations.md).",
    }
    NotManaged "not-managed" {
        Severity: "note",
        meaning: "The cluster runs, and [has not been adopted](adopt.md).",
        cure: "Nothing is needed.",
    }
    BackupOverdue "backup-overdue" {
        Severity: "error",
        meaning: "A member's backup timer is not running, a snapshot is over an hour late, or \
                  [nothing arrives in the store](store.md).",
        cure: "Run `apply` for the timer, and read `journalctl -u <service>-backup` on the host. \
               For the store, run `backup`.",
    }
    BackupFailed "backup-failed" {
        Severity: "error",
        meaning: "The last scheduled snapshot, the command in `backup.after`, or a snapshot of \
                  `backup --follow` has failed.",
        cure: "Read `journalctl -u <service>-backup` on the host. For the store, run `backup`.",
    }
    Store "store" {
        Severity: "error",
        meaning: "The backup store cannot be read or written.",
        cure: "Check the provider's [environment variables](store.md).",
    }
    // Failures alone.
    BadInput "bad-input" {
        Exit: "2",
        meaning: "The inventory, a playbook or an argument has a mistake.",
        cure: "Correct the place that is named.",
    }
    BadBinary "bad-binary" {
        Exit: "2",
        meaning: "`etcd.source` has the wrong version, architecture or checksum, or lacks a \
                  program.",
        cure: "Correct the source or `etcd.sha256`.",
    }
    BadSnapshot "bad-snapshot" {
        Exit: "2",
        meaning: "The file is empty, truncated, damaged or not a snapshot. Or the store cannot \
                  restore that point in time.",
        cure: "Choose another from `backup --list`.",
    }
    Pki "pki" {
        Exit: "2; 1 if `tls.ca.sign` failed",
        meaning: "A CA, certificate or key on this machine cannot be used, or the signing program \
                  has failed.",
        cure: "Correct the file or program that is named.",
    }
    Locked "locked" {
        Exit: "4",
        meaning: "Another run holds the lock.",
        cure: "Wait, or pass a longer `--lock-timeout`.",
    }
    ConsentMissing "consent-missing" {
        Exit: "4",
        meaning: "The plan needs a consent, and there was no terminal to ask on.",
        cure: "Pass `--allow KIND` or `--yes`.",
    }
    StalePlan "stale-plan" {
        Exit: "4",
        meaning: "Something has changed since the plan was saved, or a member that the plan \
                  starts has come up by itself.",
        cure: "Run `plan` again.",
    }
    InventoryBehind "inventory-behind" {
        Exit: "4",
        meaning: "The hosts were last given a change that [this git checkout lacks](history.md).",
        cure: "Run `git pull`. To undo that change instead, pass `--waive inventory-behind`.",
    }
    QuorumRisk "quorum-risk" {
        Exit: "4",
        meaning: "A step would cost the quorum, or a member cannot be asked whether it would.",
        cure: "Bring the missing member back first.",
    }
    AlreadyRestored "already-restored" {
        Exit: "4",
        meaning: "The cluster was already restored from this snapshot, and may have been written \
                  to since.",
        cure: "Nothing is needed. To restore it once more, pass `--waive already-restored`.",
    }
    UnsafeVersion "unsafe-version" {
        Exit: "4",
        meaning: "etcd cannot make that change of version in one step.",
        cure: "Go through the releases that are shown.",
    }
    UnsafeChange "unsafe-change" {
        Exit: "4",
        meaning: "The change cannot be made now, or not in one `apply`.",
        cure: "Follow the hint.",
    }
    ForeignCluster "foreign-cluster" {
        Exit: "4",
        meaning: "A host has an etcd that this tool did not install.",
        cure: "Run [`apply --adopt`](adopt.md) or `reset --purge`, or choose another service \
               name, directory and ports. If your cluster already exists, clear that host by \
               hand.",
    }
    CannotAdopt "cannot-adopt" {
        Exit: "4",
        meaning: "The cluster [cannot be adopted](adopt.md), or the inventory describes another \
                  one.",
        cure: "Follow the hint.",
    }
    AdoptionFailed "adoption-failed" {
        Exit: "1",
        meaning: "A member did not serve under the new unit. The message says whether its old \
                  unit is back.",
        cure: "Remove the cause, and run `apply --adopt` again.",
    }
    PathInUse "path-in-use" {
        Exit: "4",
        meaning: "A data directory or a task's path holds something else, or a data directory is \
                  inside another etcd's.",
        cure: "Move what is there, or choose another path.",
    }
    Protected "protected" {
        Exit: "4",
        meaning: "`protect: true` forbids a reset, and starting an empty cluster.",
        cure: "Check the addresses. If you mean it, set `protect: false`.",
    }
    NoCluster "no-cluster" {
        Exit: "4",
        meaning: "The command needs a cluster, and no host has one.",
        cure: "Run `apply`.",
    }
    CaMissing "ca-missing" {
        Exit: "4",
        meaning: "A certificate has to be issued, and the CA's key is not on this machine. Or a \
                  CI job would make the first CA.",
        cure: "Ask whoever holds the key, or run `certs request` if the CA answers by ticket. For \
               CI, run `certs init` on a machine that keeps the key.",
    }
    Unhealthy "unhealthy" {
        Exit: "1",
        meaning: "A member did not start to serve, or did not reach the state that a step waits \
                  for, and no cause was found.",
        cure: "Read the journal that is quoted, or run `logs`.",
    }
    AuthLockout "auth-lockout" {
        Exit: "1",
        meaning: "Authentication was left off, because a member would have locked this tool out.",
        cure: "Run `apply`, and then `doctor`.",
    }
    SshLost "ssh-lost" {
        Exit: "1",
        meaning: "A connection broke, or a host did not finish in time.",
        cure: "Run the command again.",
    }
    HostCommand "host-command" {
        Exit: "1",
        meaning: "A command failed on a host.",
        cure: "Correct what it reports, and run again.",
    }
    Etcd "etcd" {
        Exit: "1",
        meaning: "etcd refused a call, or did not answer.",
        cure: "Run `doctor`.",
    }
    Download "download" {
        Exit: "1",
        meaning: "A release of etcd could not be fetched or verified.",
        cure: "Check the network, or set `etcd.source`.",
    }
    LocalFile "local-file" {
        Exit: "1; 2 if the file is too large or not a regular file",
        meaning: "A file on this machine cannot be read or written.",
        cure: "Check its path, its mode and the free space.",
    }
    Worker "worker" {
        Exit: "1",
        meaning: "The child process that reads files within limits on time and memory could not \
                  start, or has crashed.",
        cure: "Follow the hint.",
    }
    Interrupted "interrupted" {
        Exit: "1",
        meaning: "Ctrl-C or SIGTERM ended the run between two steps.",
        cure: "Run the command again.",
    }
    NoRandomness "no-randomness" {
        Exit: "1",
        meaning: "This machine's operating system gave no random numbers.",
        cure: "Use another machine.",
    }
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
