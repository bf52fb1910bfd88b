//! Writes a run into the hosts' history, at its start and at its end. A host on which that fails
//! may be the very one that the run is to mend, so it draws only a warning.

use futures::future::join_all;
use provision_files::printable;
use provision_plan::state::{HostId, RunEntry, RunError, RunName, RunResult, layout, timestamp};

use crate::controller::saved_history;
use crate::session::history::History;
use crate::session::{Node, Script, Session};
use crate::{Failure, clock};

/// In characters, of an error.
const LONGEST_MESSAGE: usize = 500;

/// Fails if the history is about to be deleted, and cannot be saved.
pub(super) async fn begin(session: &Session) -> Result<(), Failure> {
    let Some(history) = &session.history else { return Ok(()) };
    save(history, &history.entry).map_err(|failure| Failure {
        hint: format!("{}; or pass --no-backup", failure.hint),
        ..failure
    })?;
    let nodes = history.listings.keys().filter_map(|id| session.nodes.get(id));
    join_all(nodes.map(|node| write(session, node, |script| catch_up(session, &node.id, script))))
        .await;
    Ok(())
}

/// Adds to a script that has `files.sh` what gives a host the history up to this run's start.
pub(super) fn catch_up(session: &Session, id: &HostId, script: &mut Script) {
    let Some(History { entry, listings, earlier, .. }) = &session.history else { return };
    let (own, listed) = (entry.name(), listings.get(id));
    let kept = RunName::to_keep(listings.values().flatten().chain(earlier.keys()).chain([&own]));
    include(session, script);
    let lacking = kept.iter().filter(|name| listed.is_none_or(|listed| !listed.contains(name)));
    lacking
        .filter_map(|name| earlier.get(name))
        .chain([entry])
        .for_each(|entry| keep(script, entry));
    script.call_with("drop_runs", listed.into_iter().flatten().filter(|name| !kept.contains(name)));
    script.call("begin_run", &[&line(session, entry)]).call("flush_run", &[&own]);
}

pub(super) async fn end(session: &Session, ran: &[String], failure: Option<&Failure>) {
    let Some(history) = &session.history else { return };
    let mut entry = RunEntry {
        ended: Some(timestamp::rfc3339(clock::now())),
        result: if failure.is_some() { RunResult::Failed } else { RunResult::Done },
        error: failure.map(|failure| RunError {
            code: failure.code.to_string(),
            message: failure.message.chars().take(LONGEST_MESSAGE).collect(),
        }),
        ..history.entry.clone()
    };
    entry.steps.iter_mut().for_each(|step| step.done = Some(ran.contains(&step.id)));
    let nodes = session.nodes.values().filter(|node| node.ssh().is_alive());
    let close = |script: &mut Script| {
        include(session, script);
        keep(script, &entry);
        script.call("flush_run", &[&entry.name()]).call("drop_runs", &[&history.entry.name()]);
        script.call("end_run", &[&line(session, &entry)]);
    };
    join_all(nodes.map(|node| write(session, node, close))).await;
    if let Err(failure) = save(history, &entry) {
        session.warn(&failure.message);
    } else if let Some(path) = &history.save_as {
        session.note(&format!("the history of runs is in {}", path.display()));
    }
}

fn save(history: &History, own: &RunEntry) -> Result<(), Failure> {
    let all = || history.earlier.values().chain([own]).cloned().collect();
    history.save_as.iter().try_for_each(|path| saved_history::write(path, all()))
}

fn line(session: &Session, entry: &RunEntry) -> String {
    printable(&entry.line(session.cluster.name.as_str()))
}

fn include(session: &Session, script: &mut Script) {
    script.include(include_str!("history.sh"));
    script.set("history", layout::history(&session.cluster));
}

fn keep(script: &mut Script, entry: &RunEntry) {
    script.call("keep_run", &[&entry.name(), &serde_json::json!(entry)]);
}

async fn write(session: &Session, node: &Node, calls: impl FnOnce(&mut Script)) {
    let mut script = Script::new(&session.cluster, &[include_str!("files.sh")]);
    calls(&mut script);
    if let Err(failure) = node.change(&script).await {
        session.warn(&format!("this run cannot be noted in the history {failure}"));
    }
}
