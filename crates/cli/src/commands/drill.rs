//! `drill`.

use clap::Args;
use provision_engine::controller::snapshot_file::Source;
use provision_engine::workflow::change::Request;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::Changing;

#[derive(Debug, Args)]
pub struct Drill {
    /// Kill nothing, and prove that this snapshot restores; latest is the newest state in the store
    #[arg(long, value_name = "SNAPSHOT")]
    restore: Option<String>,
    /// It is a copy of a member's snap/db, which has no hash to check
    #[arg(long, requires = "restore")]
    bare_db: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Drill) -> Outcome {
    let request = match flags.restore.clone() {
        Some(source) => Request::WithSnapshot {
            source: Source::named(&source, flags.bare_db),
            operation: Operation::Rehearse,
        },
        None => Request::Operation(Operation::Drill),
    };
    context.fulfil(request, context.options(&flags.changing)).await
}
