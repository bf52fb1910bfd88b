//! What to measure, and with which binary.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use provision_lab::Release;

#[derive(Args)]
pub struct Flags {
    /// What to measure [default: everything]
    pub(super) measures: Vec<Measure>,
    /// How often to take each figure [default: 1 to 15, by measure]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) rounds: Option<u16>,
    /// The round trips to add for install, playbook and idle, in milliseconds
    #[arg(long, value_name = "MS", value_delimiter = ',', default_value = "0,50")]
    pub(super) delays: Vec<u64>,
    /// The uplinks for install, sizes and restore, in Mbit/s; 0 is no limit
    #[arg(long, value_name = "RATE", value_delimiter = ',', default_value = "0,100")]
    pub(super) uplinks: Vec<u32>,
    /// The numbers of members for sizes
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "3,5,7")]
    pub(super) members: Vec<usize>,
    /// The numbers of clusters for fleet
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,10")]
    pub(super) clusters: Vec<usize>,
    /// How many clusters fleet works on at a time
    #[arg(long, value_name = "COUNT", default_value_t = 4)]
    pub(super) parallel: usize,
    /// Time this program, in place of a release build
    #[arg(long, value_name = "FILE")]
    pub(super) binary: Option<PathBuf>,
    /// Also print the timeline of the product's median run in install, idle and restore, and of the worst stall
    #[arg(long)]
    pub(super) timeline: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Measure {
    /// A first apply, against a tar and ssh script
    Install,
    /// A first apply, against an Ansible playbook
    Playbook,
    /// apply with nothing to do, plan and status, against a bare login
    Idle,
    /// The longest pause in writes during a rolling restart, and during maintain
    Stall,
    /// The longest pause in writes while a host that has lost its power is replaced
    Replace,
    /// A restore of 1 GB, against ssh and etcdutl
    Restore,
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
    /// What comparing the members and proving a snapshot cost, at 120 MB and at 1 GB
    Checks,
    /// What following costs clients, what dies with the hosts, and how fast changes are replayed
    Follow,
    /// A backup to the store against the stock tools, and memory, with a million keys
    Store,
}

/// What every measure goes by.
pub(super) struct Bench<'a> {
    pub(super) flags: &'a Flags,
    pub(super) binary: PathBuf,
    pub(super) release: Release,
}

impl Bench<'_> {
    pub(super) fn rounds(&self, usual: u16) -> std::ops::Range<usize> {
        0..self.flags.rounds.unwrap_or(usual).into()
    }

    pub(super) fn uplinks(&self) -> impl Iterator<Item = Option<u32>> {
        self.flags.uplinks.iter().map(|&rate| (rate > 0).then_some(rate))
    }

    pub(super) fn delays(&self) -> impl Iterator<Item = Duration> {
        self.flags.delays.iter().copied().map(Duration::from_millis)
    }
}
