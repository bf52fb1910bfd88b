//! Judges the certificate files on a host. The keys go no further than this.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::{Cluster, HostPath};
use provision_pki::Csr;
use provision_plan::state::stored::StoredError;
use provision_plan::state::{
    CertRole, Certificates, LEDGER_FORMAT, Ledger, PathState, Waiting, layout, stored,
};

use crate::controller::pem::leaf;
use crate::controller::signing::from_pki;
use crate::session::{Facts, undump};

pub(super) fn on_host(
    cluster: &Cluster,
    facts: &Facts,
    paths: &BTreeMap<HostPath, PathState>,
    known: &str,
) -> Option<Certificates> {
    facts.one::<3>("tls")?;
    let folder = layout::certificates(cluster);
    let pair = |name: &str, key_group: &str, key_mode| {
        let key_name = format!("{name}-key");
        let cert = facts.named_file("tls", name).ok_or("is missing")?;
        let key = facts.named_file("tls", &key_name).ok_or("has no key")?;
        let differs = |name: &str, group: &str, mode| {
            let has = paths.get(&folder.join(&format!("{name}.pem"))).map(|state| &state.ownership);
            has.is_some_and(|has| has.owner != "root" || has.group != group || has.mode != mode)
        };
        if differs(name, "root", 0o644) {
            return Err("has the wrong owner or mode".to_owned());
        }
        if differs(&key_name, key_group, key_mode) {
            return Err("has a key with the wrong owner or mode".to_owned());
        }
        leaf(cert, key, known)
    };
    Some(Certificates {
        names: facts
            .named_file("tls", "names")
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect(),
        server: pair("server", "etcd", 0o640),
        peer: pair("peer", "etcd", 0o640),
        root: pair("root", "root", 0o600),
    })
}

/// A request counts only with its key, and only until its answer is in use.
pub(super) fn requests(
    facts: &Facts,
    in_use: Option<&Certificates>,
    known: &str,
) -> BTreeMap<CertRole, Waiting> {
    let waiting = CertRole::ALL.into_iter().filter_map(|role| {
        let file = |end: &str| facts.named_file("request", &format!("{role}{end}"));
        let (csr, key) = (Csr::read(file(".csr")?)?, file("-key.pem")?);
        let answer = file(".pem").and_then(|cert| leaf(cert, key, known).ok());
        let mut installed = in_use.into_iter().flat_map(Certificates::usable);
        let is_spent =
            installed.any(|(_, leaf)| answer.iter().any(|answer| answer.serial == leaf.serial));
        (csr.belongs_to(key) && !is_spent)
            .then(|| (role, Waiting { subject: from_pki(&csr.subject), csr: csr.pem, answer }))
    });
    waiting.collect()
}

/// A damaged one is written again from the other copies, and from etcd's own list.
pub(super) fn ledger(facts: &Facts) -> Result<Ledger, StoredError> {
    match facts.file("ledger").map(|text| stored::parse(text, LEDGER_FORMAT)) {
        None | Some(Err(StoredError::Damaged(_))) => Ok(Ledger::default()),
        Some(read) => read,
    }
}

pub(super) fn revoked(
    cluster: &Cluster,
    facts: &Facts,
    paths: &BTreeMap<HostPath, PathState>,
) -> Option<BTreeSet<String>> {
    let [dump] = facts.one("revoked")?;
    let state = paths.get(&layout::revocation_list(cluster));
    provision_pki::revoked_serials(&undump(dump)?)
        .filter(|_| state.is_none_or(|state| state.ownership.etcd_may_read()))
}
