//! `certs list`.

use provision_inventory::Cluster;
use provision_plan::state::{HostObservation, timestamp};
use serde::Serialize;

use super::operator::{Operator, look};
use crate::controller::keys::local_certificates;
use crate::{Failure, clock};

#[derive(Debug, Serialize)]
pub struct CertificateRow {
    /// A member, `tls.dir`, or `issued` for one that only the hosts' records know of.
    pub place: String,
    pub name: String,
    pub names: Vec<String>,
    pub expires: Option<String>,
    /// `ok`, `expiring`, `expired`, `old CA`, or what is wrong with its files.
    pub state: String,
}

pub async fn list(
    operator: &impl Operator,
    cluster: &Cluster,
) -> Result<Vec<CertificateRow>, Failure> {
    let session = look(operator, cluster).await?;
    let seen = &session.seen;

    let recorded = seen.record().and_then(|record| record.authorities.first());
    let signer = recorded.or(seen.controller.ca.as_ref()).map(|ca| &ca.fingerprint);
    let margin = i64::try_from(cluster.tls.renew_before.as_secs()).unwrap_or(i64::MAX);
    let row = |place: &str, name: &str, names: Vec<String>, not_after: i64, ca: Option<&String>| {
        let state = match not_after.saturating_sub(clock::now()) {
            ..=0 => "expired",
            _ if ca != signer => "old CA",
            left if left < margin => "expiring",
            _ => "ok",
        };
        CertificateRow {
            place: place.into(),
            name: name.into(),
            names,
            expires: Some(timestamp::rfc3339(not_after)),
            state: state.into(),
        }
    };

    let mut rows = Vec::new();
    for local in local_certificates(cluster, |failure| session.warn(&failure.message)) {
        let ca = local.is_ca.then_some(&local.fingerprint).or(local.signer.as_ref());
        rows.push(row("tls.dir", &local.file, local.names.clone(), local.not_after, ca));
    }
    for (name, client) in seen.record().iter().flat_map(|record| &record.clients) {
        if rows.iter().all(|row| row.name != format!("{name}.pem")) {
            rows.push(row("issued", name, Vec::new(), client.not_after, Some(&client.signer)));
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
        rows.extend(leaves.map(|(name, leaf)| match leaf {
            Ok(leaf) if leaf.sans.is_empty() => row(
                &id.0,
                name,
                vec![format!("CN={}", leaf.common_name)],
                leaf.not_after,
                leaf.signer.as_ref(),
            ),
            Ok(leaf) => row(
                &id.0,
                name,
                leaf.sans.iter().cloned().collect(),
                leaf.not_after,
                leaf.signer.as_ref(),
            ),
            Err(fault) => CertificateRow {
                place: id.to_string(),
                name: name.into(),
                names: Vec::new(),
                expires: None,
                state: fault.clone(),
            },
        }));
    }
    session.close().await;
    Ok(rows)
}
