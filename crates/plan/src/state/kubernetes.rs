//! What a host has of Kubernetes, and the edits that tell Kubernetes where etcd is.

use std::net::Ipv4Addr;

use itertools::Itertools;
use provision_inventory::{Address, Cluster, HostPath, Url};

use super::invocation::is_loopback;
use super::{Host, HostId, Observation, list};

/// `kubeadm reset` empties it, also when kubeadm knows etcd to be external.
pub const KUBEADM_DATA_DIR: &str = "/var/lib/etcd";
/// What we propose in its place.
pub const SAFE_DATA_DIR: &str = "/var/lib/etcd-data";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Kubernetes {
    pub has_kubeadm: bool,
    /// The member's data and WAL directories that `kubeadm reset` would empty, under any name.
    pub emptied_by_reset: Vec<HostPath>,
    /// The static pods that listen on the cluster's peer port.
    pub etcd_manifests: Vec<HostPath>,
    /// As the manifest has it, and then as each process was started.
    pub api_servers: Vec<ApiServer>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ApiServer {
    /// `None` for a process.
    pub manifest: Option<HostPath>,
    pub endpoints: Vec<Url>,
    pub ca_file: Option<HostPath>,
    pub cert_file: Option<HostPath>,
    pub key_file: Option<HostPath>,
    /// When the certificate in `cert_file` expires.
    pub not_after: Option<i64>,
}

/// An API server that keeps its data in this cluster.
#[derive(Debug, Clone, Copy)]
pub struct Consumer<'a> {
    pub id: &'a HostId,
    pub host: &'a Host,
    pub server: &'a ApiServer,
}

pub fn is_in_kubeadms_data_dir(dir: &HostPath) -> bool {
    KUBEADM_DATA_DIR.parse().is_ok_and(|kubeadms| dir.starts_with(&kubeadms))
}

/// Whether a client on the host `from` gets to the host `to`, which is at `address`, by this URL.
fn leads_to(url: &Url, from: Option<&HostId>, (to, address): (&HostId, &Address)) -> bool {
    match is_loopback(url) {
        true => from == Some(to),
        false => url.host == *address || url.host.to_string() == to.0,
    }
}

/// How many of the inventory's members a client on the host `from` can call at these endpoints.
pub fn members_at(cluster: &Cluster, from: Option<&HostId>, endpoints: &[Url]) -> usize {
    let reached = cluster.members.iter().filter(|member| {
        let id = HostId::from(&member.name);
        // On an IPv6 cluster kubeadm uses ::1, and of the loopback addresses we serve only this one.
        let is_served =
            |url: &Url| !is_loopback(url) || url.host == Address::Ip(Ipv4Addr::LOCALHOST.into());
        let mut urls =
            endpoints.iter().filter(|url| url.port == cluster.etcd.client_port && is_served(url));
        urls.any(|url| leads_to(url, from, (&id, &member.address)))
    });
    reached.count()
}

/// The API servers that name a member, present or former, on the hosts that were seen.
pub fn consumers<'a>(cluster: &Cluster, seen: &'a Observation) -> Vec<Consumer<'a>> {
    let listed = cluster.members.iter().map(|member| (HostId::from(&member.name), &member.address));
    let former = seen.former.iter().map(|(id, former)| (id.clone(), former.listed.address()));
    let places: Vec<_> = listed.chain(former).collect();
    let names_a_member = |from: &HostId, url: &Url| {
        places.iter().any(|(id, address)| {
            let flags = seen.host(id).and_then(Host::flags);
            let own = flags.map(|flags| flags.urls("advertise-client-urls")).unwrap_or_default();
            let port = own.first().map_or(cluster.etcd.client_port, |own| own.port);
            let was_its = own.iter().any(|own| own.host == url.host);
            url.port == port && (was_its || leads_to(url, Some(from), (id, address)))
        })
    };
    let all = seen.seen().flat_map(|(id, host)| {
        host.kubernetes.api_servers.iter().map(move |server| Consumer { id, host, server })
    });
    all.filter(|Consumer { id, server, .. }| {
        server.endpoints.iter().any(|url| names_a_member(id, url))
    })
    .collect()
}

pub fn client_urls(cluster: &Cluster) -> Vec<Url> {
    cluster.members.iter().map(|member| cluster.client_url(member)).collect()
}

impl Consumer<'_> {
    pub fn members_reached(&self, cluster: &Cluster) -> usize {
        members_at(cluster, Some(self.id), &self.server.endpoints)
    }
}

/// How to point these API servers at `endpoints`. A line that starts with two spaces is to be copied.
pub fn api_server_edit(consumers: &[Consumer], endpoints: &[Url]) -> Option<String> {
    let hosts = list(consumers.iter().map(|consumer| consumer.id).dedup())?;
    let mut servers = consumers.iter().flat_map(|consumer| &consumer.host.kubernetes.api_servers);
    let (place, caution) = match servers.find_map(|server| server.manifest.as_ref()) {
        Some(manifest) => (manifest.to_string(), ", and leave no copy in that folder"),
        None => ("the unit of kube-apiserver".to_owned(), ", and restart it"),
    };
    let pace = match consumers.iter().map(|consumer| consumer.id).all_equal() {
        true => "",
        false => "\nlet each API server become ready before you edit the next",
    };
    let endpoints = endpoints.iter().join(",");
    Some(format!("on {hosts}, set this in {place}{caution}:\n  --etcd-servers={endpoints}{pace}"))
}

/// How to have kubeadm leave etcd alone, and write these endpoints into the manifests that it makes.
pub fn kubeadm_config_edit(cluster: &Cluster, consumers: &[Consumer]) -> String {
    let mut lines = vec![
        "run `kubectl -n kube-system edit configmap kubeadm-config`, and put this in place of the \
         key `etcd` of ClusterConfiguration:\n  etcd:\n    external:\n      endpoints:"
            .to_owned(),
    ];
    lines.extend(client_urls(cluster).iter().map(|url| format!("      - {url}")));
    let server = consumers.first().map(|consumer| consumer.server.clone()).unwrap_or_default();
    let files = [
        ("caFile", server.ca_file, "etcd/ca.crt"),
        ("certFile", server.cert_file, "apiserver-etcd-client.crt"),
        ("keyFile", server.key_file, "apiserver-etcd-client.key"),
    ];
    for (key, file, usual) in files.into_iter().filter(|_| cluster.tls.enabled) {
        let file = file.map_or(format!("/etc/kubernetes/pki/{usual}"), |file| file.to_string());
        lines.push(format!("      {key}: {file}"));
    }
    lines.join("\n")
}
