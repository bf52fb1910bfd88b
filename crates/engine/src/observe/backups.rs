//! What the members' backup timers have saved, and what has reached the store.

use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use provision_doctor::scheduled::{Outcome, Scheduled, Snapshot};
use provision_doctor::status::Backups;
use provision_doctor::stored::{Follower, LONGEST_SILENCE, Stored};
use provision_plan::state::{ClusterId, Code, Intent};
use provision_store::Store;

use crate::session::{Facts, Script};
use crate::{Failure, Session, clock};

const STORE_DEADLINE: Duration = Duration::from_secs(20);

pub async fn backups(session: &Session) -> Backups {
    let stored = async {
        // A cluster that is still being built or rebuilt cannot have a backup yet.
        let record = session.seen.record().filter(|record| {
            !matches!(record.intent, Some(Intent::Bootstrap(_) | Intent::Rebuild(_)))
        });
        let (settings, id) = session.cluster.store.as_ref().zip(record?.cluster_id)?;
        let reading =
            async { read_store(&Store::open(settings, &session.cluster.name)?, id).await };
        let read = tokio::time::timeout(STORE_DEADLINE, reading).await.unwrap_or_else(|_| {
            let message = format!("{} does not answer", settings.location);
            Err(Failure::failed(
                Code::Store,
                message,
                "check the network, and the provider's credentials and endpoint in the environment",
            ))
        });
        Some(read.map_err(|failure| (failure.message, failure.hint)))
    };
    let (scheduled, stored) = tokio::join!(scheduled_backups(session), stored);
    Backups { scheduled, stored }
}

async fn read_store(store: &Store, id: ClusterId) -> Result<Stored, Failure> {
    let mut catalog = store.outline(id, true).await?;
    let broken = catalog.fault_of_latest();
    let (lineage, history) = catalog.0.pop_last().unzip();
    let history = history.unwrap_or_default();
    if let Some(fault) = history.heartbeat_fault {
        return Err(Failure::failed(
            Code::Store,
            fault,
            "delete it; a follower that runs writes it again",
        ));
    }
    let age = |time: i64| (clock::milliseconds() - time) / 1000;
    let snapshot_age = history.newest_snapshot().map(|mark| age(mark.time));
    // A follower that has ended with the cluster before this one is missed all the same.
    let heartbeat = match lineage.zip(history.heartbeat) {
        None => {
            store.last_heartbeat().await?.filter(|(_, beat)| age(beat.mark.time) > LONGEST_SILENCE)
        }
        own => own,
    };
    let follower = heartbeat.map(|(lineage, beat)| Follower {
        age: age(beat.mark.time),
        fault: beat.fault,
        url: store.url(&lineage.heartbeat()),
    });
    Ok(Stored { broken, snapshot_age, follower })
}

/// One entry for each host that answers.
pub async fn scheduled_backups(session: &Session) -> Vec<Scheduled> {
    let Some(backup) = &session.cluster.backup else { return Vec::new() };
    let mut script = Script::reading(&session.cluster, &[include_str!("scheduled.sh")]);
    let timer = format!("{}-backup.timer", session.cluster.etcd.service);
    script.set("cluster", &session.cluster.name);
    script.set("members", session.cluster.members.iter().map(|member| &member.name).join(" "));
    script.call("see_scheduled", &[&backup.dir, &timer, &backup.schedule]);
    let script = &script;
    let hosts = session
        .seen
        .hosts
        .iter()
        .filter_map(|(id, observed)| Some((session.nodes.get(id)?, observed.host()?)));
    let looks = hosts.map(|(node, host)| async move {
        let facts = node.read(script).await.ok()?;
        let timer = facts.one("timer");
        Some(Scheduled {
            member: node.id.clone(),
            now: host.clock,
            timer_active: timer.map(|[state, _]| state == "active"),
            next_due: timer.and_then(|[_, due]| due.parse().ok()),
            outcome: match facts.file("outcome").map(str::trim) {
                Some("snapshot-failed") => Outcome::SnapshotFailed,
                Some("shipping-failed") => Outcome::ShippingFailed,
                _ => Outcome::Fine,
            },
            snapshots: snapshots(&facts),
        })
    });
    join_all(looks).await.into_iter().flatten().collect()
}

fn snapshots(facts: &Facts) -> Vec<Snapshot> {
    let all = facts.all("snapshot");
    all.filter_map(|[path, size, time]| {
        Some(Snapshot { path: path.into(), size: size.parse().ok()?, time: time.parse().ok()? })
    })
    .collect()
}
