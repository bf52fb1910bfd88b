//! Runs the product and its yardsticks in turns on fresh lab hosts, and judges the figures.

mod bed;
mod figures;
mod measures;
mod timeline;
mod writers;
mod yardsticks;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use provision_lab::Release;

use crate::demo::PRODUCT;
use crate::run::{as_root, cargo, is_root, run};

#[derive(Args)]
pub struct Flags {
    /// What to measure [default: everything]
    measures: Vec<Measure>,
    /// How often to take each figure [default: 1 to 15, by measure]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// The round trips to add for install, playbook and idle, in milliseconds
    #[arg(long, value_name = "MS", value_delimiter = ',', default_value = "0,50")]
    delays: Vec<u64>,
    /// The numbers of members for sizes
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "3,5,7")]
    members: Vec<usize>,
    /// The numbers of clusters for fleet
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,10")]
    clusters: Vec<usize>,
    /// How many clusters fleet works on at a time
    #[arg(long, value_name = "COUNT", default_value_t = 4)]
    parallel: usize,
    /// Time this program, in place of a release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Also print the timeline of the product's median run in install and idle, and of the worst stall
    #[arg(long)]
    timeline: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Measure {
    /// A first apply, against a tar and ssh script
    Install,
    /// A first apply, against an Ansible playbook
    Playbook,
    /// apply with nothing to do, plan and status, against a bare login
    Idle,
    /// The longest pause in writes during a rolling restart
    Stall,
    /// The longest pause in writes while a host that has lost its power is replaced
    Replace,
    /// How soon a blocked peer port is named
    Blocked,
    /// How soon a dead host is reported
    Dead,
    /// How a first apply and the script grow with the members
    Sizes,
    /// The controller's memory, with small and large binaries and snapshots
    Memory,
    /// How time and memory grow with the clusters of one run
    Fleet,
}

/// What every measure goes by.
struct Bench<'a> {
    flags: &'a Flags,
    binary: PathBuf,
    release: Release,
}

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
            Measure::Blocked => measures::faults::blocked_port(&bench),
            Measure::Dead => measures::faults::dead_host(&bench),
            Measure::Sizes => measures::install::by_size(&bench),
            Measure::Memory => measures::memory::measure(&bench),
            Measure::Fleet => measures::fleet::measure(&bench),
        }?;
    }
    Ok(())
}

impl Bench<'_> {
    fn rounds(&self, usual: u16) -> std::ops::Range<usize> {
        0..self.flags.rounds.unwrap_or(usual).into()
    }

    fn delays(&self) -> impl Iterator<Item = Duration> {
        self.flags.delays.iter().copied().map(Duration::from_millis)
    }
}

fn machine() -> Result<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or("an unknown processor", |(_, model)| model);
    Ok(format!("{} cores of {model}", std::thread::available_parallelism()?))
}
