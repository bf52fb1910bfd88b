//! Runs the product and its yardsticks in turns on fresh lab hosts, and judges the figures.

mod bed;
mod figures;
mod measures;
mod settings;
mod timeline;
mod writers;
mod yardsticks;

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use provision_lab::Release;

use crate::demo::PRODUCT;
use crate::run::{as_root, cargo, is_root, run};
pub use settings::Flags;
use settings::{Bench, Measure};

pub fn start(xtask: &Path, flags: &Flags) -> Result<()> {
    let binary = match &flags.binary {
        Some(binary) => binary.clone(),
        None => {
            run(cargo().args(["build", "--release", "--package", PRODUCT]))?;
            let target = xtask.ancestors().nth(2).context("cannot find the target folder")?;
            target.join("release").join(PRODUCT)
        }
    };
    let binary =
        binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
    if !is_root() {
        let mut again = as_root(xtask);
        again.args(std::env::args_os().skip(1));
        if flags.binary.is_none() {
            again.arg("--binary").arg(binary);
        }
        return run(&mut again);
    }

    let bench = Bench { flags, binary, release: Release::v3_5()? };
    println!("{}; etcd {}", machine()?, bench.release.version);
    let all = Measure::value_variants();
    for measure in if flags.measures.is_empty() { all } else { &flags.measures } {
        match measure {
            Measure::Install => measures::install::against_the_script(&bench),
            Measure::Playbook => measures::install::against_the_playbook(&bench),
            Measure::Idle => measures::idle::measure(&bench),
            Measure::Stall => measures::stall::measure(&bench),
            Measure::Replace => measures::stall::of_a_replacement(&bench),
            Measure::Restore => measures::restore::measure(&bench),
            Measure::Blocked => measures::faults::blocked_port(&bench),
            Measure::Dead => measures::faults::dead_host(&bench),
            Measure::Sizes => measures::install::by_size(&bench),
            Measure::Memory => measures::memory::measure(&bench),
            Measure::Checks => measures::checks::measure(&bench),
            Measure::Fleet => measures::fleet::measure(&bench),
            Measure::Follow => measures::store::following(&bench),
            Measure::Store => measures::store::by_size(&bench),
        }?;
    }
    Ok(())
}

fn machine() -> Result<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or("an unknown processor", |(_, model)| model);
    Ok(format!("{} cores of {model}", std::thread::available_parallelism()?))
}
