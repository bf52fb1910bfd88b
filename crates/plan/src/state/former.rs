//! Matches the inventory's hosts to the record's, which leaves over the hosts it has dropped.

use std::collections::BTreeMap;

use provision_inventory::Cluster;
use serde::{Deserialize, Serialize};

use super::{
    Former, Host, HostId, HostObservation, MemberRecord, Observation, Record, Unreachable, live,
};

/// Each inventory host's entry. What is on a host decides; the address, and then the peer URL in
/// its flags, speak only for a host that has no record, and the name only for one that cannot be seen.
pub(crate) fn entries<'a>(
    cluster: &Cluster,
    seen: &Observation,
    listed: &'a [MemberRecord],
) -> BTreeMap<HostId, &'a MemberRecord> {
    let identity = seen.record().map(|record| &record.identity);
    let mut found: BTreeMap<HostId, &MemberRecord> = BTreeMap::new();
    for round in 0..4 {
        for member in &cluster.members {
            let id = HostId::from(&member.name);
            let host = seen.hosts.get(&id).and_then(HostObservation::host);
            let own = host.and_then(|host| host.record.as_ref());
            let slot = own.filter(|own| Some(&own.identity) == identity).map(|own| &own.slot);
            let configured = host.filter(|_| own.is_none()).and_then(Host::configured_peer_url);
            let free = |entry: &&MemberRecord| found.values().all(|taken| taken.slot != entry.slot);
            let entry = listed.iter().filter(free).find(|entry| match round {
                0 => slot == Some(&entry.slot),
                1 => entry.address() == &member.address,
                2 => configured.as_ref() == Some(&entry.peer_url),
                _ => host.is_none() && entry.name == member.name,
            });
            if let Some(entry) = entry {
                found.entry(id).or_insert(entry);
            }
        }
    }
    found
}

/// Where a controller last saw the cluster. It says where to look, and is never evidence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastSeen {
    pub identity: String,
    pub serial: u64,
    pub members: Vec<MemberRecord>,
}

impl From<&Record> for LastSeen {
    fn from(record: &Record) -> Self {
        Self {
            identity: record.identity.clone(),
            serial: record.serial,
            members: record.members.clone(),
        }
    }
}

pub fn may_need_last_seen(seen: &Observation) -> bool {
    seen.record().is_none() || live(seen.statuses().values()).is_none()
}

/// The former hosts that have yet to be looked at. The last-seen note counts only where the hosts that answer
/// know of no cluster, or have no quorum and know less of it than the note does.
pub fn to_visit(
    cluster: &Cluster,
    seen: &Observation,
    last_seen: Option<&LastSeen>,
) -> BTreeMap<HostId, MemberRecord> {
    let knows_more = |last_seen: &&LastSeen| {
        seen.record().is_none_or(|record| {
            record.identity == last_seen.identity
                && record.serial < last_seen.serial
                && may_need_last_seen(seen)
        })
    };
    let listed = last_seen
        .filter(knows_more)
        .map(|last_seen| &last_seen.members)
        .or(seen.record().map(|record| &record.members));
    let listed = listed.map_or(&[][..], Vec::as_slice);
    let taken = entries(cluster, seen, listed);
    let mut visits = BTreeMap::new();
    for entry in listed {
        let visited = |former: &Former| {
            former.listed.slot == entry.slot || former.listed.peer_url.host == entry.peer_url.host
        };
        if taken.values().any(|other| other.slot == entry.slot) || seen.former.values().any(visited)
        {
            continue;
        }
        let mut id = HostId::from(&entry.name);
        if seen.hosts.contains_key(&id) || seen.former.contains_key(&id) || visits.contains_key(&id)
        {
            id = HostId(format!("{}@{}", entry.name, entry.address()));
        }
        visits.insert(id, entry.clone());
    }
    visits
}

/// Adds what a visit found, and says whether the host still has a part in this cluster. One that
/// was cleaned, reused, or is an inventory host under an old address has none.
pub fn admit(
    cluster: &Cluster,
    seen: &mut Observation,
    id: HostId,
    listed: MemberRecord,
    observed: HostObservation,
) -> bool {
    let observed = match observed {
        HostObservation::Seen(host) if has_lost_its_record(seen, &host) => {
            let fault = host.record_fault.as_deref().unwrap_or("is missing");
            let message = format!("its record {fault}, so it is not known what to remove");
            let hint = "list it in the inventory again and run `apply`, which rebuilds the record";
            HostObservation::Unseen(Unreachable {
                hint: hint.into(),
                ..Unreachable::unread(message, &host.status)
            })
        }
        observed => observed,
    };
    let is_apart = |host: &Host| seen.seen().all(|(_, other)| other.machine != host.machine);
    let is_unrecorded = observed.host().is_some_and(|host| host.record.is_none() && is_apart(host));
    let ours = observed.host().is_none_or(|host| {
        let same_cluster = host.record.as_ref().is_some_and(|own| {
            own.cluster == cluster.name && seen.record().is_none_or(|r| r.identity == own.identity)
        });
        same_cluster && is_apart(host)
    });
    seen.former.insert(id, Former { listed, observed: ours.then_some(observed), is_unrecorded });
    ours
}

fn has_lost_its_record(seen: &Observation, host: &Host) -> bool {
    let cluster = seen.record().map(|record| record.cluster_id);
    let may_be_ours = |log| cluster.is_none_or(|cluster| cluster == Some(log));
    host.record.is_none()
        && host.current.is_some()
        && host.data.present().is_none_or(|data| may_be_ours(data.cluster_id))
        && seen.seen().all(|(_, other)| other.machine != host.machine)
}
