//! What Kubespray makes of an inventory.

use std::net::IpAddr;

use provision_inventory::{Address, Error};

use super::groups::Inventory;
use super::{Host, login};
use crate::node::{NamedNode, Shape};
use crate::notes::{Notes, Switch, default};
use crate::settings::{self, Settings, Tunable};
use crate::{Draft, Member, Ports, Ssh, Tls, Value, refusal};

const TUNABLES: &[Tunable] = &[
    ("etcd_heartbeat_interval", "heartbeat-interval", Some("250")),
    ("etcd_election_timeout", "election-timeout", Some("5000")),
    ("etcd_snapshot_count", "snapshot-count", None),
    ("etcd_compaction_retention", "auto-compaction-retention", Some("8")),
    ("etcd_quota_backend_bytes", "quota-backend-bytes", None),
    ("etcd_max_request_bytes", "max-request-bytes", None),
    ("etcd_metrics", "metrics", None),
    ("etcd_max_snapshots", "max-snapshots", None),
    ("etcd_max_wals", "max-wals", None),
    ("etcd_log_level", "log-level", None),
    ("etcd_experimental_initial_corrupt_check", "experimental-initial-corrupt-check", None),
    ("etcd_experimental_watch_progress_notify_interval", "watch-progress-notify-interval", None),
];

/// Its groups of Kubernetes' nodes, with the names that older releases had.
const NODES: [&str; 5] =
    ["kube_control_plane", "kube_node", "calico_rr", "kube-master", "kube-node"];

/// Looks for what other playbooks for Kubernetes do not have, or not together.
pub(super) fn recognises(inventory: &Inventory, members: &[Host]) -> bool {
    let (has, sets) =
        (|group| inventory.has_either_spelling(group), |key| Host::any_sets(members, key));
    let own =
        ["etcd_member_name", "etcd_deployment_type", "etcd_kubeadm_enabled", "kube_network_plugin"];
    own.into_iter().any(sets)
        || has("calico_rr")
        || (has("kube_node")
            && (has("kube_control_plane") || (has("kube_master") && has("k8s_cluster"))))
        || (sets("ip") && (has("kube_control_plane") || has("k8s_cluster") || sets("kube_version")))
}

/// It was raised in 2.28, which also forbade the `v` in `kube_version`.
fn snapshot_count(inventory: &Inventory, host: &mut Host) -> Option<&'static str> {
    let version = host.vars.take("kube_version");
    match version.as_ref().and_then(|entry| entry.node.text()?.chars().next()) {
        Some('v') => Some("10000"),
        Some('0'..='9') => Some("100000"),
        _ => inventory.has_group("kube-master").then_some("10000"),
    }
}

/// Kubespray puts every Kubernetes node in `k8s_cluster`, whose variables then apply to it.
pub(super) fn add_implied_group(inventory: &mut Inventory) {
    for group in NODES {
        let hosts = inventory.hosts_of(group);
        inventory.group("k8s_cluster").hosts.extend(hosts);
    }
}

pub(super) fn read(
    inventory: &Inventory,
    hosts: Vec<Host>,
    bastion: Option<Host>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let jump = bastion.map_or(Value::Unset, |mut vars| login::read(&mut vars, notes).destination());
    let (mut members, mut versions, mut metrics) = (Vec::new(), Vec::new(), Vec::new());
    let (mut sans, nodes) = (Vec::new(), inventory.hosts_of("k8s_cluster"));
    for (position, mut host) in (1..).zip(hosts) {
        let mut ssh = login::read(&mut host, notes);
        check_deployment(&mut host, &ssh, notes)?;
        ssh.jump = ssh.jump.or(jump.clone());
        let (address, listen) = addresses(&mut host, notes);
        let mut name = notes.read(host.vars.take("etcd_member_name"));
        if name.is_unset() {
            notes.predicted(
                "a member without `etcd_member_name` is named by its position in the group `etcd`, \
                 which holds only if the order has not changed since it joined",
            );
            name = notes.member_name(&format!("etcd{position}"), &host.name);
        }
        let mut settings = read_settings(&mut host, notes);
        match snapshot_count(inventory, &mut host) {
            _ if settings.contains_key("snapshot-count") => {}
            Some(count) => drop(settings.insert("snapshot-count".into(), default(count))),
            None => notes.left_out(
                "snapshot-count, which is 10000 up to Kubespray 2.27 and 100000 since; without \
                 `kube_version`, nothing dates the files",
            ),
        }
        let data_dir = notes.folder(host.vars.take("etcd_data_dir"));
        members.push(Member {
            name,
            address,
            listen,
            ssh,
            data_dir: notes.data_dir(data_dir, nodes.contains(&host.name)),
            wal_dir: Value::Unset,
            settings,
        });
        versions.push(notes.read(host.vars.take("etcd_version")));
        metrics.push(notes.read(host.vars.take("etcd_metrics_port")));
        sans.extend(alternative_names(&mut host, notes));
        host.finish(notes);
    }
    sans.sort();
    sans.dedup();
    notes.ask("set `tls.ca` to copies of ca.pem and ca-key.pem, which are in /etc/ssl/etcd/ssl on the members");
    notes.left_out(
        "the ETCD_EXPERIMENTAL_ settings that some releases of Kubespray add; see /etc/etcd.env",
    );
    Ok(Draft {
        version: notes.agreed("their version", versions),
        ports: Ports { metrics: notes.agreed("their metrics port", metrics), ..Ports::default() },
        tls: Tls { sans, ..Tls::default() },
        members,
        ..Draft::default()
    })
}

fn check_deployment(host: &mut Host, ssh: &Ssh, notes: &mut Notes) -> Result<(), Error> {
    if let Some(entry) = host.vars.take("etcd_kubeadm_enabled") {
        let at = entry.node.at.clone();
        if let Value::Known(Switch(true)) = notes.read(Some(entry)) {
            return Err(refusal::static_pods(&at, Some(ssh)));
        }
    }
    match host.vars.take("etcd_deployment_type") {
        Some(NamedNode { node, .. }) if node.text() == Some("kubeadm") => {
            Err(refusal::static_pods(&node.at, Some(ssh)))
        }
        _ => Ok(()),
    }
}

/// The address that a member advertises, and the one it listens on if that is another.
fn addresses(Host { name, vars }: &mut Host, notes: &mut Notes) -> (Value<Address>, Value<IpAddr>) {
    let has_v4 = !matches!(notes.read(vars.take("ipv4_stack")), Value::Known(Switch(false)));
    let (ip, access_ip) = if has_v4 { ("ip", "access_ip") } else { ("ip6", "access_ip6") };
    let ip = notes.read::<IpAddr>(vars.take(ip));
    let advertised = notes.read(vars.take_any(&[access_ip, "etcd_access_address"]));
    let address = advertised.or(ip.map(Address::Ip));
    let listen = notes.read(vars.take("etcd_address")).or(ip);
    if address.is_unset() {
        notes.ask(format!(
            "fill in the address of {name}: without `ip`, Kubespray takes the one on the host's \
             default route, which need not be `ansible_host`"
        ));
    } else if listen.is_unset() {
        notes.left_out(format!("where {name} listens: without `ip`, only the host can tell"));
    }
    let is_same = listen.map(Address::Ip) == address;
    (address, if is_same { Value::Unset } else { listen })
}

fn read_settings(host: &mut Host, notes: &mut Notes) -> Settings {
    let mut found = settings::tunables(&mut host.vars, TUNABLES, notes);
    let Some(NamedNode { name, node }) = host.vars.take("etcd_extra_vars") else { return found };
    let Shape::Map(variables) = &node.shape else {
        notes.ask(format!(
            "{}: `{name}` is not a YAML mapping, so copy it to `etcd.settings`",
            node.at
        ));
        return found;
    };
    for (variable, node) in variables.iter().filter(|(_, node)| !node.is_blank()) {
        let entry = NamedNode { name: name.clone(), node: node.clone() };
        settings::set_variable(&mut found, variable, entry, notes);
    }
    found
}

fn alternative_names(host: &mut Host, notes: &mut Notes) -> Vec<Address> {
    let mut names = Vec::new();
    for key in ["etcd_cert_alt_names", "etcd_cert_alt_ips"] {
        let Some(NamedNode { node, .. }) = host.vars.take(key) else { continue };
        for item in node.items(key).unwrap_or_else(|_| [node.clone()].into()).iter() {
            match item.text().and_then(|text| text.parse().ok()) {
                Some(name) => names.push(name),
                None => notes.left_out(format!(
                    "{}: this entry of `{key}` is not a plain name or address; see `tls.sans`",
                    item.at
                )),
            }
        }
    }
    names
}
