//! Turns PEM files into facts.

use provision_pki::CertInfo;
use provision_plan::state::{Authority, Code, Leaf, Ledger};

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

/// etcd revokes by serial number alone, and looks at every certificate that a caller presents. So
/// two with the same number could only go together, and with a CA's go all that it has signed.
pub(crate) fn require_new_serials(ledger: &Ledger, chain: &str) -> Result<(), Failure> {
    let chain = provision_pki::inspect(chain)?;
    for (place, cert) in chain.iter().enumerate() {
        let known = ledger.certificates.get(&cert.serial).map(|issued| issued.holder.to_string());
        let above = chain.iter().skip(place + 1).find(|ca| place == 0 && ca.serial == cert.serial);
        if let Some(other) = known.or(above.map(|ca| format!("the CA {:?}", ca.common_name))) {
            let message = format!(
                "{:?} has the serial number {}, which {other} has already",
                cert.common_name, cert.serial
            );
            let hint =
                "etcd revokes by that number alone, so have the CA give each certificate its own";
            return Err(Failure::failed(Code::Pki, message, hint));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use provision_plan::state::{Holder, Issued};

    use super::*;

    #[test]
    fn no_certificate_of_a_chain_shares_its_serial_number() {
        let [leaf, ca] = ["leaf", "ca"]
            .map(|name| provision_pki::Authority::generate(name, 0).unwrap().cert_pem().to_owned());
        let listing = |pem: &str| {
            let found = describe(&provision_pki::inspect(pem).unwrap()[0], pem, "");
            let issued = Issued::new(&found, Holder::Other { common_name: "old".into() });
            Ledger::from_iter([(found.serial, issued)])
        };
        let (none, chain) = (Ledger::default(), format!("{leaf}{ca}"));
        assert_eq!(require_new_serials(&none, &chain), Ok(()));
        assert!(require_new_serials(&none, &leaf.repeat(2)).is_err());
        assert!(require_new_serials(&listing(&leaf), &chain).is_err());
        assert!(require_new_serials(&listing(&ca), &chain).is_err());
    }
}
