//! `reset`.

use clap::Args;
use itertools::Itertools;
use provision_doctor::{Finding, Severity};
use provision_engine::workflow::change::{Request, change};
use provision_plan::planners::Operation;
use provision_plan::state::count;

use crate::context::Context;
use crate::flags::Changing;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome, render};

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

pub async fn run(context: &Context, flags: &Reset) -> Outcome {
    let &Reset { purge, data_only, no_backup, ref changing } = flags;
    let reset = provision_plan::planners::reset::Reset { data_only, no_backup, purge };
    let request = Request::Operation(Operation::Reset(reset));
    let report = change(context, &context.load()?, request, context.options(changing)).await?;
    let findings = report.findings.as_deref().unwrap_or_default();
    // With --purge, a dry run has shown its findings above the plan.
    let shown = purge && changing.dry_run;
    context
        .show(&report, || if shown { Text::new() } else { verdict(findings, report.hosts_seen) });
    Ok(Answer::of(changing.dry_run || !findings.iter().any(Finding::is_error)))
}

fn verdict(findings: &[Finding], hosts: usize) -> Text {
    let mut text = Text::new();
    if !findings.is_empty() {
        text.blank().append(render::findings::text(findings)).blank();
    }
    let kinds =
        [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Note, "note")];
    let mut counts = kinds.into_iter().filter_map(|(severity, word)| {
        let number = findings
            .iter()
            .filter(|finding| finding.severity == severity && finding.symptom_of.is_none())
            .count();
        (number > 0).then(|| count(number, word))
    });
    let counts = counts.join(", ");
    let (tone, summary) = match findings.iter().any(Finding::is_error) {
        true => (Tone::Bad, format!("{counts}. A redeploy would fail.")),
        false if findings.is_empty() => (Tone::Good, "no leftovers.".to_owned()),
        false => (Tone::Good, format!("{counts}. Nothing is in the way of a redeploy.")),
    };
    text.paragraph(0, tone, &format!("Audit of {}: ", count(hosts, "host")), &summary);
    text
}
