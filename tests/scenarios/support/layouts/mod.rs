//! Running clusters as other tools and people install them.

use anyhow::{Result, ensure};
use provision_lab::{Host, Lab, Release, System};

use super::{Run, fetched};

/// Where, in the lab's folder, a layout with TLS leaves `ca.pem`, `ca-key.pem`, `client.pem` and
/// `client-key.pem`.
pub(super) const OLD_PKI: &str = "old-pki";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// By hand under `/opt/kubernetes`: flags filled in from an environment file, one pair from
    /// cfssl for all, plain HTTP on loopback, and the CA's key on no host.
    A,
    /// By hand over a package, whose unit is shadowed: literal flags, data in `/opt/etcd`, one
    /// pair from cfssl for all beside the CA's key, and plain HTTP on loopback.
    B,
    /// The same without TLS.
    BPlain,
    /// KubeKey v3: `/etc/etcd.env` with the v2 API on, all keys on all hosts, and a backup timer.
    KubeKey,
    /// Kubespray's `host` deployment: much the same, with experimental settings and no timer.
    Kubespray,
    /// Debian's real packages, which hold 3.4, in plain HTTP.
    Debian,
    /// Kubespray's `docker` deployment: a unit whose script runs the container.
    Docker,
    /// A control plane that the real kubeadm has written and the real kubelet runs.
    Kubeadm,
}

const IMAGE: &str = include_str!("image.sh");

/// Starts Docker on a host that has it, with the image `lab.invalid/etcd`.
pub fn start_docker(host: &Host, release: &Release) -> Result<()> {
    host.copy_in(release.dir.join("etcd"), "/run/programs/etcd")?;
    host.sh(&[IMAGE, include_str!("docker.sh")].concat()).map(drop)
}

impl Layout {
    pub(super) fn has_tls(self) -> bool {
        !matches!(self, Self::BPlain | Self::Debian)
    }

    pub(super) fn system(self) -> System {
        match self {
            Self::Docker | Self::Kubeadm => System::Containers,
            _ => System::Debian12,
        }
    }

    fn scheme(self) -> &'static str {
        if self.has_tls() { "https" } else { "http" }
    }

    /// The name of the member on the lab's host with this index.
    pub(super) fn member_name(self, index: usize) -> String {
        match self {
            Self::A => format!("etcd{:02}", index + 1),
            Self::B | Self::BPlain | Self::Kubespray | Self::Docker => format!("etcd{}", index + 1),
            Self::Kubeadm => format!("cp{}", index + 1),
            Self::KubeKey => format!("etcd-host{index}"),
            Self::Debian => format!("host{index}"),
        }
    }

    /// Installs a cluster on these hosts, and returns once each member has joined it. A lab has
    /// room for one cluster with TLS.
    pub fn install(self, lab: &Lab, hosts: &[usize], release: &Release) -> Result<()> {
        self.make_certificates(lab, hosts)?;
        let peers = hosts.iter().map(|&index| {
            let (name, address) = (self.member_name(index), lab.host(index).address());
            format!("{name}={}://{address}:2380", self.scheme())
        });
        let cluster = &peers.collect::<Vec<_>>().join(",");
        // A start waits for the quorum, so the members have to start together.
        std::thread::scope(|scope| {
            let install = |&index| scope.spawn(move || self.member(lab, index, cluster, release));
            let members: Vec<_> = hosts.iter().map(install).collect();
            members.into_iter().try_for_each(|member| member.join().unwrap())
        })
    }

    fn make_certificates(self, lab: &Lab, hosts: &[usize]) -> Result<()> {
        let kubeadm =
            if self == Self::Kubeadm { fetched("kubernetes/bin/kubeadm") } else { "".into() };
        let (script, first_argument) = match self {
            Self::Kubeadm => (include_str!("kubeadm-ca.sh"), kubeadm.to_str().unwrap()),
            Self::A => (include_str!("cfssl.sh"), "server"),
            Self::B => (include_str!("cfssl.sh"), "etcd"),
            Self::KubeKey => (include_str!("per-host.sh"), "kubekey"),
            Self::Kubespray | Self::Docker => (include_str!("per-host.sh"), "kubespray"),
            Self::BPlain | Self::Debian => return Ok(()),
        };
        let folder = lab.dir().join(OLD_PKI);
        std::fs::create_dir(&folder)?;
        let hosts = hosts.iter().map(|&index| lab.host(index));
        let hosts = hosts.map(|host| format!("{}={}", host.name(), host.address()));
        let mut shell = lab.command("sh");
        Run::of(shell.current_dir(folder).args(["-c", script, "sh", first_argument]).args(hosts))
            .exits(0);
        Ok(())
    }

    fn member(self, lab: &Lab, index: usize, cluster: &str, release: &Release) -> Result<()> {
        let host = lab.host(index);
        self.copy_programs(host, release)?;
        if self.has_tls() {
            host.copy_in(lab.dir().join(OLD_PKI).join("hosts.tar"), "/run/hosts.tar")?;
        }
        let scripts: &[&str] = match self {
            Self::A => &[include_str!("a.sh")],
            Self::B | Self::BPlain => &[include_str!("b.sh")],
            Self::KubeKey => &[include_str!("env-file.sh"), include_str!("kubekey.sh")],
            Self::Kubespray => &[include_str!("env-file.sh"), include_str!("kubespray.sh")],
            Self::Debian => &[include_str!("debian.sh")],
            Self::Docker => &[include_str!("env-file.sh"), include_str!("wrapper.sh")],
            Self::Kubeadm => &[IMAGE, include_str!("kubeadm.sh")],
        };
        let (name, address, scheme) = (self.member_name(index), host.address(), self.scheme());
        host.sh(&format!(
            "umask 022; set -- {name} {address} {cluster} {scheme}\n{}",
            scripts.concat()
        ))?;
        if self == Self::Kubeadm {
            return Ok(());
        }
        host.sh("rm -f /run/hosts.tar; systemctl -q enable --now etcd || { journalctl -u etcd; false; }")?;
        if matches!(self, Self::KubeKey | Self::Kubespray) {
            // Both write the file once more when the cluster stands, and restart nothing.
            host.sh("sed -i 's/STATE=new/STATE=existing/' /etc/etcd.env")?;
        }
        Ok(())
    }

    fn copy_programs(self, host: &Host, release: &Release) -> Result<()> {
        let (folder, programs): (_, &[&str]) = match self {
            Self::A => ("/opt/kubernetes/bin", &["etcd", "etcdctl"]),
            Self::B | Self::BPlain => ("/usr/bin", &["etcd", "etcdctl"]),
            Self::KubeKey | Self::Kubespray => ("/usr/local/bin", &["etcd", "etcdctl", "etcdutl"]),
            Self::Docker => return start_docker(host, release),
            Self::Kubeadm => {
                for program in ["kubeadm", "kubelet", "kube-apiserver"] {
                    let from = fetched("kubernetes/bin").join(program);
                    host.copy_in(from, format!("/run/programs/{program}"))?;
                }
                ("/run/programs", &["etcd"])
            }
            Self::Debian => {
                ensure!(release.version.starts_with("3.4."), "Debian's packages hold etcd 3.4");
                let mut packages = Release::debian_packages()?.into_iter().enumerate();
                return packages.try_for_each(|(index, package)| {
                    host.copy_in(package, format!("/run/debs/{index}.deb"))
                });
            }
        };
        // There is no etcdutl before 3.5.
        let mut programs = programs.iter().filter(|program| release.dir.join(program).exists());
        programs.try_for_each(|program| {
            host.copy_in(release.dir.join(program), format!("{folder}/{program}"))
        })
    }
}
