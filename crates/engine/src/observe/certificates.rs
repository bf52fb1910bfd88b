//! Turns PEM files into facts. The keys go no further than this.

use std::collections::BTreeMap;

use provision_inventory::{Cluster, HostPath};
use provision_plan::state::observed::{Certificates, Leaf, PathState};
use provision_plan::state::record::Authority;

use crate::script::Facts;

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

pub(super) fn on_host(
    cluster: &Cluster,
    facts: &Facts,
    paths: &BTreeMap<HostPath, PathState>,
    known: &str,
) -> Option<Certificates> {
    facts.one::<3>("tls")?;
    let folder = cluster.config_dir().join("tls");
    let pair = |name: &str, key_group: &str, key_mode| {
        let key_name = format!("{name}-key");
        let cert = facts.named_file("tls", name).ok_or("is missing")?;
        let key = facts.named_file("tls", &key_name).ok_or("has no key")?;
        let differs = |name: &str, group: &str, mode| {
            let has = paths.get(&folder.join(&format!("{name}.pem"))).map(|state| &state.ownership);
            has.is_some_and(|has| has.owner != "root" || has.group != group || has.mode != mode)
        };
        if differs(name, "root", 0o644) || differs(&key_name, key_group, key_mode) {
            return Err("or its key has the wrong owner or mode".to_owned());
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
