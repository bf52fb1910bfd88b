//! `doctor`.

use clap::Args;
use provision_engine::Failure;

use crate::Outcome;
use crate::context::Context;

#[derive(Debug, Args)]
pub struct Doctor {}

pub async fn run(_context: &Context, _flags: &Doctor) -> Outcome {
    Err(Failure::bad_input("`doctor` is not built yet", "run `status`"))
}
