//! The one way in which an example meets a planner.

use provision_plan::planners::Operation;
use provision_plan::step::{Action, Plan, Step};

use crate::run::{Ending, Mishap};
use crate::simulation::Simulation;

/// Compares the plan with `expected`: its consents and the steps that members notice, or else the
/// refusal's code and message. Then runs it, and expects the plan after it to be empty.
#[track_caller]
pub fn check(sim: &mut Simulation, command: &Operation, expected: &[&str]) {
    let plan = sim.plan(command).and_then(|plan| plan.blocked.clone().map_or(Ok(plan), Err));
    match plan {
        Ok(plan) => assert_eq!(outline(&plan), expected),
        Err(refusal) => return assert_eq!([refusal.code().name(), &refusal.to_string()], expected),
    }
    assert_eq!(sim.run(command, Mishap::None), Ok(Ending::Done));
    assert_eq!(sim.require_nothing_left(command), Ok(()));
}

/// Runs a command, and kills it after the step with this ID.
#[track_caller]
pub fn interrupt(sim: &mut Simulation, command: &Operation, after: &'static str) {
    assert_eq!(sim.run(command, Mishap::KillAfter(after)), Ok(Ending::Killed));
}

/// Its consents, and the steps that members notice.
pub fn outline(plan: &Plan) -> Vec<String> {
    let consents = plan.consents().into_keys().map(|consent| format!("allow {}", consent.name()));
    let steps = plan.steps.iter().filter(|step| is_noticed(step)).map(|step| step.id.to_string());
    consents.chain(steps).collect()
}

fn is_noticed(step: &Step) -> bool {
    let quiet = matches!(
        step.action,
        Action::Record(_)
            | Action::Configure(_)
            | Action::Install(_)
            | Action::Stage(_)
            | Action::Certificates(_)
            | Action::IssueClient(_)
            | Action::Ledger(_)
            | Action::PublishTrust { .. }
    );
    !quiet && !matches!(step.action, Action::Await(_) | Action::Verify { .. })
}
