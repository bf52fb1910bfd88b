//! `defrag`.

use clap::Args;
use provision_plan::planners::upkeep;

use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::Changing;
use crate::{Outcome, change};

#[derive(Debug, Args)]
pub struct Defrag {
    /// Drop the keys' history first, and clear a NOSPACE alarm
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Defrag) -> Outcome {
    change::run(context, &flags.changing, Gravity::Routine, async |session, terms| {
        Ok(upkeep::defrag(session.inputs(terms), flags.compact)?)
    })
    .await
}
