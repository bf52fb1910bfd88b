//! `restart`, `stop` and `start`.

use clap::Args;
use provision_plan::planners::maintenance;

use crate::consent::Gravity::Routine;
use crate::context::Context;
use crate::flags::Changing;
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
    change::run(context, &flags.changing, Routine, async |session, terms| {
        let mut plan = maintenance::restart(session.inputs(terms), flags.member.as_deref())?;
        checks::preflight(session, &mut plan, terms).await?;
        Ok(plan)
    })
    .await
}

pub async fn stop(context: &Context, flags: &OneMember) -> Outcome {
    change::run(context, &flags.changing, Routine, async |session, terms| {
        Ok(maintenance::stop(session.inputs(terms), &flags.member)?)
    })
    .await
}

pub async fn start(context: &Context, flags: &OneMember) -> Outcome {
    change::run(context, &flags.changing, Routine, async |session, terms| {
        Ok(maintenance::start(session.inputs(terms), &flags.member)?)
    })
    .await
}
