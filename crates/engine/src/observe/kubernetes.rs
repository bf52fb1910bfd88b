//! Kubernetes on a host, and what kubeadm has stored of its etcd.

use prost::Message;
use provision_doctor::diagnosis::KubeadmEtcd;
use provision_inventory::HostPath;
use provision_plan::state::invocation;
use provision_plan::state::kubernetes::{
    ApiServer, KUBEADM_DATA_DIR, Kubernetes, is_in_kubeadms_data_dir,
};
use serde::Deserialize;

use crate::session::snapshots::reader;
use crate::session::{Facts, Node, Script};
use crate::{Failure, Session};

const KUBEADM_CONFIG: &[u8] = b"/registry/configmaps/kube-system/kubeadm-config";

pub(super) fn ask(script: &mut Script, peer_port: u16) {
    script.include(include_str!("kubernetes.sh"));
    script.call("see_kubernetes", &[&KUBEADM_DATA_DIR, &peer_port]);
}

pub(crate) async fn has_kubeadm(node: &Node) -> Result<bool, Failure> {
    let mut script = Script::unbound(&[]);
    ask(&mut script, 0);
    Ok(interpret(&node.read(script.call("true", &[])).await?).has_kubeadm)
}

pub(super) fn interpret(facts: &Facts) -> Kubernetes {
    let kubeadm = facts.one("kubeadm");
    let emptied = facts.all("volume").filter_map(|[dir, real, _, inode, _]| {
        let ([its_real, its_inode], dir) = (kubeadm?, dir.parse().ok()?);
        let is_inside = real.parse::<HostPath>().ok()?.starts_with(&its_real.parse().ok()?);
        let is_the_same = !inode.is_empty() && inode == its_inode;
        (is_inside || is_the_same || is_in_kubeadms_data_dir(&dir)).then_some(dir)
    });
    let servers = facts.all("api-server").map(|[manifest, flags]| {
        let values = |name: &'static str| {
            flags.lines().filter_map(move |line| line.strip_prefix(name)?.get(1..))
        };
        let file = |name| values(name).next_back()?.parse::<HostPath>().ok();
        let cert_file = file("--etcd-certfile");
        let pem = facts.all("api-client").find(|[path, _]| path.parse().ok() == cert_file);
        let chain = pem.and_then(|[_, pem]| provision_pki::inspect(pem).ok()).unwrap_or_default();
        let urls = values("--etcd-servers").flat_map(|list| list.split(','));
        ApiServer {
            manifest: manifest.parse().ok(),
            endpoints: urls.filter_map(invocation::url).collect(),
            ca_file: file("--etcd-cafile"),
            key_file: file("--etcd-keyfile"),
            not_after: chain.first().map(|leaf| leaf.not_after),
            cert_file,
        }
    });
    Kubernetes {
        has_kubeadm: kubeadm.is_some(),
        emptied_by_reset: emptied.collect(),
        etcd_manifests: facts.all("etcd-manifest").filter_map(|[path]| path.parse().ok()).collect(),
        api_servers: servers.collect(),
    }
}

/// `None` if the cluster holds no configuration of kubeadm's, or serves nobody.
pub(super) async fn read_kubeadm_config(session: &Session) -> Option<KubeadmEtcd> {
    let (_, client) = reader(session).ok()?;
    let (end, mut value) = ([KUBEADM_CONFIG, b"\0"].concat(), None);
    match client.scan(KUBEADM_CONFIG, &end, 0, |entry| value = Some(entry.value)).await {
        Ok(()) => Some(kubeadm_etcd(&value?).unwrap_or(KubeadmEtcd::Unread)),
        // Only a cluster that is known to be Kubernetes' has a configuration to miss.
        Err(_) => {
            let mut hosts = session.seen.seen();
            hosts.any(|(_, host)| host.kubernetes.has_kubeadm).then_some(KubeadmEtcd::Unread)
        }
    }
}

/// How Kubernetes stores an object, after four bytes of magic.
#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "2")]
    object: Option<ConfigMap>,
}

#[derive(Message)]
struct ConfigMap {
    #[prost(btree_map = "string, string", tag = "2")]
    data: std::collections::BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct ClusterConfiguration {
    #[serde(default)]
    etcd: Etcd,
}

#[derive(Deserialize, Default)]
struct Etcd {
    external: Option<External>,
}

#[derive(Deserialize)]
struct External {
    endpoints: Vec<String>,
}

fn kubeadm_etcd(stored: &[u8]) -> Option<KubeadmEtcd> {
    let object = Envelope::decode(stored.strip_prefix(b"k8s\0")?).ok()?.object?;
    let configuration: ClusterConfiguration =
        serde_saphyr::from_str(object.data.get("ClusterConfiguration")?).ok()?;
    Some(configuration.etcd.external.map_or(KubeadmEtcd::Local, |external| {
        KubeadmEtcd::External(
            external.endpoints.iter().filter_map(|url| invocation::url(url)).collect(),
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_servers_endpoints_are_read_from_a_manifest_or_a_command_line() {
        for command in [
            "- --etcd-servers=https://[::1]:2379,http://localhost:4001\n- --token-auth-file=hush",
            "[kube-apiserver, \"--etcd-servers=https://[::1]:2379,http://127.0.0.1:4001\"]",
            "kube-apiserver --etcd-servers https://[::1]:2379 --etcd-servers=http://127.0.0.1:4001 ",
        ] {
            let mut script = Script::unbound(&[include_str!("kubernetes.sh")]);
            script.call("see_api_server ''", &[&command]);
            let output =
                std::process::Command::new("sh").args(["-c", script.text()]).output().unwrap();
            assert!(!String::from_utf8_lossy(&output.stdout).contains("hush"));
            let servers = interpret(&Facts::parse(&output.stdout).unwrap()).api_servers;
            let urls = Vec::from_iter(servers[0].endpoints.iter().map(ToString::to_string));
            assert_eq!(urls, ["https://[::1]:2379", "http://127.0.0.1:4001"], "{command}");
        }
    }
}
