//! `certs list`.

use provision_inventory::Cluster;
use provision_plan::state::{Holder, HostObservation, Leaf, Ledger, Standing, timestamp};
use serde::Serialize;

use super::operator::{Operator, look};
use crate::controller::keys::local_certificates;
use crate::{Failure, clock};

#[derive(Debug, Serialize)]
pub struct CertificateRow {
    /// A member, `tls.dir`, or `issued` for one that only the hosts know of.
    pub place: String,
    pub name: String,
    pub names: Vec<String>,
    pub serial: Option<String>,
    pub expires: Option<String>,
    /// `ok`, `expiring`, `expired`, `old CA`, `revoked`, or what is wrong with its files.
    pub state: String,
}

struct Judge<'a> {
    cluster: &'a Cluster,
    signer: Option<&'a String>,
    ledger: &'a Ledger,
    now: i64,
}

impl Judge<'_> {
    fn row(&self, place: &str, name: &str, names: Vec<String>, leaf: &Leaf) -> CertificateRow {
        let state = match () {
            () if self.ledger.is_revoked(leaf) => "revoked",
            () if leaf.not_after <= self.now => "expired",
            () if leaf.signer.as_ref() != self.signer => "old CA",
            () if leaf.is_expiring(&self.cluster.tls, self.now) => "expiring",
            () => "ok",
        };
        CertificateRow {
            place: place.into(),
            name: name.into(),
            names,
            serial: Some(leaf.serial.clone()).filter(|serial| !serial.is_empty()),
            expires: (leaf.not_after != 0).then(|| timestamp::rfc3339(leaf.not_after)),
            state: state.into(),
        }
    }
}

fn all_names(common_name: &str, sans: impl IntoIterator<Item = String>) -> Vec<String> {
    let common_name = (!common_name.is_empty()).then(|| format!("CN={common_name}"));
    common_name.into_iter().chain(sans).collect()
}

pub async fn list(
    operator: &impl Operator,
    cluster: &Cluster,
) -> Result<Vec<CertificateRow>, Failure> {
    let session = look(operator, cluster).await?;
    let (seen, now) = (&session.seen, clock::now());
    let recorded = seen.record().and_then(|record| record.authorities.first());
    let signer = recorded.or(seen.controller.ca.as_ref()).map(|ca| &ca.fingerprint);
    let ledger = &seen.ledger(now);
    let judge = Judge { cluster, signer, ledger, now };

    let mut rows = Vec::new();
    for local in local_certificates(cluster, |failure| session.warn(&failure.message)) {
        let names = all_names(&local.leaf.common_name, local.leaf.sans.clone());
        rows.push(judge.row("tls.dir", &local.file, names, &local.leaf));
    }
    for (name, client) in seen.clients(now) {
        if rows.iter().all(|row| row.name != format!("{name}.pem") || row.state == "revoked") {
            let (not_before, not_after) = (client.not_before, client.not_after);
            let leaf =
                Leaf { not_before, not_after, signer: Some(client.signer), ..Leaf::default() };
            rows.push(judge.row("issued", &name, Vec::new(), &leaf));
        }
    }
    for (id, observed) in &seen.hosts {
        let leaves = match observed {
            HostObservation::Seen(host) => host.certificates.iter().flat_map(|all| all.leaves()),
            HostObservation::Unseen(why) => {
                session.warn(&format!("the certificates of {id} are not listed: {}", why.message));
                continue;
            }
        };
        rows.extend(leaves.map(|(role, leaf)| match leaf {
            Ok(leaf) => {
                let common_name = if leaf.sans.is_empty() { leaf.common_name.as_str() } else { "" };
                judge.row(&id.0, role.name(), all_names(common_name, leaf.sans.clone()), leaf)
            }
            Err(fault) => CertificateRow {
                state: fault.clone(),
                ..judge.row(&id.0, role.name(), Vec::new(), &Leaf::default())
            },
        }));
    }
    for (serial, issued) in ledger.at_least(Standing::Revoked).certificates {
        let is_listed = rows.iter().any(|row| row.serial.as_ref() == Some(&serial));
        let (name, names) = match issued.holder {
            _ if is_listed || (1..=now).contains(&issued.not_after) => continue,
            Holder::Member { name, role, .. } => (format!("{name} ({role})"), Vec::new()),
            Holder::Client(client) => {
                (client.name, all_names(&client.subject.common_name, client.subject.sans))
            }
            Holder::Lost => (format!("lost host ({serial:.12})"), Vec::new()),
            Holder::Other { common_name } => {
                (format!("serial {serial:.12}"), all_names(&common_name, None))
            }
        };
        let leaf = Leaf { serial, not_after: issued.not_after, ..Leaf::default() };
        rows.push(judge.row("issued", &name, names, &leaf));
    }
    session.close().await;
    Ok(rows)
}
