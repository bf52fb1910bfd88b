//! `reset`.

use clap::Args;
use provision_doctor::audit::Purpose;
use provision_doctor::finding::{Finding, Severity};
use provision_engine::observe::audit::audit_for;
use provision_engine::{Failure, Session};
use provision_plan::state::words::count;
use serde::Serialize;

use crate::change::Report;
use crate::consent::Gravity;
use crate::context::Context;
use crate::flags::{Changing, Format};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome, change, render};

#[derive(Debug, Args)]
pub struct Reset {
    /// Also clear what other installers have left, after listing it
    #[arg(long, conflicts_with = "data_only")]
    purge: bool,
    /// Empty the cluster and keep the installation; the next apply starts it
    #[arg(long)]
    data_only: bool,
    /// Save no copy of the data that is deleted
    #[arg(long)]
    no_backup: bool,
    #[command(flatten)]
    changing: Changing,
}

#[derive(Serialize)]
struct Document {
    #[serde(flatten)]
    report: Report,
    findings: Vec<Finding>,
}

pub async fn run(context: &Context, flags: &Reset) -> Outcome {
    let mut session = change::open(context, &flags.changing).await?;
    let result = reset(context, &mut session, flags).await;
    let audited = session.seen().hosts.values().filter_map(|sight| sight.host()).count();
    session.close().await;
    let document = result?;

    // With --purge, a dry run has shown its findings above the plan.
    let shown = flags.purge && flags.changing.dry_run;
    context
        .show(&document, || if shown { Text::new() } else { verdict(&document.findings, audited) });
    Ok(Answer::of(flags.changing.dry_run || !document.findings.iter().any(Finding::is_error)))
}

async fn reset(
    context: &Context,
    session: &mut Session,
    flags: &Reset,
) -> Result<Document, Failure> {
    let &Reset { purge, data_only, no_backup, ref changing } = flags;
    let wish = provision_plan::planners::reset::Reset { data_only, no_backup, purge };
    let mut plan =
        provision_plan::planners::reset::plan(session.inputs(&changing.planning.terms()), wish)?;
    let mut listed = None;
    if purge {
        let audit = audit_for(session, Purpose::Purging { no_backup }).await;
        plan = provision_plan::planners::purge::append(&audit.cleanups, plan, no_backup);
        let shown_later = plan.steps.is_empty() && !changing.dry_run;
        if context.format != Format::Json && !audit.findings.is_empty() && !shown_later {
            context.print(render::findings::text(&audit.findings).blank());
        }
        listed = Some(audit.findings);
    }
    let report = change::carry_out(context, session, &plan, changing, Gravity::Drastic).await?;
    let purpose = if data_only { Purpose::Staying } else { Purpose::Leaving };
    let findings = match listed.filter(|_| changing.dry_run) {
        Some(findings) => findings,
        None => audit_for(session, purpose).await.findings,
    };
    Ok(Document { report, findings })
}

fn verdict(findings: &[Finding], hosts: usize) -> Text {
    let mut text = Text::new();
    if !findings.is_empty() {
        text.blank().append(render::findings::text(findings)).blank();
    }
    let kinds =
        [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Note, "note")];
    let counts = kinds.into_iter().filter_map(|(severity, word)| {
        let number =
            findings.iter().filter(|it| it.severity == severity && it.symptom_of.is_none()).count();
        (number > 0).then(|| count(number, word))
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    let (tone, summary) = match findings.iter().any(Finding::is_error) {
        true => (Tone::Bad, format!("{counts}. A redeploy would fail.")),
        false if findings.is_empty() => (Tone::Good, "no leftovers.".to_owned()),
        false => (Tone::Good, format!("{counts}. Nothing is in the way of a redeploy.")),
    };
    text.paragraph(0, tone, &format!("Audit of {}: ", count(hosts, "host")), &summary);
    text
}
