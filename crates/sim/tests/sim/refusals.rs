//! What is refused before anything changes, and in which words.

use provision_plan::planners::Operation;
use provision_plan::planners::reset::Reset;
use provision_sim::{Machine, Read};

use crate::check::{check, interrupt};
use crate::run::{APPLY, Ending, Mishap};
use crate::simulation::{Simulation, mend, power_off, reinstall, wipe};

#[test]
fn an_unreachable_host_is_not_an_empty_one() {
    let mut sim = Simulation::built(3);
    sim.on("m1", reinstall);
    sim.on("m2", reinstall);
    sim.on("m3", power_off);
    let unseen = ["ssh-unreachable", "cannot look at m3: no route to host"];
    check(&mut sim, &APPLY, &unseen);
    sim.give_up("m3");
    check(&mut sim, &APPLY, &unseen);
}

#[test]
fn wiped_members_never_found_a_second_cluster() {
    let mut sim = Simulation::built(3);
    sim.on("m1", wipe);
    sim.on("m2", wipe);
    let why = "only 1 of 3 members have sound data and can be started: no quorum";
    check(&mut sim, &APPLY, &["quorum-lost", why]);
    sim.on("m3", wipe);
    check(&mut sim, &APPLY, &["data-lost", "every member has lost its data"]);
}

#[test]
fn a_restart_names_the_vote_that_is_missing() {
    let mut sim = Simulation::built(3);
    sim.on("m3", power_off);
    sim.set("snapshot-count", "5");
    let why = "cannot restart m1: m3 cannot be reached, so 1 of 3 voters would remain and a quorum \
               takes 2";
    check(&mut sim, &APPLY, &["quorum-risk", why]);
}

#[test]
fn a_second_member_is_not_stopped_even_where_a_quorum_would_remain() {
    let mut sim = Simulation::built(5);
    check(&mut sim, &Operation::Stop("m1".into()), &["m1/stop"]);
    check(&mut sim, &APPLY, &[]);
    let why = "cannot stop m2: m1 is not running, and only one voter may be down at a time";
    check(&mut sim, &Operation::Stop("m2".into()), &["quorum-risk", why]);
    check(&mut sim, &Operation::Start("m1".into()), &["m1/release", "m1/start"]);
}

#[test]
fn nobody_joins_where_etcd_would_not_add_them() {
    let mut sim = Simulation::built(3);
    sim.on("m3", power_off);
    sim.give_up("m3");
    sim.add("m4", "192.0.2.4");
    let why = "adding m4 cannot be done while m3 cannot be reached";
    check(&mut sim, &APPLY, &["unsafe-change", why]);
}

#[test]
fn edits_that_etcd_does_not_survive() {
    type Edit = fn(&mut Simulation);
    let cases: [(Edit, [&str; 2]); 5] = [
        (
            |sim| sim.version("3.7.1"),
            [
                "unsafe-version",
                "etcd cannot go from 3.5.32 to 3.7.1: etcd moves one minor version at a time",
            ],
        ),
        (
            |sim| sim.cluster.name = "other".parse().unwrap(),
            ["name-mismatch", "m1 belongs to the cluster sim, and a cluster cannot be renamed"],
        ),
        (
            |sim| sim.cluster.tls.enabled = false,
            ["unsafe-change", "TLS cannot be turned off on a cluster that has it"],
        ),
        (
            |sim| {
                let address = "192.0.2.4".parse().unwrap();
                sim.on("m1", |machine| _ = machine.addresses.insert(address));
                sim.add("m4", "192.0.2.4");
            },
            ["duplicate-host", "m1 and m4 are the same machine"],
        ),
        (
            |sim| {
                (1..=3).for_each(|n| sim.move_to(&format!("m{n}"), &format!("192.0.2.1{n}"), false))
            },
            ["unsafe-change", "no member is left at the address where the others look for it"],
        ),
    ];
    let built = Simulation::built(3);
    for (edit, refusal) in cases {
        let mut sim = built.clone();
        edit(&mut sim);
        check(&mut sim, &APPLY, &refusal);
    }
}

#[test]
fn a_protected_cluster_is_neither_reset_nor_founded() {
    let mut sim = Simulation::built(1);
    sim.cluster.protect = true;
    let reset = Operation::Reset(Reset::default());
    check(&mut sim, &reset, &["protected", "the inventory says `protect: true`"]);
    sim.on("m1", reinstall);
    let why = "the inventory says `protect: true`, and none of its hosts has any data";
    check(&mut sim, &APPLY, &["protected", why]);
}

#[test]
fn work_that_is_half_done_comes_first() {
    let (mut sim, rotate) = (Simulation::built(3), Operation::RotateCa { finish: false });
    interrupt(&mut sim, &rotate, "m2/restart");
    check(&mut sim, &APPLY, &["unfinished", "a CA rotation was started and has not finished"]);
}

#[test]
fn a_renewal_is_no_way_in_for_edits() {
    let mut sim = Simulation::built(3);
    sim.set("snapshot-count", "5");
    let refusal = sim.plan(&provision_plan::planners::Operation::Renew).unwrap_err();
    assert!(refusal.to_string().contains("not the one that was last applied"), "{refusal}");
}

#[test]
fn the_data_does_not_move_to_the_folder_above_it() {
    let mut sim = Simulation::built(3);
    sim.edit("m1", |member| member.data_dir = "/srv/etcd/data".parse().unwrap());
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    sim.edit("m1", |member| member.data_dir = "/srv/etcd".parse().unwrap());
    let why = "on m1, /srv/etcd overlaps with /srv/etcd/data, so the data cannot move there";
    check(&mut sim, &APPLY, &["unsafe-change", why]);
}

#[test]
fn tls_is_not_turned_off_by_replacing_every_host() {
    let mut sim = Simulation::built(1);
    sim.edit("m1", |member| member.address = "192.0.2.11".parse().unwrap());
    sim.cluster.tls.enabled = false;
    check(
        &mut sim,
        &APPLY,
        &["unsafe-change", "TLS cannot be turned off on a cluster that has it"],
    );
}

#[test]
fn nobody_joins_a_member_that_it_cannot_dial() {
    let mut sim = Simulation::built(1);
    sim.move_to("m1", "192.0.2.11", false);
    interrupt(&mut sim, &APPLY, "m1/certificates");
    let moved = sim.cluster.clone();
    sim.edit("m1", |member| member.address = "192.0.2.12".parse().unwrap());
    let replaced = sim.cluster.clone();
    let why = "replacing every member cannot be done while m1@192.0.2.11 is not at the peer URL \
               where a new member would look for it";
    check(&mut sim, &APPLY, &["unsafe-change", why]);
    for as_the_hint_says in [moved, replaced] {
        sim.cluster = as_the_hint_says;
        assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    }
}

#[test]
fn a_renewal_does_not_leave_a_repair_half_done() {
    let mut sim = Simulation::built(3);
    sim.on("m1", wipe);
    sim.on("m3", Machine::stop);
    let why = "a renewal alone cannot be done while the cluster has lost its quorum and needs other repairs";
    check(&mut sim, &Operation::Renew, &["unsafe-change", why]);
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
}

#[test]
fn a_cluster_that_was_reset_is_not_founded_under_its_old_id() {
    let mut sim = Simulation::empty(3, 0);
    interrupt(&mut sim, &APPLY, "m2/start");
    sim.on("m3", power_off);
    sim.give_up("m3");
    assert_eq!(sim.run(&Operation::Reset(Reset::default()), Mishap::None), Ok(Ending::Done));
    sim.on("m3", mend);
    sim.overrides.give_up.clear();
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    assert_eq!(sim.world.clusters.len(), 2);
}

#[test]
fn the_version_of_a_member_that_leaves_counts_although_its_log_cannot_be_read() {
    let mut sim = Simulation::built(1);
    sim.on("m1", |machine| machine.failing_read = Some(Read::Log));
    sim.edit("m1", |member| member.address = "192.0.2.11".parse().unwrap());
    sim.version("3.7.1");
    let why = "etcd cannot go from 3.5.32 to 3.7.1: etcd moves one minor version at a time";
    check(&mut sim, &APPLY, &["unsafe-version", why]);
}
