//! Commands that find nothing to do.

use anyhow::{Context, Result, ensure};
use provision_lab::Host;

use crate::bench::bed::Bed;
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::timeline::Timeline;
use crate::bench::{Bench, yardsticks};

const COMMANDS: [&str; 3] = ["apply", "plan", "status"];

pub fn measure(bench: &Bench) -> Result<()> {
    for delay in bench.delays() {
        let bed = Bed::running(bench, 3)?;
        let distance = bed.delay(delay)?;
        let before = our_files(bed.lab.hosts())?;
        let (mut login, mut sent) = (Samples::default(), Samples::default());
        let mut runs = COMMANDS.map(|command| (command, Vec::new()));
        for _ in bench.rounds(15) {
            login.push(yardsticks::login(&bed)?.seconds);
            for (command, timelines) in &mut runs {
                let earlier = bytes_sent(&bed)?;
                let run = bed.run(&format!("{command} --format json"), 0)?;
                sent.push((bytes_sent(&bed)? - earlier) / 3e3);
                timelines.push(Timeline::of(&bed, &run)?);
            }
        }
        ensure!(our_files(bed.lab.hosts())? == before, "a command with nothing to do wrote a file");

        heading(&format!("Nothing to do, 3 members, {distance}"), "seconds");
        row("ssh sudo true", &login, Target::None);
        for (command, timelines) in &runs {
            let samples = timelines.iter().map(|timeline| timeline.seconds).collect();
            row(command, &samples, Target::Times(2.0, &login));
        }
        row("(kB sent to each host)", &sent, Target::None);
        for (command, timelines) in runs.into_iter().filter(|_| bench.flags.timeline) {
            print!("\n  {command}");
            Timeline::show_median(timelines);
        }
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

/// By the controller so far, with the headers of IP.
fn bytes_sent(bed: &Bed) -> Result<f64> {
    let counters =
        bed.lab.in_hub(|| std::fs::read_to_string("/proc/thread-self/net/netstat"))??;
    let mut lines =
        counters.lines().filter(|line| line.starts_with("IpExt:")).map(|line| line.split(' '));
    let count = (lines.next().zip(lines.next()))
        .and_then(|(names, values)| names.zip(values).find(|(name, _)| *name == "OutOctets"));
    Ok(count.context("the kernel does not count the bytes sent")?.1.parse()?)
}
