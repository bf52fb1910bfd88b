//! Running etcds that were installed without us. Each serves plain HTTP on loopback.

use provision_lab::Host;

use crate::support::*;

fn initial_cluster(hosts: &[&Host], scheme: &str) -> String {
    let peers =
        hosts.iter().map(|it| format!("etcd-{}={scheme}://{}:2380", it.name(), it.address()));
    peers.collect::<Vec<_>>().join(",")
}

fn copy_programs(host: &Host, folder: &str) -> Result<()> {
    let release = Release::v3_4()?.dir;
    ["etcd", "etcdctl"]
        .iter()
        .try_for_each(|it| host.copy_in(release.join(it), format!("{folder}/{it}")))
}

/// Starts the unit on every host, and waits until they serve.
fn start(hosts: &[&Host], etcdctl: &str) -> Result<()> {
    for host in hosts {
        host.sh("systemctl -q enable etcd && systemctl --no-block start etcd")?;
    }
    hosts.iter().try_for_each(|host| put(host, etcdctl, 2379))
}

/// Writes the key `written-on` with the value `precious-HOST`, as soon as etcd takes it.
pub fn put(host: &Host, etcdctl: &str, port: u16) -> Result<()> {
    let put = format!(
        "{etcdctl} --endpoints=http://127.0.0.1:{port} --command-timeout=300ms put written-on precious-{}",
        host.name()
    );
    wait_until("the foreign etcd serves", DEADLINE, || {
        Ok(host.try_sh(&put)?.status.success().then_some(()))
    })
}

/// Layout A: everything under `/opt/kubernetes`, with flags filled in from an environment file.
/// `tls` is a folder with `ca.pem`, and `server.pem` and `server-key.pem` for all the hosts.
pub fn a(hosts: &[&Host], tls: &std::path::Path) -> Result<()> {
    let cluster = initial_cluster(hosts, "https");
    for host in hosts {
        copy_programs(host, "/opt/kubernetes/bin")?;
        for file in ["ca.pem", "server.pem", "server-key.pem"] {
            host.copy_in(tls.join(file), format!("/opt/kubernetes/ssl/{file}"))?;
        }
        let (name, address) = (host.name(), host.address());
        host.write(
            "/opt/kubernetes/cfg/etcd",
            format!(
                "NAME=\"etcd-{name}\"\nETCD_DATA_DIR=\"/var/lib/etcd/default.etcd\"\n\
                 PEER_URL=\"https://{address}:2380\"\nCLIENT_URL=\"https://{address}:2379\"\n\
                 CLUSTER=\"{cluster}\"\n"
            ),
        )?;
        host.write(
            "/usr/lib/systemd/system/etcd.service",
            "[Service]\nType=notify\nEnvironmentFile=-/opt/kubernetes/cfg/etcd\n\
             ExecStart=/opt/kubernetes/bin/etcd --name=${NAME} --listen-peer-urls=${PEER_URL} \\\n\
             --listen-client-urls=${CLIENT_URL},http://127.0.0.1:2379 \\\n\
             --advertise-client-urls=${CLIENT_URL} --initial-advertise-peer-urls=${PEER_URL} \\\n\
             --initial-cluster=${CLUSTER} --initial-cluster-token=${CLUSTER} \\\n\
             --cert-file=/opt/kubernetes/ssl/server.pem --key-file=/opt/kubernetes/ssl/server-key.pem \\\n\
             --peer-cert-file=/opt/kubernetes/ssl/server.pem \\\n\
             --peer-key-file=/opt/kubernetes/ssl/server-key.pem \\\n\
             --peer-trusted-ca-file=/opt/kubernetes/ssl/ca.pem\n\
             Restart=on-failure\n[Install]\nWantedBy=multi-user.target\n",
        )?;
    }
    start(hosts, "/opt/kubernetes/bin/etcdctl")
}

/// Layout B: `/usr/bin/etcd` under a unit with literal flags, and the data in `/opt/etcd`.
pub fn b(hosts: &[&Host]) -> Result<()> {
    let cluster = initial_cluster(hosts, "http");
    for host in hosts {
        copy_programs(host, "/usr/bin")?;
        host.sh("mkdir -p /var/lib/etcd")?;
        let (name, address) = (host.name(), host.address());
        host.write(
            "/etc/systemd/system/etcd.service",
            format!(
                "[Service]\nType=notify\nUser=root\nWorkingDirectory=/var/lib/etcd/\n\
                 ExecStart=/usr/bin/etcd --name etcd-{name} --data-dir /opt/etcd/ \\\n\
                 --listen-peer-urls http://{address}:2380 \\\n\
                 --initial-advertise-peer-urls http://{address}:2380 \\\n\
                 --listen-client-urls http://{address}:2379,http://127.0.0.1:2379 \\\n\
                 --advertise-client-urls http://{address}:2379 \\\n\
                 --initial-cluster {cluster} --initial-cluster-token k8s-etcd-cluster\n\
                 Restart=on-failure\n[Install]\nWantedBy=multi-user.target\n"
            ),
        )?;
    }
    start(hosts, "/usr/bin/etcdctl")
}

/// Debian's package, which starts an etcd as it is installed.
pub fn debian(host: &Host) -> Result<()> {
    for (index, package) in Release::debian_packages()?.iter().enumerate() {
        host.copy_in(package, format!("/run/debs/{index}.deb"))?;
    }
    host.sh("dpkg -i /run/debs/*.deb && rm -r /run/debs")?;
    start(&[host], "/usr/bin/etcdctl")
}
