//! Which commands and flags make sense for several clusters.

use std::path::Path;

use provision_engine::Failure;
use provision_engine::controller::snapshot_file::Source;

use crate::commands::Command;
use crate::commands::certs::Certs;
use crate::context::Context;
use crate::flags::{Changing, Fleet, Planning};

const ONE: &str = "name one inventory with -f";

pub fn flags(command: &Command) -> Result<&Fleet, Failure> {
    let of_members = |planning: &Planning| {
        vec![("--give-up", !planning.give_up.is_empty()), ("--former", planning.former.is_some())]
    };
    let (fleet, for_one) = match command {
        Command::Validate(validate) => (&validate.fleet, Vec::new()),
        Command::Certs(Certs::List(fleet)) => (fleet, Vec::new()),
        Command::Certs(Certs::Renew { fleet, .. }) => (fleet, Vec::new()),
        Command::Defrag(defrag) => (&defrag.fleet, Vec::new()),
        Command::Maintain(maintain) => (&maintain.fleet, Vec::new()),
        Command::Restart(restart) => {
            (&restart.fleet, vec![("a member's name", restart.member.is_some())])
        }
        Command::History(history) => {
            (&history.fleet, vec![("a run's number", history.number.is_some())])
        }
        Command::Drill(drill) => {
            let is_latest = |name: &String| matches!(Source::named(name, false), Source::Store(_));
            let is_for_one = !drill.restore.as_ref().is_some_and(is_latest);
            (&drill.fleet, vec![("any drill but `--restore latest`", is_for_one)])
        }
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
            (&apply.fleet, vec![("--watch", apply.watch)])
        }
        _ => {
            return Err(Failure::bad_input(
                "this command takes one inventory, and not several or a folder",
                format!("{ONE}; the commands that have --parallel take more"),
            ));
        }
    };
    let planning = changing(command).into_iter().flat_map(|flags| of_members(&flags.planning));
    match planning.chain(for_one).find(|(_, given)| *given) {
        Some((flag, _)) => Err(Failure::bad_input(format!("{flag} is for one cluster"), ONE)),
        None => Ok(fleet),
    }
}

/// Of a command that changes several clusters.
pub fn changing(command: &Command) -> Option<&Changing> {
    Some(match command {
        Command::Apply(apply) => &apply.changing,
        Command::Certs(Certs::Renew { changing, .. }) => changing,
        Command::Defrag(defrag) => &defrag.changing,
        Command::Drill(drill) => &drill.changing,
        Command::Maintain(maintain) => &maintain.changing,
        Command::Restart(restart) => &restart.changing,
        _ => return None,
    })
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
