//! `doctor`.

use std::path::PathBuf;

use clap::Args;
use provision_engine::diagnose::Hashes;
use provision_plan::finding::{Finding, Severity};
use provision_plan::health::{Health, assess};
use serde::Serialize;

use crate::arguments::Planning;
use crate::context::Context;
use crate::render::{count, findings};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Doctor {
    /// Also save the facts and logs, free of secrets, for a bug report
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
struct Document<'a> {
    cluster: String,
    findings: &'a [Finding],
}

pub async fn run(context: &Context, flags: &Doctor) -> Outcome {
    let cluster = context.load()?;
    let session = context.look(&cluster, &Planning::default()).await?;
    let diagnosis = session.diagnose(Hashes::Compare).await;
    let (health, _) = assess(session.seen());
    let saved = match &flags.bundle {
        Some(path) => session.write_bundle(path, &diagnosis).await,
        None => Ok(()),
    };
    session.close().await;
    saved?;

    let document = Document { cluster: cluster.name.to_string(), findings: &diagnosis.findings };
    context.show(&document, || text(&document, health, cluster.members.len()));
    if let Some(path) = &flags.bundle {
        let note = format!("saved {}; it has addresses and names, and no secrets", path.display());
        context.terminal.tell(Text::new().paragraph(0, Tone::Strong, "note: ", &note));
    }
    Ok(Answer::of(!diagnosis.findings.iter().any(Finding::is_error)))
}

fn text(document: &Document, health: Health, hosts: usize) -> Text {
    let mut text = findings::text(document.findings);
    if !document.findings.is_empty() {
        text.blank();
    }
    let causes = || document.findings.iter().filter(|finding| finding.symptom_of.is_none());
    let of = |severity| causes().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (of(Severity::Error), of(Severity::Warning));
    let (tone, verdict) = match (errors, warnings) {
        (0, 0) => (Tone::Good, "Nothing is wrong".to_owned()),
        (0, _) => (Tone::Warning, format!("No errors and {}", count(warnings, "warning"))),
        (_, 0) => (Tone::Bad, count(errors, "error")),
        _ => (Tone::Bad, format!("{} and {}", count(errors, "error"), count(warnings, "warning"))),
    };
    let (name, hosts) = (&document.cluster, count(hosts, "host"));
    let rest = match health {
        Health::Absent if errors == 0 => format!("on {hosts}; `apply` builds {name} there."),
        Health::Absent => format!("on {hosts}, where {name} is not built yet."),
        _ => format!("in {name}, on {hosts}."),
    };
    text.paragraph(0, tone, &(verdict + " "), &rest);
    text
}
