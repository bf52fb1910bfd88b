//! The controller's peak memory, which must not follow the size of what passes through it.

use std::fs::{self, File};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::bench::Bench;
use crate::bench::bed::Bed;
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::writers::Writer;

/// Of the large binary and of the large database: each is well above the limit.
const LARGE_MB: u64 = 300;

pub fn measure(bench: &Bench) -> Result<()> {
    let names = [
        "first apply".to_owned(),
        "status".to_owned(),
        "first apply, 7 members".to_owned(),
        format!("apply, etcd of {LARGE_MB} MB"),
        format!("backup of {LARGE_MB} MB"),
        format!("restore of {LARGE_MB} MB"),
    ];
    let mut peaks = names.map(|name| (name, Samples::default()));
    for _ in bench.rounds(1) {
        let bed = Bed::bare(bench, 3)?;
        let (apply, status) = (bed.weigh("apply")?.megabytes, bed.weigh("status")?.megabytes);
        drop(bed);
        let small = [apply, status, Bed::bare(bench, 7)?.weigh("apply")?.megabytes];

        let bed = Bed::bare(bench, 3)?;
        enlarge_etcd(&bed)?;
        let apply = bed.weigh("apply")?.megabytes;
        let writer = Writer::new(&bed, bed.lab.host(0), Duration::from_secs(30))?;
        let megabyte = "AAAA".repeat(1_000_000 / 3);
        bed.lab.in_hub(|| (0..LARGE_MB).try_for_each(|_| writer.put(&megabyte)))??;
        let backup = bed.weigh("backup --out large.db")?.megabytes;
        let large = [apply, backup, bed.weigh("restore large.db --yes")?.megabytes];
        for ((_, samples), peak) in peaks.iter_mut().zip(small.into_iter().chain(large)) {
            samples.push(peak);
        }
    }
    heading("The controller's peak memory", "MB");
    peaks.iter().for_each(|(name, samples)| row(name, samples, Target::Under(100.0)));
    Ok(())
}

/// A program runs as before with zeros after its end.
fn enlarge_etcd(bed: &Bed) -> Result<()> {
    let source = bed.lab.dir().join("large");
    fs::create_dir(&source)?;
    for tool in fs::read_dir(&bed.bench.release.dir)? {
        let tool = tool?;
        fs::copy(tool.path(), source.join(tool.file_name()))?;
    }
    File::options().write(true).open(source.join("etcd"))?.set_len(LARGE_MB * 1_000_000)?;
    let mut inventory = bed.inventory("bench", bed.lab.hosts());
    inventory["etcd"]["source"] = json!(source);
    bed.write("cluster.yaml", inventory.to_string())
}
