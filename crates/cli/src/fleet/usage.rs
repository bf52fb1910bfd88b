//! Which commands and flags make sense for several clusters.

use std::path::Path;

use provision_engine::Failure;

use crate::commands::Command;
use crate::context::Context;
use crate::flags::{Fleet, Planning};

const ONE: &str = "name one inventory with -f";

pub fn flags(command: &Command) -> Result<&Fleet, Failure> {
    let of_members = |planning: &Planning| {
        vec![("--give-up", !planning.give_up.is_empty()), ("--former", planning.former.is_some())]
    };
    let (fleet, for_one) = match command {
        Command::Validate(fleet) => (fleet, Vec::new()),
        Command::Status(status) => (&status.fleet, Vec::new()),
        Command::Doctor(doctor) => (&doctor.fleet, vec![("--bundle", doctor.bundle.is_some())]),
        Command::Backup(backup) => (
            &backup.fleet,
            vec![
                ("--out", backup.out.is_some()),
                ("--from", backup.from.is_some()),
                ("--verify", backup.verify.is_some()),
                ("--follow", backup.follow),
            ],
        ),
        Command::Plan(plan) => {
            require_folder("--out", plan.out.as_deref())?;
            (&plan.fleet, of_members(&plan.planning))
        }
        Command::Apply(apply) => {
            require_folder("--plan", apply.plan.as_deref())?;
            let watch = vec![("--watch", apply.watch)];
            (&apply.fleet, [of_members(&apply.changing.planning), watch].concat())
        }
        _ => {
            return Err(Failure::bad_input(
                "this command takes one inventory, and not several or a folder",
                format!("{ONE}; only validate, plan, apply, status, doctor and backup take more"),
            ));
        }
    };
    match for_one.into_iter().find(|(_, given)| *given) {
        Some((flag, _)) => Err(Failure::bad_input(format!("{flag} is for one cluster"), ONE)),
        None => Ok(fleet),
    }
}

fn require_folder(flag: &str, path: Option<&Path>) -> Result<(), Failure> {
    match path.filter(|path| path.exists() && !path.is_dir()) {
        Some(path) => Err(Failure::bad_input(
            format!("{} is not a folder", path.display()),
            format!("for several clusters, {flag} names a folder with a NAME.json for each"),
        )),
        None => Ok(()),
    }
}

/// What can be found wrong on this machine is found before any cluster starts.
pub fn require_inputs(context: &Context, command: &Command) -> Result<(), Failure> {
    let Command::Apply(apply) = command else { return Ok(()) };
    apply.plan.iter().try_for_each(|folder| {
        provision_engine::workflow::saved::read(&context.plan_file(folder)).map(drop)
    })
}
