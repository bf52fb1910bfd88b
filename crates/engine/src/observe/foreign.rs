//! What an audit and an adoption both ask about an etcd that is not ours.

use provision_doctor::audit::facts::Supervisor;
use provision_plan::state::Authority;

use crate::controller::pem::authorities;
use crate::session::{Facts, Script};

const KUBERNETES_CAS: [&str; 4] = [
    "/etc/kubernetes/pki/ca.crt",
    "/etc/kubernetes/ssl/ca.pem",
    "/etc/kubernetes/ssl/ca.crt",
    "/opt/kubernetes/ssl/ca.pem",
];

pub(crate) fn ask_for_kubernetes_cas(script: &mut Script) {
    for file in KUBERNETES_CAS {
        script.call("emit_file kubernetes", &[&file]);
    }
}

/// Such a CA is never ours to rotate or remove.
pub(crate) fn signs_for_kubernetes(facts: &Facts, ca: &Authority) -> bool {
    let own = provision_pki::inspect(&ca.pem).unwrap_or_default();
    own.iter().any(|certificate| certificate.common_name.starts_with("kubernetes"))
        || facts.all("kubernetes").any(|[_, pem]| {
            authorities(pem).contains(ca) || provision_pki::signer(pem, &ca.pem).is_some()
        })
}

pub(crate) fn supervisor(groups: &str) -> Supervisor {
    // A hierarchy that systemd does not use may be mounted too, and has every process at its root.
    let mut lines = groups.lines().rev().filter(|line| !line.ends_with(":/"));
    let group = lines.clone().find(|line| line.contains(":name=systemd:")).or_else(|| lines.next());
    let group = group.unwrap_or_default();
    let id =
        group.split(['/', '-', '.']).find(|part| part.len() == 64 && hex::decode(part).is_ok());
    let unit = group.rsplit('/').find(|part| part.ends_with(".service"));
    match (id, unit) {
        _ if group.contains("kubepods") => Supervisor::Kubelet,
        (Some(id), _) if group.contains("libpod") => Supervisor::Podman(id.into()),
        (Some(id), _) if group.contains("docker") => Supervisor::Docker(id.into()),
        (Some(_), _) => Supervisor::OtherContainer,
        (None, Some(unit)) => Supervisor::Unit(unit.into()),
        (None, None) => Supervisor::None,
    }
}

/// Where cfssl and openssl users keep the key of the certificate in `file`.
pub(crate) fn key_files(file: &str) -> [String; 2] {
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    [format!("{stem}-key.pem"), format!("{stem}.key")]
}

pub(crate) const FOREIGN_SCRIPT: &str =
    concat!(include_str!("../service/processes.sh"), include_str!("foreign.sh"));

#[test]
fn tells_who_would_restart_a_process() {
    let id = "ab".repeat(32);
    for (groups, expected) in [
        ("0::/system.slice/etcd.service".into(), Supervisor::Unit("etcd.service".into())),
        (
            "1:name=systemd:/system.slice/a.service\n0::/".into(),
            Supervisor::Unit("a.service".into()),
        ),
        (
            "1:name=systemd:/\n0::/system.slice/a.service".into(),
            Supervisor::Unit("a.service".into()),
        ),
        (format!("0::/system.slice/docker-{id}.scope"), Supervisor::Docker(id.clone())),
        (format!("0::/kubepods.slice/docker-{id}.scope"), Supervisor::Kubelet),
        ("0::/user.slice/session-3.scope".into(), Supervisor::None),
    ] {
        assert_eq!(supervisor(&groups), expected);
    }
}
