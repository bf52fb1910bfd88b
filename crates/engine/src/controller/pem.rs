//! Turns PEM files into facts.

use provision_pki::CertInfo;
use provision_plan::state::{Authority, Code, Issued, Leaf, Ledger};

use crate::Failure;

/// The CAs in a bundle; none if it is not PEM.
pub(crate) fn authorities(pem: &str) -> Vec<Authority> {
    let all = provision_pki::inspect(pem).unwrap_or_default().into_iter();
    all.map(|ca| Authority { fingerprint: ca.fingerprint, not_after: ca.not_after, pem: ca.pem })
        .collect()
}

/// `known` is a bundle of the CAs that may have signed it.
pub(crate) fn leaf(cert: &str, key: &str, known: &str) -> Result<Leaf, String> {
    let info = provision_pki::inspect(cert).ok().and_then(|chain| chain.into_iter().next());
    let info = info.ok_or("is not a PEM certificate")?;
    if !provision_pki::key_matches(cert, key) {
        return Err("does not match its key".into());
    }
    Ok(describe(&info, cert, known))
}

/// `chain` is the certificate, and then any intermediates.
pub(crate) fn describe(info: &CertInfo, chain: &str, known: &str) -> Leaf {
    Leaf {
        signer: provision_pki::signer(chain, known),
        sans: info.sans.iter().map(ToString::to_string).collect(),
        serial: info.serial.clone(),
        common_name: info.common_name.clone(),
        not_before: info.not_before,
        not_after: info.not_after,
        server_auth: info.server_auth,
        client_auth: info.client_auth,
    }
}

/// Puts a CA before those above it, as it is the one that signs.
pub(crate) fn lowest_first(mut chain: Vec<Authority>) -> Vec<Authority> {
    let all = chain.clone();
    let has_signed = |ca: &Authority, other: &Authority| {
        other != ca && provision_pki::signer(&other.pem, &ca.pem).is_some()
    };
    chain.sort_by_cached_key(|ca| all.iter().any(|other| has_signed(ca, other)));
    chain
}

/// etcd revokes by serial number alone, so two certificates with the same one could only go together.
pub(crate) fn require_new_serial(ledger: &Ledger, leaf: &Leaf) -> Result<(), Failure> {
    ledger.certificates.get(&leaf.serial).map_or(Ok(()), |Issued { holder, .. }| {
        let message =
            format!("the CA has given the serial number {} to {holder} already", leaf.serial);
        Err(Failure::failed(
            Code::Pki,
            message,
            "have it give each certificate a serial number of its own",
        ))
    })
}
