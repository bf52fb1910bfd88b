//! What a CA may sign. Signing ignores these limits, but etcd enforces them at every handshake.

use std::net::IpAddr;

use x509_parser::prelude::{GeneralName, GeneralSubtree};

use crate::certificate::Cert;
use crate::{Error, Result, San};

/// Checks that a certificate of the chain can stand above members' certificates.
pub(crate) fn check_ca(ca: &Cert) -> Result<()> {
    let subject = ca.subject.clone();
    if !ca.info.is_ca {
        return Err(Error::NotACa { subject, reason: "it lacks the basic constraint CA:TRUE" });
    }
    if matches!(ca.x509()?.key_usage(), Ok(Some(usage)) if !usage.value.key_cert_sign()) {
        return Err(Error::NotACa { subject, reason: "its key usage lacks keyCertSign" });
    }
    match (ca.info.server_auth, ca.info.client_auth) {
        (false, _) => Err(Error::UsageForbidden { subject, usage: "server" }),
        (_, false) => Err(Error::UsageForbidden { subject, usage: "client" }),
        (true, true) => Ok(()),
    }
}

/// `below` is the number of CAs between this one and the leaf.
pub(crate) fn check_depth(ca: &Cert, below: usize) -> Result<()> {
    let x509 = ca.x509()?;
    let limit =
        x509.basic_constraints().ok().flatten().and_then(|found| found.value.path_len_constraint);
    match limit.is_some_and(|limit| below as u64 > u64::from(limit)) {
        true => Err(Error::Answer(format!("has more CAs below {:?} than that allows", ca.subject))),
        false => Ok(()),
    }
}

pub(crate) fn check_names(ca: &Cert, sans: &[San]) -> Result<()> {
    let x509 = ca.x509()?;
    let Ok(Some(constraints)) = x509.name_constraints() else { return Ok(()) };
    for san in sans {
        let verdicts = |subtrees: &Option<Vec<GeneralSubtree<'_>>>| -> Vec<bool> {
            subtrees.iter().flatten().filter_map(|subtree| covers(&subtree.base, san)).collect()
        };
        let permitted = verdicts(&constraints.value.permitted_subtrees);
        let excluded = verdicts(&constraints.value.excluded_subtrees);
        if excluded.contains(&true) || !(permitted.is_empty() || permitted.contains(&true)) {
            return Err(Error::NameForbidden {
                subject: ca.subject.clone(),
                name: san.to_string(),
            });
        }
    }
    Ok(())
}

/// `None` when the constraint is about another kind of name.
fn covers(constraint: &GeneralName<'_>, san: &San) -> Option<bool> {
    match (constraint, san) {
        (GeneralName::DNSName(domain), San::Dns(name)) => {
            let (domain, name) = (domain.to_ascii_lowercase(), name.to_ascii_lowercase());
            let below = format!(".{}", domain.trim_start_matches('.'));
            Some(domain.is_empty() || name == domain || name.ends_with(&below))
        }
        (GeneralName::IPAddress(range), San::Ip(ip)) => {
            let octets = match ip {
                IpAddr::V4(ip) => ip.octets().to_vec(),
                IpAddr::V6(ip) => ip.octets().to_vec(),
            };
            let (network, mask) = range.split_at(range.len() / 2);
            let inside = octets.iter().zip(network).zip(mask).all(|((a, n), m)| a & m == n & m);
            Some(network.len() == octets.len() && inside)
        }
        _ => None,
    }
}
