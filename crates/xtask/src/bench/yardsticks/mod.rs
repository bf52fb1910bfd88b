//! What the product is compared with. Certificates and configuration are made before the clock starts.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use provision_lab::{install_packages, wait_until};

use super::bed::{Bed, PKI, Timed, time};

/// The folder that `kit.sh` fills.
const KIT: &str = "kit";

/// `ssh host sudo true` on all hosts at once.
pub fn login(bed: &Bed) -> Result<Timed> {
    configure_ssh(bed)?;
    time(&mut on_all_hosts(bed, include_str!("login.sh")), 0)
}

/// `tar | ssh` to all hosts at once, until every member serves.
pub fn script(bed: &Bed) -> Result<Timed> {
    make_kit(bed)?;
    install(bed)
}

/// The same with a tarball that is compressed beforehand, as a release is.
pub fn script_with_gzip(bed: &Bed) -> Result<Timed> {
    make_kit(bed)?;
    time(&mut on_all_hosts(bed, r#"tar -czf kit.tar.gz -C "$RELEASE" . -C "$PWD/kit" ."#), 0)?;
    install(bed)
}

fn install(bed: &Bed) -> Result<Timed> {
    let timed = time(&mut on_all_hosts(bed, include_str!("install.sh")), 0)?;
    bed.require_health(KIT, bed.lab.hosts())?;
    Ok(timed)
}

/// `snapshot.db` to all hosts of a running cluster at once, until every member serves it.
pub fn restore(bed: &Bed) -> Result<Timed> {
    configure_ssh(bed)?;
    let began = Instant::now();
    let timed = time(&mut on_all_hosts(bed, include_str!("restore.sh")), 0)?;
    wait_until("the members to serve", Duration::from_secs(300), || {
        Ok(bed.require_health(PKI, bed.lab.hosts()).ok())
    })?;
    Ok(Timed { seconds: began.elapsed().as_secs_f64(), ..timed })
}

pub fn playbook(bed: &Bed) -> Result<Timed> {
    install_packages(&["ansible-core"])?;
    make_kit(bed)?;
    bed.write("playbook.yaml", include_str!("playbook.yaml"))?;
    bed.write("ansible.cfg", include_str!("ansible.cfg"))?;
    let mut hosts = String::new();
    for host in bed.lab.hosts() {
        host.add_python()?;
        hosts += &format!("{},", host.address());
    }
    let mut ansible = bed.lab.command("/usr/bin/ansible-playbook");
    ansible.env("RELEASE", &bed.bench.release.dir).env("FOUNDERS", founders(bed));
    let timed = time(ansible.args(["--inventory", &hosts, "playbook.yaml"]), 0)?;
    bed.require_health(KIT, bed.lab.hosts())?;
    Ok(timed)
}

fn configure_ssh(bed: &Bed) -> Result<()> {
    let (key, known_hosts) = (bed.lab.key(), bed.lab.known_hosts());
    let fastest = "KexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n";
    let login = format!("User ops\nIdentityFile {key:?}\nUserKnownHostsFile {known_hosts:?}\n");
    bed.write("ssh_config", login + fastest)
}

fn make_kit(bed: &Bed) -> Result<()> {
    configure_ssh(bed)?;
    time(&mut on_all_hosts(bed, include_str!("kit.sh")), 0)?;
    bed.write(&format!("{KIT}/etcd.service"), include_str!("etcd.service"))
}

fn founders(bed: &Bed) -> String {
    let hosts = bed.lab.hosts().iter();
    hosts.map(|host| format!("{0}=https://{0}:2380", host.address())).collect::<Vec<_>>().join(",")
}

fn on_all_hosts(bed: &Bed, script: &str) -> Command {
    let mut shell = bed.lab.command("sh");
    shell.env("RELEASE", &bed.bench.release.dir).env("FOUNDERS", founders(bed));
    shell.args(["-c", script, "sh"]);
    shell.args(bed.lab.hosts().iter().map(|host| host.address().to_string()));
    shell
}
