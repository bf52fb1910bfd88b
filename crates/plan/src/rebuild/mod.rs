//! Plans `restore` and `recover`. Both found a new cluster on a database, under a new token; they
//! differ in where the database comes from. Prove first, stop second, delete nothing.

mod recover;
mod restore;
mod sequence;

use provision_spec::{Line, Version};

pub use recover::{LogPosition, recover};
pub use restore::{SnapshotFacts, restore};

use crate::apply::guards;
use crate::ids::HostId;
use crate::record::{Founding, Intent, Origin, Rebuild};
use crate::refusal::Refusal;
use crate::survey::{Inputs, Site, Survey};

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
    guards::check(&survey)?;
    Ok(survey)
}

/// The rebuild that a killed run got so far with that some host has the new data. Before that
/// point nothing depends on its token, and the next run simply begins again.
fn under_way<'a>(survey: &Survey<'a>) -> Option<&'a Rebuild> {
    let intents = survey.seen.seen().filter_map(|(_, host)| host.record.as_ref()?.intent.as_ref());
    let mut rebuilds = intents.filter_map(|intent| match intent {
        Intent::Rebuild(rebuild) => Some(rebuild),
        _ => None,
    });
    let rebuild = rebuilds.find(|it| Some(it.founding.cluster_id()) == survey.cluster_id())?;
    survey.seen.seen().any(|(_, host)| survey.holds_data(host)).then_some(rebuild)
}

fn begin(survey: &Survey, founders: &[&Site], origin: Origin, revision: i64) -> Rebuild {
    let seen = survey.seen.seen().filter_map(|(_, host)| Some(host.pulse.report()?.revision));
    let highest = seen.chain([revision]).max().unwrap_or(revision);
    let by_clock = survey.fresh.now.saturating_mul(REVISIONS_PER_SECOND);
    let target = if highest < by_clock { by_clock } else { highest.saturating_add(1_000_000_000) };
    let previous = match survey.intent() {
        Some(Intent::Rebuild(abandoned)) if under_way(survey).is_none() => abandoned.previous,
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

fn roster(
    survey: &Survey,
    founders: &[&Site],
) -> std::collections::BTreeMap<provision_inventory::Name, provision_inventory::Url> {
    founders.iter().map(|it| (it.member.name.clone(), survey.cluster.peer_url(it.member))).collect()
}

fn can_move_revision(version: Version) -> bool {
    version >= Line::V3_5.patch(10) || (version.minor_line() == Line::V3_4 && version.patch >= 27)
}

/// Whether the host has the new data, in place or unpacked beside the old.
fn is_supplied(site: &Site, rebuild: &Rebuild) -> bool {
    let volume = site.host.volumes.get(&site.member.data_dir);
    has_swapped(site, rebuild) || volume.is_some_and(|it| it.entries.contains(&rebuild.staging()))
}

fn has_swapped(site: &Site, rebuild: &Rebuild) -> bool {
    site.host.data.as_ref().is_some_and(|data| data.cluster_id == rebuild.founding.cluster_id())
}

pub(crate) fn require_room(site: &Site, needed: u64) -> Result<(), Refusal> {
    let dir = &site.member.data_dir;
    match site.host.volumes.get(dir).map(|volume| volume.free_bytes).filter(|free| *free < needed) {
        Some(free) => {
            Err(Refusal::NoRoom { host: HostId::clone(&site.id), dir: dir.clone(), needed, free })
        }
        None => Ok(()),
    }
}
