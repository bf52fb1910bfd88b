//! Plans `defrag`, `drill` and `restore --prefix`.

use itertools::Itertools;

use super::rebuild::{SnapshotFacts, require_room};
use crate::safety::{PlanContext, precheck_stop, problems};
use crate::state::{Alarm, HostId, Inputs, Observation, Report, Storage, count, key_text};
use crate::step::{Action, Consent, KeyChanges, Plan, Reason, Refusal};

pub fn defrag(inputs: Inputs, compact: bool) -> Result<Plan, Refusal> {
    defrag_among(inputs, compact, |_| true)
}

/// The members whose database has reached 70% of its quota and is a third free space, the leader last.
pub fn crowded(seen: &Observation) -> Vec<&HostId> {
    let in_use = least_in_use(seen);
    let crowded = seen.hosts.iter().filter_map(|(id, observed)| {
        let (report, quota) = (observed.host()?.status.serving()?, observed.host()?.quota()?);
        let is_near = report.db_size >= quota / 10 * 7;
        (is_near && in_use <= report.db_size / 3 * 2).then_some((report.is_leader(), id))
    });
    crowded.sorted().map(|(_, id)| id).collect()
}

/// All members hold the same, and an idle one counts the pages that a compaction has freed only at its next write.
fn least_in_use(seen: &Observation) -> u64 {
    let reports = seen.seen().filter_map(|(_, host)| host.status.serving());
    reports.map(|report| report.db_size_in_use).min().unwrap_or(u64::MAX)
}

/// Defragments the first of those, and clears the alarm with the last. It never compacts.
pub fn relieve(inputs: Inputs) -> Result<Plan, Refusal> {
    let crowded = crowded(inputs.seen);
    let mut plan = defrag_among(inputs, false, |id| crowded.first() == Some(&id))?;
    plan.steps.retain(|step| crowded.len() == 1 || step.action == Action::Defragment);
    Ok(plan)
}

fn defrag_among(
    inputs: Inputs,
    compact: bool,
    is_chosen: impl Fn(&HostId) -> bool,
) -> Result<Plan, Refusal> {
    let context = PlanContext::new(inputs)?;
    let live = require_quorum(&context)?;
    let mut builder = context.builder();
    if compact {
        builder.consent(
            Consent::Delete,
            "the history of every key is dropped; the current values stay",
        );
        builder.alone(None, Action::Compact, Reason::Compaction);
    }
    let absent: Vec<_> = context.seen.hosts.keys().filter_map(|id| context.absence(id)).collect();
    for host in context.hosts.iter().filter(|host| is_chosen(&host.id)) {
        let Some(report) = host.observed.status.serving() else { continue };
        require_room(host, report.db_size_in_use)?;
        // A member serves nothing while it is at it, which to the quorum is the same as being down.
        precheck_stop(&mut builder, "defragment", &host.id, live.voters().count(), &absent)?;
        builder.on(&host.id, Action::Defragment, Reason::Fragmented);
    }
    let in_use = least_in_use(context.seen);
    let fits = context.hosts.iter().all(|host| {
        host.observed.status.serving().is_some()
            && host.observed.quota().is_some_and(|quota| fits_when_defragmented(in_use, quota))
    });
    match (live.alarms.contains(&Alarm::NoSpace), compact || fits) {
        (true, true) => {
            builder.alone(None, Action::Disarm(vec![Alarm::NoSpace]), Reason::RoomAgain)
        }
        (true, false) => builder.warn("the NOSPACE alarm stays; `defrag --compact` clears it"),
        (false, _) => {}
    }
    Ok(builder.plan)
}

pub fn drill(inputs: Inputs) -> Result<Plan, Refusal> {
    let context = PlanContext::new(inputs)?;
    require_quorum(&context)?;
    let members: Vec<HostId> = context.seen.hosts.keys().cloned().collect();
    let refuse = |obstacle, hint| Err(Refusal::NotNow { what: "a drill".into(), obstacle, hint });
    if let Some(problem) = problems(&members, 0, &context.statuses).first() {
        return refuse(problem.to_string(), "run `doctor`");
    }
    if members.len() < 3 {
        return refuse(
            "the cluster has fewer than three members".into(),
            "grow it to three members; a smaller cluster has no quorum without its leader",
        );
    }
    let mut builder = context.builder();
    builder.consent(
        Consent::Cutoff,
        "the leader is killed: its clients reconnect, and writes wait for an election",
    );
    builder.passes_through(members.len() - 1, members.len());
    builder.alone(None, Action::KillLeader, Reason::Drill);
    builder.alone(None, Action::Verify { members, excused: 0 }, Reason::MustBeHealthy);
    Ok(builder.plan)
}

/// On the host with the most room, since the cluster's own data lies on the same disk.
pub fn rehearse(inputs: Inputs, snapshot: &SnapshotFacts) -> Result<Plan, Refusal> {
    let context = PlanContext::new(inputs)?;
    let installed = context.hosts.iter().filter(|host| host.observed.current.is_some());
    let free = |host: &&crate::safety::MemberHost| {
        host.observed.volumes.get(&host.member.data_dir).map(|volume| volume.free_bytes >> 30)
    };
    let host = installed.max_by_key(free).ok_or(Refusal::NoCluster)?;
    snapshot
        .require_readable_by(host.observed.version().unwrap_or(context.cluster.etcd.version))?;
    require_room(host, snapshot.room())?;
    let storage = host
        .observed
        .data
        .present()
        .map_or_else(|| Storage::of(host.member), |data| data.storage.clone());
    let mut builder = context.builder();
    builder.on(&host.id, Action::Rehearse { dir: storage.data_dir }, Reason::Rehearsal);
    Ok(builder.plan)
}

pub fn restore_keys(inputs: Inputs, keys: &KeyChanges) -> Result<Plan, Refusal> {
    let context = PlanContext::new(inputs)?;
    if require_quorum(&context)?.alarms.contains(&Alarm::NoSpace) {
        let obstacle = "the NOSPACE alarm is set".into();
        return Err(Refusal::NotNow {
            what: "restoring keys".into(),
            obstacle,
            hint: "run `doctor`",
        });
    }
    let (mut builder, prefix, from) =
        (context.builder(), key_text(keys.prefix.as_bytes()), keys.source.clone());
    if keys.found == 0 {
        builder.warn(format!("no key under {prefix} is in {from}"));
    }
    if keys.differing.count > 0 {
        builder.warn(format!(
            "only --overwrite puts back the values that have changed since, of {}",
            keys.differing
        ));
    }
    if keys.leased > 0 {
        builder.warn(format!(
            "a lease is restored with {}; each such key expires unless its owner renews the lease",
            count(keys.leased, "key")
        ));
    }
    for (tally, what) in [(&keys.changed, "is overwritten"), (&keys.deleted, "is deleted")] {
        if tally.count > 0 {
            builder.consent(
                Consent::Delete,
                format!("the present content of {} {what}", count(tally.count, "key")),
            );
        }
    }
    if !keys.details().is_empty() {
        builder.alone(
            None,
            Action::RestoreKeys(Box::new(keys.clone())),
            Reason::KeysFrom { prefix, from },
        );
    }
    Ok(builder.plan)
}

/// Whether the database is well within its quota once its free pages are given back.
pub fn fits_when_defragmented(in_use: u64, quota: u64) -> bool {
    in_use < quota / 2
}

fn require_quorum<'a>(context: &'a PlanContext) -> Result<&'a Report, Refusal> {
    context.require_settled(|_| false)?;
    context.record.ok_or(Refusal::NoCluster)?;
    context.require_a_way_in()?;
    context.require_agreement()?;
    context.live().ok_or(Refusal::Unsupported {
        message: "no member was seen to have a quorum".into(),
        hint: "run `doctor`",
    })
}
