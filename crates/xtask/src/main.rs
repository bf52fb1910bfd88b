//! The project's chores: `cargo xtask --help`.

mod bench;
mod demo;
mod dist;
mod run;
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;

use crate::run::{as_root, cargo, is_root, run};

/// Names the folder of the programs that `consumers` fetches.
const CONSUMERS: &str = "PROVISION_CONSUMERS";

/// Chores for working on etcdctl-provision. Each asks for sudo when it needs root.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests of every crate, and the scenarios on lab hosts
    Test {
        /// Also kill after every step, and run the slow scenarios: a large database, the last
        /// release's binary, and etcd 3.6 and 3.7 where the lab's variables name them
        #[arg(long)]
        full: bool,
        /// Passed to the test binaries: a filter, --nocapture, --test-threads N
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// Run Kubernetes, Patroni and Prometheus on our exports, Vault as a CA and MinIO as a store, after fetching them
    Consumers {
        /// Passed to the test binary, as for test
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// Build a cluster on three lab hosts, use it and clean up
    Demo {
        /// Leave the hosts up until Enter or Ctrl-C
        #[arg(long)]
        keep: bool,
        /// Build nothing on the hosts, and open a shell in which to follow docs/tutorial.md
        #[arg(long, conflicts_with = "keep")]
        bare: bool,
        /// Run the binary in this folder, such as a release's, and build none
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
    },
    /// Build a release's archive in target/dist
    Dist {
        /// Such as x86_64-unknown-linux-musl; its programs have to run on this machine
        target: String,
    },
    /// Time the release binary and its yardsticks on lab hosts
    Bench(bench::Flags),
    /// Install what the lab needs, build its image and fetch its etcd releases
    Prepare,
}

fn main() -> Result<()> {
    // A build replaces this file, after which the kernel reports its path as deleted.
    let xtask = std::env::current_exe().context("cannot find the running program")?;
    match Task::parse() {
        Task::Test { full: false, args } => run(tests::quick(&xtask)?.arg("--").args(args)),
        Task::Test { full: true, args } => run(tests::full(&xtask)?.args(args)),
        Task::Consumers { args } => consumers(&xtask, &args),
        Task::Demo { keep, bare, from } => demo(&xtask, keep, bare, from),
        Task::Dist { target } => {
            dist::pack(xtask.ancestors().nth(2).context("cannot find the target folder")?, &target)
        }
        Task::Bench(flags) => bench::start(&xtask, &flags),
        Task::Prepare => prepare(&xtask),
    }
}

fn prepare(xtask: &Path) -> Result<()> {
    if is_root() { provision_lab::prepare() } else { run(as_root(xtask).arg("prepare")) }
}

fn consumers(xtask: &Path, args: &[OsString]) -> Result<()> {
    // Patroni runs as nobody, who may not be able to see into a home folder.
    let dir =
        std::env::var_os(CONSUMERS).unwrap_or("/var/cache/etcdctl-provision-consumers".into());
    let dir = std::path::absolute(dir)?;
    // sudo has a PATH of its own, and micromamba is often installed for one user.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut fetch = if is_root() { Command::new("sh") } else { as_root("sh".as_ref()) };
    run(fetch.args(["-c", include_str!("scripts/consumers.sh"), "sh"]).arg(&dir).arg(path))?;

    let mut tests = tests::quick(xtask)?;
    tests.env(CONSUMERS, dir).args(["--test", "scenarios", "::consumers::", "--", "--ignored"]);
    run(tests.args(args))
}

fn demo(xtask: &Path, keep: bool, bare: bool, from: Option<PathBuf>) -> Result<()> {
    let from = match from {
        Some(from) => std::path::absolute(from)?,
        // The build must not run as root.
        None => {
            run(cargo().args(["build", "--package", demo::PRODUCT]))?;
            xtask.parent().context("cannot find the target folder")?.to_owned()
        }
    };
    if !is_root() {
        let flags = [keep.then_some("--keep"), bare.then_some("--bare")];
        run(as_root(xtask).args(["demo", "--from"]).arg(from).args(flags.iter().flatten()))
    } else if bare {
        demo::hand_over(&from)
    } else {
        demo::show(&from, keep)
    }
}
