//! `history`.

use std::path::PathBuf;

use clap::Args;
use provision_engine::Failure;
use provision_engine::controller::backups::default_folder;
use provision_engine::workflow::history::entries;
use provision_plan::state::{MOST_RUNS, RunEntry, RunResult, count};
use serde_json::json;

use crate::context::Context;
use crate::flags::Fleet;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct History {
    /// Show the run with this number in full
    pub number: Option<u32>,
    /// Where reset has saved the history [default: backups/<name> beside the inventory]
    #[arg(long, value_name = "DIR")]
    backup_dir: Option<PathBuf>,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &History) -> Outcome {
    let cluster = context.load()?;
    let folder = context.backup_folder(flags.backup_dir.as_deref());
    let folder = folder.unwrap_or_else(|| default_folder(&cluster));
    let entries = entries(context, &cluster, flags.number, &folder).await?;
    if let Some(number) = flags.number.filter(|_| entries.is_empty()) {
        let hint = format!("`history` lists the runs; the hosts keep the last {MOST_RUNS}");
        return Err(Failure::bad_input(format!("{} has no run {number}", cluster.name), hint));
    }
    let last = entries.last().map(|last| {
        format!("; the last, by {} at {}, is {}", last.author, last.started, last.result)
    });
    context.summarize(&(count(entries.len(), "run") + &last.unwrap_or_default()));
    context.show(&json!({"cluster": cluster.name, "entries": entries}), || {
        let mut text = Text::new();
        match flags.number {
            Some(_) => entries.iter().for_each(|entry| whole(&mut text, entry)),
            None if entries.is_empty() => _ = text.line([(Tone::Plain, "No run is recorded yet.")]),
            None => table(&mut text, &entries),
        }
        text
    });
    Ok(Answer::Yes)
}

fn result(entry: &RunEntry) -> (Tone, String) {
    let tone = match entry.result {
        RunResult::Done => Tone::Good,
        RunResult::Unfinished => Tone::Warning,
        RunResult::Failed => Tone::Bad,
    };
    (tone, entry.result.to_string())
}

fn table(text: &mut Text, entries: &[RunEntry]) {
    let rows = entries.iter().map(|entry| {
        vec![
            (Tone::Strong, entry.number.to_string()),
            (Tone::Plain, entry.started.clone()),
            (Tone::Plain, entry.author.to_string()),
            (Tone::Plain, entry.origin().unwrap_or_else(|| "-".into())),
            result(entry),
            (Tone::Plain, entry.command.clone()),
        ]
    });
    text.table(&["RUN", "STARTED", "BY", "COMMIT", "RESULT", "COMMAND"], rows.collect());
}

fn whole(text: &mut Text, entry: &RunEntry) {
    let RunEntry { number, command, started, author, .. } = entry;
    text.line([(Tone::Strong, format!("Run {number}: ")), result(entry)]).blank();
    let edits = if entry.dirty == Some(true) { ", with uncommitted edits" } else { "" };
    let job = author.ci_actor.iter().chain(&author.ci_url).cloned();
    let facts = [
        ("command", Some(command.clone())),
        ("started", Some(started.clone())),
        ("ended", entry.ended.clone().or(Some("not yet; it was killed, or still runs".into()))),
        (
            "by",
            Some(format!("{}@{}, over SSH as {}", author.user, author.machine, author.ssh_user)),
        ),
        ("CI job", provision_plan::state::list(job)),
        ("commit", entry.commit.as_ref().map(|commit| format!("{commit}{edits}"))),
        ("plan", Some(entry.summary.clone())),
    ];
    let consents = entry.consents.iter().flat_map(|(kind, reasons)| {
        reasons.iter().map(move |why| ("consent", Some(format!("{kind}: {why}"))))
    });
    let error = entry.error.as_ref().map(|error| format!("{} ({})", error.message, error.code));
    for (label, value) in facts.into_iter().chain(consents).chain([("error", error)]) {
        value.inspect(|value| _ = text.paragraph(0, Tone::Faint, &format!("{label:9}"), value));
    }
    let steps = entry.steps.iter().map(|step| {
        let done = step.done.map_or("?", |done| if done { "yes" } else { "no" });
        [step.id.as_str(), done, &step.reason].map(|cell| (Tone::Plain, cell.to_owned())).into()
    });
    text.blank().table(&["STEP", "DONE", "REASON"], steps.collect());
}
