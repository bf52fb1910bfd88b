//! `restart`, `stop` and `start`.

use clap::Args;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::Changing;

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
    context.change(Operation::Restart(flags.member.clone()), &flags.changing).await
}

pub async fn stop(context: &Context, flags: &OneMember) -> Outcome {
    context.change(Operation::Stop(flags.member.clone()), &flags.changing).await
}

pub async fn start(context: &Context, flags: &OneMember) -> Outcome {
    context.change(Operation::Start(flags.member.clone()), &flags.changing).await
}
