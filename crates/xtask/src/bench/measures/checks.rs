//! What looking at the data costs: the command's time, and the slowest write of a client meanwhile.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::bench::Bench;
use crate::bench::bed::Bed;
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::writers::Writer;

const COMMANDS: [&str; 6] = [
    "logs -n 1",
    "status",
    "plan",
    "status --thorough",
    "backup --out a.db",
    "backup --verify a.db",
];
const BATCH: usize = 125;

pub fn measure(bench: &Bench) -> Result<()> {
    let bed = Bed::bare(bench, 3)?;
    bed.write("cluster.yaml", bed.inventory_for_much_data().to_string())?;
    bed.run("apply", 0)?;
    let writers =
        bed.lab.hosts().iter().map(|host| Writer::new(&bed, host, Duration::from_secs(30)));
    let writers = writers.collect::<Result<Vec<_>>>()?;

    let (value, mut written) = ("AAAA".repeat(300), 0);
    for keys in [90_000, 750_000] {
        for writer in &writers {
            bed.lab.in_hub(|| {
                (written..keys)
                    .step_by(BATCH)
                    .try_for_each(|key| writer.put_many(key..key + BATCH, &value))?;
                writer.put("")
            })??;
            written = keys;
        }
        let status = bed.run("status --format json", 0)?.json()?;
        let megabytes = status["members"][0]["db_size"].as_u64().unwrap_or(0) / 1_000_000;
        heading(
            &format!("{keys} keys in {megabytes} MB, compared by {}", status["compared_by"]),
            "seconds",
        );
        for command in COMMANDS {
            let (mut times, mut slowest) = (Samples::default(), Samples::default());
            for _ in bench.rounds(5) {
                let (seconds, write) = under_writers(&bed, &writers, command)?;
                times.push(seconds);
                slowest.push(write.as_secs_f64());
            }
            row(command, &times, Target::None);
            row("  its slowest write", &slowest, Target::None);
        }
        println!("  backup peaks at {:.0} MB", bed.weigh("backup --out a.db")?.megabytes);
        super::idle::against_a_login(&bed, &format!("{megabytes} MB"))?;
    }
    Ok(())
}

fn under_writers(bed: &Bed, writers: &[Writer], command: &str) -> Result<(f64, Duration)> {
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        let threads = writers
            .iter()
            .map(|writer| scope.spawn(move || bed.lab.in_hub(|| writer.slowest(stop))));
        let threads: Vec<_> = threads.collect();
        let run = bed.run(command, 0);
        stop.store(true, SeqCst);
        let mut slowest = Duration::ZERO;
        for thread in threads {
            slowest = slowest.max(thread.join().map_err(|_| anyhow!("a writer has panicked"))???);
        }
        Ok((run?.seconds, slowest))
    })
}
