//! `restore`.

use std::path::Path;

use clap::Args;
use provision_engine::execute::use_snapshot;
use provision_engine::session::snapshots::fetch_snapshot;
use provision_engine::{Failure, Session, SnapshotFile};
use provision_plan::planners::rebuild;
use provision_plan::planners::rebuild::SnapshotFacts;
use provision_plan::state::inputs::Inputs;
use provision_plan::step::plan::Plan;
use provision_plan::step::refusal::Refusal;

use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::Changing;
use crate::{Outcome, change};

#[derive(Debug, Args)]
pub struct Restore {
    /// A snapshot: a file, - for stdin, or MEMBER:PATH
    #[arg(value_name = "SNAPSHOT")]
    snapshot: String,
    /// It is a copy of a member's snap/db, which has no hash to check
    #[arg(long)]
    bare_db: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Restore) -> Outcome {
    with_snapshot(context, &flags.snapshot, flags.bare_db, &flags.changing, rebuild::restore).await
}

/// A local file is verified before any host is asked for its lock.
pub(crate) async fn with_snapshot(
    context: &Context,
    source: &str,
    bare: bool,
    flags: &Changing,
    planner: fn(Inputs, &SnapshotFacts) -> Result<Plan, Refusal>,
) -> Outcome {
    context.load()?;
    let on_host = source
        .split_once(':')
        .filter(|(member, _)| !Path::new(source).exists() && !member.contains('/'));
    let local = match on_host {
        Some(_) => None,
        None if source == "-" => Some(SnapshotFile::from_stdin(bare).await?),
        None => Some(SnapshotFile::open(source.into(), bare).await?),
    };
    change::run(context, flags, Gravity::Drastic, async |session, terms| {
        let file = match local {
            Some(file) => file,
            None => fetch(session, on_host.unwrap_or_default(), bare).await?,
        };
        let plan = planner(session.inputs(terms), &file.facts())?;
        use_snapshot(session, file);
        Ok(plan)
    })
    .await
}

async fn fetch(
    session: &Session,
    (member, path): (&str, &str),
    bare: bool,
) -> Result<SnapshotFile, Failure> {
    let hint = "write MEMBER:PATH as `backup --list` does";
    let path = path.parse().map_err(|error| Failure::bad_input(format!("{error}"), hint))?;
    fetch_snapshot(session, member, &path, bare).await
}
