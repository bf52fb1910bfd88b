//! What `apply` must not touch, or mistake for an empty host.

use provision_inventory::HostPath;

use super::context::{Site, Survey};
use crate::state::flags::Storage;
use crate::state::layout;
use crate::state::observed::{Data, Pulse, recorded};
use crate::step::refusal::Refusal;

pub(crate) fn check(survey: &Survey) -> Result<(), Refusal> {
    // The record that could not be read may be the newest, and the others from before a restore.
    for (id, sight) in survey
        .seen
        .sights()
        .filter(|(id, sight)| sight.host().is_none() && !survey.terms.gives_up(id))
    {
        if let Some(report) = sight.pulse().and_then(Pulse::serving) {
            survey.require_recorded_cluster(id, report.cluster_id)?;
        }
    }
    for site in &survey.sites {
        if let Some(evidence) = foreign(survey, site).filter(|_| overlap(site).is_none()) {
            let beside_ours = site.host.record.is_some() && survey.holds_data(site.host);
            return Err(Refusal::Foreign { host: site.id.clone(), evidence, beside_ours });
        }
        survey.require_own_directories(site)?;
        survey.require_mounted(&site.id, site.host)?;
        if let Some((new, old)) = overlap(site) {
            return Err(Refusal::Unsupported {
                message: format!(
                    "on {}, {new} leads to or into {old}, so the data cannot move there",
                    site.id
                ),
                hint: "keep the path that the member has, or name a directory apart from it",
            });
        }
        let has_tls =
            site.host.current.as_ref().is_some_and(|it| it.flags.get("cert-file").is_some());
        if has_tls && survey.holds_data(site.host) && !survey.cluster.tls.enabled {
            return Err(Refusal::Unsupported {
                message: "TLS cannot be turned off on a cluster that has it".into(),
                hint: "set `tls.enabled: true`; `tls.allow_plain_clients: true` serves clients \
                       without it",
            });
        }
    }
    Ok(())
}

/// A move ends by deleting the old copy, so the new one must not be that under another name,
/// through a link or a bind mount, nor lie inside what is deleted.
fn overlap<'a>(site: &Site<'a>) -> Option<(&'a HostPath, HostPath)> {
    let volumes = &site.host.volumes;
    let storage = site.host.current.as_ref().and_then(|it| it.flags.storage());
    layout::data_dirs(site.member).find_map(|new| {
        let inode = volumes.get(new).and_then(|volume| volume.inode.as_ref());
        let aliases = volumes
            .iter()
            .filter(|(old, it)| *old != new && inode.is_some() && it.inode.as_ref() == inode);
        let deleted = storage.iter().flat_map(Storage::folders);
        let mut clashes =
            aliases.map(|(old, _)| old.clone()).chain(deleted.filter(|old| new.starts_with(old)));
        Some((new, clashes.next()?))
    })
}

/// A path in the inventory is no proof of ownership; the record, or our cluster's ID, is.
fn foreign(survey: &Survey, site: &Site) -> Option<String> {
    let host = site.host;
    let unit = host.units.get(&layout::unit_name(survey.cluster));
    if let Some(unit) = unit.filter(|_| host.record.is_none()) {
        return Some(format!("the unit {}", unit.fragment));
    }
    for dir in layout::data_dirs(site.member) {
        let nested = host.volumes.get(dir).into_iter().flat_map(|volume| &volume.nested_data);
        let mut nested =
            nested.filter(|name| !layout::belongs_in_data_dir(name)).map(|name| dir.join(name));
        if let Some(nested) = nested.next() {
            return Some(format!("data in {nested}"));
        }
    }
    let describe = |data: &Data| {
        format!("data of the cluster {} in {}", data.cluster_id, data.storage.data_dir)
    };
    let configured = host.current.as_ref().and_then(|current| current.flags.storage());
    if let Some(data) = host.data.present() {
        let in_our_care = configured.as_ref() == Some(&data.storage) && host.record.is_some();
        if !survey.holds_data(host) && !in_our_care {
            return Some(describe(data));
        }
        let second = host.data_at_destination.present();
        if let Some(other) = second.filter(|other| other.member_id != data.member_id) {
            return Some(describe(other));
        }
    }
    // A database or a log alone says nothing of whose it is, so only a directory of ours may hold one.
    let in_use = host.storage().iter().flat_map(Storage::dirs).collect::<Vec<_>>();
    let is_ours = |dir: &HostPath| {
        in_use.contains(dir)
            || recorded(host).iter().any(|owned| owned.thing.data_dir() == Some(dir))
    };
    layout::data_dirs(site.member).filter(|dir| !is_ours(dir)).find_map(|dir| {
        let volume = host.volumes.get(dir)?;
        match (volume.has_database, volume.has_log) {
            (true, _) => Some(format!("the database {dir}/member/snap/db")),
            (false, true) => Some(format!("a write-ahead log in {dir}")),
            (false, false) => None,
        }
    })
}
