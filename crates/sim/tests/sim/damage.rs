//! Data that is there and wrong.

use provision_plan::planners::Operation;
use provision_plan::state::DamageKind;
use provision_sim::Machine;

use crate::check::{check, interrupt};
use crate::run::{APPLY, Ending, Mishap, RECOVER, RESTORE};
use crate::simulation::{Simulation, add_a_stranger, damage, lose_writes};

const REPLACED: [&str; 5] =
    ["m2/remove-member", "m2/set-aside", "m2/add-learner", "m2/start", "m2/promote"];

fn tear(machine: &mut Machine) {
    damage(machine, DamageKind::Database);
}

#[test]
fn spoiled_data_is_replaced_without_consent_and_a_wrong_owner_is_only_mended() {
    let mut sim = Simulation::built(3);
    for spoil in [tear, lose_writes] {
        sim.on("m2", spoil);
        check(&mut sim, &APPLY, &REPLACED);
    }
    sim.on("m2", |host| damage(host, DamageKind::Permissions));
    check(&mut sim, &APPLY, &["m2/start"]);
}

#[test]
fn data_is_replaced_only_from_a_sound_majority() {
    let mut sim = Simulation::built(3);
    ["m1", "m2"].into_iter().for_each(|name| sim.on(name, tear));
    let no_quorum = "only 1 of 3 members have sound data and can be started: no quorum";
    check(&mut sim, &APPLY, &["quorum-lost", no_quorum]);

    let mut sim = Simulation::built(3);
    sim.on("m1", tear);
    sim.on("m2", lose_writes);
    assert!(sim.plan(&APPLY).unwrap_err().to_string().contains("no majority agrees"));
}

#[test]
fn a_disk_that_keeps_spoiling_data_is_not_refilled_for_ever() {
    let mut sim = Simulation::built(3);
    for _ in 0..3 {
        sim.on("m2", tear);
        check(&mut sim, &APPLY, &REPLACED);
    }
    sim.on("m2", tear);
    check(&mut sim, &APPLY, &[&["allow delete"][..], &REPLACED].concat());
}

#[test]
fn a_host_that_returns_with_writes_from_before_a_recovery_needs_consent() {
    let mut sim = Simulation::built(3);
    sim.on("m1", Machine::stop);
    sim.on("m3", crate::simulation::wipe);
    sim.on("m2", crate::simulation::power_off);
    sim.give_up("m2");
    assert_eq!(sim.run(&RECOVER, Mishap::None), Ok(Ending::Done));
    sim.overrides.give_up.clear();
    sim.on("m2", Machine::boot);
    let consents = sim.plan(&APPLY).unwrap().consents();
    assert_eq!(
        Vec::from_iter(consents.into_values().flatten()),
        ["m2 holds 1 write that the cluster lacks"]
    );
}

#[test]
fn a_stranger_is_named_only_where_the_quorum_hangs_on_it() {
    let mut sim = Simulation::built(1);
    add_a_stranger(&mut sim);
    assert!(sim.plan(&APPLY).unwrap_err().to_string().contains("198.51.100.9"));

    let mut sim = Simulation::built(3);
    add_a_stranger(&mut sim);
    check(&mut sim, &APPLY, &["allow delete", "remove-member"]);
}

#[test]
fn a_restore_is_taken_back_from_any_step_and_so_is_the_way_back() {
    let built = Simulation::built(3);
    let before = built.world.observe(&built.cluster).record().unwrap().cluster_id;
    for after in ["m1/unpack", "m2/record", "m3/halt", "m1/swap", "m2/start", "verify"] {
        for seed in 0..30 {
            let mut sim = Simulation { dice: crate::dice::Dice::new(seed), ..built.clone() };
            interrupt(&mut sim, &RESTORE, after);
            sim.run(&Operation::Abandon, Mishap::Kill).unwrap();
            assert_eq!(sim.run(&Operation::Abandon, Mishap::None), Ok(Ending::Done));
            let seen = sim.world.observe(&sim.cluster);
            assert!(
                seen.seen().all(
                    |(_, host)| host.status.serving().map(|report| report.cluster_id) == before
                ),
                "{after} {seed}"
            );
            check(&mut sim, &APPLY, &[]);
        }
    }
}
