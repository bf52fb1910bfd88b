//! The certificate of `export helm`, on hosts that bear the pods' names.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::exported;
use crate::support::*;

const SERVICE: &str = "kv-etcd.shop.svc.cluster.local";

#[test]
fn pods_form_a_cluster_with_the_one_certificate() -> Result<()> {
    let (world, release) = (World::new(3, 3)?, Release::v3_5()?);
    std::fs::remove_file(world.path("cluster.yaml"))?;
    let secret = exported(&world, "helm --release kv -n shop --only secrets")[0].take();

    let pod = |index| format!("kv-etcd-{index}.kv-etcd-headless.shop.svc.cluster.local");
    let names = (0..3).map(|index| (world.host(index).address(), pod(index)));
    let service = format!("{SERVICE} kv-etcd.shop kv-etcd kv-etcd.elsewhere");
    let names = names.chain([(world.host(1).address(), service)]);
    let names: String = names.map(|(address, name)| format!("{address} {name}\n")).collect();
    let peers: Vec<_> =
        (0..3).map(|index| format!("kv-etcd-{index}=https://{}:2380", pod(index))).collect();

    for (index, host) in world.lab.hosts().iter().enumerate() {
        host.write("/etc/hosts", &names)?;
        for (file, data) in secret["data"].as_object().unwrap() {
            host.write(format!("/opt/{file}"), BASE64_STANDARD.decode(data.as_str().unwrap())?)?;
        }
        for tool in ["etcd", "etcdctl"] {
            host.copy_in(release.dir.join(tool), format!("/opt/{tool}"))?;
        }
        let tls = ["", "peer-"].map(|side| {
            format!(
                "--{side}cert-file=/opt/cert.pem --{side}key-file=/opt/key.pem \
                 --{side}trusted-ca-file=/opt/ca.crt --{side}client-cert-auth"
            )
        });
        let (pod, peers, tls) = (pod(index), peers.join(","), tls.join(" "));
        host.sh(&format!(
            "systemd-run /opt/etcd --name=kv-etcd-{index} --data-dir=/opt/data {tls} \
             --listen-client-urls=https://0.0.0.0:2379 --listen-peer-urls=https://0.0.0.0:2380 \
             --advertise-client-urls=https://{pod}:2379,https://{SERVICE}:2379 \
             --initial-advertise-peer-urls=https://{pod}:2380 --initial-cluster={peers}"
        ))?;
    }

    let etcdctl = |arguments: &str| {
        let tls = "--cacert=/opt/ca.crt --cert=/opt/cert.pem --key=/opt/key.pem";
        let output = world.host(0).try_sh(&format!("/opt/etcdctl {tls} {arguments}")).unwrap();
        Run::from_output(arguments.into(), &output)
    };
    wait_until("every pod and the Service are healthy", DEADLINE, || {
        let health = etcdctl("--endpoints=https://127.0.0.1:2379 endpoint health --cluster");
        let all = (0..3).all(|index| format!("{health}").contains(&pod(index)));
        Ok((health.code == Some(0) && all).then_some(()))
    })?;
    etcdctl("--endpoints=https://kv-etcd:2379 put a b").exits(0);
    etcdctl("--endpoints=https://kv-etcd.shop:2379 get a").exits(0).says("a\nb");
    etcdctl("--endpoints=https://kv-etcd.elsewhere:2379 --command-timeout=1s get a").exits(1);
    Ok(())
}
