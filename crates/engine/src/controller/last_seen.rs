//! Where the cluster was last seen from this folder.
//!
//! When one edit replaces every member, no host of the inventory knows that a cluster exists. This
//! note then says where to look. It is never evidence of anything.

use std::path::PathBuf;

use provision_inventory::Cluster;
use provision_plan::state::code::Code;
use provision_plan::state::former;
use provision_plan::state::former::Memo;
use provision_plan::state::observed::Observation;
use provision_plan::state::record::check_routes;
use serde::{Deserialize, Serialize};

use super::local;
use crate::failure::Failure;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    memo: Memo,
}

fn folder(cluster: &Cluster) -> PathBuf {
    cluster.folder.join(".etcdctl-provision")
}

fn path(cluster: &Cluster) -> PathBuf {
    folder(cluster).join(format!("{}.json", cluster.name))
}

/// A note that cannot be read stops nothing where it would not count.
pub(crate) fn recall(cluster: &Cluster, seen: &Observation) -> Result<Option<Memo>, Failure> {
    match read(cluster) {
        Err(failure) if failure.code == Code::LocalFile && !former::may_need_memo(seen) => Ok(None),
        memo => memo,
    }
}

fn read(cluster: &Cluster) -> Result<Option<Memo>, Failure> {
    let hint = "it only says where the cluster was last seen; delete it to go on without";
    let memo = local::read_json(&path(cluster), FORMAT, hint)?.map(|Stored { memo, .. }| memo);
    let routes = memo.iter().try_for_each(|memo| check_routes(&memo.members));
    routes.map_err(|error| {
        Failure::failed(Code::LocalFile, format!("{} {error}", path(cluster).display()), hint)
    })?;
    Ok(memo)
}

/// With no memo, the cluster is forgotten. The file may be in git, so it changes only when the
/// members do.
pub(crate) fn remember(cluster: &Cluster, memo: Option<Memo>) -> Result<(), Failure> {
    let path = path(cluster);
    let gist = |memo: Option<Memo>| memo.map(|memo| (memo.identity, memo.members));
    if read(cluster).is_ok_and(|known| gist(known) == gist(memo.clone())) {
        return Ok(());
    }
    let Some(memo) = memo else {
        std::fs::remove_file(&path).map_err(|cause| Failure::local("remove", &path, &cause))?;
        // It stays if another cluster has a note there.
        let _ = std::fs::remove_dir(folder(cluster));
        return Ok(());
    };
    local::write_json(&path, &Stored { format: FORMAT, memo }, 0o644)
}

#[cfg(test)]
mod tests {
    use provision_plan::state::stored;

    use super::*;

    #[test]
    fn a_memo_of_format_1_opens() {
        let text = r#"{"format": 1, "identity": "5f", "serial": 3, "members": [{"slot": "a@192.0.2.1/1",
            "name": "a", "peer_url": "https://192.0.2.1:2380", "standing": "voter", "route": {"port": 2222}}]}"#;
        let Stored { memo, .. } = stored::parse(text, FORMAT).unwrap();
        assert_eq!((memo.serial, memo.members[0].route.port), (3, Some(2222)));
    }
}
