//! The command line: arguments, and all rendering.

mod commands;
mod context;
pub mod flags;
mod fleet;
mod outcome;
#[cfg(test)]
mod reference;
mod render;
mod terminal;
mod worker;

use std::process::ExitCode;

use provision_engine::Failure;

use commands::{Arguments, Command};
use context::Context;
use flags::Format;
use outcome::{Answer, Exit, Outcome};
use terminal::relay;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments = Arguments::read();
    let file = arguments.file.first().cloned().unwrap_or_default();
    let context = Context::new(file, arguments.format, arguments.is_verbose());
    let exit = run(&context, &arguments).await.unwrap_or_else(|failure| {
        context.report(&failure);
        Exit::of(&Err(failure))
    });
    if context.interrupt.was_requested() {
        // The runtime would wait for a question that nobody is going to answer.
        std::process::exit(exit.code().into());
    }
    exit.code().into()
}

async fn run(context: &Context, arguments: &Arguments) -> Result<Exit, Failure> {
    let Arguments { file, format, command, verbose: _ } = arguments;
    if *format == Format::Markdown && !matches!(command, Command::Plan(_) | Command::Apply(_)) {
        return Err(Failure::bad_input(
            "only plan and apply write Markdown",
            "use --format text or json",
        ));
    }
    if relay::is_in_worker() {
        worker::limit_this_process()?;
    }
    let exit = match worker::inputs(arguments) {
        Some(inputs) => worker::run(&context.terminal, inputs)?,
        None if fleet::is_meant_by(file) => fleet::run(context, file, command)?,
        None => Exit::of(&Ok(commands::run(context, command).await?)),
    };
    context.terminal.confirm_output().map(|()| exit)
}
