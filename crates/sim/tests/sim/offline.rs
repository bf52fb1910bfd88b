//! The plan for assumed hosts is the plan for hosts that have lived through the base. One model
//! makes both, so each is also held to steps that are written out here. The scenario
//! `review::offline` compares them with real hosts.

use provision_plan::planners::apply;
use provision_plan::resources::trust::CertificateWish;
use provision_plan::state::inputs::Inputs;
use provision_plan::state::observed::Controller;
use provision_plan::step::plan::Plan;
use provision_sim::assume;

use crate::check::{check, outline};
use crate::run::APPLY;
use crate::simulation;
use crate::simulation::Scene;

/// All of a plan that is shown.
fn shown(plan: Plan) -> String {
    let steps = plan.steps.iter().map(|it| (&it.id, &it.reason, &it.needs, it.action.details()));
    let steps: Vec<_> = steps.collect();
    format!("{:#?}", (steps, plan.consents(), &plan.warnings, &plan.diffs, plan.low_point))
}

fn files(scene: &Scene) -> Controller {
    let keys = &scene.world.keys;
    Controller {
        ca: keys.own.clone(),
        also_trusted: keys.also_trusted.clone(),
        ..Default::default()
    }
}

fn compare(base: Option<&Scene>, mut scene: Scene, expected: &str) {
    let (fresh, before) = (scene.fresh(), base.map(files).unwrap_or_default());
    let (cluster, terms) = (&scene.cluster, &scene.terms);
    let seen = assume(base.map(|it| &it.cluster), cluster, &fresh, (&before, &files(&scene)));
    let inputs = Inputs { cluster, seen: &seen.unwrap(), terms, fresh: &fresh };
    let offline = APPLY.plan(inputs);
    match &offline {
        Ok(plan) => assert_eq!(outline(plan).join(", "), expected),
        Err(refusal) => assert_eq!(refusal.code().name(), expected),
    }
    assert_eq!(offline.map(shown), scene.plan(&APPLY).map(shown));
}

#[test]
fn without_a_base_the_hosts_are_empty() {
    compare(None, Scene::empty(3, 0), "create-ca, m1/start, m2/start, m3/start");
}

#[test]
fn an_edit_is_planned_as_on_hosts_that_had_the_base() {
    type Edit = fn(&mut Scene);
    const ROLL: &str = "m1/restart, m2/restart, m3/restart";
    let edits: [(Edit, &str); 12] = [
        (|_| {}, ""),
        (|scene| scene.set("snapshot-count", "5"), ROLL),
        (
            |scene| scene.version("3.6.14"),
            "allow upgrade, m1/snapshot, m1/restart, m2/restart, m3/restart",
        ),
        (|scene| scene.add("m4", "192.0.2.4"), "m4/add-learner, m4/start, m4/promote"),
        (|scene| scene.remove("m2"), "allow remove, m2/remove-member, m2/uninstall"),
        (|scene| scene.edit("m1", |member| member.name = "m9".parse().unwrap()), "m9/restart"),
        (|scene| scene.move_to("m1", "192.0.2.9", true), "m1/restart"),
        (
            |scene| scene.edit("m2", |member| member.address = "192.0.2.9".parse().unwrap()),
            "allow remove, m2/add-learner, m2/start, m2/promote, m2@192.0.2.2/remove-member, m2@192.0.2.2/uninstall",
        ),
        (|scene| scene.cluster.playbooks = simulation::playbooks().to_vec(), ROLL),
        (|scene| scene.own_ca(false), ROLL),
        (|scene| scene.cluster.name = "other".parse().unwrap(), "other-cluster"),
        (
            |scene| {
                for n in 1..=3 {
                    scene.add(&format!("n{n}"), &format!("198.51.100.{n}"));
                    scene.remove(&format!("m{n}"));
                }
            },
            "?",
        ),
    ];
    let mut base = Scene::built(3);
    base.cluster.protect = true;
    base.edit("m1", |member| member.ssh.host = Some("m1.example.com".into()));
    check(&mut base, &APPLY, &[]);
    for (edit, expected) in edits {
        let mut scene = base.clone();
        edit(&mut scene);
        compare(Some(&base), scene, expected);
    }
}
