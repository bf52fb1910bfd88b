//! What a command came to for several clusters.

use itertools::Itertools;
use provision_plan::state::count;
use serde_json::{Value, json};

use super::{ClusterRun, markdown};
use crate::context::Context;
use crate::flags::Format;
use crate::outcome::Exit;
use crate::render::{failure, section};
use crate::terminal::{Text, Tone, Versioned};

/// Each way to end, with its word and tone, the gravest first.
const RESULTS: [(Option<Exit>, &str, Tone); 6] = [
    (Some(Exit::Failed), "failed", Tone::Bad),
    (Some(Exit::BadInput), "invalid", Tone::Bad),
    (Some(Exit::Refused), "refused", Tone::Bad),
    (Some(Exit::No), "not ok", Tone::Warning),
    (None, "skipped", Tone::Faint),
    (Some(Exit::Done), "ok", Tone::Good),
];

pub fn show(context: &Context, entries: &[ClusterRun], exit: Exit) {
    match context.format {
        Format::Text => context.terminal.print(&text(entries)),
        Format::Json => context.terminal.print_json(&document(context, entries, exit)),
        Format::Markdown => context.terminal.print_raw(&markdown::page(entries)),
    }
    if entries.iter().any(|run| run.outcome.is_none()) && !context.interrupt.was_requested() {
        context.terminal.note("--keep-going starts the other clusters after a failure");
    }
}

pub(crate) fn text(entries: &[ClusterRun]) -> Text {
    let mut text = Text::new();
    for entry in entries.iter().filter(|entry| !entry.results.text.is_empty()) {
        text.append(section(&entry.label(), entry.results.text.clone()));
    }
    let rows = entries.iter().map(|entry| {
        let (word, tone) = result(entry);
        vec![(Tone::Strong, entry.label()), (tone, word.into()), (Tone::Plain, summary(entry))]
    });
    text.table(&["CLUSTER", "RESULT", "SUMMARY"], rows.collect()).blank();
    let (label, rest) = totals(entries);
    text.paragraph(0, Tone::Strong, &format!("{label}: "), &rest);
    text
}

fn document(context: &Context, entries: &[ClusterRun], exit: Exit) -> Value {
    let failure =
        |entry: &ClusterRun| Some(failure::document(entry.failure()?, context.log_path()));
    let clusters = entries.iter().map(|entry| {
        json!({
            "cluster": entry.cluster,
            "file": entry.file.display().to_string(),
            "exit_code": entry.exit().map(Exit::code),
            "summary": summary(entry),
            "result": failure(entry).or(entry.results.document.clone()).map(Versioned::new),
        })
    });
    // A script that knows only `error` still learns of the failure that gave the exit code.
    let gravest = entries.iter().find(|entry| entry.exit() == Some(exit));
    let mut document = gravest.and_then(failure).unwrap_or_else(|| json!({}));
    if let Some(changed) = document.pointer_mut("/error/changed") {
        let changed_any = |run: &ClusterRun| {
            run.failure().map_or(run.results.changing, |failure| failure.changed)
        };
        *changed = entries.iter().any(changed_any).into();
    }
    document["clusters"] = clusters.collect();
    document["exit_code"] = exit.code().into();
    document
}

pub(crate) fn result(entry: &ClusterRun) -> (&'static str, Tone) {
    let known = RESULTS.into_iter().find(|(exit, ..)| *exit == entry.exit());
    known.map_or(("", Tone::Plain), |(_, word, tone)| (word, tone))
}

pub(crate) fn summary(entry: &ClusterRun) -> String {
    match &entry.outcome {
        None => "not started".into(),
        Some(Err(failure)) => failure.message.lines().next().unwrap_or_default().into(),
        Some(Ok(_)) => entry.results.summary.clone(),
    }
}

/// A label, and the rest of the line.
pub(crate) fn totals(entries: &[ClusterRun]) -> (String, String) {
    let mut counts = RESULTS.into_iter().filter_map(|(exit, word, _)| {
        let number = entries.iter().filter(|entry| entry.exit() == exit).count();
        (number > 0).then(|| format!("{number} {word}"))
    });
    (count(entries.len(), "cluster"), counts.join(", ") + ".")
}
