//! One command over several clusters, side by side.
//!
//! Each cluster runs the very code that it would run alone, with a [`Context`] of its own that
//! keeps its results for the summary.

mod inventories;
pub mod markdown;
mod runner;
pub mod summary;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use provision_engine::Failure;
use provision_inventory::{Access, Cluster};

use crate::commands::Command;
use crate::context::{Context, FleetSlot, Results};
use crate::flags::Format;
use crate::outcome::{Exit, Outcome};
use crate::render;
use inventories::Inventory;
use runner::Runner;

/// How the command went for one inventory.
pub struct ClusterRun {
    pub file: PathBuf,
    /// Unknown where the inventory could not be read.
    pub cluster: Option<String>,
    /// `None` if it was not started.
    pub outcome: Option<Outcome>,
    pub results: Results,
}

impl ClusterRun {
    pub fn label(&self) -> String {
        self.cluster.clone().unwrap_or_else(|| self.file.display().to_string())
    }

    pub fn exit(&self) -> Option<Exit> {
        self.outcome.as_ref().map(Exit::of)
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.as_ref().err()
    }
}

/// It depends on how the inventories are named and not on how many there are, so that a script
/// knows which form of output it gets.
pub fn is_meant_by(files: &[PathBuf]) -> bool {
    files.len() > 1 || files.iter().any(|file| file.is_dir())
}

pub fn run(context: &Context, files: &[PathBuf], command: &Command) -> Result<Exit, Failure> {
    let flags = usage::flags(command)?;
    let (access, base) = match command {
        Command::Plan(plan) if plan.offline => (Access::InventoryFolder, plan.base.as_ref()),
        _ => (Access::Anywhere, None),
    };
    let inventories = inventories::read(files, access)?;
    let bases = base.map(|base| bases(context, base, &inventories)).transpose()?;

    let all =
        Arc::from_iter(inventories.iter().filter_map(|inventory| inventory.cluster.clone().ok()));
    let maintain = if let Command::Maintain(flags) = command { Some(flags) } else { None };
    let is_whole = all.len() == inventories.len();
    if let Some(name) = maintain.and_then(|flags| flags.unknown_member(&all)).filter(|_| is_whole) {
        return Err(Failure::bad_input(
            format!("no inventory has a member {name}"),
            "check the name",
        ));
    }

    let mut entries = Vec::new();
    let mut seats = Vec::new();
    // A plan has to be seen before it runs. Everything else waits, and comes in order.
    let at_once = context.format == Format::Text
        && usage::changing(command).is_some_and(|flags| !flags.dry_run);
    for Inventory { file, name, cluster, .. } in inventories {
        let slot = cluster.and_then(|cluster| {
            let base = bases.iter().flatten().find(|base| base.name == cluster.name).cloned();
            let slot = context.slot(&file, FleetSlot::new(cluster, base, all.clone(), at_once));
            usage::require_inputs(&slot, command).map(|()| slot)
        });
        let entry = ClusterRun { file, cluster: name, outcome: None, results: Results::default() };
        match slot {
            Ok(slot) => {
                seats.push((entries.len(), slot));
                entries.push(entry);
            }
            Err(failure) => {
                context.terminal.tell(&render::failure::text(&failure, None));
                entries.push(ClusterRun { outcome: Some(Err(failure)), ..entry });
            }
        }
    }

    context.interrupt.adopt();
    let keep_going = flags.keep_going || matches!(command, Command::Validate(_));
    if keep_going || seats.len() == entries.len() {
        // Each of two such clusters takes the lock of the other.
        let takes_turns = maintain.is_some() && share_an_address(&all);
        let parallel = if takes_turns { 1 } else { flags.parallel.get() };
        let runner = Runner { command, parallel, keep_going };
        for (index, outcome, results) in runner.run(context, &seats) {
            if let Some(entry) = entries.get_mut(index) {
                (entry.outcome, entry.results) = (Some(outcome), results);
            }
        }
    }

    let interrupted = context.interrupt.was_requested();
    let unstarted = if interrupted { Exit::Failed } else { Exit::Done };
    let exit =
        entries.iter().map(|run| run.exit().unwrap_or(unstarted)).min().unwrap_or(Exit::Done);
    if let Some(flags) = maintain.filter(|_| exit == Exit::Done) {
        let concluded = flags.conclude(seats.iter().map(|(_, context)| context));
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(concluded));
    }
    summary::show(context, &entries, exit);
    Ok(exit)
}

fn share_an_address(clusters: &[Cluster]) -> bool {
    !clusters
        .iter()
        .flat_map(|cluster| &cluster.members)
        .map(|member| member.address.to_string())
        .all_unique()
}

/// What an offline plan takes the clusters to be now.
fn bases(context: &Context, base: &Path, new: &[Inventory]) -> Result<Vec<Cluster>, Failure> {
    let bases = inventories::read(&[base.to_owned()], Access::InventoryFolder)?;
    let bases: Vec<_> = bases.into_iter().map(|base| base.cluster).collect::<Result<_, _>>()?;
    if new.iter().all(|inventory| inventory.name.is_some()) {
        let is_kept =
            |name: &str| new.iter().any(|inventory| inventory.name.as_deref() == Some(name));
        for Cluster { name, .. } in bases.iter().filter(|base| !is_kept(base.name.as_str())) {
            context
                .terminal
                .warn(&format!("{name} is only in the base; `apply` leaves it running"));
        }
    }
    Ok(bases)
}
