//! How soon a fault is named.

use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow};

use crate::bench::Bench;
use crate::bench::bed::Bed;
use crate::bench::figures::{Samples, Target, heading, row};

/// Figures by name, in the order in which they first came.
#[derive(Default)]
struct Cases(Vec<(&'static str, Samples)>);

impl Cases {
    fn push(&mut self, name: &'static str, seconds: f64) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, samples)) => samples.push(seconds),
            None => self.0.push((name, Samples::from_iter([seconds]))),
        }
    }

    fn show(&self, title: &str, limit: f64) {
        heading(title, "seconds");
        self.0.iter().for_each(|(name, samples)| row(name, samples, Target::Under(limit)));
    }
}

pub fn blocked_port(bench: &Bench) -> Result<()> {
    let mut cases = Cases::default();
    for _ in bench.rounds(3) {
        let bed = Bed::bare(bench, 3)?;
        let mut name = |case, command: &str, exit| {
            let run = bed.run(&format!("{command} --format json"), exit)?;
            cases.push(case, run.saying("peer-unreachable")?.seconds);
            anyhow::Ok(())
        };
        let victim = bed.lab.host(1);
        victim.drop_inbound(2380, None)?;
        name("apply, bare hosts", "apply", 4)?;
        name("doctor, bare hosts", "doctor", 3)?;
        victim.clear_rules()?;
        bed.run("apply", 0)?;

        victim.drop_inbound(2380, None)?;
        name("doctor, running", "doctor", 3)?;
        victim.nft(
            "add chain inet lab output { type filter hook output priority 0; }
             add rule inet lab output tcp dport 2380 drop\n",
        )?;
        name("doctor, member cut off", "doctor", 3)?;
    }
    cases.show("A blocked peer port is named", 5.0);
    Ok(())
}

pub fn dead_host(bench: &Bench) -> Result<()> {
    let mut cases = Cases::default();
    for _ in bench.rounds(3) {
        let bed = Bed::bare(bench, 3)?;
        let uploading = "ls -A /opt/etcdctl-provision/etcd/*/ | grep -q .";
        cases.push("in an upload", cut_the_power(&bed, "apply", uploading)?);

        let bed = Bed::running(bench, 3)?;
        let process = bed.lab.host(1).sh("systemctl show --value -p MainPID etcd")?;
        let stopped = format!("! kill -0 {}", process.trim());
        cases.push("in a rolling restart", cut_the_power(&bed, "restart", &stopped)?);
        cases.push("before status", bed.run("status", 3)?.saying("unreachable")?.seconds);
        let apply = bed.run("apply --format json", 4)?;
        cases.push("before apply", apply.saying(bed.lab.host(1).name())?.seconds);
    }
    cases.show("A host that lost its power is reported", 15.0);
    Ok(())
}

/// Cuts it once the script `moment` succeeds on the host. Returns the seconds from then until the
/// command has failed with the host's name.
fn cut_the_power(bed: &Bed, command: &str, moment: &str) -> Result<f64> {
    let victim = bed.lab.host(1);
    thread::scope(|scope| {
        let run = scope.spawn(|| bed.run(&format!("{command} --format json"), 1));
        victim.sh(&format!("timeout 30 sh -c 'until {moment}; do sleep 0.005; done'"))?;
        let cut = Instant::now();
        victim.power_off()?;
        run.join().map_err(|_| anyhow!("the run panicked"))??.saying(victim.name())?;
        Ok(cut.elapsed().as_secs_f64())
    })
}
