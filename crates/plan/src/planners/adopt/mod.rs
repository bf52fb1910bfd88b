//! Plans `apply --adopt`: takes over a running cluster that something else installed.
//!
//! Once the cluster has proved fit, its hosts are described as they will be without the old
//! installation, and the planner of `apply` does the rest.

mod fitness;
mod obstacles;
pub(crate) mod undo;

use std::collections::BTreeMap;

use provision_inventory::HostPath;

use super::apply::Pending;
use crate::safety::context::{Site, Survey};
use crate::state::existing::{Estate, Incumbent, Predecessor, is_taken};
use crate::state::ids::MemberId;
use crate::state::inputs::Inputs;
use crate::state::layout;
use crate::state::observed::{Host, Sight};
use crate::state::record::{
    ADOPTED_FORMAT, Adopted, Intent, Owned, Ownership, Record, Standing, Thing,
};
use crate::step::plan::Plan;
use crate::step::refusal::Refusal;
pub use obstacles::Obstacle;

pub(crate) fn plan(inputs: Inputs) -> Result<Plan, Refusal> {
    let survey = &Survey::new(inputs)?;
    survey.require_sight(inputs.seen.hosts.iter(), false)?;
    survey.sites.iter().try_for_each(|site| Survey::require_read_log(&site.id, site.host))?;
    let recorded = match survey.intent() {
        Some(Intent::Adopt { estates }) => estates.clone(),
        _ => BTreeMap::new(),
    };

    let (mut olds, mut pending, mut estates) = (Vec::new(), Pending::new(), recorded.clone());
    for site in survey.sites.iter().filter(|site| !is_taken(site.host)) {
        let member = site.host.data.present().map(|data| data.member_id);
        let absent = Incumbent::Absent { other_units: Vec::new() };
        let incumbent = site.host.incumbent.as_ref().unwrap_or(&absent);
        let service = survey.cluster.etcd.service.as_str();
        let estate = match (incumbent.as_service(service), member.and_then(|id| recorded.get(&id)))
        {
            (Ok(old), _) => {
                fitness::check_member(survey, site, old)?;
                if let Some(cause) = old.auth_unread.as_ref().filter(|_| survey.serves(&site.id)) {
                    return Err(Refusal::CannotAdopt {
                        cause: format!(
                            "{} does not say whether authentication is on ({cause})",
                            site.id
                        ),
                        hint: "run this again".into(),
                    });
                }
                olds.push((site, &site.host.incumbent));
                Estate { folders: folders(site), ..old.estate.clone() }
            }
            (Err(_), Some(estate)) => estate.clone(),
            (Err(obstacle), None) => return Err(fitness::refusal(site, obstacle)),
        };
        fitness::check_version(survey, site, &estate)?;
        estates.extend(member.map(|id| (id, estate.clone())));
        pending.insert(site.id.clone(), estate);
    }
    let olds = olds.into_iter().filter_map(|(site, it)| Some((site, it.as_ref()?.predecessor()?)));
    let record = opening_record(survey, &olds.collect::<Vec<_>>(), estates)?;

    let mut seen = inputs.seen.clone();
    for site in &survey.sites {
        if let Some(Sight::Seen(host)) = seen.hosts.get_mut(&site.id) {
            project(survey, site, host, &record, pending.get(&site.id));
        }
    }
    crate::planners::apply::plan_adoption(Inputs { seen: &seen, ..inputs }, &pending)
}

/// What the hosts are to say of the whole cluster while it is being adopted.
fn opening_record(
    survey: &Survey,
    olds: &[(&Site, &Predecessor)],
    estates: BTreeMap<MemberId, Estate>,
) -> Result<Record, Refusal> {
    let intent = Some(Intent::Adopt { estates });
    let ca = fitness::common_authority(olds, survey.record.and_then(|it| it.authorities.first()))?;
    if let Some(record) = survey.record {
        require_the_same_members(survey)?;
        return Ok(Record { intent, ..record.clone() });
    }
    let shared = olds.iter().any(|(_, old)| old.pki.iter().any(|pki| pki.signs_for_kubernetes));
    let kubernetes_ca = ca.filter(|_| shared).map(|ca| ca.fingerprint.clone());
    Ok(Record {
        format: ADOPTED_FORMAT,
        cluster_id: Some(fitness::require_whole(survey)?.cluster_id),
        authorities: ca.into_iter().cloned().collect(),
        members: survey.sites.iter().map(|site| survey.entry(site, Standing::Voter)).collect(),
        adopted: Some(Adopted { kubernetes_ca }),
        intent,
        ..survey.blank_record()?
    })
}

/// A member whose host or data is lost may be dropped, or the others could never be taken over.
fn require_the_same_members(survey: &Survey) -> Result<(), Refusal> {
    let stays = |site: &Site| {
        site.listed.is_some_and(|it| it.peer_url == survey.cluster.peer_url(site.member))
    };
    if survey.former_holders().next().is_none() && survey.sites.iter().all(stays) {
        return Ok(());
    }
    Err(Refusal::NotNow {
        what: "a change of members".into(),
        obstacle: "the adoption is unfinished".into(),
        hint: "finish it with the members that it began with, less any that is lost for good",
    })
}

/// The folders whose owner or mode a take-over changes, as they are now.
fn folders(site: &Site) -> BTreeMap<HostPath, Ownership> {
    let ownership = |path: HostPath| {
        let ownership = site.host.paths.get(&path)?.ownership.clone();
        Some((path, ownership))
    };
    let above = layout::data_dirs(site.member).flat_map(layout::ancestors);
    let above = above.filter_map(ownership).filter(|(_, it)| !it.etcd_may_enter());
    above.chain(layout::data_dirs(site.member).cloned().filter_map(ownership)).collect()
}

/// Gives a host its record, and takes away all that its take-over will.
fn project(
    survey: &Survey,
    site: &Site,
    host: &mut Host,
    shared: &Record,
    estate: Option<&Estate>,
) {
    let own = host.record.take();
    let told = own.as_ref().is_some_and(|own| own.intent == shared.intent);
    let mut record = Record {
        slot: survey.entry(site, Standing::Voter).slot,
        owned: own.as_ref().map(|own| own.owned.clone()).unwrap_or_default(),
        ..shared.clone()
    };
    match own {
        Some(own) if told => record = own,
        // So that it differs from the record that has to be written.
        _ => record.inventory.clear(),
    }
    if let Some(estate) = estate {
        for (path, before) in &estate.folders {
            let path = path.clone();
            let thing = match layout::data_dirs(site.member).any(|dir| *dir == path) {
                true => Thing::Data { path, before: None, mount: String::new() },
                false => Thing::Directory { path, before: Some(before.clone()) },
            };
            if record.owned.iter().all(|owned| owned.thing.key() != thing.key()) {
                record.owned.push(Owned { thing, restarts: false });
            }
        }
        let unit = layout::unit_name(survey.cluster);
        let unit_file = layout::unit_file(survey.cluster, &unit);
        host.paths.retain(|path, _| *path != unit_file && !estate.files.contains(path));
        host.units.retain(|name, state| {
            *name != unit && estate.files.iter().all(|file| file.as_str() != state.fragment)
        });
        host.current = None;
        // A run that died in its switch has left these, and a put-back has to remove them.
        if !matches!(host.incumbent, Some(Incumbent::Service(_))) {
            for owned in record.owned.iter().filter(|owned| owned.restarts) {
                if let Thing::File { path, .. } = &owned.thing {
                    host.paths.remove(path);
                }
            }
        }
    }
    host.record = Some(record);
}
