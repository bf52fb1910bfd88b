//! Judges the certificate files on a host. The keys go no further than this.

use std::collections::BTreeMap;

use provision_inventory::{Cluster, HostPath};
use provision_plan::state::{Certificates, PathState};

use crate::controller::pem::leaf;
use crate::session::Facts;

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
