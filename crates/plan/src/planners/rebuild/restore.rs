//! A rebuild from a snapshot.

use provision_spec::{Line, Version};

use super::sequence::Sequence;
use super::{
    LOG_BYTES, REVISIONS_PER_SECOND, begin, context, gives_way, has_old_data, initial_cluster,
    inventory_is_unchanged, is_supplied, require_room, runs_on_new_data, under_way,
};
use crate::resources::revocation::own_list;
use crate::safety::PlanContext;
use crate::state::{
    Code, Holder, Inputs, Intent, Ledger, LogPoint, MemberStatus, Origin, Rebuild, Restored,
    Serials, count, span, timestamp,
};
use crate::step::{Builder, Consent, Plan, Refusal};

/// A snapshot that has been verified.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SnapshotFacts {
    pub sha256: String,
    pub size: u64,
    pub revision: i64,
    pub keys: u64,
    pub line: Option<Line>,
    pub auth_enabled: bool,
    /// The cluster that its manifest names.
    pub cluster: Option<String>,
    /// How far into that cluster's log it goes.
    pub taken_at: Option<LogPoint>,
    pub age: Age,
    /// The newest revision of its cluster that the store knows of.
    pub newest_revision: Option<i64>,
    pub certificates: Option<Serials>,
}

/// The times are in Unix seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Taken(i64),
    /// Only the time of its file is known, which a copy or a download sets anew.
    Written(i64),
    Unknown,
}

impl Age {
    pub fn describe(self, now: i64) -> String {
        match self {
            Self::Taken(time) => {
                format!("from {}, {} ago", timestamp::rfc3339(time), span(now - time))
            }
            Self::Written(time) => {
                format!("at least as old as its file, which was written {} ago", span(now - time))
            }
            Self::Unknown => "of unknown age".into(),
        }
    }
}

impl SnapshotFacts {
    /// For the file as it is sent, what is unpacked from it, and the log.
    pub(crate) fn room(&self) -> u64 {
        self.size.saturating_mul(2).saturating_add(LOG_BYTES)
    }

    /// etcd's own tools accept a newer snapshot without a word.
    pub(crate) fn require_readable_by(&self, version: Version) -> Result<(), Refusal> {
        let own = version.minor_line();
        match self.line.filter(|line| *line > own || line.minor + 1 < own.minor) {
            None => Ok(()),
            Some(line) => Err(Refusal::UnsafeVersion {
                message: format!(
                    "the snapshot is from etcd {line}, which {version} cannot be trusted to read"
                ),
                hint: format!(
                    "set etcd.version to a {line} release, restore, and change the version afterwards"
                ),
            }),
        }
    }
}

pub fn restore(inputs: Inputs, snapshot: &SnapshotFacts) -> Result<Plan, Refusal> {
    let (mut seen, learned) = (inputs.seen.clone(), revocations_of(snapshot, inputs));
    seen.controller.revoked.merge(&learned);
    let context = context(Inputs { seen: &seen, ..inputs })?;
    context.require_settled(|intent| {
        gives_way(intent) || matches!(intent, Intent::Rebuild(Rebuild { abandoned: false, .. }))
    })?;
    let cluster = context.cluster;
    snapshot.require_readable_by(cluster.etcd.version)?;
    if snapshot.auth_enabled && !cluster.tls.enabled && cluster.root_login.is_none() {
        return Err(Refusal::Unsupported {
            message: "the snapshot has authentication on, and without TLS nothing would let us in"
                .into(),
            hint: "set `tls.enabled: true`, or say in `auth.root_password` where root's password is",
        });
    }

    if let Some(plan) = done_already(&context, snapshot)? {
        return Ok(plan);
    }
    let founders: Vec<_> = context.hosts.iter().collect();
    let origin = Origin::Snapshot { sha256: snapshot.sha256.clone() };
    let supersedes = under_way(&context).is_some_and(|begun| begun.origin != origin);
    let unchanged = inventory_is_unchanged(&context)?;
    let rebuild = match under_way(&context).filter(|_| unchanged) {
        Some(begun)
            if begun.origin == origin
                && begun.founding.founders == initial_cluster(&context, &founders) =>
        {
            begun.clone()
        }
        _ => begin(&context, &founders, origin, snapshot.revision),
    };
    for member_host in founders.iter().filter(|member_host| !is_supplied(member_host, &rebuild)) {
        require_room(member_host, snapshot.room())?;
    }

    let replaces_data = context.seen.seen().any(|(_, host)| has_old_data(host, &rebuild));
    let restored = Restored {
        sha256: snapshot.sha256.clone(),
        cluster_id: rebuild.founding.cluster_id(),
        revision: rebuild.revision.unwrap_or(snapshot.revision),
    };
    let has_served = context.seen.seen().any(|(_, host)| runs_on_new_data(host, &rebuild));
    let mut sequence = Sequence::new(&context, &founders, rebuild)?;
    sequence.restored = Some(restored);
    sequence.branched_from = snapshot.taken_at;
    if let Some(quota) = sequence
        .quota_below(snapshot.size)
        .filter(|_| !context.overrides.waive.contains(&Code::NoSpace))
    {
        return Err(Refusal::NotNow {
            what: "a restore".into(),
            obstacle: format!("the snapshot's {} bytes exceed the quota of {quota}", snapshot.size),
            hint: "raise quota-backend-bytes; or pass --waive nospace, and run `defrag --compact` afterwards",
        });
    }
    let builder = &mut sequence.builder;
    if let Some(other) = snapshot.cluster.as_ref().filter(|other| *other != cluster.name.as_str()) {
        builder.warn(format!("the snapshot is of the cluster {other}, not of {}", cluster.name));
    }
    if has_served {
        builder.warn("members run on the restored data already, and keep what was written since");
    } else {
        builder.warn(what_is_given_up(&context, snapshot));
    }
    if context.record.is_none() && cluster.tls.enabled && seen.controller.ca.is_some() {
        warn_of_lost_ledger(builder, &seen.controller.revoked);
    }
    if supersedes {
        builder.warn("a rebuild from other data has not finished, and this takes its place");
    }
    if replaces_data {
        let why = format!(
            "the cluster goes back to revision {}; its present data is set aside",
            snapshot.revision
        );
        builder.consent(Consent::Delete, why);
    }
    if snapshot.auth_enabled || cluster.auth.is_some() {
        builder.warn(
            "users and passwords come back as the snapshot has them; run `apply` afterwards to make them match the inventory",
        );
    }
    sequence.prepare()?;
    sequence.unpack();
    sequence.commit_and_halt()?;
    sequence.bring_up()
}

/// What the backup knows to revoke. Under a new CA nothing of it opens anything, and a list of
/// the user's own is not ours to write.
fn revocations_of(snapshot: &SnapshotFacts, inputs: Inputs) -> Ledger {
    let Inputs { cluster, seen, .. } = inputs;
    let applies = snapshot.cluster.as_deref() == Some(cluster.name.as_str())
        && (seen.controller.ca.is_some() || seen.record().is_some())
        && own_list(cluster).is_none();
    let serials = snapshot.certificates.as_ref().filter(|_| applies);
    serials.map(|serials| serials.to_revoke(seen, inputs.run_inputs.now)).unwrap_or_default()
}

fn warn_of_lost_ledger(builder: &mut Builder, revoked: &Ledger) {
    let all = revoked.certificates.values();
    let lost = all.clone().filter(|issued| issued.holder == Holder::Lost).count();
    let known = count(all.len() - lost, "revoked certificate");
    builder.warn(format!("no host knows what was revoked; the backup and revoked.json here have {known}, so check that the file is current"));
    let keys = match lost {
        0 => "the keys on the lost hosts stay valid".into(),
        _ => format!(
            "the {} that members had at the backup are revoked, and any later ones stay valid",
            count(lost, "certificate")
        ),
    };
    builder.warn(format!("{keys}; if their disks may be in other hands, change the CA"));
}

fn what_is_given_up(context: &PlanContext, snapshot: &SnapshotFacts) -> String {
    let age = snapshot.age.describe(context.run_inputs.now);
    let reports = context.seen.seen().filter_map(|(_, host)| host.status.report());
    let now = reports
        .filter(|report| Some(report.cluster_id) == context.cluster_id())
        .map(|report| report.revision)
        .max();
    let began = context.record.and_then(|record| record.rebuilt_at(context.cluster_id()?));
    let is_of_another =
        snapshot.taken_at.is_some_and(|point| Some(point.cluster_id) != context.cluster_id());
    let later = |now: i64| match now - snapshot.revision {
        ..=0 => "no later revision".into(),
        since => count(since, "later revision"),
    };
    let loss = match (now, began, snapshot.newest_revision) {
        (Some(now), Some(began), _) if snapshot.revision < began || is_of_another => {
            format!(
                "{} since the last restore or recovery, and whatever was written between the backup and that",
                count(now - began, "revision")
            )
        }
        (Some(now), None, _) if is_of_another => {
            format!("all {} of the present cluster", count(now, "revision"))
        }
        (Some(now), _, stored) => later(now.max(stored.unwrap_or(now))),
        (None, _, Some(stored)) => {
            format!("{} in the store, and any that never reached it", later(stored))
        }
        (None, _, None) => "any later revisions, which no member is there to count".into(),
    };
    let (keys, revision) = (count(snapshot.keys, "key"), snapshot.revision);
    format!("the backup is {age}, with {keys} at revision {revision}; this gives up {loss}")
}

/// A run that is killed at its very end leaves nothing to finish, and its rerun must not take the
/// cluster back a second time. Returns the empty plan if nothing has been written since.
fn done_already(context: &PlanContext, snapshot: &SnapshotFacts) -> Result<Option<Plan>, Refusal> {
    let restored = context.record.and_then(|record| record.restored.as_ref());
    let is_this = |restored: &&Restored| {
        // With a follower at work, `latest` is by now the state of the restored cluster itself.
        let is_its_own = snapshot.newest_revision == Some(snapshot.revision)
            && snapshot.taken_at.is_some_and(|point| point.cluster_id == restored.cluster_id)
            && context.run_inputs.now - restored.revision / REVISIONS_PER_SECOND < 3600;
        (restored.sha256 == snapshot.sha256 || is_its_own)
            && Some(restored.cluster_id) == context.cluster_id()
    };
    let Some(restored) = restored.filter(is_this) else { return Ok(None) };
    let may_serve = context.statuses.values().any(MemberStatus::may_be_in_a_quorum);
    if !may_serve
        || under_way(context).is_some()
        || context.overrides.waive.contains(&Code::AlreadyRestored)
    {
        return Ok(None);
    }
    if context.live().is_none_or(|live| live.revision > restored.revision) {
        return Err(Refusal::AlreadyRestored);
    }
    let mut builder = context.builder();
    builder.warn(
        "this snapshot has been restored already, and no key has changed since; to restore it \
         again, pass --waive already-restored",
    );
    Ok(Some(builder.plan))
}
