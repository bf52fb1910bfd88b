//! `restart`, `stop` and `start`.

use clap::Args;
use provision_plan::maintenance;

use crate::arguments::Changing;
use crate::consent::Gravity::Routine;
use crate::context::Context;
use crate::{Outcome, change, checks};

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
    let mut session = change::open(context, &flags.changing).await?;
    let result = async {
        let terms = flags.changing.planning.terms();
        let mut plan = maintenance::restart(session.inputs(&terms), flags.member.as_deref())?;
        checks::preflight(&session, &mut plan, &terms).await?;
        change::carry_out(context, &mut session, &plan, &flags.changing, Routine).await
    };
    change::finish(context, result.await, session).await
}

pub async fn stop(context: &Context, flags: &OneMember) -> Outcome {
    change::run(context, &flags.changing, Routine, |it| maintenance::stop(it, &flags.member)).await
}

pub async fn start(context: &Context, flags: &OneMember) -> Outcome {
    change::run(context, &flags.changing, Routine, |it| maintenance::start(it, &flags.member)).await
}
