//! Plans `restore` and `recover`. Both found a new cluster on a database, under a new token; they
//! differ in where the database comes from. Prove first, stop second, delete nothing.

mod abandon;
mod recover;
mod restore;
mod sequence;
mod survivors;

use std::collections::BTreeMap;

use provision_inventory::{Name, Url};
use provision_spec::{Line, Version};

use crate::resources::trust::{CertRequest, Trust};
use crate::safety::{MemberHost, PlanContext, guards};
use crate::state::{ClusterId, Founding, Host, Inputs, Intent, Origin, Rebuild, inventory_digest};
use crate::step::Refusal;
pub use abandon::abandon;
pub use recover::recover;
pub use restore::{Age, SnapshotFacts, restore};

/// What etcd sets aside for its log at its first start.
pub const LOG_BYTES: u64 = 128 << 20;

/// A revision made from the time is beyond any that a client has seen, even where every host has
/// been wiped since an earlier restore, as long as a cluster takes fewer writes than this.
const REVISIONS_PER_SECOND: i64 = 100_000;

/// An unreachable host might come back as a rival, so each has to be given up by name.
fn context(inputs: Inputs) -> Result<PlanContext, Refusal> {
    let context = PlanContext::new(inputs)?;
    context.require_all_seen(
        inputs.seen.observed_hosts().filter(|(id, _)| !inputs.overrides.gives_up(id)),
        true,
    )?;
    context
        .require_all_seen(inputs.seen.hosts.iter().filter(|_| context.hosts.is_empty()), false)?;
    guards::check(&context)?;
    // The swap may have put the new cluster's log there, and then that must not be taken for old data.
    if matches!(context.intent(), Some(Intent::Rebuild(_))) || under_way(&context).is_some() {
        let has = |host: &MemberHost, start: &str| {
            let mut entries = host.observed.volumes.values().flat_map(|volume| &volume.entries);
            entries.any(|name| name.starts_with(start))
        };
        // A host that was empty has set nothing aside, but every host is supplied before any swap.
        let swaps_have_begun = has_swapped_any(&context);
        let mut doubtful = context.hosts.iter().filter(|host| {
            (swaps_have_begun || has(host, "member.aside-")) && !has(host, ".rebuilt-")
        });
        doubtful.try_for_each(|host| PlanContext::require_read_log(&host.id, host.observed))?;
    }
    Ok(context)
}

/// The rebuild that a killed run got so far with that old data may have been moved, which is once
/// every founder has the new. Before that nothing depends on its token, and a run begins again.
fn under_way<'a>(context: &PlanContext<'a>) -> Option<&'a Rebuild> {
    let intents = context.seen.seen().filter_map(|(_, host)| host.record.as_ref()?.intent.as_ref());
    let mut rebuilds = intents.filter_map(|intent| match intent {
        Intent::Rebuild(rebuild) => Some(rebuild),
        _ => None,
    });
    let rebuild =
        rebuilds.find(|rebuild| Some(rebuild.founding.cluster_id()) == context.cluster_id())?;
    let supplied = |name: &Name| {
        context.hosts.iter().any(|host| host.member.name == *name && is_supplied(host, rebuild))
    };
    (has_swapped_any(context) || rebuild.founding.founders.keys().all(supplied)).then_some(rebuild)
}

/// Members that run already have been set up as the inventory then was.
fn inventory_is_unchanged(context: &PlanContext) -> Result<bool, Refusal> {
    let digest = inventory_digest(context.cluster)?;
    // The files that `tls.ca` names may hold another CA by now.
    let trust = rebuilt_trust(context)?;
    Ok(context.record.is_some_and(|record| {
        let signer = record.authorities.first().map(|ca| &ca.fingerprint);
        record.inventory == digest
            && trust.is_none_or(|trust| signer == Some(&trust.signer.fingerprint))
    }))
}

/// Nothing that an expired CA signs would let the new members call each other, so it is replaced.
/// So is one whose key a killed rotation has retired.
fn rebuilt_trust(context: &PlanContext) -> Result<Option<Trust>, Refusal> {
    let signer = context.record.and_then(|record| record.authorities.first());
    let is_replaced = context.cluster.tls.ca.is_none()
        && signer.is_some_and(|ca| {
            ca.not_after <= context.run_inputs.now
                || context.seen.controller.has_begun_to_replace(ca)
        });
    Trust::new(context, if is_replaced { CertRequest::RotateCa } else { CertRequest::Keep })
}

fn has_swapped_any(context: &PlanContext) -> bool {
    context.seen.seen().any(|(_, host)| context.holds_data(host))
}

/// A rebuild may be the only way on from a rotation, and its members all start with the same trust.
fn gives_way(intent: &Intent) -> bool {
    matches!(intent, Intent::RotateCa { .. })
}

/// Whether a cluster other than `new` serves. The records may have stopped speaking of it.
fn another_serves(context: &PlanContext, new: Option<ClusterId>) -> bool {
    let mut serving = context.seen.seen().filter_map(|(_, host)| host.status.serving());
    serving.any(|report| Some(report.cluster_id) != new)
}

fn begin(
    context: &PlanContext,
    founders: &[&MemberHost],
    origin: Origin,
    revision: i64,
) -> Rebuild {
    let seen = context.seen.seen().filter_map(|(_, host)| Some(host.status.report()?.revision));
    let highest = seen.chain([revision]).max().unwrap_or(revision);
    let by_clock = context.run_inputs.now.saturating_mul(REVISIONS_PER_SECOND);
    let target = if highest < by_clock { by_clock } else { highest.saturating_add(1_000_000_000) };
    let (previous, before) = match context.intent() {
        Some(Intent::Rebuild(earlier)) if !has_swapped_any(context) => {
            (earlier.previous, earlier.before.clone())
        }
        _ => (context.cluster_id(), Some(Box::new(abandon::as_it_is(context)))),
    };
    Rebuild {
        founding: Founding {
            token: context.run_inputs.token.clone(),
            founders: initial_cluster(context, founders),
        },
        revision: can_move_revision(context.cluster.etcd.version).then_some(target),
        previous,
        origin,
        before,
        abandoned: false,
    }
}

fn initial_cluster(context: &PlanContext, founders: &[&MemberHost]) -> BTreeMap<Name, Url> {
    founders
        .iter()
        .map(|host| (host.member.name.clone(), context.cluster.peer_url(host.member)))
        .collect()
}

fn can_move_revision(version: Version) -> bool {
    version >= Line::V3_5.patch(10) || (version.minor_line() == Line::V3_4 && version.patch >= 27)
}

/// Whether the host has the new data, in place or unpacked beside the old.
fn is_supplied(host: &MemberHost, rebuild: &Rebuild) -> bool {
    let volume = host.observed.volumes.get(&host.member.data_dir);
    has_swapped(host.observed, rebuild)
        || volume.is_some_and(|volume| volume.entries.contains(&rebuild.staging()))
}

fn has_swapped(host: &Host, rebuild: &Rebuild) -> bool {
    host.data.present().is_some_and(|data| data.cluster_id == rebuild.founding.cluster_id())
}

fn has_old_data(host: &Host, rebuild: &Rebuild) -> bool {
    host.data.may_exist() && !has_swapped(host, rebuild)
}

fn runs_on_new_data(host: &Host, rebuild: &Rebuild) -> bool {
    has_swapped(host, rebuild) && host.status.is_running()
}

pub(crate) fn require_room(member_host: &MemberHost, needed: u64) -> Result<(), Refusal> {
    let dir = &member_host.member.data_dir;
    match member_host
        .observed
        .volumes
        .get(dir)
        .map(|volume| volume.free_bytes)
        .filter(|free| *free < needed)
    {
        Some(free) => {
            Err(Refusal::NoRoom { host: member_host.id.clone(), dir: dir.clone(), needed, free })
        }
        None => Ok(()),
    }
}
