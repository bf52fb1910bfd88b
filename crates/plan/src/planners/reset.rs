//! Plans `reset`: undoes what the hosts' records list, and nothing else.

use super::adopt;
use crate::safety::{PlanContext, history};
use crate::state::{Host, Inputs, Intent, MemberRecord, OwnedResource, Record, layout, undo_order};
use crate::step::{Action, Builder, Consent, Exemption, Plan, Reason, Refusal};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reset {
    /// Keep the installation, so that the next apply founds an empty cluster on it.
    pub data_only: bool,
    pub no_backup: bool,
    /// The audit's steps are to follow this plan.
    pub purge: bool,
}

pub fn plan(inputs: Inputs, reset: Reset) -> Result<Plan, Refusal> {
    if let Some(plan) = adopt::undo::plan(inputs).filter(|_| !reset.data_only) {
        return match reset.purge {
            false => plan,
            true => Err(Refusal::NotNow {
                what: "a purge".into(),
                obstacle: "the old cluster of an unfinished adoption still needs its files".into(),
                hint: "run `reset` without --purge first, which takes the adoption back",
            }),
        };
    }
    adopt::undo::require_no_container(inputs)?;
    if inputs.cluster.protect {
        return Err(Refusal::Protected);
    }
    let context = PlanContext::for_removal(inputs)?;
    for member_host in &context.hosts {
        context.require_own_directories(member_host)?;
    }
    let ours = context.seen.seen().filter_map(|(id, host)| Some((id, host, host.record.as_ref()?)));
    let ours: Vec<_> = ours.collect();
    let mut builder = context.builder();
    let bare =
        context.hosts.iter().filter(|host| host.observed.record.is_none() && !reset.data_only);
    for host in
        bare.filter(|host| host.observed.current.is_none() && !host.observed.requests.is_empty())
    {
        let config = inputs.cluster.config_dir();
        let parent = config.parent().map(|path| OwnedResource::Directory { path, before: None });
        let folders = [OwnedResource::Tree { path: config }].into_iter().chain(parent);
        builder.on(&host.id, Action::Withdraw(folders.collect()), Reason::WaitingKeys);
    }
    let resumed = matches!(context.intent(), Some(Intent::Reset { .. }));
    let emptied =
        |(_, host, record): &(_, &Host, &Record)| record.cluster_id.is_none() && !host.has_run();
    if ours.is_empty() || (reset.data_only && !resumed && ours.iter().all(emptied)) {
        return Ok(builder.plan);
    }
    if reset.data_only {
        context.require_settled(|intent| {
            !matches!(intent, Intent::Reset { data_only: false } | Intent::Adopt { .. })
        })?;
    }
    for (id, host, _) in &ours {
        context.require_mounted(id, host)?;
    }

    if let Some(backup) = inputs.cluster.backup.as_ref().filter(|_| !reset.data_only) {
        builder.warn(format!("the scheduled snapshots in {} stay on the hosts", backup.dir));
    }

    if !reset.data_only && ours.iter().any(|(.., record)| record.adopted.is_some()) {
        let folder = layout::existing_files(inputs.cluster);
        builder.warn(format!("what the adoption set aside in {folder} is deleted too"));
    }

    builder.plan.saves_history = !reset.no_backup;
    // The intent is written only after the snapshot, so a resumed run has one already, unless the
    // cluster has gone on taking writes.
    if !reset.no_backup && (!resumed || context.live().is_some()) {
        last_snapshot(&context, &mut builder);
    }
    let (serial, intent) =
        (context.next_serial(), Some(Intent::Reset { data_only: reset.data_only }));
    // A host that has been cleaned is known by its address alone, so that has to be today's.
    let today =
        |listed: &MemberRecord| match context.hosts.iter().find(|host| host.listed == Some(listed))
        {
            Some(member_host) => context.entry(member_host, listed.state),
            None => listed.clone(),
        };
    let members: Vec<_> =
        context.record.iter().flat_map(|record| &record.members).map(today).collect();
    let marked = |own: &Record| Record {
        serial,
        intent: intent.clone(),
        members: members.clone(),
        ..own.clone()
    };
    for (id, _, record) in ours.iter().filter(|(_, _, record)| record.intent != intent) {
        builder.on(id, Action::Record(Box::new(marked(record))), Reason::ResetBegun);
    }
    builder.barrier();
    for (id, ..) in &ours {
        builder.on(id, Action::Halt(Some(Exemption::Reset)), Reason::StopBeforeDeleting);
    }
    builder.barrier();

    // Former hosts go first, while the inventory's hosts still say where they are.
    let (current, former): (Vec<_>, Vec<_>) =
        ours.iter().partition(|(id, ..)| context.seen.hosts.contains_key(id));
    for (id, _, record) in former {
        builder.on(id, Action::Uninstall(undo_order(record.owned.iter())), Reason::FormerMember);
    }
    builder.barrier();
    for (id, _, record) in &current {
        match reset.data_only {
            true => builder.on(id, wipe(record), Reason::Emptied),
            false => builder.on(
                id,
                Action::Uninstall(undo_order(record.owned.iter())),
                Reason::AllRecorded,
            ),
        }
    }
    builder.barrier();
    for (id, _, record) in current.iter().filter(|_| reset.data_only) {
        let mut empty =
            Record { serial: serial + 1, intent: None, cluster_id: None, ..marked(record) };
        empty.members.retain(|listed| {
            context.seen.former.values().all(|former| former.listed.slot != listed.slot)
        });
        builder.on(id, Action::Record(Box::new(empty)), Reason::NextApplyFounds);
    }
    builder.consent(
        Consent::Delete,
        format!("all data of the cluster {} is deleted", inputs.cluster.name),
    );
    Ok(builder.plan)
}

fn wipe(record: &Record) -> Action {
    Action::Wipe(
        record.owned.iter().filter_map(|owned| owned.resource.data_dir()).cloned().collect(),
    )
}

/// From one member that has a quorum behind it, and from any that may hold what the others lack.
/// Without a quorum, or a majority for one content, that is everyone.
fn last_snapshot(context: &PlanContext, builder: &mut Builder) {
    let ours = || context.seen.seen().filter(|(_, host)| host.record.is_some());
    let holders = || ours().filter_map(|(id, host)| Some((id, host, host.data.present()?)));
    let is_unplaced = |host: &Host| {
        host.data.unread().is_some()
            || (context.live().is_none() && host.has_database_without_log())
    };
    for (id, host) in ours().filter(|(_, host)| is_unplaced(host)) {
        if let Some(storage) = host.storage() {
            let action = Action::LastSnapshot { database: storage.snap().join("db") };
            builder.alone(Some(id), action, Reason::LastCopy);
        }
    }
    let surpluses = history::surpluses(context.seen);
    for (id, _, data) in holders() {
        let mut peers = holders().filter(|(.., other)| other.cluster_id == data.cluster_id);
        let speaker = peers.find(|(id, host, _)| {
            host.status.serving().is_some() && context.seen.agreement.vouches_for(id)
        });
        if speaker.is_none_or(|(first, ..)| first == id)
            || surpluses.iter().any(|(other, _)| *other == id)
        {
            let action = Action::LastSnapshot { database: data.storage.snap().join("db") };
            builder.alone(Some(id), action, Reason::LastCopy);
        }
    }
}
