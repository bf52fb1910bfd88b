//! One module for each command, or family of commands.

pub mod apply;
pub mod backup;
pub mod certs;
pub mod defrag;
pub mod doctor;
pub mod download;
pub mod drill;
pub mod etcdctl;
pub mod export;
pub mod history;
pub mod import;
pub mod inventory;
pub mod logs;
pub mod maintain;
pub mod maintenance;
pub mod manual;
pub mod plan;
pub mod recover;
pub mod reset;
pub mod restore;
pub mod status;
pub mod usage;

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, Parser, Subcommand};

use crate::Outcome;
use crate::context::Context;
use crate::flags::Format;

pub async fn run(context: &Context, command: &Command) -> Outcome {
    match command {
        Command::Init(init) => inventory::init(context, init),
        Command::Validate(flags) => inventory::validate(context, flags),
        Command::Schema => inventory::schema(context),
        Command::Plan(flags) => plan::run(context, flags).await,
        Command::Apply(flags) => apply::run(context, flags).await,
        Command::Status(flags) => status::run(context, flags).await,
        Command::Doctor(flags) => doctor::run(context, flags).await,
        Command::Usage(flags) => usage::run(context, flags).await,
        Command::Logs(flags) => logs::run(context, flags).await,
        Command::History(flags) => history::run(context, flags).await,
        Command::Maintain(flags) => maintain::run(context, flags).await,
        Command::Restart(flags) => maintenance::restart(context, flags).await,
        Command::Stop(flags) => maintenance::stop(context, flags).await,
        Command::Start(flags) => maintenance::start(context, flags).await,
        Command::Defrag(flags) => defrag::run(context, flags).await,
        Command::Drill(flags) => drill::run(context, flags).await,
        Command::Backup(flags) => backup::run(context, flags).await,
        Command::Restore(flags) => restore::run(context, flags).await,
        Command::Recover(flags) => recover::run(context, flags).await,
        Command::Certs(command) => certs::run(context, command).await,
        Command::Import(command) => import::run(context, command).await,
        Command::Export(export) => export::run(context, export),
        Command::Etcdctl(flags) => etcdctl::run(context, flags).await,
        Command::Download(flags) => download::run(context, flags).await,
        Command::Completions(flags) => manual::completions(flags),
        Command::Man(flags) => manual::man(context, flags),
        Command::Reset(flags) => reset::run(context, flags).await,
    }
}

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
    /// The inventory; commands that have --parallel take several, or a folder
    #[arg(short,
        long,
        global = true,
        value_name = "FILE",
        default_value = "cluster.yaml", help_heading = GLOBAL)]
    pub file: Vec<PathBuf>,
    /// How results are written; markdown is for plans
    #[arg(long, global = true, value_enum, default_value_t, help_heading = GLOBAL)]
    pub format: Format,
    /// Also print each step's id and time as it ends
    #[arg(short, long, global = true, help_heading = GLOBAL)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a starter inventory, and its schema for editors
    Init(inventory::Init),
    /// Check the inventory and its playbooks, without the network
    Validate(inventory::Validate),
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
    /// Show what fills the database, or a snapshot
    Usage(usage::Usage),
    /// Show the members' journals, merged by time
    Logs(logs::Logs),
    /// Show who has changed the cluster, when and how
    History(history::History),
    /// Run a command or reboot on one host after another, keeping the quorum
    Maintain(maintain::Maintain),
    /// Restart the members one at a time, or one of them
    Restart(maintenance::Restart),
    /// Stop a member for maintenance, and keep it stopped until `start`
    Stop(maintenance::OneMember),
    /// Bring a member back, and wait until it has caught up
    Start(maintenance::Start),
    /// Defragment the members one at a time
    Defrag(defrag::Defrag),
    /// Kill the leader and time the recovery, or prove that a snapshot restores
    Drill(drill::Drill),
    /// Save or verify a snapshot, or keep storing every change
    Backup(backup::Backup),
    /// Rebuild the cluster from a backup, or bring back the keys under a prefix
    Restore(restore::Restore),
    /// Rebuild a cluster that has lost its quorum, from the best survivor
    Recover(recover::Recover),
    /// Manage the CA and the certificates
    #[command(subcommand)]
    Certs(certs::Certs),
    /// Remove the cluster, then check its hosts for leftovers
    Reset(reset::Reset),
    #[command(flatten)]
    Import(import::Import),
    /// Print what a shell, Kubernetes, Patroni or Prometheus needs to use the cluster
    #[command(subcommand)]
    Export(export::Export),
    /// Run etcdctl on a member, with endpoints and certificates set
    Etcdctl(etcdctl::Etcdctl),
    /// Gather verified etcd releases into a folder, for a site without internet access
    Download(download::Download),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the man page, or write one for each command
    Man(manual::Man),
}

impl Arguments {
    /// The variable is for a job or a script whose command lines are not the user's to change.
    pub fn is_verbose(&self) -> bool {
        self.verbose || std::env::var_os("ETCDCTL_PROVISION_VERBOSE").is_some_and(|on| on == "1")
    }

    /// Exits if they are wrong.
    pub fn read() -> Self {
        let arguments = Self::parse();
        // clap lets an -f after the command hide those before it. One file may so replace another,
        // such as an alias's, but no cluster of a fleet may be left out.
        let before = Self::command().mut_arg("file", |flag| flag.global(false)).ignore_errors(true);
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
