//! The plan for assumed hosts is the plan for hosts that have lived through the base. One model
//! makes both, so each is also held to steps that are written out here. The scenario
//! `review::offline` compares them with real hosts.

use provision_plan::state::{Controller, Inputs};
use provision_plan::step::Plan;
use provision_sim::assume;

use crate::check::{check, outline};
use crate::run::APPLY;
use crate::simulation;
use crate::simulation::Simulation;

/// All of a plan that is shown.
fn shown(plan: Plan) -> String {
    let steps =
        plan.steps.iter().map(|step| (&step.id, &step.reason, &step.needs, step.action.details()));
    let steps: Vec<_> = steps.collect();
    format!("{:#?}", (steps, plan.consents(), &plan.warnings, &plan.diffs, plan.low_point))
}

fn files(sim: &Simulation) -> Controller {
    let keys = &sim.world.keys;
    Controller {
        ca: keys.own.clone(),
        also_trusted: keys.also_trusted.clone(),
        ..Default::default()
    }
}

fn compare(base: Option<&Simulation>, mut sim: Simulation, expected: &str) {
    let (run_inputs, before) = (sim.run_inputs(), base.map(files).unwrap_or_default());
    let (cluster, overrides) = (&sim.cluster, &sim.overrides);
    let seen =
        assume(base.map(|base| &base.cluster), cluster, &run_inputs, (&before, &files(&sim)));
    let inputs = Inputs { cluster, seen: &seen.unwrap(), overrides, run_inputs: &run_inputs };
    let offline = APPLY.plan(inputs);
    match &offline {
        Ok(plan) => assert_eq!(outline(plan).join(", "), expected),
        Err(refusal) => assert_eq!(refusal.code().name(), expected),
    }
    assert_eq!(offline.map(shown), sim.plan(&APPLY).map(shown));
}

#[test]
fn without_a_base_the_hosts_are_empty() {
    compare(None, Simulation::empty(3, 0), "create-ca, m1/start, m2/start, m3/start");
}

#[test]
fn an_edit_is_planned_as_on_hosts_that_had_the_base() {
    type Edit = fn(&mut Simulation);
    const ROLL: &str = "m1/restart, m2/restart, m3/restart";
    let edits: [(Edit, &str); 12] = [
        (|_| {}, ""),
        (|sim| sim.set("snapshot-count", "5"), ROLL),
        (
            |sim| sim.version("3.6.14"),
            "allow irreversible, m1/snapshot, m1/restart, m2/restart, m3/restart, cancel-downgrade",
        ),
        (|sim| sim.add("m4", "192.0.2.4"), "m4/add-learner, m4/start, m4/promote"),
        (|sim| sim.remove("m2"), "allow delete, m2/remove-member, m2/uninstall"),
        (|sim| sim.edit("m1", |member| member.name = "m9".parse().unwrap()), "m9/restart"),
        (|sim| sim.move_to("m1", "192.0.2.9", true), "m1/restart"),
        (
            |sim| sim.edit("m2", |member| member.address = "192.0.2.9".parse().unwrap()),
            "allow delete, m2/add-learner, m2/start, m2/promote, m2@192.0.2.2/remove-member, m2@192.0.2.2/uninstall",
        ),
        (|sim| sim.cluster.playbooks = simulation::playbooks().to_vec(), ROLL),
        (
            |sim| sim.own_ca(false),
            "allow cutoff, m1/restart, m2/restart, m3/restart, m1/restart-2, m2/restart-2, m3/restart-2",
        ),
        (|sim| sim.cluster.name = "other".parse().unwrap(), "name-mismatch"),
        (
            |sim| {
                for n in 1..=3 {
                    sim.add(&format!("n{n}"), &format!("198.51.100.{n}"));
                    sim.remove(&format!("m{n}"));
                }
            },
            "allow delete, allow cutoff, n1/add-learner, n1/start, n1/promote, \
             n2/add-learner, n2/start, n2/promote, n3/add-learner, n3/start, n3/promote, \
             m1/remove-member, m2/remove-member, m3/remove-member, \
             m1/uninstall, m2/uninstall, m3/uninstall",
        ),
    ];
    let mut base = Simulation::built(3);
    base.cluster.protect = true;
    base.edit("m1", |member| member.ssh.host = Some("m1.example.com".into()));
    check(&mut base, &APPLY, &[]);
    for (edit, expected) in edits {
        let mut sim = base.clone();
        edit(&mut sim);
        compare(Some(&base), sim, expected);
    }
}
