//! `restore`, `recover`, `defrag` and `drill`.

use std::path::Path;

use clap::Args;
use provision_engine::{Failure, Session, SnapshotFile};
use provision_plan::planners::rebuild::{self, SnapshotFacts};
use provision_plan::planners::upkeep;
use provision_plan::safety::context::Inputs;
use provision_plan::step::plan::Plan;
use provision_plan::step::refusal::Refusal;

use crate::arguments::Changing;
use crate::consent::Gravity;
use crate::context::Context;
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
    change::run(context, &flags.changing, Gravity::Drastic, async |session, terms| {
        let logs = session.log_positions().await;
        Ok(rebuild::recover(session.inputs(terms), &logs, flags.from.as_deref())?)
    })
    .await
}

pub async fn defrag(context: &Context, flags: &Defrag) -> Outcome {
    change::run(context, &flags.changing, Gravity::Routine, async |session, terms| {
        Ok(upkeep::defrag(session.inputs(terms), flags.compact)?)
    })
    .await
}

pub async fn drill(context: &Context, flags: &Drill) -> Outcome {
    if let Some(snapshot) = &flags.restore {
        return with_snapshot(context, snapshot, flags.bare_db, &flags.changing, upkeep::rehearse)
            .await;
    }
    change::run(context, &flags.changing, Gravity::Routine, async |session, terms| {
        Ok(upkeep::drill(session.inputs(terms))?)
    })
    .await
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
    change::run(context, flags, Gravity::Drastic, async |session, terms| {
        let file = match local {
            Some(file) => file,
            None => fetch(session, on_host.unwrap_or_default(), bare).await?,
        };
        let plan = planner(session.inputs(terms), &file.facts())?;
        session.use_snapshot(file);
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
    session.fetch_snapshot(member, &path, bare).await
}
