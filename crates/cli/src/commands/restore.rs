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
    #[arg(value_name = "SNAPSHOT")]
    snapshot: String,
    /// It is a copy of a member's snap/db, which has no hash to check
    #[arg(long)]
    bare_db: bool,
    #[command(flatten)]
    changing: Changing,
}

pub async fn run(context: &Context, flags: &Restore) -> Outcome {
    let (source, bare) = (flags.snapshot.clone(), flags.bare_db);
    let request = Request::WithSnapshot { source, bare, operation: Operation::Restore };
    context.fulfil(request, context.options(&flags.changing)).await
}
