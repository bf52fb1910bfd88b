//! Compares the keys of the members that serve.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use provision_etcd::{Client, Error, ErrorKind};
use provision_plan::state::{
    Agreement, Alarm, Content, Dissent, HostId, MemberStatus, Report, Statuses, live,
};

use crate::Session;
use crate::session::Node;
use crate::session::snapshots::find_damage;

/// A member applies no write while it hashes or counts its keys, so with more than this in use it
/// is asked to only on request.
const HASHED_UP_TO: u64 = 128 << 20;
/// Only a database this small is fetched just to look at its pages.
pub(crate) const FETCHED_UP_TO: u64 = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(30);
const ATTEMPTS: usize = 4;
const PAUSE: Duration = Duration::from_millis(100);

struct Voter<'a> {
    node: &'a Node,
    client: Client,
    /// A revision that it has been seen to have.
    revision: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Revision,
    Count,
    Hash,
}

type Contents = BTreeMap<HostId, Content>;

pub(crate) fn is_large(statuses: &Statuses) -> bool {
    statuses
        .values()
        .filter_map(MemberStatus::serving)
        .any(|report| report.db_size_in_use > HASHED_UP_TO)
}

pub(crate) async fn compare(session: &Session, statuses: &Statuses, thorough: bool) -> Agreement {
    let Some(live) = live(statuses.values()) else { return Agreement::default() };
    let reports: Vec<(&Node, &Report)> = statuses
        .iter()
        .filter_map(|(id, status)| Some((session.nodes.get(id)?, status.serving()?)))
        .filter(|(_, report)| live.voters().any(|voter| voter.id == report.member_id))
        .filter(|(_, report)| report.voters().any(|voter| voter.id == live.member_id))
        .collect();
    let mut agreement = Agreement { voters: live.voters().count(), ..Agreement::default() };
    // The log of a rebuilt cluster lacks the keys that it began with, so etcd notices no loss of them.
    let record = session.seen.record();
    for (node, report) in &reports {
        let first = record.and_then(|record| record.rebuilt_at(report.cluster_id));
        if first.is_some_and(|first| report.revision < first) {
            let fault = format!(
                "is at revision {}, before the one that the cluster was rebuilt at",
                report.revision
            );
            agreement.contents.insert(node.id.clone(), Content::Damaged(fault));
        }
    }
    let emptied = agreement.contents.len();
    let is_alarmed = live.alarms.contains(&Alarm::Corrupt);
    if reports.len() < 2 && !thorough && !is_alarmed {
        return agreement;
    }
    let can_be_fetched = reports.iter().all(|(_, report)| report.db_size <= FETCHED_UP_TO);

    // etcd exits if it hashes a damaged page. Unless the cluster can spare a member, the pages are
    // looked at here first, or the keys are only counted.
    let has_a_spare = (reports.len().saturating_sub(1)) * 2 > agreement.voters;
    let mut is_safe = has_a_spare;
    if (can_be_fetched && (thorough || !has_a_spare)) || (is_alarmed && !has_a_spare) {
        let looks = reports.iter().map(|(node, _)| async move {
            let fault = find_damage(node).await?;
            Ok::<_, crate::Failure>(fault.map(|fault| (node.id.clone(), Content::Damaged(fault))))
        });
        match try_join_all(looks).await {
            Ok(damaged) => {
                is_safe = true;
                agreement.contents.extend(damaged.into_iter().flatten());
            }
            Err(failure) if is_alarmed && !has_a_spare => agreement.failure = Some(failure.message),
            Err(failure) => tracing::info!("the database's pages were not checked: {failure}"),
        }
    }
    let hashes_anyway = is_alarmed || !is_large(statuses);
    let depth = match (thorough || hashes_anyway, is_safe) {
        (false, _) => Depth::Revision,
        (true, false) => Depth::Count,
        (true, true) => Depth::Hash,
    };
    agreement.needs_thorough = !hashes_anyway || agreement.contents.len() > emptied;

    let sound = reports.iter().filter(|(node, _)| !agreement.contents.contains_key(&node.id));
    let voters = sound.filter_map(|&(node, report)| {
        let client = node.client().ok()?.with_deadline(DEADLINE);
        Some(Voter { node, client, revision: report.revision })
    });
    match until_sure(voters.collect(), agreement.voters, depth).await {
        Ok(contents) => agreement.contents.extend(contents),
        Err(cause) => agreement.failure = Some(cause),
    }
    tracing::debug!("{agreement:?}");
    agreement
}

/// A difference counts once the same members have shown it twice. A look that a compaction has
/// spoiled is repeated.
async fn until_sure(
    mut voters: Vec<Voter<'_>>,
    all: usize,
    depth: Depth,
) -> Result<Contents, String> {
    let (mut weakest, mut suspects) = (None, Vec::new());
    for _ in 0..ATTEMPTS {
        let contents = look(&mut voters, depth).await.map_err(|error| error.message)?;
        let look = Agreement { contents, voters: all, ..Agreement::default() };
        let outvoted: Vec<_> =
            look.contents.keys().filter(|id| look.is_outvoted(id)).cloned().collect();
        let is_spoiled = |content: &Content| match (content, depth) {
            (Content::Keys { count, hash: None, .. }, Depth::Hash) => *count != Some(0),
            (Content::Keys { count, .. }, Depth::Count) => count.is_none(),
            _ => false,
        };
        match look.dissent() {
            Dissent::None if voters.len() > 1 && look.contents.values().any(is_spoiled) => {
                weakest = Some(look.contents)
            }
            Dissent::None => return Ok(look.contents),
            _ if suspects.contains(&outvoted) => return Ok(look.contents),
            _ => suspects.push(outvoted),
        }
        tokio::time::sleep(PAUSE).await;
    }
    weakest.ok_or_else(|| "each comparison gave another result".into())
}

async fn revisions(voters: &[&mut Voter<'_>]) -> Result<Vec<i64>, Error> {
    try_join_all(voters.iter().map(|voter| voter.client.revision())).await
}

/// A linearizable read returns every revision that any member had before it was sent. So one that
/// falls short of that has lost writes, however busy the cluster is.
async fn look(voters: &mut [Voter<'_>], depth: Depth) -> Result<Contents, Error> {
    let (mut contents, mut rest) = (Contents::new(), Vec::from_iter(voters));
    for behind in 0.. {
        let Some(known) = rest.iter().map(|voter| voter.revision).max() else { break };
        let mut revisions = self::revisions(&rest).await?;
        let (mut floor, is_idle) = (
            revisions.iter().copied().max().unwrap_or(known),
            revisions.iter().all(|revision| *revision <= known),
        );
        // The fresher the floor, the fewer writes can hide a member that is behind.
        if !is_idle {
            revisions = self::revisions(&rest).await?;
            floor = revisions.iter().copied().max().map_or(floor, |highest| highest.min(floor));
        }
        rest.iter_mut().zip(revisions).for_each(|(voter, revision)| voter.revision = revision);
        let group: Vec<_> =
            rest.extract_if(.., |voter| voter.revision >= floor).map(|voter| &*voter).collect();
        let revision = group.iter().map(|voter| voter.revision).min().unwrap_or(floor);

        // etcd answers for a revision that it has compacted with the hash from then, or not at all.
        // Asked for "the newest", it reads the keys.
        let order = if is_idle { [0, revision] } else { [revision, 0] };
        let mut sums = if depth == Depth::Hash && group.len() > 1 {
            hash_all(&group, revision, order).await?
        } else {
            Vec::new()
        };
        let sums_agree = !sums.is_empty() && sums.iter().all(|sum| Some(sum) == sums.first());
        let is_settled = behind == 0 && rest.is_empty() && (sums_agree || depth == Depth::Revision);
        let counts = if is_settled { Vec::new() } else { count_all(&group, revision).await? };
        // Without a single key, the hash covers whatever a compaction has yet to remove.
        if !is_settled && counts.iter().all(|count| *count == 0) {
            sums.clear();
        }
        for (index, voter) in group.iter().enumerate() {
            let (count, hash) = (counts.get(index).copied(), sums.get(index).copied());
            contents.insert(voter.node.id.clone(), Content::Keys { behind, revision, count, hash });
        }
    }
    Ok(contents)
}

/// One at a time, so that the others serve meanwhile, and none after one that has failed. There
/// are no hashes if a compaction came in between.
async fn hash_all(group: &[&Voter<'_>], revision: i64, order: [i64; 2]) -> Result<Vec<u32>, Error> {
    'attempts: for asked in order {
        let (mut sums, mut compacted) = (Vec::new(), None);
        for voter in group {
            let sum = match voter.client.hash_kv(asked).await {
                Err(error) if error.kind == ErrorKind::Compacted => continue 'attempts,
                sum => sum.map_err(|error| Error {
                    message: format!("{}: {error}", voter.node.id),
                    ..error
                })?,
            };
            let has_moved_on = asked == 0 && sum.current_revision != revision;
            if has_moved_on
                || *compacted.get_or_insert(sum.compact_revision) != sum.compact_revision
            {
                continue 'attempts;
            }
            sums.push(sum.hash);
        }
        return Ok(sums);
    }
    Ok(Vec::new())
}

async fn count_all(group: &[&Voter<'_>], revision: i64) -> Result<Vec<u64>, Error> {
    match try_join_all(group.iter().map(|voter| voter.client.count_keys(revision))).await {
        Err(error) if error.kind == ErrorKind::Compacted => Ok(Vec::new()),
        counts => counts,
    }
}
