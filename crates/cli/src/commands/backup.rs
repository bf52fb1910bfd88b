//! `backup`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use provision_engine::Failure;
use provision_engine::controller::backups;
use provision_engine::controller::snapshot_file::SnapshotFile;
use provision_engine::workflow::backup;
use provision_engine::workflow::backup::Destination;
use provision_inventory::Cluster;
use provision_plan::state::count;
use serde_json::json;

use crate::context::Context;
use crate::flags::Fleet;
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
    /// Prove that this snapshot is sound, and take none: a file, - for stdin, or MEMBER:PATH
    #[arg(long, value_name = "FILE", conflicts_with_all = ["out", "from", "list", "backup_dir"])]
    pub verify: Option<String>,
    /// It is a copy of a member's snap/db, which has no hash to check
    #[arg(long, requires = "verify")]
    bare_db: bool,
    /// Where snapshots go [default: backups/<name> beside the inventory]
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
    let to = match flags.out.as_deref() {
        Some(out) if out == "-" => Destination::Stdout,
        Some(out) => Destination::File(out),
        None => Destination::Folder(&folder),
    };
    let (path, manifest) = backup::take(context, &cluster, flags.from.as_deref(), to).await?;
    let place = path.as_ref().map_or("stdout".into(), |path| context.shorten(path));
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

fn content(keys: u64, revision: i64) -> String {
    format!("{} at revision {revision}", count(keys, "key"))
}

/// It needs no inventory, unless the file is on a member.
async fn verify(context: &Context, source: &str, bare: bool) -> Outcome {
    let file = match SnapshotFile::local(source, bare).await? {
        Some(file) => file,
        None => backup::fetch(context, &context.load()?, source, bare).await?,
    };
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
    let newest = all.last().map(|row| format!(", the newest of {}", row.time)).unwrap_or_default();
    context.summarize(&(count(all.len(), "snapshot") + &newest));
    context.show(&json!({"snapshots": all}), || {
        let rows = all.iter().map(|row| {
            [row.time.clone(), bytes(row.size), row.snapshot.clone()]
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
