//! What clusters that were built by earlier releases rely on.

use provision_plan::state::stored::StoredError;
use provision_plan::state::{Authority, Desired, Intent, Record, TlsState, Transport, undo_order};

use crate::simulation::{Simulation, parse};

const RECORD: &str = include_str!("fixtures/record-1.json");

/// A member restarts when its digest changes. So if this fails, the change under test would restart
/// every cluster at its next `apply`: make it a part of a new edition, and add that edition's digests.
#[test]
fn a_newer_binary_alone_restarts_nothing() {
    let digest = |edition, rest: &str, transport| {
        let cluster =
            parse(&format!("name: sim\nmembers: [{{name: m1, address: 192.0.2.1}}]\n{rest}"));
        let seen = Simulation::empty(1, 0).world.observe(&cluster);
        let ca =
            Authority { fingerprint: "ca".into(), not_after: 0, pem: "a certificate\n".into() };
        let tls_state = TlsState {
            transport,
            trust: cluster.tls.enabled.then_some(ca).into_iter().collect(),
            restrictions: Default::default(),
        };
        let host = seen.seen().next().unwrap().1;
        Desired::new(&cluster, &cluster.members[0], host, &tls_state, edition)
            .unwrap()
            .generation
            .name()
            .to_owned()
    };
    let elaborate = "etcd: {version: 3.6.14, wal_dir: /mnt/wal, metrics_port: 2381, settings: {max-wals: 3}}\n\
                     playbooks: [dropin.yaml, tuning.yaml]";
    let digests = (1..=provision_spec::DEFAULTS_EDITION).map(|edition| {
        [
            digest(edition, "etcd: {version: 3.4.37}\ntls: {enabled: false}", Transport::Plain),
            digest(edition, "etcd: {version: 3.5.32}", Transport::Tls),
            digest(edition, elaborate, Transport::Tls),
        ]
    });
    assert_eq!(
        Vec::from_iter(digests),
        [
            ["bc38a86e0600a80f", "ffa68801f4d6204e", "058c73cdb2adf181"],
            ["bc38a86e0600a80f", "024f42700c337980", "40ab84a225b1df64"]
        ]
    );
}

#[test]
fn a_record_of_format_1_is_read() {
    let record = Record::parse(RECORD).unwrap();
    let routed = record.listed("m2@2001:db8::2/1").unwrap();
    assert_eq!(
        (routed.route.host.as_deref(), routed.route.port),
        (Some("198.51.100.7"), Some(2222))
    );
    assert_eq!(record.cluster_id.unwrap().0, 0xc71c_f915_f194_ed37);
    assert!(matches!(&record.intent, Some(Intent::Bootstrap(founding)) if founding.token == "t"));
    assert_eq!(record.clients["app"].signer, record.authorities[0].fingerprint);
    assert_eq!(record.owned.iter().filter(|owned| owned.restarts).count(), 1);
    assert_eq!(
        undo_order(record.owned.iter())
            .iter()
            .map(|resource| resource.undoing())
            .collect::<Vec<_>>(),
        [
            "run: deregister m1",
            "restore sysctl vm.swappiness",
            "remove unit etcd.service",
            "remove /usr/local/bin/etcd",
            "delete the data in /var/lib/etcd, also any that was set aside",
            "remove /etc/etcdctl-provision/etcd",
            "remove /etc/etcdctl-provision, if empty",
            "remove user etcd",
        ]
    );
}

#[test]
fn a_record_of_format_2_is_read() {
    let record = Record::parse(include_str!("fixtures/record-2.json")).unwrap();
    assert_eq!(record.adopted.unwrap().kubernetes_ca.unwrap(), "ca1");
    let Some(Intent::Adopt { files_by_member }) = record.intent else { panic!() };
    let (member, existing_files) = files_by_member.first_key_value().unwrap();
    assert_eq!(
        (member.0, existing_files.files[1].as_str()),
        (0x8e9e_05c5_2164_694d, "/etc/etcd.env")
    );
    assert!(
        existing_files.enabled
            && existing_files.timers[0].enabled
            && !existing_files.timers[0].active
    );
    assert_eq!(existing_files.folders.values().next().unwrap().mode, 0o700);
}

#[test]
fn a_record_of_a_later_format_or_edition_is_refused_as_that() {
    let later = Record::parse(&RECORD.replace("\"defaults\": 1", "\"defaults\": 999")).unwrap_err();
    assert!(
        later.to_string().starts_with("has edition 999, and this release reads editions"),
        "{later}"
    );
    let later = Record::parse(&RECORD.replace("\"format\": 1", "\"format\": 999"));
    assert!(matches!(later, Err(StoredError::Newer { found: 999, .. })), "{later:?}");
}
