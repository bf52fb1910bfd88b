//! Where the cluster was last seen from this folder.
//!
//! When one edit replaces every member, no host of the inventory knows that a cluster exists. This
//! note then says where to look. It is never evidence of anything.

use std::path::PathBuf;

use provision_inventory::Cluster;
use provision_plan::state::former::LastSeen;
use provision_plan::state::{Code, Observation, check_routes, former};
use serde::{Deserialize, Serialize};

use super::local;
use crate::Failure;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    last_seen: LastSeen,
}

fn folder(cluster: &Cluster) -> PathBuf {
    cluster.folder.join(".etcdctl-provision")
}

fn path(cluster: &Cluster) -> PathBuf {
    folder(cluster).join(format!("{}.json", cluster.name))
}

/// A note that cannot be read stops nothing where it would not count.
pub(crate) fn recall(cluster: &Cluster, seen: &Observation) -> Result<Option<LastSeen>, Failure> {
    match read(cluster) {
        Err(failure) if failure.code == Code::LocalFile && !former::may_need_last_seen(seen) => {
            Ok(None)
        }
        last_seen => last_seen,
    }
}

fn read(cluster: &Cluster) -> Result<Option<LastSeen>, Failure> {
    let hint = "it only says where the cluster was last seen; delete it to go on without";
    let last_seen =
        local::read_json(&path(cluster), FORMAT, hint)?.map(|Stored { last_seen, .. }| last_seen);
    let routes = last_seen.iter().try_for_each(|last_seen| check_routes(&last_seen.members));
    routes.map_err(|error| {
        Failure::failed(Code::LocalFile, format!("{} {error}", path(cluster).display()), hint)
    })?;
    Ok(last_seen)
}

/// With no note, the cluster is forgotten. The file may be in git, so it changes only when the
/// members do.
pub(crate) fn remember(cluster: &Cluster, last_seen: Option<LastSeen>) -> Result<(), Failure> {
    let path = path(cluster);
    let gist = |last_seen: Option<LastSeen>| {
        last_seen.map(|last_seen| (last_seen.identity, last_seen.members))
    };
    if read(cluster).is_ok_and(|known| gist(known) == gist(last_seen.clone())) {
        return Ok(());
    }
    let Some(last_seen) = last_seen else {
        std::fs::remove_file(&path).map_err(|cause| Failure::local("remove", &path, &cause))?;
        // It stays if another cluster has a note there.
        let _ = std::fs::remove_dir(folder(cluster));
        return Ok(());
    };
    local::write_json(&path, &Stored { format: FORMAT, last_seen }, 0o644)
}

#[cfg(test)]
mod tests {
    use provision_plan::state::stored;

    use super::*;

    #[test]
    fn a_released_note_opens_whole() {
        let text = include_str!("../../tests/released/c6017a5/.etcdctl-provision/lab.json");
        let note: Stored = stored::parse(text, FORMAT).unwrap();
        assert_eq!(serde_json::json!(note), text.parse::<serde_json::Value>().unwrap());
    }
}
