//! A team's routine: who changed what, patch night, and zones.

mod history;
mod maintain;
mod zones;

use crate::support::*;

/// By etcd's own account.
fn leader(world: &World) -> String {
    let statuses = world.etcdctl("endpoint status -w json").json();
    let id = statuses[0]["Status"]["leader"].as_u64();
    let mut members = world.member_ids().into_iter();
    members.find(|(_, own)| Some(*own) == id).map(|(name, _)| name).unwrap_or_default()
}
