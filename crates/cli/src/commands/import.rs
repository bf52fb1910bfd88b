//! `import`.

use clap::Subcommand;

use crate::Outcome;
use crate::context::Context;

#[derive(Debug, Subcommand)]
pub enum Import {}

pub async fn run(_context: &Context, command: &Import) -> Outcome {
    match *command {}
}
