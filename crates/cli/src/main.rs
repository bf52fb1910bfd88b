//! The command line: arguments, and all rendering.

mod arguments;
mod change;
mod checks;
mod commands;
mod consent;
mod context;
mod render;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use provision_engine::{Failure, Kind};

use crate::arguments::Arguments;
use crate::context::Context;

/// How a command that did its work came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
}

pub type Outcome = Result<Answer, Failure>;

impl Answer {
    pub fn of(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { file, format, command } = Arguments::parse();
    let context = Context::new(file, format);
    let outcome = commands::run(&context, command).await;
    let code = match outcome.and_then(|answer| context.terminal.confirm_output().map(|()| answer)) {
        Ok(Answer::Yes) => 0,
        Ok(Answer::No) => 3,
        Err(failure) => {
            context.report(&failure);
            match failure.kind {
                Kind::Failed => 1,
                Kind::BadInput => 2,
                Kind::Refused => 4,
            }
        }
    };
    ExitCode::from(code)
}
