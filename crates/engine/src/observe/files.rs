//! Reads members' logs and databases from their files, as a member that is down answers nothing.

use std::collections::BTreeSet;

use provision_etcd::database::Excerpt;
use provision_etcd::wal::{Entry, Position};
use provision_plan::state::{DatabaseFile, Host, LogEntry, LogTail, Storage, Unusable};

use super::agreement::FETCHED_UP_TO;
use super::store::look_up;
use super::wal::{LOGS, read_last_segment, read_segment, segments};
use crate::Failure;
use crate::session::snapshots::inspect_file;
use crate::session::{Node, Script};

fn unread(failure: Failure) -> Unusable {
    Unusable::Unread(failure.message)
}

/// `applied` is the last entry in its database, if that was read before this.
pub(crate) async fn read_log(
    node: &Node,
    host: &Host,
    storage: &Storage,
    applied: u64,
) -> Result<LogTail, Unusable> {
    let read = read_last_segment(node, &storage.wal).await.map_err(unread)?;
    let (segment, position) = read.ok_or_else(|| Unusable::Damaged("its log is gone".into()))?;
    if !position.is_a_log() {
        return Err(Unusable::Damaged(format!("{segment} does not start with a WAL header")));
    }
    let (last, last_sound) = (position.last, position.sound.last);
    let fault = match () {
        () if position.has_hole || position.has_bad_record => {
            Some(format!("{segment} is damaged after the entry {last_sound}"))
        }
        // Zeros at the end of a log look like room that it has yet to fill.
        () if applied > last => Some(format!(
            "{segment} ends at the entry {last}, and the database has applied {applied}"
        )),
        () => None,
    };
    // A running member knows of commits that it has not yet written down.
    let known = host.status.report().map_or(0, |report| report.raft_index.min(last));
    Ok(LogTail {
        committed: position.committed.max(known),
        last,
        last_term: position.last_term,
        last_sound,
        entries: entries(&position).collect(),
        fault,
        end_is_lost: position.has_hole || applied > last,
    })
}

fn entries(position: &Position) -> impl Iterator<Item = (u64, LogEntry)> {
    position
        .entries
        .iter()
        .map(|&Entry { index, checksum, is_write }| (index, LogEntry { checksum, is_write }))
}

/// Of the log of a member that serves, the segments that hold these entries, or would.
pub(crate) async fn read_log_around(
    node: &Node,
    host: &Host,
    storage: &Storage,
    indexes: &[u64],
) -> Result<LogTail, Unusable> {
    let all = segments(node, &storage.wal).await.map_err(unread)?;
    let holding = indexes.iter().filter_map(|index| all.iter().rfind(|(first, _)| first <= index));
    let last = host.status.report().map_or(0, |report| report.raft_index);
    let mut log = LogTail { last, ..LogTail::default() };
    for (_, segment) in BTreeSet::from_iter(holding) {
        let position = read_segment(node, segment).await.map_err(unread)?;
        log.entries.extend(entries(&position));
        log.last = log.last.max(position.last);
    }
    Ok(log)
}

/// Every page is looked at if the file is small and nothing writes to it.
pub(crate) async fn read_database(
    node: &Node,
    host: &Host,
    storage: &Storage,
) -> Result<DatabaseFile, Unusable> {
    let path = storage.snap().join("db");
    let damaged = |fault: &str| Unusable::Damaged(format!("{path} {fault}"));
    let facts =
        node.read(Script::unbound(&[LOGS]).call("see_size", &[&path])).await.map_err(unread)?;
    let bytes = facts.one("size").and_then(|[size]| size.parse().ok());
    let bytes = bytes.ok_or_else(|| Unusable::Damaged("its database is gone".into()))?;
    // etcd makes its file larger than it needs, by up to as much again as is ever fetched.
    if bytes <= 2 * FETCHED_UP_TO && !host.status.is_running() {
        let database =
            inspect_file(node, &path).await.map_err(unread)?.map_err(|fault| damaged(&fault))?;
        return Ok(DatabaseFile {
            applied: database.applied,
            bytes,
            revision: Some(database.revision),
        });
    }
    let both = |excerpt: &Excerpt| Ok((excerpt.applied()?, Some(excerpt.revision()?)));
    let found = match look_up(node, path.as_str(), both).await.map_err(unread)? {
        Some(found) => Some(found),
        // The newest value may take more pages than are fetched.
        None => look_up(node, path.as_str(), |excerpt| Ok((excerpt.applied()?, None)))
            .await
            .map_err(unread)?,
    };
    let (applied, revision) =
        found.ok_or_else(|| damaged("is damaged: its pages cannot be parsed"))?;
    Ok(DatabaseFile { applied, bytes, revision })
}
