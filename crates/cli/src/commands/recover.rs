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
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Recover) -> Outcome {
    context.change(Operation::Recover { from: flags.from.clone() }, &flags.changing).await
}
