//! The one way from a plan to changed hosts: show it, get consent, run it, say how it went.

use std::time::Instant;

use provision_engine::execute::measurement::take_measurements;
use provision_engine::observe::cluster::settle;
use provision_engine::service::status::describe_state;
use provision_engine::{Binaries, Failure, Measurement, Session, Settings};
use provision_plan::saved::document::PlanDocument;
use provision_plan::state::inputs::Terms;
use provision_plan::state::words::count;
use provision_plan::step::plan::Plan;
use serde::Serialize;

use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::{Changing, Format};
use crate::terminal::Text;
use crate::{Answer, Outcome, checks, consent, render};

/// A plan, and the steps of it that ran, in the order in which they ended.
#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub plan: PlanDocument,
    pub ran: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
}

impl Report {
    /// Adds what a second plan of the same run did.
    pub fn append(&mut self, mut next: Self) {
        let ids = self.plan.append(next.plan);
        self.ran.extend(next.ran.iter().filter_map(|id| ids.get(id).cloned()));
        self.measurements.append(&mut next.measurements);
    }
}

/// Opens the session of a changing command: with the lock, unless it is a dry run.
pub async fn open(context: &Context, flags: &Changing) -> Result<Session, Failure> {
    let cluster = context.load()?;
    let mut session = match flags.dry_run {
        true => context.look(&cluster, &flags.planning).await?,
        false => context.lock(&cluster, &flags.planning, flags.lock_timeout).await?,
    };
    settle(&mut session).await;
    Ok(session)
}

/// A whole command that consists of one plan.
pub async fn run(
    context: &Context,
    flags: &Changing,
    gravity: Gravity,
    planner: impl AsyncFnOnce(&mut Session, &Terms) -> Result<Plan, Failure>,
) -> Outcome {
    let mut session = open(context, flags).await?;
    let result = async {
        let plan = planner(&mut session, &flags.planning.terms()).await?;
        carry_out(context, &mut session, &plan, flags, gravity).await
    };
    finish(context, result.await, session).await
}

/// Releases the lock, and prints the report where the format asks for one.
pub async fn finish(
    context: &Context,
    result: Result<Report, Failure>,
    session: Session,
) -> Outcome {
    session.close().await;
    let report = result?;
    context.show(&report, Text::new);
    let loses_writes = |it: &Measurement| matches!(it, Measurement::Drill { lost_writes: 1.., .. });
    Ok(Answer::of(!report.measurements.iter().any(loses_writes)))
}

/// Shows the plan, in any format but JSON, which has room for one document only.
pub async fn carry_out(
    context: &Context,
    session: &mut Session,
    plan: &Plan,
    flags: &Changing,
    gravity: Gravity,
) -> Result<Report, Failure> {
    let document = PlanDocument::new(session.cluster(), plan);
    if let Some(refusal) = plan.blocked.as_ref().filter(|_| !flags.dry_run) {
        return Err(refusal.clone().into());
    }
    match context.format {
        Format::Json => context.summarize(&document.summary()),
        Format::Text | Format::Markdown => render::plan::show(context, &document),
    }
    if flags.dry_run {
        return Ok(Report { plan: document, ran: Vec::new(), measurements: Vec::new() });
    }
    let binaries = Binaries::for_plan(session.cluster(), plan, &context.terminal.events()).await?;
    consent::obtain(context, session.cluster(), plan, flags, gravity).await?;

    let began = Instant::now();
    let ran = execute(context, session, plan, &binaries, flags).await?;
    let measurements = take_measurements(session);
    if !ran.is_empty() && (context.format == Format::Text || context.fleet_name().is_some()) {
        context.print(&render::measurements::text(&measurements));
        let steps = count(ran.len(), "step");
        let mut summary = format!("{steps} in {:.1} s", began.elapsed().as_secs_f64());
        // After a reset there is no cluster to speak of, and where none was touched, no news.
        if plan.effects().any(|effects| effects.awaits_health) {
            summary = format!("{summary}; {}", describe_state(session).await);
        }
        summary.push('.');
        context.conclude("Done: ", &summary);
    }
    Ok(Report { plan: document, ran, measurements })
}

/// Returns the ids of the steps, in the order in which they ended.
pub async fn execute(
    context: &Context,
    session: &mut Session,
    plan: &Plan,
    binaries: &Binaries,
    flags: &Changing,
) -> Result<Vec<String>, Failure> {
    let deferral = context.interrupt.defer();
    let settings = Settings {
        health_timeout: flags.health_timeout,
        backup_dir: context.backup_folder(session.cluster(), flags.backup_dir.as_deref()),
        interrupted: deferral.flag(),
    };
    if !plan.steps.is_empty() {
        context.begin_changes();
    }
    context.terminal.begin(plan);
    let result = provision_engine::execute::execute(session, plan, binaries, &settings).await;
    let ran = context.terminal.end();
    drop(deferral);
    match result {
        Ok(()) => Ok(ran),
        Err(failure) => Err(checks::explain(session, failure).await),
    }
}
