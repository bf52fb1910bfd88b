//! `apply`.

use std::time::Duration;

use clap::Args;
use provision_engine::{Failure, Session};
use provision_plan::step::Plan;
use provision_plan::{CertificateWish, Terms};

use crate::arguments::{Changing, duration};
use crate::change::{self, Report};
use crate::consent::Gravity;
use crate::context::Context;
use crate::{Outcome, checks};

#[derive(Debug, Args)]
pub struct Apply {
    #[command(flatten)]
    pub changing: Changing,
    /// Keep healing the cluster, as far as that needs no consent
    #[arg(long, conflicts_with_all = ["dry_run", "yes", "allow"])]
    pub watch: bool,
    /// How often --watch looks
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, requires = "watch")]
    pub interval: Duration,
}

pub async fn run(context: &Context, flags: &Apply) -> Outcome {
    let mut session = change::open(context, &flags.changing).await?;
    let result = converge(context, &mut session, &flags.changing, CertificateWish::Keep).await;
    change::finish(context, result, session).await
}

/// The plan of `apply`, once it has passed the preflight checks.
pub async fn checked_plan(
    session: &Session,
    terms: &Terms,
    wish: CertificateWish,
) -> Result<Plan, Failure> {
    let mut plan = provision_plan::apply::plan(session.inputs(terms), wish)?;
    checks::preflight(session, &mut plan, terms).await?;
    Ok(plan)
}

/// A cluster without a quorum cannot say who its members are. If the rest of the work depends on
/// that, a first plan brings the quorum back and a second one is shown and run.
pub async fn converge(
    context: &Context,
    session: &mut Session,
    flags: &Changing,
    wish: CertificateWish,
) -> Result<Report, Failure> {
    let terms = flags.planning.terms();
    let plan = checked_plan(session, &terms, wish).await?;
    let mut report = change::carry_out(context, session, &plan, flags, Gravity::Routine).await?;
    if !plan.partial || flags.dry_run {
        return Ok(report);
    }
    let rest = async {
        session.observe().await?;
        session.settle().await;
        let plan = checked_plan(session, &terms, wish).await?;
        if plan.partial {
            return Err(Failure::failed(
                "unhealthy",
                "the quorum came back and did not last",
                "run `doctor`",
            ));
        }
        change::carry_out(context, session, &plan, flags, Gravity::Routine).await
    };
    match rest.await {
        Ok(rest) => {
            report.plan.steps.extend(rest.plan.steps);
            report.ran.extend(rest.ran);
            Ok(report)
        }
        Err(failure) => Err(checks::explain(session, failure.after_changes()).await),
    }
}
