//! Plans `restore` and `recover`. Both found a new cluster on a database, under a new token; they
//! differ in where the database comes from. Prove first, stop second, delete nothing.

mod recover;
mod restore;
mod sequence;

use std::collections::BTreeMap;

use provision_inventory::{Name, Url};
use provision_spec::{Line, Version};

use crate::resources::trust::{CertificateWish, Trust};
use crate::safety::context::{Site, Survey};
use crate::safety::guards;
use crate::state::digest::inventory_digest;
use crate::state::ids::ClusterId;
use crate::state::inputs::Inputs;
use crate::state::observed::Host;
use crate::state::record::{Founding, Intent, Origin, Rebuild};
use crate::step::refusal::Refusal;
pub use recover::recover;
pub use restore::{SnapshotFacts, restore};

/// What etcd sets aside for its log at its first start.
const LOG_BYTES: u64 = 128 << 20;

/// A revision made from the time is beyond any that a client has seen, even where every host has
/// been wiped since an earlier restore, as long as a cluster takes fewer writes than this.
const REVISIONS_PER_SECOND: i64 = 100_000;

/// An unreachable host might come back as a rival, so each has to be given up by name.
fn survey(inputs: Inputs) -> Result<Survey, Refusal> {
    let survey = Survey::new(inputs)?;
    survey
        .require_sight(inputs.seen.sights().filter(|(id, _)| !inputs.terms.gives_up(id)), true)?;
    survey.require_sight(inputs.seen.hosts.iter().filter(|_| survey.sites.is_empty()), false)?;
    guards::check(&survey)?;
    // The swap may have put the new cluster's log there, and then that must not be taken for old data.
    if matches!(survey.intent(), Some(Intent::Rebuild(_))) || under_way(&survey).is_some() {
        let has = |site: &Site, start: &str| {
            let mut entries = site.host.volumes.values().flat_map(|volume| &volume.entries);
            entries.any(|name| name.starts_with(start))
        };
        let mut doubtful = survey
            .sites
            .iter()
            .filter(|site| has(site, "member.aside-") && !has(site, ".rebuilt-"));
        doubtful.try_for_each(|site| Survey::require_read_log(&site.id, site.host))?;
    }
    Ok(survey)
}

/// The rebuild that a killed run got so far with that old data may have been moved, which is once
/// every founder has the new. Before that nothing depends on its token, and a run begins again.
fn under_way<'a>(survey: &Survey<'a>) -> Option<&'a Rebuild> {
    let intents = survey.seen.seen().filter_map(|(_, host)| host.record.as_ref()?.intent.as_ref());
    let mut rebuilds = intents.filter_map(|intent| match intent {
        Intent::Rebuild(rebuild) => Some(rebuild),
        _ => None,
    });
    let rebuild = rebuilds.find(|it| Some(it.founding.cluster_id()) == survey.cluster_id())?;
    let supplied = |name: &Name| {
        survey.sites.iter().any(|it| it.member.name == *name && is_supplied(it, rebuild))
    };
    (has_swapped_any(survey) || rebuild.founding.founders.keys().all(supplied)).then_some(rebuild)
}

/// Members that run already have been set up as the inventory then was.
fn inventory_is_unchanged(survey: &Survey) -> Result<bool, Refusal> {
    let digest = inventory_digest(survey.cluster)?;
    // The files that `tls.ca` names may hold another CA by now.
    let trust = Trust::new(survey, CertificateWish::Keep)?;
    Ok(survey.record.is_some_and(|record| {
        let signer = record.authorities.first().map(|ca| &ca.fingerprint);
        record.inventory == digest
            && trust.is_none_or(|trust| signer == Some(&trust.signer.fingerprint))
    }))
}

fn has_swapped_any(survey: &Survey) -> bool {
    survey.seen.seen().any(|(_, host)| survey.holds_data(host))
}

/// A rebuild may be the only way on from a rotation, and its members all start with the same trust.
fn gives_way(intent: &Intent) -> bool {
    matches!(intent, Intent::RotateCa { .. })
}

/// Whether a cluster other than `new` serves. The records may have stopped speaking of it.
fn another_serves(survey: &Survey, new: Option<ClusterId>) -> bool {
    let mut serving = survey.seen.seen().filter_map(|(_, host)| host.pulse.serving());
    serving.any(|report| Some(report.cluster_id) != new)
}

fn begin(survey: &Survey, founders: &[&Site], origin: Origin, revision: i64) -> Rebuild {
    let seen = survey.seen.seen().filter_map(|(_, host)| Some(host.pulse.report()?.revision));
    let highest = seen.chain([revision]).max().unwrap_or(revision);
    let by_clock = survey.fresh.now.saturating_mul(REVISIONS_PER_SECOND);
    let target = if highest < by_clock { by_clock } else { highest.saturating_add(1_000_000_000) };
    let previous = match survey.intent() {
        Some(Intent::Rebuild(abandoned)) if !has_swapped_any(survey) => abandoned.previous,
        _ => survey.cluster_id(),
    };
    Rebuild {
        founding: Founding {
            token: survey.fresh.token.clone(),
            founders: roster(survey, founders),
        },
        revision: can_move_revision(survey.cluster.etcd.version).then_some(target),
        previous,
        origin,
    }
}

fn roster(survey: &Survey, founders: &[&Site]) -> BTreeMap<Name, Url> {
    founders.iter().map(|it| (it.member.name.clone(), survey.cluster.peer_url(it.member))).collect()
}

fn can_move_revision(version: Version) -> bool {
    version >= Line::V3_5.patch(10) || (version.minor_line() == Line::V3_4 && version.patch >= 27)
}

/// Whether the host has the new data, in place or unpacked beside the old.
fn is_supplied(site: &Site, rebuild: &Rebuild) -> bool {
    let volume = site.host.volumes.get(&site.member.data_dir);
    has_swapped(site.host, rebuild)
        || volume.is_some_and(|it| it.entries.contains(&rebuild.staging()))
}

fn has_swapped(host: &Host, rebuild: &Rebuild) -> bool {
    host.data.present().is_some_and(|data| data.cluster_id == rebuild.founding.cluster_id())
}

fn has_old_data(host: &Host, rebuild: &Rebuild) -> bool {
    host.data.may_exist() && !has_swapped(host, rebuild)
}

fn runs_on_new_data(host: &Host, rebuild: &Rebuild) -> bool {
    has_swapped(host, rebuild) && host.pulse.is_running()
}

pub(crate) fn require_room(site: &Site, needed: u64) -> Result<(), Refusal> {
    let dir = &site.member.data_dir;
    match site.host.volumes.get(dir).map(|volume| volume.free_bytes).filter(|free| *free < needed) {
        Some(free) => {
            Err(Refusal::NoRoom { host: site.id.clone(), dir: dir.clone(), needed, free })
        }
        None => Ok(()),
    }
}
