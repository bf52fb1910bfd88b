//! `backup`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use provision_engine::controller::{backups, local};
use provision_engine::observe::cluster::settle;
use provision_engine::observe::scheduled::scheduled_backups;
use provision_engine::workflow::backup::{Destination, take_backup};
use provision_engine::{Failure, Session};
use provision_plan::state::timestamp;
use provision_plan::state::words::count;
use serde::Serialize;
use serde_json::json;

use crate::context::Context;
use crate::flags::{Fleet, Planning};
use crate::render::bytes;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Backup {
    /// Write to this file, or with - to stdout
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Take it from this member, also if that has no quorum behind it
    #[arg(long, value_name = "MEMBER")]
    pub from: Option<String>,
    /// Show the snapshots here and on the members, and take none
    #[arg(long, conflicts_with_all = ["out", "from"])]
    list: bool,
    /// Where snapshots go [default: backups/<name> beside the inventory]
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    backup_dir: Option<PathBuf>,
    #[command(flatten)]
    pub fleet: Fleet,
}

#[derive(Debug, Serialize)]
struct Listed {
    /// What to give `restore`.
    snapshot: String,
    time: String,
    size: u64,
    revision: Option<i64>,
}

pub async fn run(context: &Context, flags: &Backup) -> Outcome {
    let cluster = context.load()?;
    let folder = context.backup_folder(&cluster, flags.backup_dir.as_deref());
    match flags.out.as_deref() {
        Some(out) if out == "-" && std::io::stdout().is_terminal() => {
            return Err(Failure::bad_input(
                "a snapshot is not for a terminal",
                "pipe it to a program, or name a file",
            ));
        }
        Some(out) if out != "-" && out.exists() && !out.is_file() => {
            return Err(Failure::bad_input(
                format!("{} is not a file", out.display()),
                "for a folder, use --backup-dir; for a pipe, --out -",
            ));
        }
        _ => {}
    }
    let mut session = context.look(&cluster, &Planning::default()).await?;
    let outcome = match flags.list {
        true => list(context, &session, &folder).await,
        false => {
            settle(&mut session).await;
            take(context, &session, &folder, flags).await
        }
    };
    session.close().await;
    outcome
}

async fn take(context: &Context, session: &Session, folder: &Path, flags: &Backup) -> Outcome {
    let path = match &flags.out {
        Some(out) if out == "-" => None,
        Some(out) => Some(out.clone()),
        None => Some(backups::new_path(session.cluster(), folder, "manual")?),
    };
    let manifest = take_backup(
        session,
        flags.from.as_deref(),
        path.as_deref().map_or(Destination::Stdout, Destination::File),
    )
    .await?;
    let place = path.as_ref().map_or("stdout".into(), |path| context.shorten(path));
    let revision = manifest.revision.map(|it| format!(" at revision {it}")).unwrap_or_default();
    let summary = format!(
        "{place}: {} from {}{revision}, hash verified.",
        bytes(manifest.size),
        manifest.member
    );
    match path {
        Some(path) => {
            let document = json!({"path": path.display().to_string(), "manifest": manifest});
            context.show(&document, Text::new);
            context.conclude("Saved to ", &summary);
        }
        None => context.terminal.tell(Text::new().paragraph(0, Tone::Good, "Saved to ", &summary)),
    }
    Ok(Answer::Yes)
}

async fn list(context: &Context, session: &Session, folder: &Path) -> Outcome {
    let mut all = Vec::new();
    let warn = |failure: Failure| context.terminal.warn(&failure.message);
    let files = local::entries(folder).map_err(warn).unwrap_or_default();
    for path in files.into_iter().filter(|path| path.extension().is_some_and(|it| it == "db")) {
        let file = path.metadata().map_err(|cause| warn(Failure::local("read", &path, &cause)));
        let Ok(file) = file else { continue };
        let manifest = backups::read_manifest(&path).map_err(warn).unwrap_or_default();
        let modified = timestamp::rfc3339(std::os::unix::fs::MetadataExt::mtime(&file));
        let (time, revision) = manifest.map_or((modified, None), |it| (it.time, it.revision));
        all.push(Listed { snapshot: context.shorten(&path), time, size: file.len(), revision });
    }
    for host in scheduled_backups(session).await {
        all.extend(host.snapshots.iter().map(|it| Listed {
            snapshot: format!("{}:{}", host.member, it.path),
            time: timestamp::rfc3339(it.time),
            size: it.size,
            revision: None,
        }));
    }
    let unseen = session.seen().hosts.iter().filter(|(_, sight)| sight.host().is_none());
    for (id, _) in unseen.filter(|_| session.cluster().backup.is_some()) {
        context.terminal.warn(&format!("{id} cannot be reached, so its snapshots are not listed"));
    }
    all.sort_by(|one, other| (&one.time, &one.snapshot).cmp(&(&other.time, &other.snapshot)));

    let newest = all.last().map(|it| format!(", the newest of {}", it.time)).unwrap_or_default();
    context.summarize(&(count(all.len(), "snapshot") + &newest));
    context.show(&json!({"snapshots": all}), || {
        let rows = all.iter().map(|it| {
            [it.time.clone(), bytes(it.size), it.snapshot.clone()]
                .map(|cell| (Tone::Plain, cell))
                .into()
        });
        match all.is_empty() {
            true => Text::new()
                .line([(Tone::Plain, "No snapshot was found; `backup` takes one.")])
                .clone(),
            false => Text::new().table(&["TIME", "SIZE", "SNAPSHOT"], rows.collect()).clone(),
        }
    });
    Ok(Answer::Yes)
}
