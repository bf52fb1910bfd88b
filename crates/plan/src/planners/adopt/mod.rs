//! Plans `apply --adopt`: adopts a running cluster that something else installed.
//!
//! Once the cluster has proved fit, its hosts are described as they will be without the old
//! installation, and the planner of `apply` does the rest.

mod fitness;
mod obstacles;
pub(crate) mod undo;

use std::collections::BTreeMap;

use provision_inventory::HostPath;

use super::apply::Pending;
use crate::safety::{MemberHost, PlanContext};
use crate::state::{
    ADOPTED_FORMAT, Adopted, CONTAINED_FORMAT, ExistingEtcd, ExistingFiles, ExistingService, Host,
    HostObservation, Inputs, Intent, MemberId, MemberState, Owned, OwnedResource, Ownership,
    Record, Runner, Storage, is_taken, layout,
};
use crate::step::{Plan, Refusal};
pub use obstacles::Obstacle;

pub(crate) fn plan(inputs: Inputs) -> Result<Plan, Refusal> {
    let context = &PlanContext::new(inputs)?;
    context.require_all_seen(inputs.seen.hosts.iter(), false)?;
    context.hosts.iter().try_for_each(|member_host| {
        PlanContext::require_read_log(&member_host.id, member_host.observed)
    })?;
    let recorded = match context.intent() {
        Some(Intent::Adopt { files_by_member }) => files_by_member.clone(),
        _ => BTreeMap::new(),
    };

    let absent = ExistingEtcd::Absent { other_units: Vec::new() };
    let (mut olds, mut pending, mut files_by_member) =
        (Vec::new(), Pending::new(), recorded.clone());
    for member_host in context.hosts.iter().filter(|member_host| !is_taken(member_host.observed)) {
        let member = member_host.observed.data.present().map(|data| data.member_id);
        let existing_etcd = member_host.observed.existing_etcd.as_ref().unwrap_or(&absent);
        let service = context.cluster.etcd.service.as_str();
        let existing_files =
            match (existing_etcd.as_service(service), member.and_then(|id| recorded.get(&id))) {
                (Ok(old), Some(_)) if old.runner == Runner::Unknown => {
                    return Err(Refusal::NotNow {
                        what: "the adoption".into(),
                        obstacle: format!(
                            "the old container on {} has yet to stop",
                            member_host.id
                        ),
                        hint: "for a static pod, see that the kubelet runs; then run this again",
                    });
                }
                (Ok(old), _) => {
                    fitness::check_member(context, member_host, old)?;
                    if let Some(cause) =
                        old.auth_unread.as_ref().filter(|_| context.serves(&member_host.id))
                    {
                        return Err(Refusal::CannotAdopt {
                            cause: format!(
                                "{} does not say whether authentication is on ({cause})",
                                member_host.id
                            ),
                            hint: "run this again".into(),
                        });
                    }
                    olds.push((member_host, old));
                    let moves_from =
                        old.storage.clone().filter(|has| *has != Storage::of(member_host.member));
                    let folders = folders(member_host, old);
                    ExistingFiles { folders, moves_from, ..old.existing_files.clone() }
                }
                (Err(_), Some(existing_files)) => {
                    fitness::check_the_same_move(member_host, existing_files)?;
                    existing_files.clone()
                }
                (Err(obstacle), None) => return Err(fitness::refusal(member_host, obstacle)),
            };
        fitness::check_version(context, member_host, &existing_files)?;
        files_by_member.extend(member.map(|id| (id, existing_files.clone())));
        pending.insert(member_host.id.clone(), existing_files);
    }
    let record = opening_record(context, &olds, files_by_member)?;

    let mut seen = inputs.seen.clone();
    for member_host in &context.hosts {
        if let Some(HostObservation::Seen(host)) = seen.hosts.get_mut(&member_host.id) {
            project(context, member_host, host, &record, pending.get(&member_host.id));
        }
    }
    crate::planners::apply::plan_adoption(Inputs { seen: &seen, ..inputs }, &pending)
}

/// What the hosts are to say of the whole cluster while it is being adopted.
fn opening_record(
    context: &PlanContext,
    olds: &[(&MemberHost, &ExistingService)],
    files_by_member: BTreeMap<MemberId, ExistingFiles>,
) -> Result<Record, Refusal> {
    let is_plain = |files: &ExistingFiles| files.container.is_none() && files.moves_from.is_none();
    let format =
        if files_by_member.values().all(is_plain) { ADOPTED_FORMAT } else { CONTAINED_FORMAT };
    let intent = Some(Intent::Adopt { files_by_member });
    let ca = fitness::common_authority(
        olds,
        context.record.and_then(|record| record.authorities.first()),
    )?;
    if let Some(record) = context.record {
        require_the_same_members(context)?;
        return Ok(Record { intent, format: format.max(record.format), ..record.clone() });
    }
    let shared = olds.iter().any(|(_, old)| old.pki.iter().any(|pki| pki.signs_for_kubernetes));
    let kubernetes_ca = ca.filter(|_| shared).map(|ca| ca.fingerprint.clone());
    Ok(Record {
        format,
        cluster_id: Some(fitness::require_whole(context)?.cluster_id),
        authorities: ca.into_iter().cloned().collect(),
        members: context.hosts.iter().map(|host| context.entry(host, MemberState::Voter)).collect(),
        adopted: Some(Adopted { kubernetes_ca }),
        intent,
        ..context.blank_record()?
    })
}

/// A member whose host or data is lost may be dropped, or the others could never be adopted.
fn require_the_same_members(context: &PlanContext) -> Result<(), Refusal> {
    let stays = |host: &MemberHost| {
        host.listed.is_some_and(|listed| listed.peer_url == context.cluster.peer_url(host.member))
    };
    if context.former_holders().next().is_none() && context.hosts.iter().all(stays) {
        return Ok(());
    }
    Err(Refusal::NotNow {
        what: "a change of members".into(),
        obstacle: "the adoption is unfinished".into(),
        hint: "finish it with the members that it began with, less any that is lost for good",
    })
}

/// The folders whose owner or mode an adoption changes, as they are now.
fn folders(host: &MemberHost, old: &ExistingService) -> BTreeMap<HostPath, Ownership> {
    let ownership = |path: HostPath| {
        let ownership = host.observed.paths.get(&path)?.ownership.clone();
        Some((path, ownership))
    };
    let above = layout::data_dirs(host.member).flat_map(layout::ancestors);
    let above = above.filter_map(ownership).filter(|(_, ownership)| !ownership.etcd_may_enter());
    above.chain(old.storage.iter().flat_map(Storage::dirs).filter_map(ownership)).collect()
}

/// Gives a host its record, and takes away all that its adoption will.
fn project(
    context: &PlanContext,
    member_host: &MemberHost,
    host: &mut Host,
    shared: &Record,
    existing_files: Option<&ExistingFiles>,
) {
    let own = host.record.take();
    let told = own.as_ref().is_some_and(|own| own.intent == shared.intent);
    let mut record = Record {
        slot: context.entry(member_host, MemberState::Voter).slot,
        owned: own.as_ref().map(|own| own.owned.clone()).unwrap_or_default(),
        ..shared.clone()
    };
    match own {
        Some(own) if told => record = own,
        // So that it differs from the record that has to be written.
        _ => record.inventory.clear(),
    }
    if let Some(existing_files) = existing_files {
        for (path, before) in &existing_files.folders {
            let path = path.clone();
            let (before, mount) = (Some(before.clone()), String::new());
            let is_left = existing_files.moves_from.iter().any(|from| from.dirs().contains(&path));
            let resource = match layout::data_dirs(member_host.member).any(|dir| *dir == path) {
                true => OwnedResource::Data { path, before: None, mount },
                false if is_left => OwnedResource::Data { path, before, mount },
                false => OwnedResource::Directory { path, before },
            };
            if record.owned.iter().all(|owned| owned.resource.key() != resource.key()) {
                record.owned.push(Owned { resource, restarts: false });
            }
        }
        let unit = layout::unit_name(context.cluster);
        let unit_file = layout::unit_file(context.cluster, &unit);
        host.paths.retain(|path, _| *path != unit_file && !existing_files.files.contains(path));
        host.units.retain(|name, state| {
            *name != unit && existing_files.files.iter().all(|file| file.as_str() != state.fragment)
        });
        host.current = None;
        // A run that died in its switch has left these, and a put-back has to remove them.
        if !matches!(host.existing_etcd, Some(ExistingEtcd::Service(_))) {
            for owned in record.owned.iter().filter(|owned| owned.restarts) {
                if let OwnedResource::File { path, .. } = &owned.resource {
                    host.paths.remove(path);
                }
            }
        }
    }
    host.record = Some(record);
}
