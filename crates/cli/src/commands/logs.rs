//! `logs`.

use clap::Args;
use provision_engine::Failure;

use crate::Outcome;
use crate::context::Context;

#[derive(Debug, Args)]
pub struct Logs {}

pub async fn run(_context: &Context, _flags: &Logs) -> Outcome {
    Err(Failure::bad_input("`logs` is not built yet", "run `status`"))
}
