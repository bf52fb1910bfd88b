//! Many clusters of three in one run.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::bench::Bench;
use crate::bench::bed::{Bed, time};
use crate::bench::figures::{Samples, Target, heading, row};

/// Each with whether it is the product's, and so has a target.
const FIGURES: [(&str, bool); 5] = [
    ("first apply, s", true),
    ("its own processor time, s", true),
    ("apply again, s", true),
    ("peak memory, MB", true),
    ("cores busy at rest", false),
];

pub fn measure(bench: &Bench) -> Result<()> {
    let mut sizes: Vec<(usize, [Samples; 5])> =
        bench.flags.clusters.iter().map(|&clusters| (clusters, Default::default())).collect();
    for _ in bench.rounds(3) {
        for (clusters, figures) in &mut sizes {
            let round = round(bench, *clusters)?;
            figures.iter_mut().zip(round).for_each(|(samples, value)| samples.push(value));
        }
    }
    let Some(((fewest, base), larger)) = sizes.split_first() else { return Ok(()) };
    for (index, (figure, is_ours)) in FIGURES.into_iter().enumerate() {
        heading(&format!("Clusters of 3 members, {} at a time", bench.flags.parallel), figure);
        row(&format!("{} hosts", 3 * fewest), &base[index], Target::None);
        for (clusters, figures) in larger {
            let target = Target::Times(*clusters as f64 / *fewest as f64, &base[index]);
            row(
                &format!("{} hosts", 3 * clusters),
                &figures[index],
                if is_ours { target } else { Target::None },
            );
        }
    }
    Ok(())
}

fn round(bench: &Bench, clusters: usize) -> Result<[f64; 5]> {
    let bed = Bed::bare(bench, 3 * clusters)?;
    let named = || bed.lab.hosts().chunks(3).zip(0..).map(|(hosts, n)| (format!("c{n}"), hosts));
    fs::create_dir(bed.lab.dir().join("fleet"))?;
    for (name, hosts) in named() {
        bed.write(&format!("fleet/{name}.yaml"), bed.inventory(&name, hosts).to_string())?;
    }
    let apply = format!("apply -f fleet --parallel {}", bench.flags.parallel);
    let first = bed.weigh(&apply)?;
    for (name, hosts) in named() {
        bed.require_health(&format!("fleet/pki/{name}"), hosts)?;
    }
    let again = bed.run(&apply, 0)?.saying("no changes")?;
    // The members that are up take their share of the cores from the clusters still to come.
    let rest = time(Command::new("sleep").arg("3"), 0)?;
    Ok([first.seconds, first.own_work, again.seconds, first.megabytes, rest.busy / rest.seconds])
}
