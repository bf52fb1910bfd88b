//! The real programs that our exports and recipes are for. `cargo xtask consumers` fetches them and runs these.

mod alerts;
mod bucket;
pub mod kubeadm;
mod kubernetes;
mod patroni;
mod vault;

use std::fs::{self, File};

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{exported, shell};
use crate::support::*;

fn program(world: &World, path: &str, arguments: &str) -> Command {
    let mut command = world.lab.command(fetched(path));
    command.args(arguments.split_whitespace());
    command
}

/// A server whose log is shown if the test fails.
struct Server {
    _process: Background,
    log: PathBuf,
}

impl Server {
    fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { _process: Background(child), log })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let last: Vec<_> = log.lines().rev().take(40).collect();
        last.iter().rev().for_each(|line| println!("{line}"));
    }
}

fn await_output(what: &str, wanted: &str, run: impl Fn() -> Run) -> Result<()> {
    wait_until(what, DEADLINE, || Ok(run().stdout.contains(wanted).then_some(())))
}
