//! One module for each command, or family of commands.

pub mod apply;
pub mod backup;
pub mod certs;
pub mod doctor;
pub mod import;
pub mod inventory;
pub mod logs;
pub mod maintenance;
pub mod plan;
pub mod rebuild;
pub mod reset;
pub mod status;
pub mod tools;
mod watch;

use crate::Outcome;
use crate::arguments::Command;
use crate::context::Context;

pub async fn run(context: &Context, command: &Command) -> Outcome {
    match command {
        Command::Init(init) => inventory::init(context, init),
        Command::Validate(_) => inventory::validate(context),
        Command::Schema => inventory::schema(context),
        Command::Plan(flags) => plan::run(context, flags).await,
        Command::Apply(flags) if flags.watch => {
            watch::run(context, &flags.changing, flags.interval).await
        }
        Command::Apply(flags) => apply::run(context, flags).await,
        Command::Status(flags) => status::run(context, flags).await,
        Command::Doctor(flags) => doctor::run(context, flags).await,
        Command::Logs(flags) => logs::run(context, flags).await,
        Command::Restart(flags) => maintenance::restart(context, flags).await,
        Command::Stop(flags) => maintenance::stop(context, flags).await,
        Command::Start(flags) => maintenance::start(context, flags).await,
        Command::Defrag(flags) => rebuild::defrag(context, flags).await,
        Command::Drill(flags) => rebuild::drill(context, flags).await,
        Command::Backup(flags) => backup::run(context, flags).await,
        Command::Restore(flags) => rebuild::restore(context, flags).await,
        Command::Recover(flags) => rebuild::recover(context, flags).await,
        Command::Certs(command) => certs::run(context, command).await,
        Command::Import(command) => import::run(context, command).await,
        Command::Tools(command) => tools::run(context, command).await,
        Command::Reset(flags) => reset::run(context, flags).await,
    }
}
