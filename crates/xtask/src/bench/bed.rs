//! Fresh hosts with an inventory, and timed commands against them.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use provision_lab::{Host, Lab, install_packages};
use serde_json::{Value, json};

use super::Bench;

pub struct Bed<'a> {
    pub lab: Lab,
    pub bench: &'a Bench<'a>,
}

/// Where the controller is, as the hosts see it.
#[derive(Clone, Copy, Default)]
pub struct Distance {
    pub delay: Duration,
    /// In Mbit/s, for all hosts together.
    pub uplink: Option<u32>,
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uplink = self.uplink.map_or("no limit".into(), |rate| format!("{rate} Mbit/s"));
        write!(f, "{uplink}, {} ms added", self.delay.as_millis())
    }
}

/// A command that has ended as it should.
pub struct Timed {
    pub began: SystemTime,
    pub seconds: f64,
    /// How long all processors together were at work meanwhile, on the hosts too.
    pub busy: f64,
    pub stdout: String,
    /// The bytes that the controller sent, where the bed has run it.
    pub sent: u64,
}

/// What one run of the product has cost the controller.
pub struct Cost {
    pub seconds: f64,
    /// Its peak resident memory.
    pub megabytes: f64,
    /// Its seconds on a processor.
    pub own_work: f64,
}

impl<'a> Bed<'a> {
    /// Bare hosts that have finished booting, and `cluster.yaml` with a member on each.
    pub fn bare(bench: &'a Bench, hosts: usize) -> Result<Self> {
        let bed = Self { lab: Lab::boot(hosts)?, bench };
        for host in bed.lab.hosts() {
            host.try_sh("systemctl is-system-running --wait")?;
        }
        bed.write("cluster.yaml", bed.inventory("bench", bed.lab.hosts()).to_string())?;
        Ok(bed)
    }

    pub fn running(bench: &'a Bench, hosts: usize) -> Result<Self> {
        let bed = Self::bare(bench, hosts)?;
        bed.run("apply", 0)?;
        Ok(bed)
    }

    /// JSON is YAML too.
    pub fn inventory(&self, name: &str, hosts: &[Host]) -> Value {
        let (lab, release) = (&self.lab, &self.bench.release);
        let member = |host: &Host| json!({"name": host.name(), "address": host.address()});
        json!({
            "name": name,
            "etcd": {"version": release.version, "source": release.dir},
            "ssh": {"user": "ops", "key": lab.key(), "known_hosts": lab.known_hosts()},
            "members": hosts.iter().map(member).collect::<Value>(),
        })
    }

    /// For all hosts. With the usual `snapshot-count`, etcd would hold the whole log in memory too.
    pub fn inventory_for_much_data(&self) -> Value {
        let mut inventory = self.inventory("bench", self.lab.hosts());
        inventory["etcd"]["settings"] = json!({"snapshot-count": 100});
        inventory
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.lab.dir().join(name), content)
            .with_context(|| format!("cannot write {name}"))
    }

    /// Moves the controller away from the hosts.
    pub fn place(&self, Distance { delay, uplink }: Distance) -> Result<()> {
        if !delay.is_zero() {
            self.lab.add_delay(delay)?;
        }
        uplink.map_or(Ok(()), |megabits| self.lab.limit_uplink(megabits))
    }

    pub fn product(&self, arguments: &str) -> Command {
        let mut command = self.lab.command(&self.bench.binary);
        command.args(arguments.split(' '));
        command
    }

    pub fn run(&self, arguments: &str, exit: i32) -> Result<Timed> {
        let earlier = self.lab.bytes_sent()?;
        let run = time(&mut self.product(arguments), exit)?;
        Ok(Timed { sent: self.lab.bytes_sent()? - earlier, ..run })
    }

    pub fn weigh(&self, arguments: &str) -> Result<Cost> {
        install_packages(&["time"])?;
        let report = self.lab.home().join("memory");
        let mut command = self.lab.command("time");
        command.args(["--format=%M %U %S", "--output"]).arg(&report).arg(&self.bench.binary);
        let seconds = time(command.args(arguments.split(' ')), 0)?.seconds;
        let report = fs::read_to_string(report)?;
        let figures = report.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [kibibytes, user, system] = figures[..] else { bail!("time has reported {report:?}") };
        Ok(Cost { seconds, megabytes: kibibytes * 1024.0 / 1e6, own_work: user + system })
    }

    /// Has etcdctl prove that every member serves. `pki` is a folder with `ca.pem` and an admin pair.
    pub fn require_health(&self, pki: &str, hosts: &[Host]) -> Result<()> {
        let mut etcdctl = self.lab.command(self.bench.release.dir.join("etcdctl"));
        for (flag, file) in [("cacert", "ca"), ("cert", "admin"), ("key", "admin-key")] {
            etcdctl.arg(format!("--{flag}={pki}/{file}.pem"));
        }
        etcdctl.args(hosts.iter().map(|host| format!("--endpoints={}", endpoint(host))));
        time(etcdctl.args(["endpoint", "health"]), 0).map(drop)
    }
}

/// Where the product keeps the certificates of the cluster in `cluster.yaml`.
pub const PKI: &str = "pki/bench";

pub fn endpoint(host: &Host) -> String {
    format!("https://{}:2379", host.address())
}

/// A figure counts only if the command did its job, so any other exit code is an error.
pub fn time(command: &mut Command, exit: i32) -> Result<Timed> {
    let (was_idle, began, clock) = (idle_seconds()?, SystemTime::now(), Instant::now());
    let output = command.stdin(Stdio::null()).output()?;
    let seconds = clock.elapsed().as_secs_f64();
    let cores = std::thread::available_parallelism()?.get() as f64;
    let busy = cores * seconds - (idle_seconds()? - was_idle);
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(
        output.status.code() == Some(exit),
        "{:?} ended with {}, not with {exit}\n{stdout}{}",
        command.get_args().skip(2).collect::<Vec<_>>(),
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(Timed { began, seconds, busy, stdout, sent: 0 })
}

/// Since the boot, summed over the processors.
fn idle_seconds() -> Result<f64> {
    let uptime = fs::read_to_string("/proc/uptime")?;
    Ok(uptime.split_whitespace().nth(1).context("/proc/uptime has no idle time")?.parse()?)
}

impl Timed {
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("not JSON: {}", self.stdout))
    }

    pub fn saying(self, text: &str) -> Result<Self> {
        ensure!(self.stdout.contains(text), "{text:?} is missing from:\n{}", self.stdout);
        Ok(self)
    }
}
