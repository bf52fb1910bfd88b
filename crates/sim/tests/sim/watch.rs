//! What a watcher does by itself, and what it leaves to a person.

use provision_plan::planners::watch::{Idle, Watcher, require_healing};
use provision_plan::state::inventory_digest;

use crate::run::{APPLY, Ending, Mishap};
use crate::simulation;
use crate::simulation::Simulation;

/// One round of a watcher whose inventory is the simulation's.
fn round(watcher: &mut Watcher, sim: &mut Simulation) -> Result<(), Idle> {
    let digest = inventory_digest(&sim.cluster).unwrap();
    watcher.require_own_cluster(&sim.world.observe(&sim.cluster), &digest)?;
    require_healing(&sim.plan(&APPLY).unwrap())?;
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
    assert!(matches!(round(watcher, sim), Err(Idle::NeedsConsent(_))));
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
