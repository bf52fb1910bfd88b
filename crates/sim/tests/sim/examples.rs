//! Situations in which provisioners go wrong, each with the plan that it has to get.

use provision_plan::planners::Operation;
use provision_plan::planners::reset::Reset;
use provision_plan::safety::assess;
use provision_plan::saved::{Affected, Verdict};
use provision_plan::step::Consent;
use provision_sim::{Machine, Read};

use crate::check::{check, interrupt};
use crate::run::{APPLY, Ending, Mishap, RECOVER, RESTORE};
use crate::simulation::{
    DAY, Simulation, cut_off, delete_the_record, falsify_the_record, mend, power_off, reinstall,
    wipe,
};

const ROLL: &[&str] = &["m1/restart", "m2/restart", "m3/restart"];

#[test]
fn similar_names_and_addresses_are_told_apart() {
    let mut sim = Simulation::empty(1, 0);
    sim.edit("m1", |member| member.address = "192.0.2.2".parse().unwrap());
    sim.add("m10", "192.0.2.21");
    sim.add("m11", "192.0.2.22");
    check(&mut sim, &APPLY, &["create-ca", "m1/start", "m10/start", "m11/start"]);
    sim.remove("m1");
    check(&mut sim, &APPLY, &["allow delete", "m1/remove-member", "m1/uninstall"]);
    sim.add("m1", "192.0.2.2");
    check(&mut sim, &APPLY, &["m1/add-learner", "m1/start", "m1/promote"]);
}

#[test]
fn an_inventory_in_another_order_changes_nothing() {
    let mut sim = Simulation::empty(3, 0);
    let written = |members: &str, settings: &str, sans: &str| {
        let text = format!(
            "name: sim\netcd: {{version: 3.5.32, settings: {{{settings}}}}}\n\
             tls: {{sans: [{sans}]}}\nmembers: [{members}]\n"
        );
        crate::simulation::parse(&text)
    };
    let [one, two, three] = [1, 2, 3].map(|n| format!("{{name: m{n}, address: 192.0.2.{n}}}"));
    let members = format!("{one}, {two}, {three}");
    sim.cluster = written(&members, "snapshot-count: 5, max-wals: 3", "a.test, b.test");
    check(&mut sim, &APPLY, &["create-ca", "m1/start", "m2/start", "m3/start"]);
    let members = format!("{three}, {one}, {two}");
    sim.cluster = written(&members, "max-wals: 3, snapshot-count: 5", "B.test, a.test");
    assert_eq!(sim.plan(&APPLY).unwrap().steps, []);
}

#[test]
fn a_new_name_on_the_same_data_is_a_rename() {
    let mut sim = Simulation::built(3);
    sim.edit("m1", |member| member.name = "m9".parse().unwrap());
    check(&mut sim, &APPLY, &["m9/restart"]);
}

#[test]
fn a_binary_that_was_installed_and_never_started_is_still_rolled_out() {
    let mut sim = Simulation::built(3);
    sim.version("3.5.33");
    interrupt(&mut sim, &APPLY, "m1/snapshot");
    check(&mut sim, &APPLY, &[&["m1/snapshot"], ROLL].concat());
    let seen = sim.world.observe(&sim.cluster);
    assert!(seen.seen().all(|(_, host)| host.version() == Some(sim.cluster.etcd.version)));
}

#[test]
fn a_learner_that_was_added_is_started_or_cleared() {
    let mut sim = Simulation::built(3);
    sim.add("m4", "192.0.2.4");
    interrupt(&mut sim, &APPLY, "m4/add-learner");
    check(&mut sim.clone(), &APPLY, &["m4/start", "m4/promote"]);
    sim.remove("m4");
    sim.add("m5", "192.0.2.5");
    let joins = ["m5/add-learner", "m5/start", "m5/promote"];
    let expected = [&["allow delete", "m4/remove-member"], &joins[..], &["m4/uninstall"]];
    check(&mut sim, &APPLY, &expected.concat());
}

#[test]
fn a_stopped_learner_does_not_take_its_log_to_3_7() {
    let mut sim = Simulation::empty(3, 0);
    sim.version("3.6.14");
    check(&mut sim, &APPLY, &["create-ca", "m1/start", "m2/start", "m3/start"]);
    sim.add("m4", "192.0.2.4");
    interrupt(&mut sim, &APPLY, "m4/start");
    sim.on("m4", Machine::stop);
    check(&mut sim.clone(), &APPLY, &["m4/start", "m4/promote"]);
    sim.version("3.7.1");
    let opening = ["allow irreversible", "m4/remove-member", "m1/snapshot", "m4/set-aside"];
    let joins = ["m4/add-learner", "m4/start", "m4/promote"];
    check(&mut sim, &APPLY, &[&opening[..], &joins, ROLL].concat());
}

#[test]
fn growth_restarts_no_old_member() {
    let mut sim = Simulation::built(3);
    sim.add("m4", "192.0.2.4");
    sim.add("m5", "192.0.2.5");
    let joins =
        ["m4/add-learner", "m4/start", "m4/promote", "m5/add-learner", "m5/start", "m5/promote"];
    check(&mut sim, &APPLY, &joins);
    sim.set("snapshot-count", "5");
    check(&mut sim, &APPLY, &[ROLL, &["m4/restart", "m5/restart"]].concat());
}

#[test]
fn a_newcomer_that_is_cut_off_costs_a_lone_member_nothing() {
    let mut sim = Simulation::built(1);
    sim.add("m2", "192.0.2.2");
    sim.on("m2", cut_off);
    let ending = sim.run(&APPLY, Mishap::None);
    assert!(matches!(&ending, Ok(Ending::Failed(why)) if why.starts_with("m2/")), "{ending:?}");
    sim.on("m2", mend);
    check(&mut sim, &APPLY, &["m2/start", "m2/promote"]);
}

#[test]
fn stopped_members_are_started_without_a_quorum() {
    let mut sim = Simulation::built(3);
    sim.on("m1", Machine::stop);
    sim.on("m2", Machine::stop);
    check(&mut sim, &APPLY, &["m1/start", "m2/start"]);
}

#[test]
fn a_full_database_is_unhealthy_and_does_not_block_its_cure() {
    let mut sim = Simulation::built(3);
    sim.world.clusters.values_mut().for_each(|etcd| etcd.db_size = (2 << 30) + 1);
    sim.world.settle();
    let (_, problems) = assess(&sim.world.observe(&sim.cluster));
    assert_eq!(problems[0].to_string(), "the NOSPACE alarm is set");
    sim.set("quota-backend-bytes", "8589934592");
    check(&mut sim, &APPLY, &[ROLL, &["disarm"]].concat());
}

#[test]
fn a_member_without_its_data_leaves_and_joins_again() {
    let mut sim = Simulation::built(3);
    sim.on("m2", wipe);
    let joins = ["m2/add-learner", "m2/start", "m2/promote"];
    check(&mut sim, &APPLY, &[&["m2/remove-member", "m2/set-aside"], &joins[..]].concat());
    sim.on("m2", reinstall);
    check(&mut sim, &APPLY, &[&["m2/remove-member"], &joins[..]].concat());
}

#[test]
fn a_dead_host_is_removed_before_its_replacement_joins() {
    let mut sim = Simulation::built(3);
    sim.on("m3", power_off);
    sim.remove("m3");
    sim.add("m4", "192.0.2.4");
    let expected = ["allow delete", "m3/remove-member", "m4/add-learner", "m4/start", "m4/promote"];
    check(&mut sim, &APPLY, &expected);
}

#[test]
fn a_newcomer_sits_out_the_first_round_of_a_change_to_tls() {
    let mut sim = Simulation::empty(3, 0);
    sim.cluster.tls.enabled = false;
    check(&mut sim, &APPLY, &["m1/start", "m2/start", "m3/start"]);
    sim.cluster.tls.enabled = true;
    sim.add("m4", "192.0.2.4");
    let rest = [
        "m4/add-learner",
        "m4/start",
        "m4/promote",
        "m1/restart-2",
        "m2/restart-2",
        "m3/restart-2",
    ];
    check(&mut sim, &APPLY, &[&["allow cutoff", "create-ca"], ROLL, &rest].concat());
}

#[test]
fn a_member_that_cannot_be_dialled_moves_before_anyone_joins() {
    let mut sim = Simulation::built(1);
    sim.move_to("m1", "192.0.2.9", false);
    sim.add("m2", "192.0.2.2");
    let joins = ["m2/add-learner", "m2/start", "m2/promote"];
    check(
        &mut sim,
        &APPLY,
        &[&["allow cutoff", "allow downtime", "m1/restart"], &joins[..]].concat(),
    );
}

#[test]
fn a_new_peer_port_waits_for_the_quorum() {
    let mut sim = Simulation::built(3);
    ["m1", "m2", "m3"].into_iter().for_each(|name| sim.on(name, Machine::stop));
    sim.cluster.etcd.peer_port = 2480;
    check(&mut sim, &APPLY, &["m1/start", "m2/start", "m3/start"]);
}

#[test]
fn expired_certificates_and_a_lost_key_leave_a_way_out() {
    let rotate = Operation::RotateCa { finish: false };
    let mut sim = Simulation::built(3);
    sim.world.now += 800 * DAY;
    sim.world.settle();
    check(&mut sim.clone(), &APPLY, &[]);

    sim.world.keys.held = None;
    let missing = "a certificate has to be issued, and ca-key.pem is missing";
    check(&mut sim, &APPLY, &["ca-missing", missing]);
    let why = "a change of CA or to TLS cannot be done while the certificates of m1 are not valid";
    check(&mut sim, &rotate, &["unsafe-change", why]);
    ["m1", "m2", "m3"].into_iter().for_each(|name| sim.on(name, Machine::stop));
    check(&mut sim, &rotate, &["create-ca", "m1/start", "m2/start", "m3/start"]);
}

#[test]
fn a_half_done_upgrade_is_finished_or_rolled_back() {
    let mut sim = Simulation::built(3);
    sim.version("3.6.14");
    // The leader goes last, so the others' restarts stay short of the point of no return.
    let statuses = sim.world.observe(&sim.cluster).statuses();
    let m1_leads = statuses.values().next().unwrap().report().unwrap().is_leader();
    interrupt(&mut sim, &APPLY, if m1_leads { "m2/restart" } else { "m1/restart" });
    let seen = sim.world.observe(&sim.cluster);
    let restarts = |version: &str| {
        let due = seen.seen().filter(|(_, host)| host.version() == version.parse().ok());
        due.map(|(id, _)| format!("{id}/restart")).collect::<Vec<_>>()
    };
    let (behind, ahead) = (restarts("3.5.32"), restarts("3.6.14"));
    let behind = behind.iter().map(String::as_str);
    let finish = ["allow irreversible"].into_iter().chain(behind).chain(["cancel-downgrade"]);
    check(&mut sim.clone(), &APPLY, &finish.collect::<Vec<_>>());

    sim.version("3.4.37");
    let why = "etcd cannot go to 3.4.37 while members run 3.5.32 and 3.6.14";
    check(&mut sim, &APPLY, &["unsafe-version", why]);
    sim.version("3.5.32");
    check(&mut sim, &APPLY, &ahead.iter().map(String::as_str).collect::<Vec<_>>());
}

/// Kills a recovery once every host has the new data beside the old.
fn unpack_everywhere(sim: &mut Simulation) {
    interrupt(sim, &RECOVER, "m1/confirm-log");
}

#[test]
fn a_killed_recovery_does_not_put_its_copy_over_members_that_have_run_since() {
    let mut sim = Simulation::built(3);
    sim.on("m1", Machine::stop);
    sim.on("m2", Machine::stop);
    unpack_everywhere(&mut sim);
    let plan = sim.plan(&RECOVER).unwrap();
    assert!(plan.steps.iter().any(|step| step.action.name() == "salvage"), "{:?}", plan.steps);

    for member in ["m1", "m2", "m3"] {
        sim.on(member, |machine| machine.supervised = true);
    }
    let why = "a recovery cannot be done while the old cluster has a quorum again";
    check(&mut sim, &RECOVER, &["unsafe-change", why]);
}

#[test]
fn a_record_with_another_identity_is_outvoted() {
    let mut sim = Simulation::built(3);
    let identity =
        |sim: &Simulation| sim.world.observe(&sim.cluster).record().unwrap().identity.clone();
    let before = identity(&sim);
    sim.on("m2", |machine| {
        let record = machine.disk.installation.record.as_mut().unwrap();
        (record.identity, record.serial) = ("other".into(), 99);
    });
    check(&mut sim, &APPLY, &[]);
    assert_eq!(identity(&sim), before);
}

#[test]
fn a_recovery_takes_the_newest_log_and_keeps_it_through_a_cut_in_its_swap() {
    let mut sim = Simulation::built(3);
    sim.on("m1", Machine::stop);
    sim.on("m2", Machine::stop);
    sim.on("m3", reinstall);
    let plan = sim.plan(&RECOVER).unwrap();
    assert!(plan.steps.iter().any(|step| step.id.0 == "m2/salvage"), "{:?}", plan.steps);

    sim.version("3.6.14");
    check(
        &mut sim,
        &RECOVER,
        &["unsafe-version", "m2 has run etcd 3.5.32, and the inventory says 3.6.14"],
    );
    sim.version("3.5.32");
    unpack_everywhere(&mut sim);
    // Its old data has been set aside, and the new is not yet in its place.
    sim.on("m2", wipe);
    let swaps = ["m1/swap", "m2/swap", "m3/swap", "m1/start", "m2/start", "m3/start", "disarm"];
    check(&mut sim, &RECOVER, &[&["allow delete", "m1/halt", "m2/halt"], &swaps[..]].concat());
}

#[test]
fn a_key_that_is_lost_in_mid_rotation_leaves_a_way_out() {
    let rotate = Operation::RotateCa { finish: false };
    let mut sim = Simulation::built(3);
    interrupt(&mut sim, &rotate, "m1/restart");
    sim.world.keys.held = None;
    check(&mut sim, &rotate, &[&["create-ca"], ROLL].concat());
}

#[test]
fn a_reset_saves_every_copy_unless_one_is_known_to_be_the_newest() {
    let snapshots = |sim: &mut Simulation| {
        let plan = sim.plan(&Operation::Reset(Default::default())).unwrap();
        plan.steps
            .iter()
            .filter(|step| step.action.name() == "snapshot")
            .map(|step| step.id.0.clone())
            .collect::<Vec<_>>()
    };
    let mut sim = Simulation::built(3);
    sim.on("m1", Machine::stop);
    assert_eq!(snapshots(&mut sim), ["m2/snapshot"]);
    interrupt(&mut sim, &Operation::Reset(Default::default()), "m1/record");
    assert_eq!(snapshots(&mut sim), ["m2/snapshot"]);

    let mut sim = Simulation::built(3);
    ["m1", "m2"].into_iter().for_each(|name| sim.on(name, Machine::stop));
    assert_eq!(snapshots(&mut sim), ["m1/snapshot", "m2/snapshot", "m3/snapshot"]);
}

#[test]
fn a_wrong_record_does_not_make_a_member_that_serves_look_idle() {
    let mut sim = Simulation::built(3);
    sim.on("m1", falsify_the_record);
    sim.on("m1", |machine| machine.failing_read = Some(Read::Log));
    sim.on("m2", cut_off);
    let refusal = sim.plan(&Operation::Stop("m3".into())).unwrap_err();
    assert_eq!(refusal.code().name(), "cluster-id-mismatch");
    assert!(refusal.hint().contains("move record.json on m1 away"), "{}", refusal.hint());
}

#[test]
fn a_wrong_record_gives_way_to_the_logs_that_are_left() {
    let mut sim = Simulation::built(3);
    sim.on("m1", falsify_the_record);
    sim.on("m1", Machine::stop);
    sim.on("m2", wipe);
    check(&mut sim, &APPLY, &["m1/start"]);
}

#[test]
fn a_member_that_does_not_listen_where_it_is_listed_restarts_before_anyone_joins() {
    let mut sim = Simulation::built(1);
    sim.move_to("m1", "192.0.2.9", true);
    let url = sim.cluster.peer_url(&sim.cluster.members[0]);
    sim.world.clusters.values_mut().next().unwrap().members[0].peer_url = Some(url);
    sim.add("m2", "192.0.2.2");
    let steps = [
        "allow cutoff",
        "allow downtime",
        "m1/restart",
        "m2/add-learner",
        "m2/start",
        "m2/promote",
    ];
    check(&mut sim, &APPLY, &steps);
}

#[test]
fn a_reinstalled_founder_never_founds_again() {
    let mut sim = Simulation::empty(3, 0);
    interrupt(&mut sim, &APPLY, "verify");
    sim.on("m2", reinstall);
    interrupt(&mut sim, &APPLY, "m2/stage");
    sim.on("m3", Machine::stop);
    check(&mut sim, &APPLY, &["m3/start"]);
}

#[test]
fn newcomers_are_not_sent_to_members_whose_ca_they_do_not_trust() {
    let mut sim = Simulation::built(1);
    sim.own_ca(false);
    interrupt(&mut sim, &APPLY, "m1/restart");
    sim.add("m2", "192.0.2.2");
    sim.remove("m1");
    let message = "a change of CA or to TLS cannot be done while m1 leaves with a certificate from the old CA";
    check(&mut sim, &APPLY, &["unsafe-change", message]);
}

#[test]
fn a_host_that_a_reset_gave_up_does_not_bring_the_old_cluster_back() {
    let mut sim = Simulation::empty(3, 0);
    interrupt(&mut sim, &APPLY, "verify");
    sim.on("m2", power_off);
    sim.give_up("m2");
    let reset = Operation::Reset(Reset { data_only: true, ..Reset::default() });
    assert_eq!(sim.run(&reset, Mishap::None), Ok(Ending::Done));
    sim.overrides.give_up.clear();
    sim.on("m2", mend);
    let refusal = sim.plan(&APPLY).unwrap_err();
    assert!(refusal.hint().contains("run that reset again"), "{refusal}");
    assert_eq!(sim.run(&reset, Mishap::None), Ok(Ending::Done));
    check(&mut sim, &APPLY, &["m1/start", "m2/start", "m3/start"]);
}

#[test]
fn a_host_with_a_new_address_and_no_record_is_still_one_member() {
    let mut sim = Simulation::built(1);
    sim.on("m1", Machine::stop);
    sim.on("m1", delete_the_record);
    sim.move_to("m1", "192.0.2.9", true);
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    assert_eq!(sim.require_nothing_left(&APPLY), Ok(()));
}

#[test]
fn a_restore_begins_again_if_the_ca_has_changed_meanwhile() {
    let mut sim = Simulation::built(3);
    sim.own_ca(false);
    interrupt(&mut sim, &RESTORE, "verify");
    sim.own_ca(true);
    assert!(sim.plan(&RESTORE).unwrap().consents().contains_key(&Consent::Downtime));
    assert_eq!(sim.run(&RESTORE, Mishap::None), Ok(Ending::Done));
}

#[test]
fn a_restore_whose_members_all_run_is_finished_without_consent() {
    let mut sim = Simulation::built(3);
    let gives_up = |sim: &mut Simulation| {
        sim.plan(&RESTORE).unwrap().warnings.iter().any(|warning| warning.contains("gives up"))
    };
    assert!(gives_up(&mut sim));
    interrupt(&mut sim, &RESTORE, "verify");
    assert!(!gives_up(&mut sim));
    check(&mut sim, &RESTORE, &["disarm"]);
}

#[test]
fn a_restore_is_headed_downtime_only_where_it_asks_for_that() {
    let mut sim = Simulation::built(3);
    for (member, asks, says) in [("m1", true, "DOWNTIME, "), ("m2", false, "is down already, ")] {
        sim.on(member, Machine::stop);
        let plan = sim.plan(&RESTORE).unwrap();
        let headline = Verdict::of(&plan, &Affected::by(&plan)).sentence();
        assert!(headline.contains(says), "{headline}");
        assert_eq!(plan.consents().contains_key(&Consent::Downtime), asks);
    }
}

/// One member of three is restored, and the hosts of the other two keep the old cluster's data.
fn restored_without(dropped: [&str; 2]) -> Simulation {
    let mut sim = Simulation::built(3);
    dropped.into_iter().for_each(|name| sim.remove(name));
    assert_eq!(sim.run(&RESTORE, Mishap::None), Ok(Ending::Done));
    sim
}

#[test]
fn a_host_that_a_restore_gave_up_does_not_outrank_the_new_cluster() {
    let mut sim = restored_without(["m1", "m3"]);
    sim.on("m2", power_off);
    sim.give_up("m2");
    sim.add("m4", "192.0.2.4");
    sim.add("m5", "192.0.2.5");
    assert_eq!(sim.run(&RESTORE, Mishap::None), Ok(Ending::Done));
    let restored = sim.world.observe(&sim.cluster).record().unwrap().cluster_id;

    sim.overrides.give_up.clear();
    sim.on("m2", mend);
    let seen = sim.world.observe(&sim.cluster);
    let serials = |of_the_new: bool| {
        let records = seen.seen().filter_map(|(_, host)| host.record.as_ref());
        let records = records.filter(move |record| (record.cluster_id == restored) == of_the_new);
        records.map(|record| record.serial)
    };
    assert!(serials(true).min() > serials(false).max());
    assert_eq!(sim.run(&APPLY, Mishap::None), Ok(Ending::Done));
    assert_eq!(sim.world.observe(&sim.cluster).record().unwrap().cluster_id, restored);
}

#[test]
fn a_restored_member_whose_log_is_unread_is_not_given_its_first_log_again() {
    let mut sim = Simulation::built(3);
    interrupt(&mut sim, &RESTORE, "verify");
    // The first of the closing records has been written.
    sim.on("m1", |machine| {
        let record = machine.disk.installation.record.as_mut().unwrap();
        (record.intent, record.serial) = (None, record.serial + 1);
    });
    sim.on("m2", |machine| machine.failing_read = Some(Read::Log));
    assert_eq!(sim.plan(&RESTORE).unwrap_err().code().name(), "host-unusable");
}

#[test]
fn a_member_restored_on_an_empty_host_is_not_given_its_first_log_again() {
    for (members, stopped) in [(1, false), (3, false), (3, true)] {
        let mut sim = Simulation::built(members);
        sim.on("m1", reinstall);
        interrupt(&mut sim, &RESTORE, "verify");
        sim.on("m1", |machine| machine.failing_read = Some(Read::Log));
        if stopped {
            sim.on("m1", Machine::stop);
        }
        assert_eq!(sim.plan(&RESTORE).unwrap_err().code().name(), "host-unusable");
        sim.on("m1", |machine| machine.failing_read = None);
        assert_eq!(sim.run(&RESTORE, Mishap::None), Ok(Ending::Done));
    }
}

#[test]
fn an_old_cluster_is_not_revived_beside_a_restored_one_that_has_lost_its_record() {
    let mut sim = restored_without(["m2", "m3"]);
    sim.on("m1", delete_the_record);
    sim.edit("m1", |member| member.address = "192.0.2.9".parse().unwrap());
    assert_eq!(sim.plan(&APPLY).unwrap_err().code().name(), "cluster-id-mismatch");
}

#[test]
fn a_silent_member_is_not_restarted_while_it_links_those_that_have_lost_their_addresses() {
    let mut sim = Simulation::built(3);
    sim.on("m2", |machine| machine.silent = true);
    sim.move_to("m1", "192.0.2.8", false);
    sim.move_to("m3", "192.0.2.9", false);
    sim.cluster.etcd.peer_port = 2480;
    let ending = sim.run(&APPLY, Mishap::None);
    assert!(matches!(ending, Ok(Ending::Refused(_))), "{ending:?}");
}

#[test]
fn a_plan_lists_each_folder_that_moves() {
    let data = "move the data from /var/lib/etcd to /srv/etcd";
    let wal = "move the WAL from /var/lib/etcd/member/wal to /mnt/wal/wal";
    for (data_dir, wal_dir, expected) in [
        ("/srv/etcd", None, vec![data]),
        ("/var/lib/etcd", Some("/mnt/wal"), vec![wal]),
        ("/srv/etcd", Some("/mnt/wal"), vec![data, wal]),
    ] {
        let mut sim = Simulation::built(3);
        sim.edit("m1", |member| {
            member.data_dir = data_dir.parse().unwrap();
            member.wal_dir = wal_dir.map(|dir| dir.parse().unwrap());
        });
        let plan = sim.plan(&APPLY).unwrap();
        let details = plan.steps.iter().flat_map(|step| step.action.details());
        let moves: Vec<_> = details.filter(|line| line.starts_with("move the ")).collect();
        assert_eq!(moves, expected);
    }
}
