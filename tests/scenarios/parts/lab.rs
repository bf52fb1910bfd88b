//! The lab does what the scenarios rely on.

use std::io::{BufRead, BufReader, Read};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use provision_lab::{Kind, Lab, Release, wait_until};

const DEADLINE: Duration = Duration::from_secs(60);

fn ssh(lab: &Lab, user: &str, address: Ipv4Addr, command: &str) -> Result<String> {
    let output = lab
        .command("ssh")
        .args(["-F", "/dev/null", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes", "-o"])
        .arg(format!("UserKnownHostsFile={}", lab.known_hosts().display()))
        .arg("-i")
        .arg(lab.key())
        .args([&format!("{user}@{address}"), command])
        .output()?;
    ensure!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

fn reaches_sshd(lab: &Lab, address: Ipv4Addr) -> Result<bool> {
    lab.in_hub(|| TcpStream::connect_timeout(&(address, 22).into(), Duration::from_secs(1)).is_ok())
}

#[test]
fn hosts_boot_cleanly_and_accept_root_and_ops() -> Result<()> {
    let lab = Lab::boot(2)?;
    let [first, second] = [lab.host(0), lab.host(1)];
    assert_eq!(ssh(&lab, "ops", second.address(), "id -un; sudo -n id -un")?, "ops\nroot\n");
    assert_eq!(ssh(&lab, "root", first.address(), "id -un; uname -n")?, "root\nhost0\n");
    assert_ne!(first.host_key()?, second.host_key()?);
    assert_ne!(first.read("/etc/machine-id")?, second.read("/etc/machine-id")?);
    assert_eq!(first.sh("systemctl is-system-running --wait")?, "running\n");
    assert_eq!(first.sh("for p in python3 curl openssl; do command -v $p || true; done")?, "");
    assert!(first.sh("false; true").is_err());
    assert_eq!(second.files()?, [].into());

    // Stopping a unit kills its whole control group, which would hit a namesake that shared it.
    for host in lab.hosts() {
        host.sh("systemd-run --unit=twin sleep infinity")?;
    }
    first.sh("systemctl stop twin")?;
    assert_eq!(second.sh("systemctl is-active twin")?, "active\n");
    Ok(())
}

#[test]
fn a_power_cycle_keeps_the_disk_and_a_reinstall_does_not() -> Result<()> {
    let lab = Lab::boot(1)?;
    let host = lab.host(0);
    let moved = Ipv4Addr::new(198, 18, 1, 1);
    host.add_address(moved)?;
    host.remove_address(host.address())?;
    host.write("/srv/a b/kept", "on disk")?;
    host.write("/run/lost", "in memory")?;
    host.mount_tmpfs("/mnt/small", 4096)?;
    assert!(host.write("/mnt/small/big", [0; 8192]).is_err());

    host.power_off()?;
    assert!(!reaches_sshd(&lab, moved)?);
    assert!(host.sh("true").is_err());
    host.write("/srv/late", "while off")?;
    host.power_on()?;
    assert_eq!(ssh(&lab, "ops", moved, "cat /srv/a*/kept /srv/late")?, "on diskwhile off");
    assert!(!host.exists("/run/lost")?);
    assert!(!reaches_sshd(&lab, host.address())?);
    let changed: Vec<_> = host.files()?.into_keys().collect();
    assert_eq!(
        changed,
        ["/mnt/small", "/srv/a b", "/srv/a b/kept", "/srv/late"].map(PathBuf::from)
    );

    host.reinstall()?;
    assert_eq!(ssh(&lab, "root", moved, "ls /srv")?, "");
    Ok(())
}

#[test]
fn files_show_differences_and_stamps_show_writes() -> Result<()> {
    let lab = Lab::boot(1)?;
    let host = lab.host(0);
    host.await_rest()?;
    let untouched = host.stamped_files()?;
    ssh(&lab, "ops", host.address(), "sudo -n true")?;
    assert_eq!(host.stamped_files()?, untouched);

    host.sh("cp -p /etc/passwd /etc/passwd.new; mv /etc/passwd.new /etc/passwd")?;
    assert_eq!(host.files()?, [].into());
    assert_ne!(host.stamped_files()?, untouched);

    host.sh(
        "printf abc >/tmp/new; chown ops /tmp/new; chmod 640 /tmp/new; ln -s /nowhere /opt/link
             chmod 700 /srv; rm /etc/issue; rm -r /etc/skel; mkdir /etc/skel",
    )?;
    let files = host.files()?;
    let listing: Vec<_> =
        files.iter().map(|(path, entry)| format!("{} {entry:?}", path.display())).collect();
    assert_eq!(
        listing,
        [
            "/etc/issue 0000 0:0 Removed",
            "/etc/skel/.bash_logout 0000 0:0 Removed",
            "/etc/skel/.bashrc 0000 0:0 Removed",
            "/etc/skel/.profile 0000 0:0 Removed",
            r#"/opt/link 0777 0:0 Link { target: "/nowhere" }"#,
            "/srv 0700 0:0 Directory",
            "/tmp/new 0640 1000:0 File { size: 3, crc32: 891568578 }",
        ]
    );
    host.remove("/etc/skel")?;
    assert_eq!(host.files()?[Path::new("/etc/skel")].kind, Kind::Removed);
    Ok(())
}

#[test]
fn a_host_is_busy_with_units_that_start_and_with_what_ssh_left_running() -> Result<()> {
    let lab = Lab::boot(1)?;
    let host = lab.host(0);
    host.copy_in(Release::v3_5()?.dir.join("etcd"), "/opt/etcd")?;
    host.write("/run/gate", "until rm /run/go; do sleep 0.05; done")?;
    let busy_until_let_go = |with: &str| {
        let work = host.busy_with()?;
        assert!(work.contains(with), "{work}");
        host.write("/run/go", "")?;
        host.await_rest()?;
        assert!(!host.exists("/run/go")?, "at rest before {with} was over");
        anyhow::Ok(())
    };

    host.sh("systemd-run --no-block --unit=slow --property=Type=oneshot sh /run/gate")?;
    busy_until_let_go("slow.service")?;
    ssh(&lab, "ops", host.address(), "sudo sh /run/gate </dev/null >/dev/null 2>&1 &")?;
    busy_until_let_go("came in over SSH")?;
    // Its output stands in for the first log, which etcd drafts in a folder that it then renames.
    host.sh("mkdir /run/wal.tmp
         systemd-run --unit=etcd -p Type=exec -p StandardOutput=file:/run/wal.tmp/0.wal \\
             sh -c '. /run/gate; exec /opt/etcd --data-dir=/srv/data'")?;
    busy_until_let_go("has not opened its log")?;
    assert!(host.exists("/srv/data/member/wal")?);

    host.power_off()?;
    assert_eq!(host.busy_with()?, "");
    Ok(())
}

#[test]
fn faults_cut_the_network_and_can_be_undone() -> Result<()> {
    let lab = Lab::boot(1)?;
    let host = lab.host(0);
    let comes_back =
        || wait_until("sshd", DEADLINE, || Ok(reaches_sshd(&lab, host.address())?.then_some(())));

    host.drop_inbound(22, Some(Ipv4Addr::new(198, 18, 0, 99)))?;
    comes_back()?;
    for from in [Some(lab.hub_address()), None] {
        host.drop_inbound(22, from)?;
        assert!(!reaches_sshd(&lab, host.address())?);
        host.clear_rules()?;
        comes_back()?;
    }
    host.link_down()?;
    assert!(!reaches_sshd(&lab, host.address())?);
    host.link_up()?;
    comes_back()?;

    let listener = lab.in_hub(|| TcpListener::bind((lab.hub_address(), 8000)))??;
    host.sh(&format!("bash -c 'echo hello >/dev/tcp/{}/8000'", lab.hub_address()))?;
    let mut heard = String::new();
    listener.accept()?.0.read_to_string(&mut heard)?;
    assert_eq!(heard, "hello\n");
    Ok(())
}

#[test]
fn a_command_is_the_program_itself_with_no_route_out() -> Result<()> {
    let lab = Lab::boot(0)?;
    let script = r#"echo $$ "$HOME" "${CARGO-}"; ip route show default"#;
    let child = lab.command("sh").args(["-c", script]).stdout(Stdio::piped()).spawn()?;
    let expected = format!("{} {} \n", child.id(), lab.home().display());
    assert_eq!(String::from_utf8(child.wait_with_output()?.stdout)?, expected);
    Ok(())
}

#[test]
fn every_release_runs_on_a_host_and_so_does_the_debian_package() -> Result<()> {
    let lab = Lab::boot(1)?;
    let host = lab.host(0);
    for release in [Release::v3_4()?, Release::v3_5_old()?, Release::v3_5()?] {
        host.copy_in(release.dir.join("etcd"), "/opt/etcd")?;
        assert!(host.sh("/opt/etcd --version")?.contains(&release.version));
    }
    for (index, package) in Release::debian_packages()?.iter().enumerate() {
        host.copy_in(package, format!("/tmp/{index}.deb"))?;
    }
    host.sh("dpkg -i /tmp/*.deb")?;
    assert_eq!(host.sh("etcdctl put key value")?, "OK\n");
    Ok(())
}

/// The test runs itself as a second process, which boots a lab and is killed.
#[test]
fn the_lab_of_a_killed_process_is_swept() -> Result<()> {
    const VICTIM: &str = "LAB_TEST_VICTIM";
    if std::env::var_os(VICTIM).is_some() {
        let lab = Lab::boot(1)?;
        eprintln!("{}", lab.dir().display());
        std::io::stdin().read_line(&mut String::new())?;
        return Ok(());
    }
    provision_lab::prepare()?;
    let mut victim = Command::new(std::env::current_exe()?)
        .args(["--exact", "parts::lab::the_lab_of_a_killed_process_is_swept", "--nocapture"])
        .env(VICTIM, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(victim.stderr.take().context("no pipe")?).lines();
    let abandoned = PathBuf::from(lines.next().context("the victim ended early")??);
    let bystander = Lab::boot(0)?;
    assert!(abandoned.exists(), "{}", abandoned.display());
    victim.kill()?;
    victim.wait()?;

    // A lab's folder goes after its control groups, and those only once no process is left in them.
    wait_until("the sweep", DEADLINE, || {
        Lab::boot(0)?;
        Ok((!abandoned.exists()).then_some(()))
    })?;
    assert!(bystander.dir().exists());
    Ok(())
}
