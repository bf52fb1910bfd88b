//! Turns PEM files into facts.

use provision_plan::state::{Authority, Leaf};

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
    Ok(Leaf {
        signer: provision_pki::signer(cert, known),
        sans: info.sans.iter().map(ToString::to_string).collect(),
        serial: info.serial,
        common_name: info.common_name,
        not_before: info.not_before,
        not_after: info.not_after,
        server_auth: info.server_auth,
        client_auth: info.client_auth,
    })
}
