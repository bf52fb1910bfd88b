//! The history of a cluster as a backup or a reset has saved it, beside the snapshots.

use std::path::{Path, PathBuf};

use provision_files::Mebibytes;
use provision_inventory::Cluster;
use provision_plan::state::{HISTORY_FORMAT, RunEntry, stored, timestamp};
use serde::{Deserialize, Serialize};

use super::local;
use crate::{Failure, clock};

const ENDING: &str = "-history.json";
const LARGEST_FILE: Mebibytes = Mebibytes(64);

#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    entries: Vec<RunEntry>,
}

pub(crate) fn new_path(cluster: &Cluster, folder: &Path) -> PathBuf {
    folder.join(format!("{}-{}{ENDING}", cluster.name, timestamp::compact(clock::now())))
}

pub(crate) fn write(path: &Path, entries: Vec<RunEntry>) -> Result<(), Failure> {
    local::write_json(path, &Saved { format: HISTORY_FORMAT, entries }, 0o600)
}

pub(crate) fn newest(
    cluster: &Cluster,
    folder: &Path,
) -> Result<Option<(PathBuf, Vec<RunEntry>)>, Failure> {
    let is_own = |path: &PathBuf| {
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(ENDING));
        name.and_then(|name| name.rsplit_once('-'))
            .is_some_and(|(of, _)| of == cluster.name.as_str())
    };
    let Some(path) = local::entries(folder)?.into_iter().rfind(is_own) else { return Ok(None) };
    let bytes = provision_files::read(&path, LARGEST_FILE)
        .map_err(|cause| Failure::local("read", &path, &cause))?;
    let saved: Saved =
        stored::parse(&String::from_utf8_lossy(&bytes), HISTORY_FORMAT).map_err(|fault| {
            Failure::bad_input(
                format!("{} {fault}", path.display()),
                "move it away to go on without",
            )
        })?;
    Ok(Some((path, saved.entries)))
}
