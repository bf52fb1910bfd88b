//! Patch night, zones, and the end of backups.

use provision_plan::planners::{Operation, leadership};
use provision_plan::saved::PlanDocument;
use provision_plan::state::{Code, JobProgress, Reboot};
use provision_plan::step::Reason;

use crate::check::{check, interrupt, outline};
use crate::dice::Dice;
use crate::operations::maintain;
use crate::run::{APPLY, Ending, Mishap};
use crate::simulation::{self, DAY, Simulation};

fn patch() -> Operation {
    maintain(Vec::new(), Reboot::Always)
}

fn jobs(sim: &Simulation) -> Vec<u32> {
    sim.world.machines.iter().map(|machine| machine.jobs).collect()
}

#[test]
fn wherever_maintenance_is_killed_each_host_gets_the_job_once() {
    for members in [1, 2, 3, 5] {
        let built = Simulation::built(members);
        for seed in 0..40 {
            let sim = &mut Simulation { dice: Dice::new(seed), ..built.clone() };
            assert_eq!(sim.run(&patch(), Mishap::Kill), Ok(Ending::Killed));
            assert_eq!(sim.run(&patch(), Mishap::None), Ok(Ending::Done), "{members} {seed}");
            assert_eq!(jobs(sim), vec![1; members]);
            check(sim, &APPLY, &[]);
        }
    }
}

#[test]
fn a_run_that_has_ended_or_is_a_day_old_leaves_no_host_out() {
    let (sim, all) = (&mut Simulation::built(3), ["m1/maintain", "m2/maintain", "m3/maintain"]);
    check(sim, &patch(), &all);
    interrupt(sim, &maintain(vec!["m2".into()], Reboot::Always), "m2/maintain");
    assert_eq!(outline(&sim.plan(&patch()).unwrap()), ["m1/maintain", "m3/maintain"]);
    assert_eq!(outline(&sim.plan(&maintain(Vec::new(), Reboot::Never)).unwrap()), all);
    sim.world.now += DAY;
    check(sim, &patch(), &all);
}

#[test]
fn maintenance_takes_no_vote_that_is_needed_and_no_hold_that_is_not_its_own() {
    let sim = &mut Simulation::built(3);
    let refusal = |sim: &mut Simulation, member: &str| {
        sim.plan(&maintain(vec![member.into()], Reboot::Never)).err().map(|refusal| refusal.code())
    };
    sim.on("m1", |host| host.disk.installation.maintenance.neighbours.push("events".into()));
    sim.on("m2", |host| host.disk.installation.maintenance.strangers.push("77".into()));
    let shared = Some(Code::OtherCluster);
    assert_eq!(["m1", "m2", "m3"].map(|member| refusal(sim, member)), [shared, shared, None]);
    sim.overrides.waive.insert(Code::OtherCluster);
    check(sim, &Operation::Stop("m3".into()), &["m3/stop"]);
    assert_eq!(
        [refusal(sim, "m1"), refusal(sim, "m3")],
        [Some(Code::QuorumRisk), Some(Code::UnsafeChange)]
    );
}

#[test]
fn the_member_that_is_down_has_its_turn_first_unless_stop_has_taken_over_its_hold() {
    let sim = &mut Simulation::built(3);
    interrupt(sim, &maintain(vec!["m1".into()], Reboot::Always), "m1/maintain");
    sim.on("m1", |host| {
        host.disk
            .installation
            .maintenance
            .mark
            .iter_mut()
            .for_each(|mark| mark.progress = JobProgress::StartDue);
    });
    check(sim, &Operation::Stop("m2".into()), &["m2/stop"]);
    sim.on("m2", |host| host.disk.installation.maintenance.holds = true);
    check(&mut sim.clone(), &patch(), &["m2/maintain", "m1/maintain", "m3/maintain"]);
    check(sim, &Operation::Stop("m2".into()), &["m2/stop"]);
    assert!(sim.plan(&patch()).is_err());
}

fn place(sim: &mut Simulation, zones: &str) {
    for (member, zone) in sim.cluster.members.iter_mut().zip(zones.split(' ')) {
        member.zone = zone.parse().ok();
    }
}

#[test]
fn routine_work_does_not_repeat_the_inventorys_warnings() {
    let sim = &mut Simulation::built(3);
    sim.cluster.warnings = vec!["a doubtful choice".into()];
    let warnings = |sim: &mut Simulation, command| {
        let plan = sim.plan(&command).unwrap();
        PlanDocument::for_review(&sim.cluster, &plan).warnings
    };
    let defrag = Operation::Defrag { compact: false };
    for command in [APPLY, Operation::Restart(None), Operation::Renew, defrag, patch()] {
        assert_eq!(warnings(sim, command), [""; 0]);
    }
    place(sim, "a b c");
    assert_eq!(warnings(sim, APPLY)[0], "a doubtful choice");
}

#[test]
fn giving_zones_is_not_shown_as_a_change_of_members() {
    let sim = &mut Simulation::built(3);
    place(sim, "a b c");
    let plan = sim.plan(&APPLY).unwrap();
    assert_eq!(plan.steps[0].reason, Reason::InventoryChanged);
}

#[test]
fn members_join_and_leave_in_the_order_that_keeps_the_zones_even() {
    let sim = &mut Simulation::built(3);
    let order = |sim: &mut Simulation, action: &str| {
        let steps = outline(&sim.plan(&APPLY).unwrap());
        assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
        Vec::from_iter(steps.iter().filter_map(|step| step.strip_suffix(action)?.split('@').next()))
            .join(" ")
    };
    (4..=7).for_each(|n| sim.add(&format!("m{n}"), &format!("192.0.2.{n}")));
    place(sim, "a b c a a b c");
    assert_eq!(order(sim, "/promote"), "m4 m6 m7 m5");
    ["m2", "m3", "m4", "m5"].into_iter().for_each(|name| sim.remove(name));
    assert_eq!(order(sim, "/remove-member"), "m4 m2 m3 m5");
}

#[test]
fn every_run_leaves_the_lead_with_the_best_member_that_serves() {
    let sim = &mut Simulation::built(3);
    let leader = |sim: &Simulation| {
        let now = sim.world.observe(&sim.cluster).statuses();
        assert_eq!(leadership::due(&sim.cluster, &now), None);
        now.into_iter()
            .find(|(_, status)| status.serving().is_some_and(|own| own.is_leader()))
            .unwrap()
            .0
            .0
    };
    place(sim, "a b c");
    sim.cluster.preferred_leaders = ["c", "m2"].map(|name| name.parse().unwrap()).into();
    check(sim, &APPLY, &["move-leader"]);
    for command in [Operation::Restart(None), Operation::Defrag { compact: false }, patch()] {
        assert_eq!(sim.run(&command, Mishap::None), Ok(Ending::Done));
        assert_eq!(leader(sim), "m3", "{command:?}");
    }
    check(sim, &Operation::Stop("m3".into()), &["m3/stop"]);
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    assert_eq!(leader(sim), "m2");
    check(sim, &Operation::Start("m3".into()), &["m3/release", "m3/start", "move-leader"]);
    assert_eq!(leader(sim), "m3");
}

#[test]
fn ending_either_kind_of_backup_takes_a_consent_and_claims_no_deletion() {
    for (section, ending) in [
        ("{schedule: daily}", "scheduled snapshots end"),
        ("{store: safe}", "backups to the store end"),
    ] {
        let sim = &mut Simulation::built(3);
        let with = simulation::parse(&format!(
            "{}backup: {section}",
            include_str!("fixtures/cluster.yaml")
        ));
        (sim.cluster.backup, sim.cluster.store) = (with.backup, with.store);
        check(sim, &APPLY, &[]);
        (sim.cluster.backup, sim.cluster.store) = (None, None);
        let plan = sim.plan(&APPLY).unwrap();
        let shown = PlanDocument::new(&sim.cluster, &plan);
        assert!(shown.summary().contains("BACKUPS END, no deletion"), "{}", shown.summary());
        assert!(shown.reasons_for_consent().all(|(_, why)| why.starts_with(ending)));
        check(sim, &APPLY, &["allow delete"]);
    }
}
