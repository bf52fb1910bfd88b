//! Commands that find nothing to do.

use anyhow::{Result, ensure};
use provision_lab::Host;

use crate::bench::bed::{Bed, Distance};
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::timeline::Timeline;
use crate::bench::{Bench, yardsticks};

const COMMANDS: [&str; 3] = ["apply", "plan", "status"];

pub fn measure(bench: &Bench) -> Result<()> {
    bench.delays().try_for_each(|delay| {
        let (bed, distance) = (Bed::running(bench, 3)?, Distance { delay, uplink: None });
        bed.place(distance)?;
        against_a_login(&bed, &distance.to_string())
    })
}

pub fn against_a_login(bed: &Bed, setting: &str) -> Result<()> {
    let before = our_files(bed.lab.hosts())?;
    let (mut login, mut sent) = (Samples::default(), Samples::default());
    let mut runs = COMMANDS.map(|command| (command, Vec::new()));
    for _ in bed.bench.rounds(15) {
        login.push(yardsticks::login(bed)?.seconds);
        for (command, timelines) in &mut runs {
            let run = bed.run(&format!("{command} --format json"), 0)?;
            sent.push(run.sent as f64 / 3e3);
            timelines.push(Timeline::of(bed, &run)?);
        }
    }
    ensure!(our_files(bed.lab.hosts())? == before, "a command with nothing to do wrote a file");

    heading(&format!("Nothing to do, 3 members, {setting}"), "seconds");
    row("ssh sudo true", &login, Target::None);
    for (command, timelines) in &runs {
        let samples = timelines.iter().map(|timeline| timeline.seconds).collect();
        row(command, &samples, Target::Times(1.6, &login));
    }
    row("(kB sent to each host)", &sent, Target::None);
    for (command, timelines) in runs.into_iter().filter(|_| bed.bench.flags.timeline) {
        print!("\n  {command}");
        Timeline::show_median(timelines);
    }
    Ok(())
}

/// Inodes and times of all that was ever written, but for what etcd itself writes.
fn our_files(hosts: &[Host]) -> Result<Vec<impl PartialEq>> {
    let files = hosts.iter().map(|host| {
        let mut files = host.stamped_files()?;
        files.retain(|path, _| !path.starts_with("/var/lib/etcd"));
        Ok(files)
    });
    files.collect()
}
