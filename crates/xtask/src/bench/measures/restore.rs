//! A restore of a large snapshot over a running cluster.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::bench::bed::{Bed, Distance};
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::timeline::Timeline;
use crate::bench::writers::{Writer, longest_stall};
use crate::bench::{Bench, yardsticks};

const KEYS: usize = 750_000;

pub fn measure(bench: &Bench) -> Result<()> {
    let source = Bed::bare(bench, 1)?;
    source.write("cluster.yaml", source.inventory_for_much_data().to_string())?;
    source.run("apply", 0)?;
    let writer = Writer::new(&source, source.lab.host(0), Duration::from_secs(120))?;
    source.lab.in_hub(|| writer.fill(0..KEYS, 300))??;
    source.run("backup --out snapshot.db", 0)?;
    source.lab.host(0).power_off()?;
    let snapshot = source.lab.dir().join("snapshot.db");
    let megabytes = fs::metadata(&snapshot)?.len() as f64 / 1e6;
    let running = || {
        let bed = Bed::running(bench, 3)?;
        fs::hard_link(&snapshot, bed.lab.dir().join("snapshot.db"))?;
        anyhow::Ok(bed)
    };

    for uplink in bench.uplinks() {
        let [mut by_hand, mut ours, mut sent, mut outage, mut their_outage] =
            <[Samples; 5]>::default();
        let (distance, mut timelines) = (Distance { delay: Duration::ZERO, uplink }, Vec::new());
        for _ in bench.rounds(if uplink.is_some() { 1 } else { 3 }) {
            if uplink.is_none() {
                let bed = running()?;
                let restore = || yardsticks::restore(&bed).map(|run| by_hand.push(run.seconds));
                their_outage
                    .push(longest_stall(&bed, bed.lab.hosts(), restore)?.lasted.as_secs_f64());
            }
            let bed = running()?;
            bed.place(distance)?;
            let stall = longest_stall(&bed, bed.lab.hosts(), || {
                let restore = bed.run("restore snapshot.db --yes --format json", 0)?;
                ours.push(restore.seconds);
                sent.push(restore.sent as f64 / 1e6);
                timelines.push(Timeline::of(&bed, &restore)?);
                Ok(())
            })?;
            outage.push(stall.lasted.as_secs_f64());
            let keys = bed.run("etcdctl -- get key/ --prefix --limit 1 -w json", 0)?.json()?;
            ensure!(keys["count"] == KEYS, "{} keys are back", keys["count"]);
        }
        heading(&format!("Restoring {megabytes:.0} MB on 3 members, {distance}"), "seconds");
        if uplink.is_none() {
            row("ssh and etcdutl", &by_hand, Target::None);
            row("  without service", &their_outage, Target::None);
        }
        row("restore", &ours, uplink.map_or(Target::Times(1.25, &by_hand), |_| Target::None));
        row("  without service", &outage, Target::None);
        row("(MB sent)", &sent, uplink.map_or(Target::None, |_| Target::Under(megabytes)));
        if bench.flags.timeline {
            Timeline::show_median(timelines);
        }
    }
    Ok(())
}
