//! The table of etcd's server flags: one entry for each setting, whatever a version calls it.

use crate::value::Kind::{self, Choice, Count, Duration, Milliseconds, Signed, Switch, Text};
use crate::{Line, Version};

const V3_4: Line = Line::V3_4;
const V3_5: Line = Line::V3_5;
const V3_6: Line = Line::V3_6;
const V3_7: Line = Line::V3_7;

pub(crate) const EXPERIMENTAL: &str = "experimental-";
pub(crate) const FEATURE_GATES: &str = "feature-gates";

#[derive(Debug)]
pub(crate) struct Flag {
    /// The name without `experimental-`. A setting that was only ever a gate has the gate's name.
    pub name: &'static str,
    pub kind: Kind,
    /// The name in `--feature-gates`, which replaces the flag from 3.6.
    pub gate: Option<&'static str>,
    /// The last line in which the name starts with `experimental-`.
    pub experimental_through: Option<Line>,
    pub first: Line,
    pub last: Line,
    /// For lines that gained the flag along the way, the first release to have it.
    pub added: &'static [Version],
}

const fn flag(name: &'static str, kind: Kind) -> Flag {
    Flag { name, kind, gate: None, experimental_through: None, first: V3_4, last: V3_7, added: &[] }
}

/// A flag that lost its `experimental-` prefix in 3.6.
const fn graduated(name: &'static str, kind: Kind) -> Flag {
    flag(name, kind).experimental_through(V3_5)
}

/// An experimental switch that became a feature gate in 3.6.
const fn gated(name: &'static str, gate: &'static str) -> Flag {
    Flag { gate: Some(gate), ..graduated(name, Switch) }
}

/// A feature gate that never was a flag.
const fn gate(name: &'static str) -> Flag {
    Flag { gate: Some(name), first: V3_6, ..flag(name, Switch) }
}

impl Flag {
    const fn since(self, first: Line) -> Self {
        Self { first, ..self }
    }

    const fn through(self, last: Line) -> Self {
        Self { last, ..self }
    }

    const fn added(self, added: &'static [Version]) -> Self {
        Self { added, ..self }
    }

    const fn experimental_through(self, line: Line) -> Self {
        Self { experimental_through: Some(line), ..self }
    }

    /// Finds a setting by any name that it has as a flag, in any version.
    pub fn named(name: &str) -> Option<&'static Self> {
        match name.strip_prefix(EXPERIMENTAL) {
            Some(bare) => {
                FLAGS.iter().find(|flag| flag.name == bare && flag.experimental_through.is_some())
            }
            None => FLAGS.iter().find(|flag| flag.name == name && flag.has_bare_name()),
        }
    }

    fn has_bare_name(&self) -> bool {
        self.gate.is_none() && self.experimental_through.is_none_or(|line| line < self.last)
    }

    /// Every name that `named` finds this setting by.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let bare = self.has_bare_name().then(|| self.name.to_owned());
        let prefixed = self.experimental_through.map(|_| format!("{EXPERIMENTAL}{}", self.name));
        bare.into_iter().chain(prefixed)
    }

    /// The oldest release with this setting, of the given line or else of a later one.
    pub fn oldest_from(&self, line: Line) -> Version {
        let line = line.max(self.first);
        let added = self.added.iter().find(|version| version.minor_line() == line);
        added.copied().unwrap_or(line.patch(0))
    }
}

const TLS_VERSION: Kind = Choice(&["TLS1.2", "TLS1.3"]);
const TLS_VERSION_ADDED: &[Version] = &[V3_4.patch(25), V3_5.patch(8)];

pub(crate) static FLAGS: &[Flag] = &[
    // Raft.
    flag("election-timeout", Milliseconds),
    flag("heartbeat-interval", Milliseconds),
    flag("initial-election-tick-advance", Switch),
    flag("max-learners", Count).since(V3_6),
    flag("pre-vote", Switch),
    flag("raft-read-timeout", Duration).since(V3_5),
    flag("raft-write-timeout", Duration).since(V3_5),
    flag("strict-reconfig-check", Switch),
    graduated("downgrade-check-time", Duration).since(V3_5),
    graduated("snapshot-catchup-entries", Count).since(V3_5).added(&[V3_5.patch(14)]),
    // Storage.
    flag("auto-compaction-mode", Choice(&["periodic", "revision"])),
    flag("auto-compaction-retention", Text),
    flag("backend-batch-interval", Duration),
    flag("backend-batch-limit", Count),
    flag("backend-bbolt-freelist-type", Choice(&["array", "map"])).experimental_through(V3_4),
    flag("max-snapshots", Count),
    flag("max-wals", Count),
    flag("quota-backend-bytes", Signed),
    flag("snapshot-count", Count),
    flag("unsafe-no-fsync", Switch).added(&[V3_4.patch(10)]),
    graduated("bootstrap-defrag-threshold-megabytes", Count).since(V3_5),
    graduated("compaction-batch-limit", Count),
    graduated("compaction-sleep-interval", Duration).since(V3_5).added(&[V3_5.patch(16)]),
    graduated("memory-mlock", Switch).since(V3_5),
    // Corruption checks.
    gated("compact-hash-check-enabled", "CompactHashCheck").since(V3_5).added(&[V3_5.patch(5)]),
    gated("initial-corrupt-check", "InitialCorruptCheck"),
    graduated("compact-hash-check-time", Duration).since(V3_5).added(&[V3_5.patch(5)]),
    graduated("corrupt-check-time", Duration),
    // Requests and connections.
    flag("cors", Text),
    flag("enable-grpc-gateway", Switch),
    flag("grpc-keepalive-interval", Duration),
    flag("grpc-keepalive-min-time", Duration),
    flag("grpc-keepalive-timeout", Duration),
    flag("host-whitelist", Text),
    flag("max-concurrent-streams", Count).added(&[V3_4.patch(20), V3_5.patch(5)]),
    flag("max-request-bytes", Count),
    flag("max-txn-ops", Count),
    flag("socket-reuse-address", Switch).since(V3_5),
    flag("socket-reuse-port", Switch).since(V3_5),
    gate("FastLeaseKeepAlive").since(V3_7),
    gate("PriorityRequest").since(V3_7),
    gate("SetMemberLocalAddr"),
    gated("enable-lease-checkpoint", "LeaseCheckpoint"),
    gated("enable-lease-checkpoint-persist", "LeaseCheckpointPersist")
        .added(&[V3_4.patch(20), V3_5.patch(2)]),
    gated("stop-grpc-service-on-defrag", "StopGRPCServiceOnDefrag")
        .since(V3_5)
        .added(&[V3_5.patch(14)]),
    gated("txn-mode-write-with-shared-buffer", "TxnModeWriteWithSharedBuffer").since(V3_5),
    graduated("watch-progress-notify-interval", Duration).added(&[V3_4.patch(11)]),
    // Security.
    flag("auth-token", Text),
    flag("auth-token-ttl", Count).added(&[V3_4.patch(10)]),
    flag("bcrypt-cost", Count),
    flag("cipher-suites", Text),
    flag("client-crl-file", Text),
    flag("peer-cert-allowed-cn", Text),
    flag("peer-cert-allowed-hostname", Text),
    flag("peer-crl-file", Text),
    flag("tls-max-version", TLS_VERSION).added(TLS_VERSION_ADDED),
    flag("tls-min-version", TLS_VERSION).added(TLS_VERSION_ADDED),
    graduated("peer-skip-client-san-verification", Switch),
    // Logs, metrics and traces.
    flag("enable-pprof", Switch),
    flag("log-level", Choice(&["debug", "info", "warn", "error", "panic", "fatal"])),
    flag("metrics", Choice(&["basic", "extensive"])),
    graduated("distributed-tracing-address", Text).since(V3_5),
    graduated("distributed-tracing-instance-id", Text).since(V3_5),
    graduated("distributed-tracing-sampling-rate", Count).since(V3_5).added(&[V3_5.patch(11)]),
    graduated("distributed-tracing-service-name", Text).since(V3_5),
    graduated("enable-distributed-tracing", Switch).since(V3_5),
    graduated("warning-apply-duration", Duration).added(&[V3_4.patch(16)]),
    graduated("warning-unary-request-duration", Duration).since(V3_6),
    // The v2 API.
    flag("enable-v2", Switch).through(V3_5),
    flag("next-cluster-version-compatible", Switch).through(V3_4),
    flag("v2-deprecation", Text).since(V3_5),
    graduated("enable-v2v3", Text).through(V3_5),
];

/// Whether an inventory's `settings` may have this flag, on some version.
pub fn is_setting(name: &str) -> bool {
    name == FEATURE_GATES || Flag::named(name).is_some()
}

/// Whether this flag of etcd's follows from other keys of an inventory, or has no place in one.
pub fn is_reserved(name: &str) -> bool {
    reserved(name).is_some()
}

/// For a flag that an inventory may not set, what to do instead.
pub(crate) fn reserved(name: &str) -> Option<&'static str> {
    Some(match name {
        "name" => "set `name` on the member",
        "advertise-client-urls" | "listen-client-urls" | "listen-client-http-urls" => {
            "set `etcd.client_port`, and `address` or `listen` on the member"
        }
        "initial-advertise-peer-urls" | "listen-peer-urls" => {
            "set `etcd.peer_port`, and `address` or `listen` on the member"
        }
        "listen-metrics-urls" => "set `etcd.metrics_port`",
        "data-dir" => "set `etcd.data_dir`, or `data_dir` on the member",
        "wal-dir" => "set `etcd.wal_dir`, or `wal_dir` on the member",
        "cert-file"
        | "key-file"
        | "client-cert-file"
        | "client-key-file"
        | "peer-cert-file"
        | "peer-key-file"
        | "peer-client-cert-file"
        | "peer-client-key-file" => {
            "certificates are issued for you; set `tls.ca` to have your own CA sign them"
        }
        "trusted-ca-file" | "peer-trusted-ca-file" => "set `tls.ca`, or add CAs to `tls.trust`",
        "client-cert-auth" | "peer-client-cert-auth" | "auto-tls" | "peer-auto-tls" => {
            "`tls.enabled` turns mutual TLS on or off for both ports"
        }
        "client-cert-allowed-hostname" => {
            "it would turn away the certificate that checks health; limit clients with `tls.trust`"
        }
        "self-signed-cert-validity" => "set `tls.valid_for`",
        "config-file" => "etcd would ignore every other flag; put its keys in `etcd.settings`",
        "force-new-cluster" => "it evicts the other members at every start; run `recover` instead",
        "version" => "set `etcd.version`",
        "debug" | "log-package-levels" => "set `log-level` in `etcd.settings`",
        "logger"
        | "log-format"
        | "log-output"
        | "log-outputs"
        | "enable-log-rotation"
        | "log-rotation-config-json" => {
            "logs go to the journal as JSON; `log-level` in `etcd.settings` says how much"
        }
        _ if name.starts_with("initial-cluster") || name.starts_with("discovery") => {
            "membership follows from `members`"
        }
        _ if name.starts_with("proxy") => "every entry of `members` is a full member, not a proxy",
        _ => return None,
    })
}
