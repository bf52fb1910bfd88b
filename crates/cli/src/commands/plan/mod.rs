//! `plan`.

mod saved;

use std::path::PathBuf;

use clap::Args;
use provision_engine::Failure;
use provision_plan::CertificateWish;

use super::apply::{check_local_source, checked_plan};
use crate::arguments::Planning;
use crate::context::Context;
use crate::render::plan::{PlanDocument, show};
use crate::{Answer, Outcome};
pub use saved::SavedPlan;

#[derive(Debug, Args)]
pub struct Plan {
    /// Exit with 3 if there is anything to do
    #[arg(long)]
    check: bool,
    /// Save the plan, for apply --plan
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    planning: Planning,
}

pub async fn run(context: &Context, flags: &Plan) -> Outcome {
    let document = online(context, flags).await?;
    show(context, &document);
    Ok(Answer::of(!flags.check || document.steps.is_empty()))
}

async fn online(context: &Context, flags: &Plan) -> Result<PlanDocument, Failure> {
    let cluster = context.load()?;
    let mut session = context.look(&cluster, &flags.planning).await?;
    session.settle().await;
    let document = async {
        let plan = checked_plan(&session, &flags.planning.terms(), CertificateWish::Keep).await?;
        match &flags.out {
            Some(out) => {
                SavedPlan::new(context, &session, &plan, &flags.planning).await?.write(out)?
            }
            None => check_local_source(context, &cluster, &plan).await?,
        }
        Ok(PlanDocument::new(&cluster, &plan))
    };
    let document = document.await;
    session.close().await;
    document
}
