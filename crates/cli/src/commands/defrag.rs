//! `defrag`.

use clap::Args;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::{Changing, Fleet};

#[derive(Debug, Args)]
pub struct Defrag {
    /// Drop the keys' history first, and clear a NOSPACE alarm
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Defrag) -> Outcome {
    context.change(Operation::Defrag { compact: flags.compact }, &flags.changing).await
}
