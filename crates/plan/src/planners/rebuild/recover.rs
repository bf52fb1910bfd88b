//! A rebuild from the survivor with the newest log.

use super::sequence::{Sequence, can_be_set_up};
use super::survivors;
use super::{
    LOG_BYTES, another_serves, begin, context, gives_way, has_swapped_any, initial_cluster,
    inventory_is_unchanged, is_supplied, require_room, under_way,
};
use crate::safety::{MemberHost, PlanContext, history, nothing_to_lose};
use crate::state::{Dissent, Host, HostId, Inputs, Intent, LogPoint, Origin, Rebuild};
use crate::step::{Action, Consent, Plan, Reason, Refusal, majority};

pub fn recover(inputs: Inputs, from: Option<&str>) -> Result<Plan, Refusal> {
    let context = context(inputs)?;
    context.require_settled(|intent| {
        gives_way(intent)
            || matches!(
                intent,
                Intent::Rebuild(Rebuild { origin: Origin::Survivor { .. }, abandoned: false, .. })
            )
    })?;
    context.record.ok_or(Refusal::NoCluster)?;
    let (founders, left_out): (Vec<&MemberHost>, Vec<_>) =
        context.hosts.iter().partition(|host| can_be_set_up(&context, host));

    require_no_old_quorum(&context, from)?;
    // One host may still have the intent of a restore that the others know to be over.
    let begun =
        under_way(&context).filter(|rebuild| matches!(rebuild.origin, Origin::Survivor { .. }));
    let resumed = begun.filter(|rebuild| {
        let overruled =
            from.is_some_and(|from| rebuild.origin != Origin::Survivor { member: from.into() });
        (has_swapped_any(&context) || !(overruled || can_salvage_again(&context, rebuild)))
            && rebuild.founding.founders == initial_cluster(&context, &founders)
            && founders.iter().all(|member_host| is_supplied(member_host, rebuild))
    });
    if begun.is_some() && !inventory_is_unchanged(&context)? {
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
    require_no_quorum(&context, from)?;

    let mut rebuild = begin(&context, &founders, Origin::Survivor { member: String::new() }, 0);
    let choice = survivors::choose(&context, rebuild.previous, from)?;
    let (id, branched_from) = (
        choice.host,
        rebuild.previous.map(|cluster_id| LogPoint { cluster_id, index: choice.reach }),
    );
    rebuild.origin = Origin::Survivor { member: id.to_string() };
    require_same_line(&context, id)?;
    if founders.is_empty() {
        return Err(Refusal::cannot_sign(&context.cluster.tls, "the CA's key is not here"));
    }
    for member_host in &founders {
        require_room(
            member_host,
            choice.database_bytes.saturating_mul(2).saturating_add(LOG_BYTES * 2),
        )?;
    }

    let mut sequence = Sequence::new(&context, &founders, rebuild)?;
    if sequence.quota_below(choice.database_bytes).is_some() {
        sequence.builder.warn("the database exceeds its quota; run `defrag --compact` afterwards");
    }
    sequence.branched_from = branched_from;
    let builder = &mut sequence.builder;
    builder.consent(
        Consent::Delete,
        format!("the cluster goes on with what {id} has; every member's data is set aside"),
    );
    choice.losses.into_iter().for_each(|loss| builder.consent(Consent::Delete, loss));
    choice.remarks.into_iter().for_each(|remark| builder.warn(remark));
    let may_serve = context.seen.seen().any(|(_, host)| host.status.may_be_in_a_quorum());
    let sound = context
        .seen
        .seen()
        .filter(|(_, host)| context.holds_data(host) && host.spoiled().is_none());
    let voters = context.cluster.members.len() + history::strangers(context.seen).len();
    if sound.count() >= majority(voters) && context.given_up.is_empty() && !may_serve {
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
    // A member that takes writes is copied once it has stopped. Any other is proven before that.
    let takes_writes = |host: &HostId| {
        context.seen.seen().any(|(id, seen)| id == host && seen.status.may_be_in_a_quorum())
    };
    let halts_first = choice.sources.iter().any(|source| takes_writes(&source.host));
    if halts_first {
        sequence.commit_and_halt()?;
    }
    let logs = || context.seen.logs.iter().filter_map(|(id, log)| Some((id, log.as_ref().ok()?)));
    let reason = Reason::NewestLog(choice.ends);
    sequence.builder.alone(Some(id), Action::Salvage(choice.sources), reason);
    sequence.unpack();
    if !halts_first {
        sequence.commit_and_halt()?;
        // The quorum may have come back meanwhile, and gone again.
        for (id, log) in logs().filter(|(_, log)| log.fault.is_none() && !may_serve) {
            let data = context
                .seen
                .seen()
                .find(|(other, _)| *other == id)
                .and_then(|(_, host)| host.data.present());
            if let Some(data) = data {
                let confirm = Action::ConfirmLog { storage: data.storage.clone(), last: log.last };
                sequence.builder.on(id, confirm, Reason::NoLaterWrite);
            }
        }
        sequence.builder.barrier();
    }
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
fn require_no_old_quorum(context: &PlanContext, from: Option<&str>) -> Result<(), Refusal> {
    let has_begun = context.intent().is_some() && context.live().is_none();
    let is_repeated = matches!(context.intent(), Some(Intent::Rebuild(Rebuild { origin: Origin::Survivor { member }, before: Some(before), .. }))
        if before.had_quorum && Some(member.as_str()) == from);
    if has_begun && !is_repeated && another_serves(context, context.cluster_id()) {
        return Err(Refusal::NotNow {
            what: "a recovery".into(),
            obstacle: "the old cluster has a quorum again".into(),
            hint: "run `recover --abandon`, which goes on with that cluster",
        });
    }
    Ok(())
}

/// With a quorum, a recovery only settles which of several contents goes on, and has to be told.
fn require_no_quorum(context: &PlanContext, from: Option<&str>) -> Result<(), Refusal> {
    context.require_a_way_in()?;
    if context.live().is_some() {
        let differs = |name| {
            context.seen.agreement.dissent() != Dissent::None
                || history::surpluses(context.seen).iter().any(|(id, _)| id.0 == name)
        };
        if from.is_some_and(differs) {
            return Ok(());
        }
        if context.seen.agreement.dissent() == Dissent::NoMajority {
            context.require_agreement()?;
        }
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
