//! `recover`.

use clap::Args;
use provision_engine::observe::log_positions::log_positions;
use provision_plan::planners::rebuild;

use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::Changing;
use crate::{Outcome, change};

#[derive(Debug, Args)]
pub struct Recover {
    /// Rebuild from this member, and not from the one with the newest log
    #[arg(long, value_name = "MEMBER")]
    from: Option<String>,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Recover) -> Outcome {
    change::run(context, &flags.changing, Gravity::Drastic, async |session, terms| {
        let logs = log_positions(session).await;
        Ok(rebuild::recover(session.inputs(terms), &logs, flags.from.as_deref())?)
    })
    .await
}
