//! Where the cluster was last seen from this folder.
//!
//! When one edit replaces every member, no host of the inventory knows that a cluster exists. This
//! note then says where to look. It is never evidence of anything.

use std::path::PathBuf;

use provision_inventory::Cluster;
use provision_plan::record::Listed;
use provision_plan::stored;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Memo {
    format: u32,
    members: Vec<Listed>,
}

fn folder(cluster: &Cluster) -> PathBuf {
    cluster.folder.join(".etcdctl-provision")
}

fn path(cluster: &Cluster) -> PathBuf {
    folder(cluster).join(format!("{}.json", cluster.name))
}

pub(crate) fn recall(cluster: &Cluster) -> Result<Vec<Listed>, Failure> {
    let path = path(cluster);
    let Ok(text) = std::fs::read_to_string(&path) else { return Ok(Vec::new()) };
    let memo: Memo = stored::parse(&text, FORMAT).map_err(|error| {
        let hint = "it only says where the cluster was last seen; delete it to go on without";
        Failure::bad_input(format!("{} {error}", path.display()), hint)
    })?;
    Ok(memo.members)
}

/// With no members, the cluster is forgotten.
pub(crate) fn remember(cluster: &Cluster, members: &[Listed]) -> Result<(), Failure> {
    let path = path(cluster);
    if recall(cluster).is_ok_and(|known| known == members) {
        return Ok(());
    }
    if members.is_empty() {
        std::fs::remove_file(&path).map_err(|cause| Failure::local("remove", &path, &cause))?;
        // It stays if another cluster has a note there.
        let _ = std::fs::remove_dir(folder(cluster));
        return Ok(());
    }
    crate::local::write_json(&path, &Memo { format: FORMAT, members: members.to_vec() }, 0o644)
}
