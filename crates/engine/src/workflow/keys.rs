//! `restore --prefix`: finds what would have to be written for the keys under a prefix to be as they were.

use std::collections::BTreeMap;

use provision_etcd::spool::Spool;
use provision_etcd::{Client, ErrorKind, Event, Fingerprint, KeyValue, fingerprint};
use provision_inventory::Keys;
use provision_plan::state::{ClusterId, Code};
use provision_plan::step::KeyChanges;
use provision_store::Target;

use crate::controller::snapshot_file::{SnapshotFile, Source, spool, spool_fault};
use crate::session::Edits;
use crate::session::snapshots::{obtain, reader};
use crate::{Failure, Kind, Session, clock};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Missing,
    Overwrite,
    Exact,
}

pub struct KeysRequest {
    pub prefix: String,
    pub source: Source,
    pub mode: Mode,
}

/// How a key of the past stands in the cluster.
#[derive(Clone, Copy)]
enum Standing {
    /// With the fingerprint of its old value.
    Missing(Fingerprint),
    Same,
    /// With the revision of its last write, as bytes so that it takes no more room than that.
    Differs([u8; 8]),
}

struct Past {
    entries: Spool<KeyValue>,
    lifetimes: BTreeMap<i64, i64>,
    words: String,
}

fn find<'a>(standings: &'a mut [(Fingerprint, Standing)], key: &[u8]) -> Option<&'a mut Standing> {
    let place = standings.binary_search_by_key(&fingerprint(key), |(key, _)| *key).ok()?;
    standings.get_mut(place).map(|(_, standing)| standing)
}

/// `fetched` is the snapshot, if it could be had without the hosts.
pub(super) async fn compare(
    session: &Session,
    request: &KeysRequest,
    fetched: Option<SnapshotFile>,
) -> Result<(KeyChanges, Edits), Failure> {
    let ((_, client), keys) = (reader(session)?, Keys::under(request.prefix.as_bytes()));
    let Past { entries, lifetimes, words } = past(session, &client, request, fetched).await?;
    // A sorted list takes a third of the memory of a table.
    let mut standings = Vec::with_capacity(entries.count());
    for entry in entries.read().map_err(spool_fault)? {
        let entry = entry.map_err(spool_fault)?;
        standings.push((fingerprint(&entry.key), Standing::Missing(fingerprint(&entry.value))));
    }
    standings.sort_unstable_by_key(|(key, _)| *key);
    let mut changes = KeyChanges {
        prefix: request.prefix.clone(),
        source: words,
        found: standings.len() as u64,
        ..KeyChanges::default()
    };

    let (mut edits, mut written) = (Spool::new(spool()?.into_file()), Ok(()));
    let scanning = client.scan(&keys.start, &keys.end, client.revision().await?, |now| match find(
        &mut standings,
        &now.key,
    ) {
        Some(standing) => {
            let is_same =
                matches!(standing, Standing::Missing(old) if *old == fingerprint(&now.value));
            *standing = if is_same {
                Standing::Same
            } else {
                Standing::Differs(now.mod_revision.to_ne_bytes())
            };
        }
        None if request.mode == Mode::Exact && written.is_ok() => {
            changes.deleted.add(&now.key);
            written = edits.push(&Event {
                deletes: true,
                entry: KeyValue { value: Vec::new(), lease: 0, ..now },
            });
        }
        None => {}
    });
    scanning.await?;
    written.map_err(spool_fault)?;

    for entry in entries.read().map_err(spool_fault)? {
        let mut entry = entry.map_err(spool_fault)?;
        let (tally, expected) = match find(&mut standings, &entry.key) {
            Some(Standing::Missing(_)) => (&mut changes.created, 0),
            Some(Standing::Differs(_)) if request.mode == Mode::Missing => {
                changes.differing.add(&entry.key);
                continue;
            }
            Some(Standing::Differs(revision)) => {
                (&mut changes.changed, i64::from_ne_bytes(*revision))
            }
            Some(Standing::Same) | None => continue,
        };
        tally.add(&entry.key);
        changes.leased += u64::from(entry.lease != 0);
        entry.mod_revision = expected;
        edits.push(&Event { deletes: false, entry }).map_err(spool_fault)?;
    }
    Ok((changes, Edits { events: edits.finished().map_err(spool_fault)?, lifetimes }))
}

async fn past(
    session: &Session,
    client: &Client,
    request: &KeysRequest,
    fetched: Option<SnapshotFile>,
) -> Result<Past, Failure> {
    if let Source::Store(Target::Revision(revision)) = request.source {
        match from_history(client, &request.prefix, revision).await {
            Err(failure)
                if failure.code == Code::BadSnapshot && session.cluster.store.is_some() => {}
            found => return found,
        }
    }
    let file = match fetched {
        Some(file) => file,
        None => obtain(session, &request.source).await?,
    };
    let facts = file.facts();
    if let (Source::Store(Target::Revision(revision)), Some(origin)) =
        (&request.source, facts.taken_at)
    {
        require_no_namesake(session, client, *revision, origin.cluster_id).await?;
    }
    if let Some(other) = facts.cluster.filter(|other| other != session.cluster.name.as_str()) {
        session.warn(&format!(
            "the snapshot is of the cluster {other}, not of {}",
            session.cluster.name
        ));
    }
    let (mut entries, mut has_leases) = (Spool::new(spool()?.into_file()), false);
    file.each_key(|entry| match entry.key.starts_with(request.prefix.as_bytes()) {
        true => entries.push(&entry).map(|()| has_leases |= entry.lease != 0),
        false => Ok(()),
    })?;
    let age = facts.age.describe(clock::now());
    Ok(Past {
        entries: entries.finished().map_err(spool_fault)?,
        lifetimes: if has_leases {
            file.read(|reader| reader.lifetimes())?
        } else {
            BTreeMap::new()
        },
        words: format!("the backup at revision {}, {age}", facts.revision),
    })
}

/// A cluster that was built anew counts from 1 again, so a predecessor may have had that revision too.
async fn require_no_namesake(
    session: &Session,
    client: &Client,
    revision: i64,
    origin: ClusterId,
) -> Result<(), Failure> {
    let id = ClusterId(client.status().await?.cluster_id);
    let first = session.seen.record().and_then(|record| record.rebuilt_at(id)).unwrap_or(1);
    if origin == id || !(first..=client.revision().await?).contains(&revision) {
        return Ok(());
    }
    Err(Failure::new(
        Kind::BadInput,
        Code::BadSnapshot,
        format!(
            "this cluster's revision {revision} is gone, and the one in the store is of an earlier cluster"
        ),
        "for that cluster's keys, give a time with --at; `backup --list` shows the windows",
    ))
}

async fn from_history(client: &Client, prefix: &str, revision: i64) -> Result<Past, Failure> {
    let absent = |why: String| {
        Failure::new(
            Kind::BadInput,
            Code::BadSnapshot,
            why,
            "name another revision, or a snapshot; `backup --list` shows them",
        )
    };
    let newest = client.revision().await?;
    if revision > newest {
        return Err(absent(format!("the cluster is only at revision {newest}")));
    }
    let (keys, mut entries, mut written) =
        (Keys::under(prefix.as_bytes()), Spool::new(spool()?.into_file()), Ok(()));
    let scanning = client.scan(&keys.start, &keys.end, revision, |entry| {
        if written.is_ok() {
            written = entries.push(&entry);
        }
    });
    scanning.await.map_err(|error| match error.kind {
        ErrorKind::Compacted => {
            absent(format!("the cluster has compacted revision {revision} away"))
        }
        _ => error.into(),
    })?;
    let entries = written.and_then(|()| entries.finished()).map_err(spool_fault)?;
    Ok(Past {
        entries,
        lifetimes: BTreeMap::new(),
        words: format!("the cluster's history at revision {revision}"),
    })
}
