//! `backup`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use provision_engine::Failure;
use provision_engine::controller::backups;
use provision_engine::controller::backups::Manifest;
use provision_engine::controller::snapshot_file::Source;
use provision_engine::workflow::backup;
use provision_engine::workflow::backup::{Destination, Occasion};
use provision_engine::workflow::follow::follow;
use provision_engine::workflow::metrics::Metrics;
use provision_inventory::Cluster;
use provision_plan::state::count;
use serde_json::json;

use crate::context::Context;
use crate::flags::{Fleet, duration};
use crate::render::bytes;
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

#[derive(Debug, Args)]
pub struct Backup {
    /// Write to this file, or with - to stdout
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Take the snapshot from this member, even if there is no quorum
    #[arg(long, value_name = "MEMBER")]
    pub from: Option<String>,
    /// Only show what can be restored
    #[arg(long, conflicts_with_all = ["out", "from"])]
    list: bool,
    /// Only check that this snapshot is sound: a file, - for stdin, MEMBER:PATH or latest
    #[arg(long, value_name = "FILE", conflicts_with_all = ["out", "from", "list", "backup_dir"])]
    pub verify: Option<String>,
    /// The snapshot is a copy of a member's snap/db, and so has no hash to check
    #[arg(long, requires = "verify")]
    bare_db: bool,
    /// Keep running: store every change, and a snapshot each hour
    #[arg(long, conflicts_with_all = ["out", "from", "list", "verify", "backup_dir"])]
    pub follow: bool,
    /// How often --follow stores the changes
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration, requires = "follow")]
    interval: Duration,
    /// Serve Prometheus metrics at this address while following, such as 127.0.0.1:9378
    #[arg(long, value_name = "ADDRESS", requires = "follow")]
    metrics: Option<SocketAddr>,
    /// Where snapshots go [default: the store, or else backups/<name> beside the inventory]
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    backup_dir: Option<PathBuf>,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Backup) -> Outcome {
    if let Some(source) = &flags.verify {
        return verify(context, source, flags.bare_db).await;
    }
    let cluster = context.load()?;
    if flags.follow {
        return keep_following(context, &cluster, flags).await;
    }
    let folder = context.backup_folder(flags.backup_dir.as_deref());
    let folder = folder.unwrap_or_else(|| backups::default_folder(&cluster));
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
    if flags.list {
        return list(context, &cluster, &folder).await;
    }
    let from = flags.from.as_deref();
    let to = match flags.out.as_deref() {
        Some(out) if out == "-" => Destination::Stdout,
        Some(out) => Destination::File(out),
        None if cluster.store.is_some() && flags.backup_dir.is_none() => {
            let (url, manifest) =
                backup::take_to_store(context, &cluster, from, Occasion::Asked).await?;
            return tell_of(context, Some(Path::new(&url)), &manifest);
        }
        None => Destination::Folder(&folder),
    };
    let (path, manifest) = backup::take(context, &cluster, from, to).await?;
    tell_of(context, path.as_deref(), &manifest)
}

fn tell_of(context: &Context, path: Option<&Path>, manifest: &Manifest) -> Outcome {
    let place = path.map_or("stdout".into(), |path| context.shorten(path));
    let content = content(manifest.keys.unwrap_or(0), manifest.revision.unwrap_or(0));
    let summary = format!(
        "{place}: {} from {}, with {content}; every page is verified.",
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

async fn keep_following(context: &Context, cluster: &Cluster, flags: &Backup) -> Outcome {
    let metrics = Metrics::serve(flags.metrics, &cluster.name).await?;
    let (load, log) = (
        || context.load(),
        context.event_log(|event| !event.ends_with("-failed") && event != "interrupted"),
    );
    context.interrupt.adopt();
    tokio::select! {
    ended = follow(context, &load, flags.interval, &log, &metrics) => ended.map(|never| match never {}),
    () = context.interrupt.requested() => Ok(Answer::Yes),
    }
}

fn content(keys: u64, revision: i64) -> String {
    format!("{} at revision {revision}", count(keys, "key"))
}

/// It needs no inventory, unless the file is on a member or in the store.
async fn verify(context: &Context, source: &str, bare: bool) -> Outcome {
    let file = backup::fetch(context, || context.load(), &Source::named(source, bare)).await?;
    let database = file.database();
    let (keys, revision, size) = (database.keys, database.revision, database.file.size);
    let document = json!({"snapshot": source, "keys": keys, "revision": revision, "size": size, "sha256": database.file.sha256});
    context.show(&document, Text::new);
    context.conclude(
        "Sound: ",
        &format!("{}, with {}; every page is verified.", bytes(size), content(keys, revision)),
    );
    Ok(Answer::Yes)
}

async fn list(context: &Context, cluster: &Cluster, folder: &Path) -> Outcome {
    let all = backup::list(context, cluster, folder, |path| context.shorten(path)).await?;
    let windows = match cluster.store.is_some() {
        true => backup::windows(cluster).await,
        false => Ok(Vec::new()),
    };
    // With the store down, the other snapshots matter all the more.
    let windows = windows.or_else(|failure| {
        if all.is_empty() {
            return Err(failure);
        }
        context.terminal.warn(&failure.message);
        Ok(Vec::new())
    })?;
    let newest = all.last().map(|row| &row.time).max(windows.last().map(|row| &row.to));
    let newest = newest.map(|time| format!(", the newest of {time}")).unwrap_or_default();
    let stored = cluster
        .store
        .as_ref()
        .map(|_| format!(" and {} in the store", count(windows.len(), "window")));
    context.summarize(&(count(all.len(), "snapshot") + &stored.unwrap_or_default() + &newest));
    context.show(&json!({"snapshots": all, "windows": windows}), || {
        let (mut text, plain) = (Text::new(), |cell| (Tone::Plain, cell));
        if !all.is_empty() {
            let rows = all.iter().map(|row| {
                [row.time.clone(), bytes(row.size), row.snapshot.clone()].map(plain).into()
            });
            text.table(&["TIME", "SIZE", "SNAPSHOT"], rows.collect());
        }
        if !all.is_empty() && !windows.is_empty() {
            text.blank();
        }
        if !windows.is_empty() {
            let rows = windows.iter().map(|row| {
                let revisions = format!("{} to {}", row.first_revision, row.last_revision);
                [row.from.clone(), row.to.clone(), revisions, row.folder.clone()].map(plain).into()
            });
            text.table(&["RESTORABLE FROM", "TO", "REVISIONS", "STORE'S FOLDER"], rows.collect());
        }
        if text.is_empty() {
            text.line([(Tone::Plain, "No snapshot was found; `backup` takes one.")]);
        }
        text
    });
    Ok(Answer::Yes)
}
