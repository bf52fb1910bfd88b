//! Takes back a restore or a recovery that has not finished.

use super::{has_swapped, has_swapped_any, rebuilt_trust};

use crate::safety::PlanContext;
use crate::state::{
    BeforeRebuild, Host, HostId, Inputs, Intent, MemberRecord, MemberState, Rebuild, Record,
    Storage,
};
use crate::step::{Action, Builder, Consent, Exemption, Plan, PutBack, Reason, Refusal};

/// What a rebuild that begins now has to remember.
pub(super) fn as_it_is(context: &PlanContext) -> BeforeRebuild {
    let slots = |is: fn(&Host) -> bool| {
        let hosts = context.seen.seen().filter(|(_, host)| is(host));
        hosts.filter_map(|(_, host)| Some(host.record.as_ref()?.slot.clone())).collect()
    };
    let (record, trust) = (context.record, rebuilt_trust(context).ok().flatten());
    BeforeRebuild {
        inventory: record.map(|record| record.inventory.clone()).unwrap_or_default(),
        authorities: record.map(|record| record.authorities.clone()).unwrap_or_default(),
        members: record.map(|record| record.members.clone()).unwrap_or_default(),
        restored: record.and_then(|record| record.restored.clone()),
        branched_from: record.and_then(|record| record.branched_from),
        running: slots(|host| host.status.is_running() && host.data.is_present()),
        held: slots(|host| host.held),
        had_quorum: context.live().is_some(),
        changes_ca: matches!(context.intent(), Some(Intent::RotateCa { .. }))
            || trust.is_some_and(|trust| {
                context
                    .seen
                    .seen()
                    .any(|(_, host)| context.holds_data(host) && trust.is_news_to(host))
            }),
        moves_data: context.hosts.iter().any(|host| {
            host.observed.storage().is_some_and(|storage| storage != Storage::of(host.member))
        }),
    }
}

pub fn abandon(inputs: Inputs) -> Result<Plan, Refusal> {
    let context = PlanContext::new(inputs)?;
    let record = context.record.ok_or(Refusal::NoCluster)?;
    let mut builder = Builder::default();
    let Some(Intent::Rebuild(rebuild)) = &record.intent else {
        context.require_settled(|_| false)?;
        return Ok(drop_what_was_unpacked(&context, builder));
    };
    let unexcused = inputs.seen.observed_hosts().filter(|(id, _)| !inputs.overrides.gives_up(id));
    context.require_all_seen(unexcused, true)?;
    let is_ours =
        |host: &Host| host.record.as_ref().is_some_and(|own| own.identity == record.identity);
    let hosts: Vec<_> = context.seen.seen().filter(|(_, host)| is_ours(host)).collect();
    for (id, host) in &hosts {
        context.require_mounted(id, host)?;
        if host.spoiled().is_none() {
            PlanContext::require_read_log(id, host)?;
        }
    }
    let before = before(&context, rebuild)?;
    builder.plan.cluster_id = rebuild.previous;
    let write = |builder: &mut Builder, shared: &Record, reason: Reason| {
        for (id, own) in hosts.iter().filter_map(|(id, host)| Some((id, host.record.as_ref()?))) {
            let own = Record { slot: own.slot.clone(), owned: own.owned.clone(), ..shared.clone() };
            builder.on(id, Action::Record(Box::new(own)), reason.clone());
        }
        builder.barrier();
    };

    // A rerun of the rebuild must not give fresh data to a member that has voted and been put back.
    let intent = Some(Intent::Rebuild(Rebuild { abandoned: true, ..rebuild.clone() }));
    let serial = context.next_serial();
    write(&mut builder, &Record { serial, intent, ..record.clone() }, Reason::Abandoned);

    let swapped: Vec<_> = hosts.iter().filter(|(_, host)| has_swapped(host, rebuild)).collect();
    let may_serve = swapped.iter().any(|(_, host)| host.status.may_be_in_a_quorum());
    for (id, _) in &swapped {
        builder.on(id, Action::Halt(may_serve.then_some(Exemption::Rebuild)), Reason::Abandoned);
    }
    if !swapped.is_empty() {
        builder.consent(
            Consent::Delete,
            "the new data is set aside, with any write that it has taken",
        );
    }
    if may_serve {
        builder.consent(Consent::Downtime, "every member is stopped");
    }
    builder.barrier();

    let slot_is_in = |host: &Host, slots: &std::collections::BTreeSet<String>| {
        host.record.as_ref().is_some_and(|own| slots.contains(&own.slot))
    };
    for (id, host) in &hosts {
        if let Some(storage) = storage(&context, id, host) {
            let (swapped, held) = (has_swapped(host, rebuild), slot_is_in(host, &before.held));
            let back = PutBack {
                storage,
                staging: Some(rebuild.staging()),
                swapped,
                held,
                was_empty: rebuild.previous.is_none(),
            };
            builder.on(id, Action::PutBack(Box::new(back)), Reason::AsBefore);
        }
    }
    builder.barrier();
    for (id, host) in hosts.iter().filter(|(_, host)| slot_is_in(host, &before.running)) {
        if has_swapped(host, rebuild) || !host.status.is_running() {
            builder.on(id, Action::Start { switch: None, first: None }, Reason::AsBefore);
        }
    }
    builder.barrier();

    let mut members = before.members.clone();
    let new = record
        .members
        .iter()
        .filter(|member| before.members.iter().all(|old| old.slot != member.slot));
    members
        .extend(new.map(|member| MemberRecord { state: MemberState::Joining, ..member.clone() }));
    members.sort_by(|one, other| one.slot.cmp(&other.slot));
    let closing = Record {
        serial: serial.saturating_add(1),
        cluster_id: rebuild.previous,
        inventory: before.inventory,
        authorities: if before.members.is_empty() {
            record.authorities.clone()
        } else {
            before.authorities
        },
        members,
        intent: None,
        restored: before.restored,
        branched_from: before.branched_from,
        ..record.clone()
    };
    write(&mut builder, &closing, Reason::WorkDone);
    if before.had_quorum {
        builder.alone(None, Action::Await(Vec::new()), Reason::AsBefore);
    }
    Ok(builder.plan)
}

/// A rebuild that noted nothing can be taken back only while no data has moved.
fn before(context: &PlanContext, rebuild: &Rebuild) -> Result<BeforeRebuild, Refusal> {
    let obstacle = match &rebuild.before {
        Some(before) if before.changes_ca => "it also changes the CA",
        Some(before) if !before.moves_data || !has_swapped_any(context) => {
            return Ok((**before).clone());
        }
        None if !has_swapped_any(context) => return Ok(as_it_is(context)),
        Some(_) => "it has begun to move the data to another directory",
        None => "its data is partly in place, and nothing says what was there before",
    };
    Err(Refusal::NotNow {
        what: "taking the rebuild back".into(),
        obstacle: obstacle.into(),
        hint: "finish it; `restore --bare-db` then goes back to the data that was set aside",
    })
}

fn storage(context: &PlanContext, id: &HostId, host: &Host) -> Option<Storage> {
    host.storage().or_else(|| context.cluster.member(&id.0).map(Storage::of))
}

/// A run that ended before it wrote its intent has done no more than unpack.
fn drop_what_was_unpacked(context: &PlanContext, mut builder: Builder) -> Plan {
    for host in context.hosts.iter().filter(|host| host.observed.record.is_some()) {
        let mut entries = host.observed.volumes.values().flat_map(|volume| &volume.entries);
        if entries.any(|name| name.starts_with(".rebuilt-")) {
            let storage = Storage::of(host.member);
            let back =
                PutBack { storage, staging: None, swapped: false, held: false, was_empty: false };
            builder.on(&host.id, Action::PutBack(Box::new(back)), Reason::Abandoned);
        }
    }
    if builder.plan.steps.is_empty() {
        builder.warn("no restore or recovery is under way");
    }
    builder.plan
}
