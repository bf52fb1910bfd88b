//! `plan`.

use clap::Args;
use provision_plan::CertificateWish;

use super::apply::checked_plan;
use crate::arguments::Planning;
use crate::context::Context;
use crate::render::plan::{PlanDocument, show};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Plan {
    /// Exit with 3 if there is anything to do
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    planning: Planning,
}

pub async fn run(context: &Context, flags: &Plan) -> Outcome {
    let cluster = context.load()?;
    let mut session = context.look(&cluster, &flags.planning).await?;
    session.settle().await;
    let plan = checked_plan(&session, &flags.planning.terms(), CertificateWish::Keep).await;
    session.close().await;
    let plan = plan?;
    show(context, &PlanDocument::new(&cluster, &plan));
    Ok(Answer::of(!flags.check || plan.steps.is_empty()))
}
