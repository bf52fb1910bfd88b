//! Tells a CA that also signs for Kubernetes, which is never ours to rotate or remove.

use provision_plan::state::record::Authority;

use crate::observe::authorities;
use crate::script::{Facts, Script};

const ITS_CA: [&str; 4] = [
    "/etc/kubernetes/pki/ca.crt",
    "/etc/kubernetes/ssl/ca.pem",
    "/etc/kubernetes/ssl/ca.crt",
    "/opt/kubernetes/ssl/ca.pem",
];

pub(crate) fn ask(script: &mut Script) {
    for file in ITS_CA {
        script.call("emit_file kubernetes", &[&file]);
    }
}

pub(crate) fn relies_on(facts: &Facts, ca: &Authority) -> bool {
    let own = provision_pki::inspect(&ca.pem).unwrap_or_default();
    own.iter().any(|it| it.common_name.starts_with("kubernetes"))
        || facts.all("kubernetes").any(|[_, pem]| {
            authorities(pem).contains(ca) || provision_pki::signer(pem, &ca.pem).is_some()
        })
}
