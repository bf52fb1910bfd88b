//! What a watcher does by itself, and what it leaves to a person.

use provision_inventory::Window;
use provision_plan::planners::watch::{Idle, Watcher};
use provision_plan::state::{Alarm, Api, HostObservation, Inputs, Report, inventory_digest};

use crate::check::outline;
use crate::run::{APPLY, Ending, Mishap};
use crate::simulation;
use crate::simulation::Simulation;

/// One round of a watcher whose inventory is the simulation's.
fn round(watcher: &mut Watcher, sim: &mut Simulation) -> Result<(), Idle> {
    let digest = inventory_digest(&sim.cluster).unwrap();
    let (healing, run_inputs) = (sim.plan(&APPLY).unwrap(), &sim.run_inputs());
    let seen = &sim.world.observe(&sim.cluster);
    watcher.require_own_cluster(seen, &digest)?;
    let inputs = Inputs { cluster: &sim.cluster, seen, overrides: &sim.overrides, run_inputs };
    watcher.note_leader(inputs);
    let plan = watcher.choose(inputs, healing)?;
    watcher.note_plan(&plan);
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    Ok(())
}

#[test]
fn it_never_founds_a_cluster() {
    assert_eq!(round(&mut Watcher::default(), &mut Simulation::empty(3, 0)), Err(Idle::NoCluster));
}

#[test]
fn it_heals_and_applies_its_own_edits_unless_they_need_consent() {
    let (watcher, sim) = (&mut Watcher::default(), &mut Simulation::built(3));
    assert_eq!(round(watcher, sim), Err(Idle::Converged));
    sim.on("m2", simulation::delete_the_record);
    assert_eq!(round(watcher, sim), Ok(()));
    sim.set("snapshot-count", "5");
    assert_eq!(round(watcher, sim), Ok(()));
    assert_eq!(round(watcher, sim), Err(Idle::Converged));
    sim.remove("m3");
    assert!(matches!(round(watcher, sim), Err(Idle::NeedsConsent { .. })));
}

#[test]
fn it_does_not_undo_what_somebody_else_has_applied() {
    let (watcher, sim) = (&mut Watcher::default(), &mut Simulation::built(3));
    assert_eq!(round(watcher, sim), Err(Idle::Converged));
    let own = sim.cluster.clone();
    sim.set("snapshot-count", "5");
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    sim.cluster = own;
    assert_eq!(round(watcher, sim), Err(Idle::OtherInventory));
}

/// What a watcher would run, once `edit` has changed what each member reports.
fn choice(watcher: &mut Watcher, sim: &mut Simulation, edit: impl Fn(&str, &mut Report)) -> String {
    let (run_inputs, mut seen) = (&sim.run_inputs(), sim.world.observe(&sim.cluster));
    for (id, observed) in &mut seen.hosts {
        if let HostObservation::Seen(host) = observed
            && let Api::Answered(report) = &mut host.status.api
        {
            edit(&id.0, report);
        }
    }
    let inputs =
        Inputs { cluster: &sim.cluster, seen: &seen, overrides: &sim.overrides, run_inputs };
    watcher.note_leader(inputs);
    let plan = watcher.choose(inputs, APPLY.plan(inputs).unwrap());
    plan.inspect(|plan| watcher.note_plan(plan))
        .map_or_else(|idle| idle.event().into(), |plan| outline(&plan).join(" "))
}

#[test]
fn it_defragments_one_member_at_a_time_where_that_helps_and_only_in_the_window() {
    let (watcher, sim) = (&mut Watcher::default(), &mut Simulation::built(3));
    // In hundredths of the quota.
    let filled = |size: u64, in_use: u64| {
        move |_: &str, own: &mut Report| {
            (own.db_size, own.db_size_in_use) = ((size << 31) / 100, (in_use << 31) / 100)
        }
    };
    assert_eq!(choice(watcher, sim, filled(60, 1)), "converged");
    assert_eq!(choice(watcher, sim, filled(90, 70)), "converged");
    let first = choice(watcher, sim, filled(75, 40));
    assert!(first.ends_with("/defragment") && !first.contains(' '), "{first}");

    let alarmed = |full: &'static [&str]| {
        move |id: &str, own: &mut Report| {
            let size = if full.contains(&id) { 100 } else { 10 };
            filled(size, if id == "m3" { 10 } else { size })(id, own);
            own.alarms.insert(Alarm::NoSpace);
        }
    };
    assert_eq!(choice(watcher, sim, alarmed(&["m1", "m2", "m3"])), first);
    assert_eq!(choice(watcher, sim, alarmed(&["m2"])), "m2/defragment disarm");

    sim.cluster.window = Window::parse("02:00-03:00");
    assert_eq!(choice(watcher, sim, filled(75, 40)), "waiting");
    assert_eq!(choice(watcher, sim, alarmed(&["m2"])), "cannot-heal");
    sim.world.now += 2 * 3600;
    assert_eq!(choice(watcher, sim, filled(75, 40)), first);
    assert_eq!(choice(watcher, &mut Simulation::built(1), filled(75, 40)), "needs-consent");
}

#[test]
fn it_presses_a_leader_that_does_not_last_less_and_less_often() {
    let (watcher, sim) = (&mut Watcher::default(), &mut Simulation::built(3));
    sim.cluster.preferred_leaders = vec!["m3".parse().unwrap()];
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    let other = sim
        .world
        .observe(&sim.cluster)
        .statuses()
        .values()
        .next()
        .unwrap()
        .report()
        .unwrap()
        .member_id;
    let mut moves = |looks, leader: Option<_>| {
        let mut look = || choice(watcher, sim, |_, own| own.leader = leader.or(own.leader));
        Vec::from_iter((1..=looks).filter(|_| look() == "move-leader"))
    };
    assert_eq!(moves(100, Some(other)), [2, 10, 42]);
    assert_eq!(moves(120, None), [0; 0]);
    assert_eq!(moves(3, Some(other)), [2]);
}
