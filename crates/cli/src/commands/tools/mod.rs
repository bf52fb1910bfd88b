//! Commands that serve other programs, and people at a shell.

use clap::Subcommand;

use crate::Outcome;
use crate::context::Context;

#[derive(Debug, Subcommand)]
pub enum Tools {}

pub async fn run(_context: &Context, command: &Tools) -> Outcome {
    match *command {}
}
