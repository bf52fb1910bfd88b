//! Kubernetes beside the members: where kubeadm would delete their data, and what it has yet to be told.

use provision_plan::state::kubernetes::{
    Consumer, SAFE_DATA_DIR, api_server_edit, client_urls, consumers, kubeadm_config_edit,
    members_at,
};
use provision_plan::state::{Code, layout};

use super::certificates::{CLIENT_NOTICE, expiry};
use super::{Found, KubeadmEtcd, RuleContext};
use crate::Severity;

/// Data that is there already has to be served until it has moved, and no more is put there.
pub(super) fn check_data_dirs(context: &RuleContext) -> Vec<Found> {
    let found = context.hosts().filter_map(|host| {
        let (id, observed) = (host.id, host.observed);
        let dir = layout::data_dirs(host.member)
            .find(|dir| observed.kubernetes.emptied_by_reset.contains(dir))?;
        let message = format!(
            "{id} has kubeadm, and `kubeadm reset` empties {dir} even when etcd is external"
        );
        let line = match *dir == host.member.data_dir {
            true => format!("data_dir: {SAFE_DATA_DIR}"),
            false => "wal_dir: /var/lib/etcd-wal".to_owned(),
        };
        let is_ours = observed.current.is_some()
            || (observed.existing_etcd.is_none() && observed.holds_data_of(context.cluster_id()));
        let is_in_use = is_ours && observed.storage().is_some_and(|has| has.dirs().contains(dir));
        let (severity, next) = match is_in_use {
            true => (Severity::Warning, "; `apply` then moves the data"),
            false => (Severity::Error, ""),
        };
        let fix = format!("set this under `etcd`, or for the member{next}:\n  {line}");
        Some(Found::new(Code::KubeadmDataDir, severity, Some(id), message, fix))
    });
    found.collect()
}

/// Its pod fails for as long as the member runs, so nothing else shows it.
pub(super) fn check_manifests(context: &RuleContext) -> Vec<Found> {
    let found = context.hosts().filter(|host| host.observed.had_wal).filter_map(|host| {
        let manifest = host.observed.kubernetes.etcd_manifests.first()?;
        let message = format!(
            "{manifest} on {} has the kubelet start another etcd, which takes our ports as soon as \
             the member stops",
            host.id
        );
        let fix = "move it out of that folder, and see that kubeadm-config says `etcd.external`";
        Some(Found::error(Code::PortInUse, host.id, message, fix))
    });
    found.collect()
}

pub(super) fn check_settings(context: &RuleContext) -> Vec<Found> {
    let all = consumers(context.cluster, context.seen);
    let mut found: Vec<_> = all.iter().filter_map(|it| client_certificate(context, it)).collect();
    found.dedup_by(|one, other| one.finding == other.finding);
    // As long as kubeadm runs the members, its settings are right.
    if context.record().is_some() {
        let hosts = all.chunk_by(|one, other| one.id == other.id);
        found.extend(hosts.filter_map(|of_one_host| endpoints(context, of_one_host)));
        found.extend(kubeadm_config(context, &all));
    }
    found
}

fn endpoints(context: &RuleContext, servers: &[Consumer]) -> Option<Found> {
    let cluster = context.cluster;
    let reached = servers.iter().map(|server| server.members_reached(cluster)).min()?;
    let (id, all) = (servers.first()?.id, cluster.members.len());
    let message = format!("the API server on {id} knows {reached} of the {all} members");
    let fix = api_server_edit(servers, &client_urls(cluster)).filter(|_| reached < all)?;
    Some(Found::warning(Code::KubernetesConfig, id, message, fix))
}

fn kubeadm_config(context: &RuleContext, consumers: &[Consumer]) -> Option<Found> {
    let cluster = context.cluster;
    let (severity, message) = match context.examined.kubeadm.as_ref()? {
        KubeadmEtcd::Local => (
            Severity::Warning,
            "kubeadm-config still says that kubeadm runs etcd, so `kubeadm upgrade` and `join` \
             would start static pods, and `kubeadm reset` would remove a member",
        ),
        KubeadmEtcd::Unread => (
            Severity::Note,
            "kubeadm-config cannot be read from etcd, so it is not known whether it names the members",
        ),
        KubeadmEtcd::External(endpoints) => match members_at(cluster, None, endpoints) {
            all if all == cluster.members.len() => return None,
            0 if endpoints.len() == 1 => (
                Severity::Note,
                "kubeadm-config names one endpoint and no member, which is right only for a load balancer",
            ),
            _ => (
                Severity::Warning,
                "kubeadm-config does not name every member, and `kubeadm upgrade` gives its \
                 endpoints to the API servers",
            ),
        },
    };
    let fix = kubeadm_config_edit(cluster, consumers);
    Some(Found::new(Code::KubernetesConfig, severity, None, message, fix))
}

fn client_certificate(
    context: &RuleContext,
    Consumer { id, server, .. }: &Consumer,
) -> Option<Found> {
    let (cert, key) = server.cert_file.as_ref().zip(server.key_file.as_ref())?;
    let fix = match context.record() {
        Some(_) => format!(
            "kubeadm does not renew it for an external etcd. Run `certs issue apiserver-etcd-client`, \
             and copy the new pair over {cert} and {key}"
        ),
        None => "renew it with the tool that built the cluster".to_owned(),
    };
    let what = format!("the API server's certificate {cert} on {id}");
    expiry(context, Some(id), &what, (server.not_after?, 2 * CLIENT_NOTICE), &fix)
}
