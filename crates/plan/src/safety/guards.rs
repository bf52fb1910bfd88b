//! What `apply` must not touch, or mistake for an empty host.

use provision_inventory::HostPath;

use super::{MemberHost, PlanContext};
use crate::state::{Data, Host, Intent, MemberStatus, Record, Storage, layout, recorded};
use crate::step::Refusal;

pub(crate) fn check(context: &PlanContext) -> Result<(), Refusal> {
    // The record that could not be read may be the newest, and the others from before a restore.
    for (id, observed) in context
        .seen
        .observed_hosts()
        .filter(|(id, observed)| observed.host().is_none() && !context.overrides.gives_up(id))
    {
        if let Some(report) = observed.status().and_then(MemberStatus::serving) {
            context.require_recorded_cluster(id, report.cluster_id)?;
        }
    }
    for member_host in &context.hosts {
        if let Some(evidence) =
            foreign(context, member_host).filter(|_| overlap(member_host).is_none())
        {
            let beside_ours = context
                .seen
                .seen()
                .any(|(_, host)| host.record.is_some() && context.holds_data(host));
            return Err(Refusal::Foreign { host: member_host.id.clone(), evidence, beside_ours });
        }
        require_adopted(context, member_host)?;
        context.require_own_directories(member_host)?;
        require_apart(member_host)?;
        context.require_mounted(&member_host.id, member_host.observed)?;
        if let Some((new, old)) = overlap(member_host) {
            return Err(Refusal::Unsupported {
                message: format!(
                    "on {}, {new} overlaps with {old}, so the data cannot move there",
                    member_host.id
                ),
                hint: "keep the path that the member has, or name a directory apart from it",
            });
        }
    }
    // Hosts that leave count too: a newcomer without TLS could not dial them.
    let holders = context.seen.seen().filter(|(_, host)| context.holds_data(host));
    let mut configured = holders.flat_map(|(_, host)| &host.current);
    if !context.cluster.tls.enabled
        && configured.any(|current| current.flags.get("cert-file").is_some())
    {
        return Err(Refusal::Unsupported {
            message: "TLS cannot be turned off on a cluster that has it".into(),
            hint: "set `tls.enabled: true`; `tls.allow_plain_clients: true` serves clients without it",
        });
    }
    Ok(())
}

/// A host that was dropped in mid-adoption has our record, and still runs the old installation's unit.
fn require_adopted(context: &PlanContext, host: &MemberHost) -> Result<(), Refusal> {
    let adopts = |record: &Record| matches!(record.intent, Some(Intent::Adopt { .. }));
    let was_left_out =
        host.observed.record.as_ref().is_some_and(adopts) && !context.record.is_some_and(adopts);
    match was_left_out && host.observed.current.is_none() {
        false => Ok(()),
        true => Err(Refusal::Unsupported {
            message: format!(
                "{} was away when the others were adopted, and still has the old installation",
                host.id
            ),
            hint: "drop it from the inventory and apply, which cleans its host; then add it again",
        }),
    }
}

/// Whoever owns the outer directory may close or delete it. A member that is in there already has
/// to be served, or it could never move out.
fn require_apart(member_host: &MemberHost) -> Result<(), Refusal> {
    let host = member_host.observed;
    for dir in layout::data_dirs(member_host.member).filter(|dir| !is_ours(host, dir)) {
        let mut above = host.volumes.get(dir).into_iter().flat_map(|volume| &volume.enclosing_data);
        if let Some(outer) = above.find(|outer| !is_ours(host, outer)) {
            let (host, dir, outer) = (member_host.id.clone(), dir.clone(), outer.clone());
            return Err(Refusal::InsideOtherData { host, dir, outer });
        }
    }
    Ok(())
}

fn is_ours(host: &Host, dir: &HostPath) -> bool {
    host.storage().iter().flat_map(Storage::dirs).any(|in_use| in_use == *dir)
        || recorded(host).iter().any(|owned| owned.resource.data_dir() == Some(dir))
}

/// A move ends by deleting the old copy, so the new one must not be that under another name,
/// through a link or a bind mount, nor lie inside what is deleted, nor around it.
fn overlap<'a>(host: &MemberHost<'a>) -> Option<(&'a HostPath, HostPath)> {
    let volumes = &host.observed.volumes;
    let storage = host.observed.configured_storage().or_else(|| host.observed.storage());
    layout::data_dirs(host.member).find_map(|new| {
        let inode = volumes.get(new).and_then(|volume| volume.inode.as_ref());
        let aliases = volumes.iter().filter(|(old, volume)| {
            *old != new && inode.is_some() && volume.inode.as_ref() == inode
        });
        let deleted = storage.iter().flat_map(Storage::folders);
        let enclosed = storage.iter().map(|old| old.data_dir.clone()).filter(|old| {
            old.starts_with(new) && layout::data_dirs(host.member).all(|wanted| wanted != old)
        });
        let mut clashes = aliases
            .map(|(old, _)| old.clone())
            .chain(deleted.filter(|old| new.starts_with(old)))
            .chain(enclosed);
        Some((new, clashes.next()?))
    })
}

/// A path in the inventory is no proof of ownership; the record, or our cluster's ID, is.
fn foreign(context: &PlanContext, member_host: &MemberHost) -> Option<String> {
    let host = member_host.observed;
    let unit = host.units.get(&layout::unit_name(context.cluster));
    if let Some(unit) = unit.filter(|_| host.record.is_none()) {
        return Some(format!("the unit {}", unit.fragment));
    }
    for dir in layout::data_dirs(member_host.member) {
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
    let configured = host.configured_storage();
    if let Some(data) = host.data.present() {
        let in_our_care = configured.as_ref() == Some(&data.storage) && host.record.is_some();
        if !context.holds_data(host) && !in_our_care {
            return Some(describe(data));
        }
        let second = host.data_at_destination.present();
        if let Some(other) = second.filter(|other| other.member_id != data.member_id) {
            return Some(describe(other));
        }
    }
    // A database or a log alone says nothing of whose it is, so only a directory of ours may hold one.
    layout::data_dirs(member_host.member).filter(|dir| !is_ours(host, dir)).find_map(|dir| {
        let volume = host.volumes.get(dir)?;
        match (volume.has_database, volume.has_log) {
            (true, _) => Some(format!("the database {dir}/member/snap/db")),
            (false, true) => Some(format!("a write-ahead log in {dir}")),
            (false, false) => None,
        }
    })
}
