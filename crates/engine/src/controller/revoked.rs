//! `revoked.json` in `tls.dir`: the revocations, for when every host is lost.

use std::path::PathBuf;

use provision_inventory::Cluster;
use provision_plan::state::{Holder, LEDGER_FORMAT, Ledger, Standing, is_a_serial};

use super::local;
use crate::Failure;

fn path(cluster: &Cluster) -> PathBuf {
    cluster.tls.dir.join("revoked.json")
}

pub(crate) fn read(cluster: &Cluster) -> Result<Ledger, Failure> {
    let hint = "restore it from version control; while the hosts are there, you can also delete it, and `apply` writes it again";
    let ledger: Option<Ledger> = local::read_json(&path(cluster), LEDGER_FORMAT, hint)?;
    let ledger = ledger.unwrap_or_default().at_least(Standing::Revoked);
    match ledger.certificates.keys().find(|serial| !is_a_serial(serial)) {
        None => Ok(ledger),
        Some(serial) => {
            let file = path(cluster);
            Err(Failure::bad_input(
                format!("{}: {serial:?} is no serial number", file.display()),
                hint,
            ))
        }
    }
}

/// The file may be in git, so it changes only when there is a new revocation. Returns whether it has.
pub(crate) fn keep(cluster: &Cluster, ledger: &Ledger) -> Result<bool, Failure> {
    let known = read(cluster)?;
    let mut all = known.clone();
    all.merge(&ledger.at_least(Standing::Revoked));
    all.certificates.retain(|_, issued| issued.holder != Holder::Lost);
    if all == known {
        Ok(false)
    } else {
        local::write_json(&path(cluster), &all, 0o644).map(|()| true)
    }
}
