//! What `status` says of a cluster.

use provision_inventory::Cluster;
use provision_plan::safety::{Health, assess};
use provision_plan::state::{
    Condition, Host, HostId, HostObservation, Observation, live, timestamp,
};
use provision_plan::step::majority;
use provision_spec::Version;
use serde::Serialize;

use crate::Finding;
use crate::scheduled::{self, Scheduled, newest_age};
use crate::stored::{self, Stored};

#[derive(Debug, Serialize)]
pub struct ClusterStatus {
    pub cluster: String,
    pub health: Health,
    /// False for a cluster that runs and has not been adopted.
    pub managed: bool,
    pub members: Vec<MemberRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<ZoneRow>,
    pub problems: Vec<String>,
    /// `hash`, `count` or `revision`, where the keys of several members were compared.
    pub compared_by: Option<&'static str>,
    /// What a killed run has left half done.
    pub unfinished: Option<String>,
    /// Only where the inventory has a schedule or a store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupAge>,
}

#[derive(Debug, Serialize)]
pub struct BackupAge {
    /// Of the members' own snapshots.
    pub newest_age_seconds: Option<i64>,
    /// Of the store's newest snapshot, and of the last moment up to which it has every change.
    pub store_age_seconds: Option<i64>,
    pub follower_age_seconds: Option<i64>,
    /// Otherwise `problems` says what has stopped.
    pub ok: bool,
}

#[derive(Debug, Serialize)]
pub struct ZoneRow {
    pub name: String,
    /// The healthy voters outside it are a quorum.
    pub can_lose: bool,
}

#[derive(Debug, Serialize)]
pub struct MemberRow {
    pub name: String,
    pub zone: Option<String>,
    pub healthy: bool,
    /// `leader`, `follower` or `learner`, of a member that answers.
    pub role: Option<&'static str>,
    pub version: Option<Version>,
    /// `ok`, `unwell`, `stopped`, `held`, `absent` or `unreachable`.
    pub state: &'static str,
    pub db_size: Option<u64>,
    pub quota: Option<u64>,
    pub raft_index: Option<u64>,
    pub certificate_expiry: Option<String>,
}

/// All that was seen of the backups.
#[derive(Debug)]
pub struct Backups {
    pub scheduled: Vec<Scheduled>,
    /// `None` without a store, or without a cluster to back up.
    pub stored: Option<Result<Stored, (String, String)>>,
}

impl Backups {
    pub fn findings(&self, cluster: &Cluster) -> Vec<Finding> {
        let store = self.stored.as_ref().zip(cluster.store.as_ref());
        let of_store = store.and_then(|(stored, store)| stored::finding(stored, store.retain));
        scheduled::findings(cluster, &self.scheduled).into_iter().chain(of_store).collect()
    }
}

/// `idle` has the pairs of serving members of which the first has no connection to the second.
pub fn describe(
    cluster: &Cluster,
    seen: &Observation,
    idle: &[(HostId, HostId)],
    backups: &Backups,
) -> ClusterStatus {
    let (health, problems) = assess(seen);
    let (stopped, stored) = (
        backups.findings(cluster),
        backups.stored.as_ref().and_then(|stored| stored.as_ref().ok()),
    );
    let backup = (cluster.backup.is_some() || cluster.store.is_some()).then(|| BackupAge {
        newest_age_seconds: newest_age(&backups.scheduled),
        store_age_seconds: stored.and_then(|stored| stored.snapshot_age),
        follower_age_seconds: stored.and_then(|stored| Some(stored.follower.as_ref()?.age)),
        ok: stopped.is_empty(),
    });
    // etcd works around a link that is down one way, until the next failure.
    let health = if idle.is_empty() { health } else { Health::Degraded };
    let members = seen.hosts.iter().map(|(id, observed)| {
        let (host, status) = (observed.host(), observed.host().map(|host| &host.status));
        let report = status.and_then(|status| status.report());
        let healthy =
            report.is_some() && problems.iter().all(|problem| problem.member.as_ref() != Some(id));
        MemberRow {
            name: id.to_string(),
            zone: cluster.member(&id.0).and_then(|member| Some(member.zone.as_ref()?.to_string())),
            healthy,
            role: report.map(|report| match () {
                () if report.learner => "learner",
                () if report.is_leader() => "leader",
                () => "follower",
            }),
            version: host.and_then(|host| host.version()),
            state: match host {
                None => "unreachable",
                Some(_) if healthy => "ok",
                Some(host) if host.status.is_running() => "unwell",
                Some(host) if host.held => "held",
                Some(host) if host.record.is_none() && !seen.is_foreign() => "absent",
                Some(_) => "stopped",
            },
            db_size: report.map(|report| report.db_size),
            quota: host.and_then(Host::quota),
            raft_index: report.map(|report| report.raft_index),
            certificate_expiry: host
                .and_then(|host| match host.existing_service() {
                    Some(old) => Some(old.pki.as_ref()?.expiry()?.0),
                    None => host.certificates.as_ref()?.expiry(),
                })
                .map(timestamp::rfc3339),
        }
    });
    let problems = problems.iter().map(|problem| {
        let Some((id, observed)) =
            problem.member.as_ref().and_then(|id| seen.hosts.get_key_value(id))
        else {
            return problem.to_string();
        };
        match observed {
            HostObservation::Unseen(why) => format!("{problem}: {}", why.message),
            HostObservation::Seen(_) if problem.condition == Condition::Outvoted => {
                format!("{problem}: {}", seen.agreement.figures().join("; "))
            }
            HostObservation::Seen(host) if host.data.unread().is_some() => {
                format!("{problem}: {}", host.data.unread().unwrap_or_default())
            }
            HostObservation::Seen(host) if host.held => {
                format!("{id} is held; `start {id}` brings it back")
            }
            HostObservation::Seen(host) => {
                match host.certificates.as_ref().and_then(|all| all.expiry()) {
                    Some(end) if end <= host.clock => {
                        format!("{id}'s certificates have expired; `apply` renews them")
                    }

                    _ => problem.to_string(),
                }
            }
        }
    });
    let idle = idle.iter().map(|(from, to)| format!("{from} has no connection to {to}"));
    let problems = problems.chain(idle).chain(stopped.iter().map(Finding::sentence));
    let unfinished = seen.record().and_then(|record| record.intent.as_ref()).map(|intent| {
        let (what, command) = intent.describe();
        format!("{what} has not finished; unless it is still running, run `{command}`")
    });
    let (members, problems): (Vec<MemberRow>, _) = (members.collect(), problems.collect());
    let voters = live(seen.statuses().values()).map(|report| report.voters().count());
    let zones = cluster.zones().into_iter().map(|zone| {
        let is_healthy = |name: &str| members.iter().any(|row| row.name == name && row.healthy);
        let left = cluster.outside(zone).filter(|member| is_healthy(member.name.as_str())).count();
        ZoneRow {
            name: zone.to_string(),
            can_lose: voters.is_some_and(|voters| left >= majority(voters)),
        }
    });
    ClusterStatus {
        cluster: cluster.name.to_string(),
        health,
        managed: !seen.is_foreign(),
        zones: zones.collect(),
        members,
        problems,
        compared_by: seen.agreement.compared_by(),
        unfinished,
        backup,
    }
}
