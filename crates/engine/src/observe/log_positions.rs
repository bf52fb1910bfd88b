//! How far each member's log has come, for a recovery.

use std::collections::BTreeMap;

use futures::future::join_all;
use provision_etcd::database::Excerpt;
use provision_plan::state::{HostId, LogPosition, Storage};

use super::store::look_up;
use super::wal::{LOGS, read_segment};
use crate::Session;
use crate::session::{Node, Script};

/// How far each host's log has come. Without a quorum a member may answer nothing, so this is
/// read from the files.
pub async fn log_positions(session: &Session) -> BTreeMap<HostId, Result<LogPosition, String>> {
    let holders = session
        .seen
        .seen()
        .filter_map(|(id, host)| Some((session.nodes.get(id)?, host, host.data.present()?)));
    let reads = holders.map(|(node, host, data)| async move {
        let read = log_position(node, &data.storage).await;
        // A running member knows of commits that it has not yet written down.
        let known = host.status.report().map_or(0, |report| report.raft_index);
        let log = read.map(|log| LogPosition { committed: log.committed.max(known), ..log });
        (node.id.clone(), log)
    });
    join_all(reads).await.into_iter().collect()
}

async fn log_position(node: &Node, storage: &Storage) -> Result<LogPosition, String> {
    let mut script = Script::unbound(&[LOGS]);
    let database = storage.snap().join("db");
    script.call("see_log", &[&storage.wal, &database]);
    // It is read first, as the log of a member that runs can only get further ahead of it.
    let applied = look_up(node, database.as_str(), Excerpt::applied).await;
    let applied = applied.map_err(|failure| failure.message)?;
    let facts = node.read(&script).await.map_err(|failure| failure.message)?;
    let found = facts.one("log").and_then(|[segment, size]| Some((segment, size.parse().ok()?)));
    let (segment, database_bytes) = found.ok_or("the size of its database cannot be read")?;
    let position = read_segment(node, segment).await.map_err(|failure| failure.message)?;
    let last = position.last;
    let fault = match applied {
        _ if !position.is_a_log() || position.has_hole => {
            Some(format!("is damaged after the entry {last}"))
        }
        // Zeros at the end of a log look like room that it has yet to fill.
        Some(applied) if applied > last => {
            Some(format!("ends at the entry {last}, and the database has applied {applied}"))
        }
        _ => None,
    };
    if let Some(fault) = fault {
        let way_out = format!("`restore --bare-db {}:{database}` takes its database", node.id);
        return Err(format!("{segment} {fault}; {way_out}"));
    }
    Ok(LogPosition { committed: position.committed, last: position.last, database_bytes })
}
