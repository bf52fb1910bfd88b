//! `restore`.

use clap::Args;
use provision_engine::workflow::change::Request;
use provision_plan::planners::Operation;

use crate::Outcome;
use crate::context::Context;
use crate::flags::Changing;

#[derive(Debug, Args)]
pub struct Restore {
    /// A snapshot: a file, - for stdin, or MEMBER:PATH
    #[arg(value_name = "SNAPSHOT", required_unless_present = "abandon")]
    snapshot: Option<String>,
    /// It is a copy of a member's snap/db, which has no hash to check
    #[arg(long)]
    bare_db: bool,
    /// Take back a restore or recovery that has not finished
    #[arg(long, conflicts_with_all = ["snapshot", "bare_db"])]
    abandon: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Restore) -> Outcome {
    let request = match flags.snapshot.clone() {
        Some(source) => {
            Request::WithSnapshot { source, bare: flags.bare_db, operation: Operation::Restore }
        }
        None => Request::Operation(Operation::Abandon),
    };
    context.fulfil(request, context.options(&flags.changing)).await
}
