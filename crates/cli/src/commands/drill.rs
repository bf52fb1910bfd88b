//! `drill`.

use clap::Args;
use provision_plan::planners::upkeep;

use super::restore::with_snapshot;
use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::Changing;
use crate::{Outcome, change};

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

pub async fn run(context: &Context, flags: &Drill) -> Outcome {
    if let Some(snapshot) = &flags.restore {
        return with_snapshot(context, snapshot, flags.bare_db, &flags.changing, upkeep::rehearse)
            .await;
    }
    change::run(context, &flags.changing, Gravity::Routine, async |session, terms| {
        Ok(upkeep::drill(session.inputs(terms))?)
    })
    .await
}
