//! A rebuild from the survivor with the newest log.

use std::collections::BTreeMap;

use super::sequence::{Sequence, can_be_set_up};
use super::{
    LOG_BYTES, another_serves, begin, context, gives_way, has_swapped_any, initial_cluster,
    inventory_is_unchanged, is_supplied, require_room, under_way,
};
use crate::safety::{MemberHost, PlanContext, nothing_to_lose};
use crate::state::{Data, Fact, Host, HostId, Inputs, Intent, LogPosition, Origin, Rebuild};
use crate::step::{Action, Consent, Plan, Reason, Refusal, majority};

pub fn recover(inputs: Inputs, from: Option<&str>) -> Result<Plan, Refusal> {
    let context = context(inputs)?;
    context.require_settled(|intent| {
        gives_way(intent)
            || matches!(intent, Intent::Rebuild(Rebuild { origin: Origin::Survivor { .. }, .. }))
    })?;
    context.record.ok_or(Refusal::NoCluster)?;
    let (founders, left_out): (Vec<&MemberHost>, Vec<_>) =
        context.hosts.iter().partition(|host| can_be_set_up(&context, host));

    require_no_old_quorum(&context)?;
    let resumed = under_way(&context).filter(|rebuild| {
        let overruled =
            from.is_some_and(|from| rebuild.origin != Origin::Survivor { member: from.into() });
        (has_swapped_any(&context) || !(overruled || can_salvage_again(&context, rebuild)))
            && rebuild.founding.founders == initial_cluster(&context, &founders)
            && founders.iter().all(|member_host| is_supplied(member_host, rebuild))
    });
    if under_way(&context).is_some() && !inventory_is_unchanged(&context)? {
        return Err(Refusal::NotNow {
            what: "the rest of the recovery".into(),
            obstacle: "the inventory differs from the one that it began with".into(),
            hint: "take the edit back, run `recover`, and apply the edit after that",
        });
    }
    if let Some(rebuild) = resumed {
        let mut sequence = Sequence::new(&context, &founders, rebuild.clone())?;
        sequence.prepare()?;
        sequence.commit_and_halt()?;
        return sequence.bring_up();
    }
    require_no_quorum(&context)?;

    let mut rebuild = begin(&context, &founders, Origin::Survivor { member: String::new() }, 0);
    let mut survivors: BTreeMap<&HostId, (&Data, LogPosition)> = BTreeMap::new();
    let mut passed_over = Vec::new();
    for (id, host) in context.seen.seen() {
        let cause = match (&host.data, context.seen.logs.get(id)) {
            (Fact::Present(data), _) if Some(data.cluster_id) != rebuild.previous => continue,
            (Fact::Present(data), Some(Ok(log))) => {
                survivors.insert(id, (data, *log));
                continue;
            }
            (Fact::Unread(cause), _) | (Fact::Present(_), Some(Err(cause))) => cause.as_str(),
            (Fact::Present(_), None) => "it was not read",
            (Fact::Absent, _) if host.volumes.values().any(|volume| volume.has_log) => {
                "its database is gone"
            }
            (Fact::Absent, _) if host.has_database_without_log() => "its log is gone",
            (Fact::Absent, _) => continue,
        };
        if from.is_none() && !context.overrides.gives_up(id) {
            return Err(Refusal::SurvivorUnread { host: id.clone(), cause: cause.into() });
        }
        passed_over
            .push(format!("the log of {id} is passed over, and may have newer writes: {cause}"));
    }
    let (id, (data, log)) = choose(&context, &survivors, from)?;
    rebuild.origin = Origin::Survivor { member: id.to_string() };
    require_same_line(&context, id)?;
    if founders.is_empty() {
        let (cause, dir) =
            ("the CA's key is not here".into(), context.cluster.tls.dir.display().to_string());
        return Err(Refusal::CaKeyMissing { cause, dir });
    }
    for member_host in &founders {
        require_room(
            member_host,
            log.database_bytes.saturating_mul(2).saturating_add(LOG_BYTES * 2),
        )?;
    }

    let mut sequence = Sequence::new(&context, &founders, rebuild)?;
    if sequence.quota_below(log.database_bytes).is_some() {
        sequence.builder.warn("the database exceeds its quota; run `defrag --compact` afterwards");
    }
    let builder = &mut sequence.builder;
    builder.consent(
        Consent::Delete,
        format!("writes that {id} never saw committed are lost; every member's data is set aside"),
    );
    passed_over.into_iter().for_each(|warning| builder.warn(warning));
    if log.last > log.committed {
        let entries = log.last - log.committed;
        builder.warn(format!("the last {entries} entries in the log of {id} are not known to be committed, and are dropped"));
    }
    if survivors.values().any(|(_, other)| other.committed > log.committed) {
        builder.warn(format!("{id} does not have the newest log"));
    }
    if survivors.len() >= majority(context.cluster.members.len()) && context.given_up.is_empty() {
        builder.warn("most members still have their data, so `apply` or `doctor` may bring the quorum back with no loss");
    }
    if founders.len() < context.cluster.members.len() {
        builder.warn(format!(
            "the new cluster has only {} of its {} members until `apply` joins the rest",
            founders.len(),
            context.cluster.members.len()
        ));
    }
    for member_host in left_out {
        builder.warn(format!(
            "{} needs a certificate and the CA's key is not here; a later `apply` joins it",
            member_host.id
        ));
    }
    sequence.prepare()?;
    sequence.commit_and_halt()?;
    let committed = survivors.iter().map(|(id, (_, log))| ((*id).clone(), log.committed));
    let reason = Reason::NewestLog(committed.collect());
    sequence.builder.alone(Some(id), Action::Salvage(data.storage.clone()), reason);
    sequence.unpack();
    sequence.bring_up()
}

/// Until old data has been moved, its members can have been started by hand and have taken writes
/// that the unpacked copy lacks.
fn can_salvage_again(context: &PlanContext, rebuild: &Rebuild) -> bool {
    let is_half_moved = |host: &Host| {
        host.data.is_absent()
            && (host.has_database_without_log() || host.volumes.values().any(|dir| dir.has_log))
    };
    let is_the_survivor = |(id, host): (&HostId, &Host)| {
        rebuild.origin == Origin::Survivor { member: id.to_string() }
            && host.holds_data_of(rebuild.previous)
    };
    context.seen.seen().any(is_the_survivor)
        && !context.seen.seen().any(|(_, host)| is_half_moved(host))
}

/// The records speak of the new cluster from the moment that a recovery begins.
fn require_no_old_quorum(context: &PlanContext) -> Result<(), Refusal> {
    let has_begun = context.intent().is_some() && context.live().is_none();
    if has_begun && another_serves(context, context.cluster_id()) {
        return Err(Refusal::NotNow {
            what: "a recovery".into(),
            obstacle: "the old cluster has a quorum again".into(),
            hint: "save what it has with `backup --from MEMBER`, and `restore` that file",
        });
    }
    Ok(())
}

fn require_no_quorum(context: &PlanContext) -> Result<(), Refusal> {
    if context.live().is_some() {
        return Err(Refusal::NotNow {
            what: "a recovery".into(),
            obstacle: "the cluster has a quorum".into(),
            hint: "run `apply`, which repairs members with no loss",
        });
    }
    nothing_to_lose(&context.statuses)
        .map_err(|risk| Refusal::Quorum { what: "recover the cluster".into(), risk })
}

/// A recovery is no way around the rules for changing the version.
fn require_same_line(context: &PlanContext, survivor: &HostId) -> Result<(), Refusal> {
    let ran =
        context.seen.seen().find(|(id, _)| *id == survivor).and_then(|(_, host)| host.version());
    let wanted = context.cluster.etcd.version;
    match ran.filter(|ran| ran.minor_line() != wanted.minor_line()) {
        None => Ok(()),
        Some(ran) => Err(Refusal::UnsafeVersion {
            message: format!("{survivor} has run etcd {ran}, and the inventory says {wanted}"),
            hint: format!("set etcd.version to {ran}, recover, and change the version afterwards"),
        }),
    }
}

/// Committed entries are the same in every log that has them, so more of them is simply better.
fn choose<'a>(
    context: &PlanContext,
    survivors: &BTreeMap<&'a HostId, (&'a Data, LogPosition)>,
    from: Option<&str>,
) -> Result<(&'a HostId, (&'a Data, LogPosition)), Refusal> {
    let mut all = survivors.iter().map(|(id, found)| (*id, *found));
    let Some(name) = from else {
        return all
            .rev()
            .max_by_key(|(_, (_, log))| (log.committed, log.last))
            .ok_or(Refusal::AllDataLost);
    };
    all.find(|(id, _)| id.0 == name).ok_or_else(|| {
        context.host(name).err().unwrap_or(Refusal::Unsupported {
            message: format!("{name} has no log of this cluster that can be read"),
            hint: "leave out --from, and the newest log is chosen",
        })
    })
}
