//! `recover`.

use clap::Args;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::Changing;

#[derive(Debug, Args)]
pub struct Recover {
    /// Rebuild from this member, and not from the one with the newest log
    #[arg(long, value_name = "MEMBER")]
    from: Option<String>,
    /// Take back a recovery or restore that has not finished
    #[arg(long, conflicts_with = "from")]
    abandon: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Recover) -> Outcome {
    let recover = Operation::Recover { from: flags.from.clone() };
    context.change(if flags.abandon { Operation::Abandon } else { recover }, &flags.changing).await
}
