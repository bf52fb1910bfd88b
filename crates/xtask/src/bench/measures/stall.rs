//! What clients notice of a rolling restart, of `maintain`, and of the replacement of a dead host.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::bench::Bench;
use crate::bench::bed::Bed;
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::writers::{Stall, longest_stall};

/// In seconds, of which an election takes one or more.
const LONGEST_STALL: f64 = 0.15;
/// How many seconds before a stall its cause is looked for.
const LEAD: f64 = 0.15;

pub fn measure(bench: &Bench) -> Result<()> {
    of_a_roll(bench, "restart")?;
    of_a_roll(bench, "maintain --run true --reboot --yes")
}

fn of_a_roll(bench: &Bench, command: &str) -> Result<()> {
    let bed = Bed::running(bench, 3)?;
    let processes = || -> Result<Vec<_>> {
        bed.lab.hosts().iter().map(|host| host.sh("systemctl show -p InvocationID etcd")).collect()
    };
    let (mut stalls, mut times) = (Samples::default(), Samples::default());
    let mut all = Vec::new();
    for _ in bench.rounds(9) {
        let before = processes()?;
        let restart = || bed.run(command, 0).map(|run| times.push(run.seconds));
        let stall = longest_stall(&bed, bed.lab.hosts(), restart)?;
        stalls.push(stall.lasted.as_secs_f64());
        all.push(stall);
        let all_new = processes()?.iter().zip(&before).all(|(now, before)| now != before);
        ensure!(all_new, "a member was not restarted");
    }
    heading(&format!("`{command}` under a writer on each of 3 members"), "seconds");
    row("the command", &times, Target::None);
    row("longest stall", &stalls, Target::Under(LONGEST_STALL));
    match all.iter().max_by_key(|stall| stall.lasted) {
        Some(worst) if bench.flags.timeline => show_journals(&bed, worst),
        _ => Ok(()),
    }
}

/// The host is a follower's, so that no election is counted.
pub fn of_a_replacement(bench: &Bench) -> Result<()> {
    let (mut stalls, mut times) = (Samples::default(), Samples::default());
    for round in bench.rounds(6) {
        let bed = Bed::bare(bench, 4)?;
        let hosts = bed.lab.hosts();
        bed.write("cluster.yaml", bed.inventory("bench", &hosts[..3]).to_string())?;
        bed.run("apply", 0)?;
        if bed.run("status --format json", 0)?.json()?["members"][0]["role"] == "leader" {
            bed.run(&format!("restart {}", hosts[0].name()), 0)?;
        }
        bed.write("cluster.yaml", bed.inventory("bench", &hosts[1..]).to_string())?;
        let stall = longest_stall(&bed, &hosts[1..3], || {
            hosts[0].power_off()?;
            std::thread::sleep(Duration::from_secs([0, 5, 10][round % 3]));
            bed.run("apply --yes", 0).map(|run| times.push(run.seconds))
        })?;
        stalls.push(stall.lasted.as_secs_f64());
        if bench.flags.timeline {
            hosts[0].power_on()?;
            show_journals(&bed, &stall)?;
        }
    }
    heading("Replacing a host 0, 5 or 10 s after it has lost its power, under writers", "seconds");
    row("apply", &times, Target::None);
    row("longest stall", &stalls, Target::Under(LONGEST_STALL));
    Ok(())
}

/// What all members logged around a stall.
fn show_journals(bed: &Bed, stall: &Stall) -> Result<()> {
    let (began, lasted) = (stall.began.duration_since(UNIX_EPOCH)?.as_secs_f64(), stall.lasted);
    let (since, until) = (began - LEAD, began + lasted.as_secs_f64());
    let mut lines = Vec::new();
    for host in bed.lab.hosts() {
        let range = format!("--since=@{since:.6} --until=@{until:.6}");
        for line in host.sh(&format!("journalctl -q -u etcd -o short-unix {range}"))?.lines() {
            let Some((time, (_, text))) = line.split(' ').next().zip(line.split_once("]: ")) else {
                continue;
            };
            let entry: Value = serde_json::from_str(text).unwrap_or_default();
            let text = entry["msg"].as_str().unwrap_or(text).to_owned();
            lines.push((time.parse::<f64>()? - began, host.name(), text));
        }
    }
    lines.sort_by(|one, other| one.0.total_cmp(&other.0));
    println!("\n  milliseconds since the start of a stall of {}", lasted.as_millis());
    for (time, member, text) in lines {
        println!("  {:>5.0}  {member}  {text}", time * 1e3);
    }
    Ok(())
}
