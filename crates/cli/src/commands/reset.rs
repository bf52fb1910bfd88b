//! `reset`.

use clap::Args;

use crate::arguments::Changing;
use crate::consent::Gravity;
use crate::context::Context;
use crate::{Outcome, change};

#[derive(Debug, Args)]
pub struct Reset {
    /// Empty the cluster and keep the installation; the next apply starts it
    #[arg(long)]
    data_only: bool,
    /// Take no last snapshot
    #[arg(long)]
    no_backup: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Reset) -> Outcome {
    let reset =
        provision_plan::reset::Reset { data_only: flags.data_only, no_backup: flags.no_backup };
    change::run(context, &flags.changing, Gravity::Drastic, |it| {
        provision_plan::reset::plan(it, reset)
    })
    .await
}
