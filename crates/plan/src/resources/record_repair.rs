//! Works out what a host's record should be where it is missing, damaged or contradicted.
//!
//! A record is a note that we left. What etcd says and what its logs hold are evidence, and
//! outrank it. The repair is made in the observation, and the next plan writes it to the host.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::{Cluster, HostPath, Member, Resource, Task};
use provision_spec::edition_of;

use super::{claims, drift};
use crate::safety::MemberHost;
use crate::state::{
    ClusterId, Fact, Host, HostId, HostObservation, Intent, MemberRecord, MemberState, Observation,
    Owned, OwnedResource, PathKind, RECORD_FORMAT, Record, Route, former, layout, outline, sha256,
};
use crate::step::Refusal;

/// Repairs one record, and says whether there was one to repair.
pub fn repair(cluster: &Cluster, seen: &mut Observation) -> Result<bool, Refusal> {
    let mut found = seen.seen().find_map(|(id, host)| {
        Some((id.clone(), overruled(seen, id, host).or_else(|| outvoted(seen, host))?))
    });
    for member in &cluster.members {
        if found.is_none() {
            found =
                rebuilt(cluster, seen, member)?.map(|repair| (HostId::from(&member.name), repair));
        }
    }
    let Some((id, Repair { record, fault })) = found else { return Ok(false) };
    let former = seen.former.get_mut(&id).and_then(|former| former.observed.as_mut());
    if let Some(HostObservation::Seen(host)) = seen.hosts.get_mut(&id).or(former) {
        (host.record, host.record_fault) = (record, Some(fault));
    }
    Ok(true)
}

struct Repair {
    /// `None` if nothing of the old one can be kept.
    record: Option<Record>,
    fault: String,
}

fn log_of(host: &Host) -> Option<ClusterId> {
    host.data.present().map(|data| data.cluster_id)
}

/// The newest record that fits.
fn newest(seen: &Observation, fits: impl Fn(&Record) -> bool) -> Option<&Record> {
    let records = seen.seen().filter_map(|(_, host)| host.record.as_ref());
    records.filter(|record| fits(record)).max_by_key(|record| record.serial)
}

/// The one cluster that serves or, if every host answers, that all members' logs are of.
/// A member that has lost its log has only its record to say.
fn evident_cluster(seen: &Observation) -> Option<ClusterId> {
    let mut clusters: BTreeSet<_> = serving_clusters(seen).map(Some).collect();
    if clusters.is_empty() {
        let members = seen
            .observed_hosts()
            .map(|(_, observed)| observed.host())
            .filter(|host| host.is_none_or(Host::has_run));
        let cluster_of = |host: &Host| match &host.data {
            Fact::Present(data) => Some(data.cluster_id),
            Fact::Absent => host.record.as_ref()?.cluster_id,
            Fact::Unread(_) => None,
        };
        clusters = members.map(|host| cluster_of(host?)).collect();
    }
    clusters.first().copied().flatten().filter(|_| clusters.len() == 1)
}

fn serving_clusters(seen: &Observation) -> impl Iterator<Item = ClusterId> {
    seen.observed_hosts().filter_map(|(_, observed)| Some(observed.status()?.serving()?.cluster_id))
}

/// For a record that names a cluster of which there is no trace, and none to be expected.
fn overruled(seen: &Observation, id: &HostId, host: &Host) -> Option<Repair> {
    let own = host.record.as_ref().filter(|_| host.record_fault.is_none())?;
    let actual = evident_cluster(seen).filter(|actual| own.cluster_id != Some(*actual))?;
    let is_expected = match &own.intent {
        Some(Intent::Bootstrap(founding)) => own.cluster_id == Some(founding.cluster_id()),
        Some(Intent::Rebuild(rebuild)) => own.cluster_id == Some(rebuild.founding.cluster_id()),
        Some(Intent::Reset { .. }) => true,
        Some(Intent::Adopt { .. } | Intent::RotateCa { .. }) => false,
        // `reset --data-only` leaves this, and a host that it gave up may come back with its log.
        None => {
            own.cluster_id.is_none() && !host.has_run() && serving_clusters(seen).next().is_none()
        }
    };
    let has_a_trace = seen.seen().any(|(_, other)| {
        other.data.unread().is_some()
            || (own.cluster_id.is_some() && log_of(other) == own.cluster_id)
    });
    let sound = newest(seen, |record| record.cluster_id == Some(actual));
    let is_kin = sound.is_some_and(|sound| sound.identity == own.identity);
    // Without its own log against it, the host may be what is left of some other cluster.
    let is_contradicted = log_of(host) == Some(actual) || (is_kin && seen.record() == Some(own));
    if is_expected || has_a_trace || !is_contradicted {
        return None;
    }
    let record = match sound {
        Some(sound) if is_kin => {
            Some(Record { slot: own.slot.clone(), owned: own.owned.clone(), ..sound.clone() })
        }
        Some(_) if seen.hosts.contains_key(id) => None,
        Some(_) => return None,
        None => Some(Record { cluster_id: Some(actual), ..own.clone() }),
    };
    let named = own.cluster_id.map_or("no cluster".into(), |named| format!("the cluster {named}"));
    Some(Repair { record, fault: format!("names {named}, and the members belong to {actual}") })
}

/// For a record that gives its cluster another identity than most do whose hosts have its log.
fn outvoted(seen: &Observation, host: &Host) -> Option<Repair> {
    let (own, cluster) = (host.record.as_ref()?, log_of(host)?);
    let kin = seen.seen().filter(|(_, other)| log_of(other) == Some(cluster));
    let records = kin.filter_map(|(_, other)| other.record.as_ref());
    let records =
        records.filter(|other| other.cluster_id == Some(cluster) && other.cluster == own.cluster);
    let records = Vec::from_iter(records);
    let votes =
        |one: &Record| records.iter().filter(|other| other.identity == one.identity).count();
    let sound = *records.iter().max_by_key(|record| (votes(record), record.serial))?;
    (records.contains(&own) && own.identity != sound.identity).then(|| Repair {
        record: Some(Record { slot: own.slot.clone(), owned: own.owned.clone(), ..sound.clone() }),
        fault: "gives the cluster another identity than the other records do".into(),
    })
}

/// For a host that has our installation, and no record to go by.
fn rebuilt(
    cluster: &Cluster,
    seen: &Observation,
    member: &Member,
) -> Result<Option<Repair>, Refusal> {
    let id = HostId::from(&member.name);
    let lacks_one = |host: &&Host| {
        host.record.is_none()
            && (host.record_fault.is_some()
                || host.current.is_some()
                || has_our_unit(cluster, member, host))
    };
    let Some(host) = seen.hosts.get(&id).and_then(HostObservation::host).filter(lacks_one) else {
        return Ok(None);
    };
    let is_listed =
        |record: &Record| record.members.iter().any(|listed| *listed.address() == member.address);
    let sibling = newest(seen, |record| {
        let replaces = |log| matches!(&record.intent, Some(Intent::Rebuild(rebuild)) if rebuild.previous == Some(log));
        record.cluster == cluster.name
            && log_of(host)
                .map_or(is_listed(record), |log| record.cluster_id == Some(log) || replaces(log))
    });
    let Some(mut shared) = sibling.cloned().or_else(|| from_scratch(cluster, seen, host)) else {
        return Ok(None);
    };
    // An adoption gives a host that it has yet to adopt a record of its own making.
    if matches!(shared.intent, Some(Intent::Adopt { .. })) && !host.had_wal {
        return Ok(None);
    }
    let listed =
        former::entries(cluster, seen, &shared.members).get(&id).map(|listed| listed.slot.clone());
    let slot = listed.unwrap_or_else(|| {
        let listed = entry(cluster, member, host);
        shared.members.push(listed.clone());
        listed.slot
    });
    let member_host = MemberHost { id, member, observed: host, listed: None };
    let owned = owned(cluster, &member_host, &shared.owned)?;
    let fault = host.record_fault.clone().unwrap_or_else(|| "is missing".into());
    Ok(Some(Repair { record: Some(Record { slot, owned, ..shared }), fault }))
}

/// It outlives the loss of our configuration folder. Its text is known only if it is not the wanted one.
fn has_our_unit(cluster: &Cluster, member: &Member, host: &Host) -> bool {
    let path = layout::unit_file(cluster, &layout::unit_name(cluster));
    let Some(PathKind::File { sha256: sum, content, .. }) =
        host.paths.get(&path).map(|at| &at.kind)
    else {
        return false;
    };
    let is_wanted = |task: &Task| matches!(layout::place(cluster, &task.resource), Some((at, Some(text))) if at == path && sha256(&text) == *sum);
    let start = layout::current(cluster).join("start.sh");
    content.as_ref().is_some_and(|text| text.contains(start.as_str()))
        || outline(cluster, member).is_ok_and(|tasks| tasks.iter().any(is_wanted))
}

fn entry(cluster: &Cluster, member: &Member, host: &Host) -> MemberRecord {
    MemberRecord {
        zone: member.zone.clone(),
        slot: format!("{}@{}/0", member.name, member.address),
        name: member.name.clone(),
        peer_url: host.configured_peer_url().unwrap_or_else(|| cluster.peer_url(member)),
        state: MemberState::Voter,
        route: Route::of(cluster, member),
    }
}

/// Where no host has a record, and each that has run is set up as the inventory's member.
fn from_scratch(cluster: &Cluster, seen: &Observation, host: &Host) -> Option<Record> {
    let all_seen = seen.observed_hosts().all(|(_, observed)| observed.host().is_some());
    let cluster_id = log_of(host).filter(|_| all_seen && seen.record().is_none())?;
    let mut members = Vec::new();
    for member in &cluster.members {
        let other = seen.hosts.get(&HostId::from(&member.name))?.host()?;
        if other.has_run() {
            let is_named = other.current.as_ref()?.flags.get("name") == Some(member.name.as_str());
            let is_kin = other.data.is_absent() || log_of(other) == Some(cluster_id);
            members.push((is_named && is_kin).then(|| entry(cluster, member, other))?);
        }
    }
    let mut authorities = host.current.as_ref()?.trust.clone();
    authorities.retain(|ca| !seen.controller.also_trusted.contains(ca));
    let signer = host.peer_signer();
    authorities.sort_by_key(|ca| Some(&ca.fingerprint) != signer);
    Some(Record {
        applied: None,
        has_store: cluster.store.is_some(),
        format: RECORD_FORMAT,
        cluster: cluster.name.clone(),
        // Equal from one run to the next, or a saved plan would be for another cluster.
        identity: sha256(&host.machine),
        serial: 0,
        cluster_id: Some(cluster_id),
        defaults: edition_of(&host.current.as_ref()?.flags.0),
        inventory: String::new(),
        authorities,
        members,
        intent: None,
        clients: BTreeMap::new(),
        accounts: None,
        adopted: None,
        restored: None,
        branched_from: None,
        first_revision: None,
        slot: String::new(),
        owned: Vec::new(),
    })
}

/// With the configuration gone, only the log shows whose a directory is. One without it has to be
/// where the `sibling` has its own, and go with that log or hold no data.
fn was_its_directory(host: &Host, dir: &HostPath, sibling: &[Owned]) -> bool {
    let log = host.data.present().map(|data| &data.storage.wal);
    let is_bare = host.volumes.get(dir).is_some_and(|at| !at.has_database && !at.has_log);
    let is_usual = sibling.iter().any(|owned| owned.resource.data_dir() == Some(dir));
    log.is_some_and(|log| log.starts_with(dir)) || (is_usual && (log.is_some() || is_bare))
}

/// What the host has that is ours. How it was before us is known from the originals that it keeps,
/// and else taken to be as on the `sibling`'s host.
fn owned(
    cluster: &Cluster,
    member_host: &MemberHost,
    sibling: &[Owned],
) -> Result<Vec<Owned>, Refusal> {
    let host = member_host.observed;
    let theirs = |resource: &OwnedResource| {
        sibling.iter().map(|owned| &owned.resource).find(|other| other.key() == resource.key())
    };
    let tasks = outline(cluster, member_host.member)?;
    let is_ours = |task: &&Task| {
        let is_the_unit = matches!(&task.resource, Resource::Unit { name, .. } if *name == layout::unit_name(cluster));
        let was_applied = || {
            let claimed = claims(cluster, member_host, &[task]);
            !task.builtin && claimed.iter().all(|owned| theirs(&owned.resource).is_some())
        };
        is_the_unit || drift(cluster, host, &task.id, &task.resource).is_none() || was_applied()
    };
    let mut owned = claims(cluster, member_host, &tasks.iter().filter(is_ours).collect::<Vec<_>>());
    let built_in =
        claims(cluster, member_host, &tasks.iter().filter(|task| task.builtin).collect::<Vec<_>>());

    // The inventory may name other directories by now, and those may hold anything.
    let in_use = match host.configured_storage() {
        Some(storage) => Vec::from_iter(storage.dirs()),
        None => layout::data_dirs(member_host.member)
            .filter(|dir| was_its_directory(host, dir, sibling))
            .cloned()
            .collect(),
    };
    owned.retain(|owned| owned.resource.data_dir().is_none_or(|dir| in_use.contains(dir)));
    let directories = in_use.into_iter().map(|path| {
        let mount = host.volumes.get(&path).map(|volume| volume.mount.clone());
        OwnedResource::Data { path, before: None, mount: mount.unwrap_or_default() }
    });
    let parents =
        sibling.iter().map(|owned| owned.resource.clone()).filter(|resource| match resource {
            OwnedResource::Directory { path, before: None } => {
                host.paths.get(path).is_some_and(|state| state.ownership.owner == "root")
            }
            _ => false,
        });
    for resource in directories.chain(parents) {
        if owned.iter().all(|owned| owned.resource.key() != resource.key()) {
            owned.push(Owned { resource, restarts: false });
        }
    }

    let has_original = |path: &HostPath| host.originals.contains(&sha256(path.as_str()));
    for Owned { resource, .. } in &mut owned {
        // A playbook's file may have been there as it is now, and then no original was kept.
        let may_be_older = built_in.iter().all(|owned| owned.resource.key() != resource.key())
            && !matches!(
                theirs(resource),
                Some(
                    OwnedResource::File { replaced: false, .. }
                        | OwnedResource::Unit { replaced: false, .. }
                )
            );
        match (theirs(resource), resource) {
            (_, OwnedResource::File { path, replaced }) => {
                *replaced = may_be_older || has_original(path)
            }
            (other, OwnedResource::Unit { name, replaced, was_enabled, was_active }) => {
                *replaced = may_be_older || has_original(&layout::unit_file(cluster, name));
                (*was_enabled, *was_active) = match other.filter(|_| *replaced) {
                    Some(OwnedResource::Unit { was_enabled, was_active, .. }) => {
                        (*was_enabled, *was_active)
                    }
                    _ => (false, false),
                };
            }
            (
                Some(
                    OwnedResource::Data { before: known, .. }
                    | OwnedResource::Directory { before: known, .. },
                ),
                OwnedResource::Data { before, .. } | OwnedResource::Directory { before, .. },
            ) => before.clone_from(known),
            (None, OwnedResource::Data { before, .. }) => *before = None,
            (
                Some(OwnedResource::Sysctl { before: known, .. }),
                OwnedResource::Sysctl { before, .. },
            ) => before.clone_from(known),
            _ => {}
        }
    }
    Ok(owned)
}
