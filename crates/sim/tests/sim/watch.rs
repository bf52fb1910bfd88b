//! What a watcher does by itself, and what it leaves to a person.

use provision_plan::planners::watch::{Idle, Watcher, require_healing};
use provision_plan::state::digest::inventory_digest;

use crate::run::{APPLY, Ending, Mishap};
use crate::simulation::{self, Scene};

/// One round of a watcher whose inventory is the scene's.
fn round(watcher: &mut Watcher, scene: &mut Scene) -> Result<(), Idle> {
    let digest = inventory_digest(&scene.cluster).unwrap();
    watcher.require_own_cluster(&scene.world.observe(&scene.cluster), &digest)?;
    require_healing(&scene.plan(&APPLY).unwrap())?;
    assert_eq!(scene.run(&APPLY, Mishap::None), Ok(Ending::Done));
    Ok(())
}

#[test]
fn it_never_founds_a_cluster() {
    assert_eq!(round(&mut Watcher::default(), &mut Scene::empty(3, 0)), Err(Idle::NoCluster));
}

#[test]
fn it_heals_and_applies_its_own_edits_unless_they_need_consent() {
    let (watcher, scene) = (&mut Watcher::default(), &mut Scene::built(3));
    assert_eq!(round(watcher, scene), Err(Idle::Converged));
    scene.on("m2", simulation::delete_the_record);
    assert_eq!(round(watcher, scene), Ok(()));
    scene.set("snapshot-count", "5");
    assert_eq!(round(watcher, scene), Ok(()));
    assert_eq!(round(watcher, scene), Err(Idle::Converged));
    scene.remove("m3");
    assert!(matches!(round(watcher, scene), Err(Idle::NeedsConsent(_))));
}

#[test]
fn it_does_not_undo_what_somebody_else_has_applied() {
    let (watcher, scene) = (&mut Watcher::default(), &mut Scene::built(3));
    assert_eq!(round(watcher, scene), Err(Idle::Converged));
    let own = scene.cluster.clone();
    scene.set("snapshot-count", "5");
    assert_eq!(scene.run(&APPLY, Mishap::None), Ok(Ending::Done));
    scene.cluster = own;
    assert_eq!(round(watcher, scene), Err(Idle::StandingDown));
}
