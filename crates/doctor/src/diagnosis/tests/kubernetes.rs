use provision_plan::state::Inputs;
use provision_plan::state::kubernetes::ApiServer;
use provision_plan::step::{Consent, Plan};

use super::*;

fn urls(hosts: &str) -> Vec<provision_inventory::Url> {
    hosts.split(' ').map(|host| format!("https://{host}:2379").parse().unwrap()).collect()
}

/// The first member's host has an API server that calls these hosts.
fn with_api_server(mut facts: Facts, hosts: &str) -> Facts {
    let server = ApiServer {
        manifest: "/etc/kubernetes/manifests/kube-apiserver.yaml".parse().ok(),
        endpoints: urls(hosts),
        cert_file: "/pki/client.crt".parse().ok(),
        key_file: "/pki/client.key".parse().ok(),
        not_after: Some(NOW + 300 * DAY),
        ..ApiServer::default()
    };
    facts.seen.host_mut(&id("a")).unwrap().kubernetes.api_servers.push(server);
    facts
}

fn plan(facts: &Facts) -> Plan {
    let (cluster, seen, overrides) = (&facts.cluster, &facts.seen, &Overrides::default());
    Operation::Apply.plan(Inputs { cluster, seen, overrides, run_inputs: &run_inputs() }).unwrap()
}

#[test]
fn the_last_member_that_an_api_server_knows_goes_only_with_consent() {
    for (hosts, is_cut_off) in [
        ("127.0.0.1", true),
        ("192.0.2.1", true),
        // Nothing shows that a name which is no member's leads to one.
        ("192.0.2.1 old.example.com", true),
        ("127.0.0.1 192.0.2.2", false),
        ("192.0.2.1 192.0.2.4", false),
        // It is the client of some other cluster.
        ("192.0.2.99", false),
    ] {
        let plan =
            plan(&with_api_server(Facts::changing(Some("abc"), inventory("bcd", "")), hosts));
        assert_eq!(plan.consents().contains_key(&Consent::Cutoff), is_cut_off, "{hosts}");
        let first = plan.warnings.iter().find(|warning| warning.contains("before this plan runs"));
        assert_eq!(first.is_some(), is_cut_off, "{hosts}");
    }
    with_api_server(Facts::healthy(), "[::1] b c").check(&["kubernetes-config? a"]);
    let moved = Facts::changing(Some("abc"), inventory("abc", "  client_port: 2479\n"));
    let consents = plan(&with_api_server(moved, "127.0.0.1")).consents();
    assert!(consents[&Consent::Cutoff].iter().any(|why| why.contains("the API server on a")));
}

#[test]
fn each_edit_is_reported_until_it_is_made() {
    let all = "192.0.2.1 192.0.2.2 192.0.2.3";
    let mut facts = with_api_server(Facts::healthy(), "127.0.0.1");
    assert_eq!(plan(&facts).warnings, [""; 0]);
    facts.examined.kubeadm = Some(KubeadmEtcd::Local);
    let findings = facts.check(&["kubernetes-config? a", "kubernetes-config?"]);
    let flag =
        "--etcd-servers=https://192.0.2.1:2379,https://192.0.2.2:2379,https://192.0.2.3:2379";
    assert!(
        findings[0].fix.ends_with(flag) && findings[1].fix.contains("certFile: /pki/client.crt")
    );

    let mut facts = with_api_server(Facts::healthy(), all);
    for stale in [KubeadmEtcd::External(urls("192.0.2.1 192.0.2.9")), KubeadmEtcd::Unread] {
        facts.examined.kubeadm = Some(stale);
        facts.check(&["kubernetes-config?"]);
    }
    facts.examined.kubeadm = Some(KubeadmEtcd::External(urls(all)));
    facts.check(&[]);
}

#[test]
fn the_api_servers_certificate_is_watched() {
    let mut facts = with_api_server(Facts::healthy(), "a b c");
    for (days, finding) in [(59, "cert-expiring? a"), (-1, "cert-expired a")] {
        facts.host("a").kubernetes.api_servers[0].not_after = Some(NOW + days * DAY);
        assert!(facts.check(&[finding])[0].fix.contains("certs issue apiserver-etcd-client"));
    }
}
