//! `drill`.

use clap::Args;
use provision_engine::Failure;
use provision_engine::controller::backups::default_folder;
use provision_engine::controller::snapshot_file::Source;
use provision_engine::workflow::backup;
use provision_engine::workflow::change::Request;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::{Changing, Fleet};

#[derive(Debug, Args)]
pub struct Drill {
    /// Kill nothing, and prove that this snapshot restores; latest is the newest state in the store, or else the newest snapshot
    #[arg(long, value_name = "SNAPSHOT")]
    pub restore: Option<String>,
    /// The snapshot is a copy of a member's snap/db, and so has no hash to check
    #[arg(long, requires = "restore")]
    bare_db: bool,
    #[command(flatten)]
    pub changing: Changing,
    #[command(flatten)]
    pub fleet: Fleet,
}

pub async fn run(context: &Context, flags: &Drill) -> Outcome {
    let request = match flags.restore.clone() {
        Some(source) => Request::WithSnapshot {
            source: find(context, &source, flags).await?,
            operation: Operation::Rehearse,
        },
        None => Request::Operation(Operation::Drill),
    };
    context.fulfil(request, context.options(&flags.changing)).await
}

async fn find(context: &Context, name: &str, flags: &Drill) -> Result<Source, Failure> {
    let (source, cluster) = (Source::named(name, flags.bare_db), context.load()?);
    if !matches!(source, Source::Store(_)) || cluster.store.is_some() {
        return Ok(source);
    }
    let folder = context.backup_folder(flags.changing.backup_dir.as_deref());
    let folder = folder.unwrap_or_else(|| default_folder(&cluster));
    let newest =
        backup::list(context, &cluster, &folder, |path| context.shorten(path)).await?.pop();
    let newest =
        newest.ok_or_else(|| Failure::bad_input("no snapshot was found", "run `backup`"))?;
    context
        .terminal
        .note(&format!("the newest snapshot is {}, of {}", newest.snapshot, newest.time));
    Ok(Source::named(&newest.snapshot, flags.bare_db))
}
