//! `doctor`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use provision_doctor::{Finding, Severity};
use provision_engine::workflow::health::doctor;
use provision_plan::safety::Health;
use provision_plan::state::count;
use serde::Serialize;

use crate::context::Context;
use crate::flags::Fleet;
use crate::render::findings;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Doctor {
    /// Also save the facts and logs, free of secrets, for a bug report
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
    #[command(flatten)]
    pub fleet: Fleet,
}

#[derive(Debug, Serialize)]
struct Document<'a> {
    cluster: String,
    findings: &'a [Finding],
}

pub async fn run(context: &Context, flags: &Doctor) -> Outcome {
    let cluster = context.load()?;
    let (health, findings) = doctor(context, &cluster, flags.bundle.as_deref()).await?;

    let document = Document { cluster: cluster.name.to_string(), findings: &findings };
    let (tone, verdict) = verdict(document.findings);
    let causes = document
        .findings
        .iter()
        .filter(|finding| finding.symptom_of.is_none() && finding.is_error());
    let codes: Vec<_> =
        causes.map(|finding| finding.code.name()).collect::<BTreeSet<_>>().into_iter().collect();
    let summary = format!("{}: {}", verdict.to_lowercase(), codes.join(", "));
    context.summarize(summary.trim_end_matches(": "));
    context.show(&document, || match document.findings.is_empty() {
        true if context.fleet_name().is_some() => Text::new(),
        _ => text(&document, (tone, verdict), health, cluster.members.len()),
    });
    if let Some(path) = &flags.bundle {
        let note = format!("saved {}; it has addresses and names, and no secrets", path.display());
        context.terminal.note(&note);
    }
    Ok(Answer::of(!findings.iter().any(Finding::is_error)))
}

fn text(
    document: &Document,
    (tone, verdict): (Tone, String),
    health: Health,
    hosts: usize,
) -> Text {
    let mut text = findings::text(document.findings);
    if !document.findings.is_empty() {
        text.blank();
    }
    let (name, hosts) = (&document.cluster, count(hosts, "host"));
    let rest = match health {
        Health::Absent if tone != Tone::Bad => format!("on {hosts}; `apply` builds {name} there."),
        Health::Absent => format!("on {hosts}, where {name} is not built yet."),
        _ => format!("in {name}, on {hosts}."),
    };
    text.paragraph(0, tone, &(verdict + " "), &rest);
    text
}

fn verdict(findings: &[Finding]) -> (Tone, String) {
    let causes = || findings.iter().filter(|finding| finding.symptom_of.is_none());
    let of = |severity| causes().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (of(Severity::Error), of(Severity::Warning));
    match (errors, warnings) {
        (0, 0) => (Tone::Good, "Nothing is wrong".to_owned()),
        (0, _) => (Tone::Warning, format!("No errors and {}", count(warnings, "warning"))),
        (_, 0) => (Tone::Bad, count(errors, "error")),
        _ => (Tone::Bad, format!("{} and {}", count(errors, "error"), count(warnings, "warning"))),
    }
}
