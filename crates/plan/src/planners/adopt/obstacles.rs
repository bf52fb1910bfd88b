//! Why an etcd cannot be adopted whatever the inventory says, and the way forward.

use provision_spec::Line;

use crate::state::invocation::{Port, is_on};
use crate::state::{ExistingEtcd, ExistingService, Runner};

const BY_SNAPSHOT: &str = "save a snapshot with `backup`, and `restore` it on other hosts, or \
                           beside it under another etcd.service and ports";

/// A clause whose subject is a host, and the next move.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Obstacle {
    pub cause: String,
    pub hint: String,
}

impl Obstacle {
    pub(super) fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }
}

impl ExistingEtcd {
    /// `service` is the unit that was looked at.
    pub fn as_service(&self, service: &str) -> Result<&ExistingService, Obstacle> {
        Err(match self {
            Self::Service(existing_service) => return Ok(existing_service),
            Self::Several(names) => Obstacle::new(
                format!("runs several etcds outside any unit: {}", names.join(", ")),
                "set the member's address and etcd.peer_port, or for `import` give its name to --service",
            ),
            Self::Absent { other_units } if other_units.is_empty() => Obstacle::new(
                "runs no etcd",
                "start that member, or check the address; a new cluster needs no --adopt",
            ),
            Self::Absent { other_units } => Obstacle::new(
                format!("runs etcd as {}, and not as {service}.service", other_units.join(" and ")),
                "name the unit, without .service: in etcd.service, or for `import` with --service",
            ),
        })
    }
}

impl ExistingService {
    pub fn obstacle(&self) -> Option<Obstacle> {
        let version =
            self.existing_files.version.filter(|version| !version.minor_line().is_supported());
        if let Some(version) = version {
            let hint = match version.minor_line() < Line::V3_4 {
                true => {
                    "upgrade it to 3.4 with the tool that built it, one minor version at a time"
                }
                false => "use a later release of etcdctl-provision",
            };
            return Some(Obstacle::new(
                format!("runs etcd {version}, which is not supported"),
                hint,
            ));
        }
        if is_on(&self.flags, "force-new-cluster") {
            return Some(Obstacle::new(
                "starts etcd with force-new-cluster, so putting it back would evict the others",
                "remove that setting and restart the member",
            ));
        }
        if self.holds_v2_data {
            return Some(Obstacle::new(
                "holds keys of the v2 API, which no snapshot saves and which 3.6 does not start on",
                "move their users to the v3 API, then delete the keys with `ETCDCTL_API=2 etcdctl \
                 rm -r`; the members need enable-v2 for that, and for us to see that they are gone",
            ));
        }
        self.against_its_runner()
            .or_else(|| self.against_its_storage())
            .or_else(|| self.against_its_tls())
    }

    fn against_its_runner(&self) -> Option<Obstacle> {
        let unit = format!("{}.service", self.service);
        Some(match &self.runner {
            Runner::Wrapper(wrapper) if *wrapper != unit => Obstacle::new(
                format!("runs etcd's container from {wrapper}, and not from {unit}"),
                format!("set `etcd.service: {}`", wrapper.trim_end_matches(".service")),
            ),
            Runner::Kubelet { runs: false } => Obstacle::new(
                "runs etcd as a static pod, but the kubelet, which has to stop it, is not running",
                "start the kubelet",
            ),
            Runner::Disposable(what) => Obstacle::new(
                format!("runs etcd in a container, and a stop would remove {what}"),
                "one member at a time, run it without --rm and with its data in a folder of the host",
            ),
            Runner::Persistent(by) => Obstacle::new(
                format!("runs etcd in a container that {by} would start again"),
                format!(
                    "one member at a time, run it from a unit named {unit} without a restart policy"
                ),
            ),
            Runner::Unknown => Obstacle::new(
                "runs an etcd that no unit, static pod, Docker or Podman has started",
                format!("start it from a unit named {unit}, one member at a time"),
            ),
            Runner::Unit | Runner::Wrapper(_) | Runner::Kubelet { .. } | Runner::Engine => {
                return None;
            }
        })
    }

    fn against_its_storage(&self) -> Option<Obstacle> {
        let Some(storage) = &self.storage else {
            let hint = "give data-dir and wal-dir as absolute paths, and restart the member";
            return Some(Obstacle::new("keeps its data at a path that cannot be followed", hint));
        };
        if storage.folders().iter().any(|folder| folder.as_str().starts_with("/proc/")) {
            let hint = "give the container a volume for it, one member at a time, or save it with \
                        `backup` and `restore` it on other hosts";
            return Some(Obstacle::new("keeps its data inside its container", hint));
        }
        let wal = storage.separate_wal().filter(|wal| !wal.as_str().ends_with("/wal"))?;
        Some(Obstacle::new(
            format!("has its WAL directly in {wal}, and ours is in a folder named wal"),
            format!(
                "on one member at a time: stop it, move the files to {wal}/wal, point wal-dir \
                 there and start it"
            ),
        ))
    }

    fn against_its_tls(&self) -> Option<Obstacle> {
        let has_tls = |port: Port| port.urls(&self.flags).iter().any(|url| url.tls);
        let pki = match (has_tls(Port::Client), has_tls(Port::Peer), &self.pki) {
            (false, false, _) => return None,
            (true, true, Some(pki)) => pki,
            (true, true, None) => {
                return Some(Obstacle::new("makes its own certificates (auto-tls)", BY_SNAPSHOT));
            }
            _ => {
                let cause = "has TLS on only one of its two ports, and this tool needs it on both or neither";
                return Some(Obstacle::new(cause, BY_SNAPSHOT));
            }
        };
        let mut signers = Vec::new();
        for pair in [&pki.server, &pki.peer] {
            match &pair.leaf {
                Ok(leaf) => signers.push(leaf.signer.as_ref()),
                Err(fault) => {
                    let cause = format!("has a certificate, {}, that {fault}", pair.files.cert);
                    return Some(Obstacle::new(cause, "repair it with the tool that built it"));
                }
            }
        }
        let Some(ca) = &pki.ca else {
            return Some(Obstacle::new(
                format!("does not have the CA that signed {}", pki.server.files.cert),
                "name that CA's certificate under tls.ca",
            ));
        };
        signers.iter().any(|signer| *signer != Some(&ca.fingerprint)).then(|| {
            Obstacle::new(
                "has one CA for clients and another for peers, and this tool uses one CA for both",
                BY_SNAPSHOT,
            )
        })
    }
}
