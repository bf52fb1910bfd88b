//! `restore`, `recover`, `defrag` and `drill`.

use std::path::Path;

use clap::Args;
use provision_engine::{Failure, Measurement, Session, SnapshotFile};
use provision_plan::rebuild::{self, SnapshotFacts};
use provision_plan::refusal::Refusal;
use provision_plan::step::Plan;
use provision_plan::{Inputs, upkeep};

use crate::arguments::Changing;
use crate::consent::Gravity;
use crate::context::Context;
use crate::{Answer, Outcome, change};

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

#[derive(Debug, Args)]
pub struct Recover {
    /// Rebuild from this member, and not from the one with the newest log
    #[arg(long, value_name = "MEMBER")]
    from: Option<String>,
    #[command(flatten)]
    changing: Changing,
}

#[derive(Debug, Args)]
pub struct Defrag {
    /// Drop the keys' history first, and clear a NOSPACE alarm
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    changing: Changing,
}

#[derive(Debug, Args)]
pub struct Drill {
    /// Kill nothing, and prove that this snapshot restores
    #[arg(long, value_name = "SNAPSHOT")]
    restore: Option<String>,
    /// It is a copy of a member's snap/db, which has no hash to check
    #[arg(long, requires = "restore")]
    bare_db: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn restore(context: &Context, flags: &Restore) -> Outcome {
    with_snapshot(context, &flags.snapshot, flags.bare_db, &flags.changing, rebuild::restore).await
}

pub async fn recover(context: &Context, flags: &Recover) -> Outcome {
    let mut session = change::open(context, &flags.changing).await?;
    let result = async {
        let (terms, logs) = (flags.changing.planning.terms(), session.log_positions().await);
        let plan = rebuild::recover(session.inputs(&terms), &logs, flags.from.as_deref())?;
        change::carry_out(context, &mut session, &plan, &flags.changing, Gravity::Drastic).await
    };
    change::finish(context, result.await, session).await
}

pub async fn defrag(context: &Context, flags: &Defrag) -> Outcome {
    change::run(context, &flags.changing, Gravity::Routine, |it| upkeep::defrag(it, flags.compact))
        .await
}

pub async fn drill(context: &Context, flags: &Drill) -> Outcome {
    if let Some(snapshot) = &flags.restore {
        return with_snapshot(context, snapshot, flags.bare_db, &flags.changing, upkeep::rehearse)
            .await;
    }
    let mut session = change::open(context, &flags.changing).await?;
    let result = async {
        let plan = upkeep::drill(session.inputs(&flags.changing.planning.terms()))?;
        change::carry_out(context, &mut session, &plan, &flags.changing, Gravity::Routine).await
    };
    let result = result.await;
    let mut measurements = result.iter().flat_map(|report| &report.measurements);
    let lost = measurements.any(|it| matches!(it, Measurement::Drill { lost_writes: 1.., .. }));
    change::finish(context, result, session).await.map(|_| Answer::of(!lost))
}

/// A local file is verified before any host is asked for its lock.
async fn with_snapshot(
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
    let mut session = change::open(context, flags).await?;
    let result = async {
        let file = match local {
            Some(file) => file,
            None => fetch(&session, on_host.unwrap_or_default(), bare).await?,
        };
        let plan = planner(session.inputs(&flags.planning.terms()), &file.facts())?;
        session.use_snapshot(file);
        change::carry_out(context, &mut session, &plan, flags, Gravity::Drastic).await
    };
    change::finish(context, result.await, session).await
}

async fn fetch(
    session: &Session,
    (member, path): (&str, &str),
    bare: bool,
) -> Result<SnapshotFile, Failure> {
    let hint = "write MEMBER:PATH as `backup --list` does";
    let path = path.parse().map_err(|error| Failure::bad_input(format!("{error}"), hint))?;
    session.fetch_snapshot(member, &path, bare).await
}
