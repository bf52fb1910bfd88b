//! What the members' backup timers have saved.

use futures::future::join_all;
use provision_doctor::scheduled::{Outcome, Scheduled, Snapshot};

use crate::Session;
use crate::session::{Facts, Script};

/// One entry for each host that answers.
pub async fn scheduled_backups(session: &Session) -> Vec<Scheduled> {
    let Some(backup) = &session.cluster.backup else { return Vec::new() };
    let mut script = Script::reading(&session.cluster, &[include_str!("scheduled.sh")]);
    let timer = format!("{}-backup.timer", session.cluster.etcd.service);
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
