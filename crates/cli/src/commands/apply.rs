//! `apply`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use provision_engine::observe::cluster::{observe_again, settle};
use provision_engine::{Binaries, Failure, Session};
use provision_inventory::{Cluster, Source};
use provision_plan::resources::trust::CertificateWish;
use provision_plan::state::code::Code;
use provision_plan::state::inputs::Terms;
use provision_plan::step::plan::Plan;

use super::plan::SavedPlan;
use crate::change::Report;
use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::{Changing, Fleet, duration};
use crate::{Outcome, change, checks};

#[derive(Debug, Args)]
pub struct Apply {
    #[command(flatten)]
    pub changing: Changing,
    /// Run exactly the steps that plan --out saved, with their consents; a folder for several clusters
    #[arg(long, value_name = "FILE", conflicts_with_all = ["watch", "give_up", "former"])]
    pub plan: Option<PathBuf>,
    /// Take over the etcd that something else has installed, one member at a time
    #[arg(long, conflicts_with_all = ["plan", "watch", "give_up", "former"])]
    adopt: bool,
    /// Keep healing the cluster, as far as that needs no consent
    #[arg(long, conflicts_with_all = ["dry_run", "yes", "allow"])]
    pub watch: bool,
    /// How often --watch looks
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, requires = "watch")]
    pub interval: Duration,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Apply) -> Outcome {
    if let Some(file) = &flags.plan {
        return run_saved(context, &context.plan_file(file), &flags.changing).await;
    }
    let mut changing = flags.changing.clone();
    changing.planning.adopt = flags.adopt;
    let mut session = change::open(context, &changing).await?;
    let result = converge(context, &mut session, &changing, CertificateWish::Keep).await;
    change::finish(context, result, session).await
}

/// A partial plan gets no second round here, as nobody has reviewed one.
async fn run_saved(context: &Context, file: &Path, flags: &Changing) -> Outcome {
    let saved = SavedPlan::read(file)?;
    let flags = &saved.flags(flags);
    let answer = change::run(context, flags, Gravity::Routine, async |session, terms| {
        saved.revive(context, session, terms).await
    });
    let answer = answer.await?;
    if saved.is_partial() && !flags.dry_run {
        context
            .terminal
            .warn("this plan was only the first part of the work; run `plan` for the rest");
    }
    Ok(answer)
}

/// A dry run finds what `apply` would find wrong with binaries that are at hand, and downloads none.
pub async fn check_local_source(
    context: &Context,
    cluster: &Cluster,
    plan: &Plan,
) -> Result<(), Failure> {
    if matches!(cluster.etcd.source, Source::Path(_)) {
        Binaries::for_plan(cluster, plan, &context.terminal.events()).await?;
    }
    Ok(())
}

/// The plan of `apply`, once it has passed the preflight checks.
pub async fn checked_plan(
    session: &Session,
    terms: &Terms,
    wish: CertificateWish,
) -> Result<Plan, Failure> {
    let mut plan = provision_plan::planners::apply::plan(session.inputs(terms), wish)?;
    checks::preflight(session, &mut plan, terms).await?;
    Ok(plan)
}

/// A cluster without a quorum cannot say who its members are, nor one that locks us out who its
/// users are. If the rest of the work depends on that, a first plan mends it and a second one is
/// shown and run. So is one if a member comes up by itself, and now has to be restarted.
pub async fn converge(
    context: &Context,
    session: &mut Session,
    flags: &Changing,
    wish: CertificateWish,
) -> Result<Report, Failure> {
    let terms = flags.planning.terms();
    let plan = checked_plan(session, &terms, wish).await?;
    if flags.dry_run {
        check_local_source(context, session.cluster(), &plan).await?;
    }
    let first = match change::carry_out(context, session, &plan, flags, Gravity::Routine).await {
        Ok(report) if plan.leaves_a_rest() && !flags.dry_run => Some(report),
        Err(failure) if failure.is_outdated_plan() => {
            context.terminal.warn(&format!("{failure}; planning again"));
            None
        }
        ended => return ended,
    };
    let rest = async {
        observe_again(session).await?;
        settle(session).await;
        let plan = checked_plan(session, &terms, wish).await?;
        if plan.partial {
            return Err(Failure::failed(
                Code::Unhealthy,
                "the quorum came back and did not last",
                "run `doctor`",
            ));
        }
        if plan.users_unread {
            let message = "users and roles still cannot be read";
            return Err(Failure::failed(Code::Unhealthy, message, "run `doctor`"));
        }
        change::carry_out(context, session, &plan, flags, Gravity::Routine).await
    };
    match (rest.await, first) {
        (Ok(rest), Some(mut report)) => {
            report.append(rest);
            Ok(report)
        }
        (Ok(rest), None) => Ok(rest),
        (Err(failure), _) => Err(checks::explain(session, failure.after_changes()).await),
    }
}
