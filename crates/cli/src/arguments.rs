//! The commands, and the flags that several of them share.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use provision_inventory::{Address, TIME_UNITS};
use provision_plan::safety::context::Terms;
use provision_plan::step::plan::Consent;

use crate::commands::{
    apply, backup, certs, doctor, import, inventory, logs, maintenance, plan, rebuild, reset,
    status, tools,
};

const CHANGES: &str = "Options for changes";
const FLEETS: &str = "Options for several clusters (-f A -f B, or -f FOLDER)";
const GLOBAL: &str = "Global options";

const EXAMPLES: &str = "\
Examples:
  etcdctl-provision init       write a cluster.yaml to edit
  etcdctl-provision plan       see what would be done
  etcdctl-provision apply      do it
  etcdctl-provision status     see how the members are

Exit codes: 0 done, 1 failed, 2 bad input, 3 the answer is no, 4 refused.";

/// Makes the etcd cluster that a YAML inventory describes exist on Linux hosts, over SSH
#[derive(Debug, Parser)]
#[command(version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Arguments {
    /// The inventory
    #[arg(short,
        long,
        global = true,
        value_name = "FILE",
        default_value = "cluster.yaml", help_heading = GLOBAL)]
    pub file: Vec<PathBuf>,
    /// How results are written; markdown is for plans
    #[arg(long, global = true, value_enum, default_value_t, help_heading = GLOBAL)]
    pub format: Format,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a starter inventory
    Init(inventory::Init),
    /// Check the inventory and its playbooks, without the network
    Validate(Fleet),
    /// Print the inventory's JSON Schema
    Schema,
    /// Show what apply would do, and change nothing
    Plan(plan::Plan),
    /// Make the cluster what the inventory says
    Apply(apply::Apply),
    /// Show each member's health
    Status(status::Status),
    /// Name the cause of what is wrong, with the fix
    Doctor(doctor::Doctor),
    /// Show the members' journals, merged by time
    Logs(logs::Logs),
    /// Restart the members one at a time, or one of them
    Restart(maintenance::Restart),
    /// Take a member out for maintenance, until start
    Stop(maintenance::OneMember),
    /// Bring a member back, and wait until it has caught up
    Start(maintenance::OneMember),
    /// Defragment the members one at a time
    Defrag(rebuild::Defrag),
    /// Kill the leader and time the recovery, or prove that a snapshot restores
    Drill(rebuild::Drill),
    /// Save a snapshot on this machine
    Backup(backup::Backup),
    /// Rebuild the cluster from a snapshot
    Restore(rebuild::Restore),
    /// Rebuild a cluster that has lost its quorum, from the best survivor
    Recover(rebuild::Recover),
    /// Manage the CA and the certificates
    #[command(subcommand)]
    Certs(certs::Certs),
    /// Remove the cluster, then audit its hosts
    Reset(reset::Reset),
    #[command(flatten)]
    Import(import::Import),
    #[command(flatten)]
    Tools(tools::Tools),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

/// What a planner is told beyond the inventory.
#[derive(Debug, Clone, Default, Args)]
pub struct Planning {
    /// Go on without this member, whose host is unreachable or whose vote is missing
    #[arg(long, value_name = "MEMBER", value_delimiter = ',', help_heading = CHANGES)]
    pub give_up: Vec<String>,
    /// Go on although this check fails
    #[arg(long, value_name = "CODE", value_delimiter = ',', help_heading = CHANGES)]
    pub waive: Vec<String>,
    /// A present member's address, when the inventory names only new hosts
    #[arg(long, value_name = "ADDRESS", help_heading = CHANGES)]
    pub former: Option<Address>,
    /// Only `plan` and `apply` have the flag.
    #[arg(skip)]
    pub adopt: bool,
}

/// The flags of every command that changes hosts.
#[derive(Debug, Clone, Args)]
pub struct Changing {
    /// Show the plan and change nothing
    #[arg(long, help_heading = CHANGES)]
    pub dry_run: bool,
    /// Agree to what the plan asks; to downtime only in reset, restore and recover
    #[arg(short, long, help_heading = CHANGES)]
    pub yes: bool,
    /// Agree to these: delete, irreversible, cutoff, downtime
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = consent, help_heading = CHANGES)]
    pub allow: Vec<Consent>,
    #[command(flatten)]
    pub planning: Planning,
    /// How long to wait for another run to end
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = duration, help_heading = CHANGES)]
    pub lock_timeout: Duration,
    /// How long a member may take to serve; a large database gets longer
    #[arg(long, value_name = "TIME", default_value = "45s", value_parser = duration, help_heading = CHANGES)]
    pub health_timeout: Duration,
    /// Where snapshots go [default: backups/<name> beside the inventory]
    #[arg(long, value_name = "DIR", help_heading = CHANGES)]
    pub backup_dir: Option<PathBuf>,
}

/// The flags of every command that takes several inventories.
#[derive(Debug, Clone, Args)]
pub struct Fleet {
    /// How many clusters to work on at a time
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = at_least_one, help_heading = FLEETS)]
    pub parallel: NonZeroUsize,
    /// Start the remaining clusters although one has failed
    #[arg(long, help_heading = FLEETS)]
    pub keep_going: bool,
}

impl Arguments {
    /// Exits if they are wrong.
    pub fn read() -> Self {
        let arguments = Self::parse();
        // clap lets an -f after the command hide those before it. One file may so replace another,
        // such as an alias's, but no cluster of a fleet may be left out.
        let before = Self::command().mut_arg("file", |it| it.global(false)).ignore_errors(true);
        let before = before.try_get_matches().unwrap_or_default();
        let files = before.try_get_many::<PathBuf>("file").ok().flatten().into_iter().flatten();
        let files: Vec<_> = files.collect();
        let hides = files.iter().any(|file| !arguments.file.contains(file));
        let replaces_one = files.len() == 1 && arguments.file.len() == 1;
        if hides && !replaces_one && before.value_source("file") == Some(ValueSource::CommandLine) {
            let message = "-f is given both before and after the command; put all on one side";
            Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        arguments
    }
}

impl Planning {
    pub fn terms(&self) -> Terms {
        Terms {
            give_up: self.give_up.iter().cloned().collect(),
            waive: self.waive.iter().cloned().collect(),
            adopt: self.adopt,
        }
    }
}

fn at_least_one(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "write a whole number, 1 or more")
}

fn consent(word: &str) -> Result<Consent, String> {
    let known = Consent::ALL.into_iter().find(|consent| consent.name() == word);
    known.ok_or_else(|| format!("use one of {}", Consent::ALL.map(Consent::name).join(", ")))
}

/// A whole number and one of the units s, m, h and d; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let mut units = TIME_UNITS.into_iter().chain([("", 1)]);
    let unit = units.find(|(name, _)| *name == unit).map(|(_, seconds)| seconds);
    match (number.parse::<u32>(), unit) {
        (Ok(number), Some(unit)) => Ok(Duration::from_secs(u64::from(number) * unit)),
        _ => Err("write a whole number and a unit, such as 30s, 5m, 12h or 90d".into()),
    }
}
