//! `restart`, `stop` and `start`.

use clap::Args;
use provision_plan::maintenance;

use crate::arguments::Changing;
use crate::consent::Gravity::Routine;
use crate::context::Context;
use crate::{Outcome, change};

#[derive(Debug, Args)]
pub struct Restart {
    /// Only this member
    member: Option<String>,
    #[command(flatten)]
    changing: Changing,
}

#[derive(Debug, Args)]
pub struct OneMember {
    /// Its name in the inventory
    member: String,
    #[command(flatten)]
    changing: Changing,
}

pub async fn restart(context: &Context, flags: &Restart) -> Outcome {
    change::run(context, &flags.changing, Routine, |it| {
        maintenance::restart(it, flags.member.as_deref())
    })
    .await
}

pub async fn stop(context: &Context, flags: &OneMember) -> Outcome {
    change::run(context, &flags.changing, Routine, |it| maintenance::stop(it, &flags.member)).await
}

pub async fn start(context: &Context, flags: &OneMember) -> Outcome {
    change::run(context, &flags.changing, Routine, |it| maintenance::start(it, &flags.member)).await
}
