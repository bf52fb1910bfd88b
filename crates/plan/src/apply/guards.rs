//! What `apply` must not touch, or mistake for an empty host.

use crate::layout;
use crate::observed::Data;
use crate::refusal::Refusal;
use crate::survey::{Site, Survey};

pub(crate) fn check(survey: &Survey) -> Result<(), Refusal> {
    for site in &survey.sites {
        if let Some(evidence) = foreign(survey, site) {
            return Err(Refusal::Foreign { host: site.id.clone(), evidence });
        }
        survey.require_own_directories(site)?;
        survey.require_mounted(&site.id, site.host)?;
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
    let data = host.data.as_ref()?;
    let in_our_care =
        host.current.as_ref().and_then(|it| it.flags.storage()).as_ref() == Some(&data.storage);
    let ours = survey.holds_data(host) || (in_our_care && host.record.is_some());
    if !ours {
        return Some(describe(data));
    }
    host.data_at_destination
        .as_ref()
        .filter(|other| other.member_id != data.member_id)
        .map(describe)
}
