//! `restart`, `stop` and `start`.

use clap::Args;
use provision_engine::workflow::change::Request;
use provision_engine::workflow::operator::Options;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::{Booting, Changing, Fleet};

#[derive(Debug, Args)]
pub struct Restart {
    /// Only this member
    pub member: Option<String>,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub fleet: Fleet,
}

#[derive(Debug, Args)]
pub struct OneMember {
    /// The member's name in the inventory
    member: String,
    #[command(flatten)]
    changing: Changing,
}

#[derive(Debug, Args)]
pub struct Start {
    #[command(flatten)]
    one: OneMember,
    #[command(flatten)]
    booting: Booting,
}

pub async fn restart(context: &Context, flags: &Restart) -> Outcome {
    context.change(Operation::Restart(flags.member.clone()), &flags.changing).await
}

pub async fn stop(context: &Context, flags: &OneMember) -> Outcome {
    context.change(Operation::Stop(flags.member.clone()), &flags.changing).await
}

pub async fn start(context: &Context, Start { one, booting }: &Start) -> Outcome {
    let options = Options { boot_timeout: booting.boot_timeout, ..context.options(&one.changing) };
    context.fulfil(Request::Operation(Operation::Start(one.member.clone())), options).await
}
