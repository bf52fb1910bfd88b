//! `revoked.json` in `tls.dir`: the revocations, for when every host is lost.

use std::path::PathBuf;

use provision_inventory::Cluster;
use provision_plan::state::{LEDGER_FORMAT, Ledger, Standing};

use super::local;
use crate::Failure;

fn path(cluster: &Cluster) -> PathBuf {
    cluster.tls.dir.join("revoked.json")
}

pub(crate) fn read(cluster: &Cluster) -> Result<Ledger, Failure> {
    let hint = "restore it from version control; while the hosts are there, you can also delete it, and `apply` writes it again";
    let ledger: Option<Ledger> = local::read_json(&path(cluster), LEDGER_FORMAT, hint)?;
    Ok(ledger.unwrap_or_default().at_least(Standing::Revoked))
}

/// The file may be in git, so it changes only when there is a new revocation.
pub(crate) fn keep(cluster: &Cluster, ledger: &Ledger) -> Result<(), Failure> {
    let known = read(cluster)?;
    let mut all = known.clone();
    all.merge(&ledger.at_least(Standing::Revoked));
    if all == known { Ok(()) } else { local::write_json(&path(cluster), &all, 0o644) }
}
