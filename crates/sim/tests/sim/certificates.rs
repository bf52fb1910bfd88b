//! Examples of who is let in: the peer port, revocations, a new CA and password logins.

use provision_inventory::{Auth, OwnCa, SecretRef, Signing};
use provision_plan::planners::Operation;
use provision_plan::planners::certs::{Revocation, Revoked};
use provision_plan::state::{Inputs, Overrides, Standing};
use provision_plan::step::{Action, Consent};

use crate::check::{check, interrupt};
use crate::run::{APPLY, Mishap, RESTORE};
use crate::simulation::{DAY, Simulation, power_off, reinstall};

const ROLL: [&str; 3] = ["m1/restart", "m2/restart", "m3/restart"];

fn open(members: usize) -> Simulation {
    let mut sim = Simulation::empty(members, 0);
    sim.build_unrestricted();
    sim
}

fn revoke(name: &str, disconnect: bool) -> Operation {
    Operation::Revoke(Revocation { which: Revoked::Name(name.into()), disconnect })
}

fn cutoff<'a>(steps: &[&'a str]) -> Vec<&'a str> {
    [&["allow cutoff"], steps].concat()
}

#[test]
fn an_open_peer_port_is_closed_by_one_roll_of_the_next_apply_that_can() {
    let mut sim = open(3);
    let key = sim.world.keys.held.take();
    check(&mut sim, &APPLY, &[]);
    assert!(sim.plan(&APPLY).unwrap().warnings[0].contains("the peer port admits any"));
    sim.world.keys.held = key;
    check(&mut sim, &Operation::Stop("m3".into()), &["m3/stop"]);
    check(&mut sim, &APPLY, &[]);
    sim.run(&Operation::Start("m3".into()), Mishap::None).unwrap();
    check(&mut sim, &APPLY, &ROLL);
}

#[test]
fn the_peer_port_closes_only_when_a_member_without_the_name_has_left() {
    let mut sim = open(3);
    sim.remove("m3");
    sim.add("m4", "192.0.2.4");
    let steps = [
        "allow delete",
        "m4/add-learner",
        "m4/start",
        "m4/promote",
        "m3/remove-member",
        "m1/restart",
        "m2/restart",
        "m4/restart",
        "m3/uninstall",
    ];
    check(&mut sim, &APPLY, &steps);
}

#[test]
fn a_rule_for_peers_that_would_lock_a_member_out_is_refused() {
    let refused = |sim: &mut Simulation| sim.plan(&APPLY).unwrap_err().to_string();
    let mut sim = Simulation::built(3);
    sim.set("peer-cert-allowed-cn", "m1 (peer)");
    assert_eq!(
        refused(&mut sim),
        "`peer-cert-allowed-cn: m1 (peer)` on m1 would lock out m2, whose peer certificate has the common name \"m2 (peer)\""
    );
    sim.set("peer-cert-allowed-cn", "m1 (peer),m2 (peer),m3 (peer)");
    check(&mut sim, &APPLY, &ROLL);

    // The others would learn of the newcomer's name only after it had joined.
    sim.add("m4", "192.0.2.4");
    sim.set("peer-cert-allowed-cn", "m1 (peer),m2 (peer),m3 (peer),m4 (peer)");
    assert!(refused(&mut sim).contains("would lock out m4"));

    let mut sim = Simulation::empty(2, 0);
    sim.set("peer-cert-allowed-hostname", "192.0.2.1,192.0.2.2");
    assert!(sim.plan(&APPLY).is_ok());
    sim.version("3.4.37");
    assert!(refused(&mut sim).contains("would lock out m1"));
}

#[test]
fn the_restarts_of_a_killed_revocation_are_owed_until_they_are_done() {
    let mut sim = Simulation::built(3);
    check(&mut sim, &revoke("admin", false), &cutoff(&[]));
    interrupt(&mut sim, &revoke("m2", true), "m1/revoke");
    check(&mut sim, &APPLY, &ROLL);
    assert_eq!(sim.world.keys.revoked.serials(Standing::Revoked).len(), 4);
}

#[test]
fn a_revocation_that_is_killed_before_any_host_has_it_is_not_forgotten() {
    let mut sim = Simulation::built(3);
    interrupt(&mut sim, &revoke("m2", false), "m2/certificates");
    check(&mut sim, &APPLY, &cutoff(&[]));
    assert_eq!(sim.world.keys.revoked.serials(Standing::Revoked).len(), 3);
}

#[test]
fn a_host_that_is_reinstalled_around_its_data_loses_its_old_keys_before_it_starts() {
    let mut sim = Simulation::built(3);
    sim.on("m2", |machine| {
        let logs = std::mem::take(&mut machine.disk.logs);
        reinstall(machine);
        machine.disk.logs = logs;
    });
    interrupt(&mut sim, &APPLY, "m2/start");
    assert_eq!(sim.world.keys.revoked.serials(Standing::Revoked).len(), 3);
    check(&mut sim, &APPLY, &[]);
}

#[test]
fn a_restore_onto_empty_hosts_between_the_halves_of_a_rotation_takes_a_consent() {
    let asks = |sim: &mut Simulation| {
        sim.plan(&RESTORE).unwrap().consents().contains_key(&Consent::Cutoff)
    };
    for rotates in [false, true] {
        let mut sim = Simulation::built(3);
        if rotates {
            sim.run(&Operation::RotateCa { finish: false }, Mishap::None).unwrap();
        }
        assert!(!asks(&mut sim));
        for member in ["m1", "m2", "m3"] {
            sim.on(member, reinstall);
            assert_eq!(asks(&mut sim), rotates);
        }
    }
}

#[test]
fn a_member_that_could_get_no_new_certificate_is_revoked_by_dropping_it() {
    let mut sim = Simulation::built(5);
    sim.on("m5", power_off);
    sim.give_up("m5");
    let refusal = "revoking a certificate of m5 cannot be done while it is given up, and so can get no new one";
    check(&mut sim, &revoke("m5", false), &["unsafe-change", refusal]);
    sim.remove("m5");
    check(&mut sim, &APPLY, &["allow delete", "m5/remove-member"]);
    assert_eq!(sim.world.keys.revoked.serials(Standing::Revoked).len(), 3);
}

#[test]
fn between_the_halves_of_a_rotation_a_certificate_from_the_new_ca_takes_a_consent() {
    let mut sim = Simulation::built(3);
    sim.run(&Operation::RotateCa { finish: false }, Mishap::None).unwrap();
    check(&mut sim, &Operation::Renew, &[]);
    check(&mut sim.clone(), &revoke("m1", false), &cutoff(&[]));
    let mut grown = sim.clone();
    grown.add("m4", "192.0.2.4");
    check(&mut grown, &APPLY, &cutoff(&["m4/add-learner", "m4/start", "m4/promote"]));

    sim.world.now += 600 * DAY;
    check(&mut sim, &APPLY, &[]);
    assert!(sim.plan(&APPLY).unwrap().warnings[0].contains("from the older CA, which expire"));
    check(&mut sim, &Operation::Renew, &cutoff(&[]));
}

#[test]
fn taking_a_member_down_asks_where_a_password_login_may_not_outlive_it() {
    for (version, password, asks) in
        [("3.5.33", true, true), ("3.5.33", false, false), ("3.5.27", true, false)]
    {
        let mut sim = Simulation::empty(3, 0);
        sim.version(version);
        let root_password = password.then(|| SecretRef::Env("ROOT".into()));
        sim.cluster.auth =
            Some(Auth { root_password, roles: Default::default(), users: Default::default() });
        sim.run(&APPLY, Mishap::None).unwrap();
        for (command, steps) in
            [(Operation::Restart(None), &ROLL[..]), (Operation::Stop("m1".into()), &["m1/stop"])]
        {
            check(&mut sim, &command, &if asks { cutoff(steps) } else { steps.into() });
        }
    }
}

#[test]
fn a_revocation_waits_for_no_renewal() {
    let mut sim = Simulation::built(3);
    sim.world.now += 600 * DAY;
    sim.world.keys.held = None;
    assert!(sim.plan(&APPLY).unwrap().blocked.is_some());
    assert_eq!(sim.plan(&revoke("admin", false)).unwrap().blocked, None);
}

#[test]
fn a_list_of_the_users_is_told_what_it_has_to_take_over() {
    let mut sim = Simulation::built(3);
    sim.run(&revoke("admin", false), Mishap::None).unwrap();
    sim.set("client-crl-file", "/etc/own.crl");
    let serial = sim.world.keys.revoked.serials(Standing::Revoked).pop_first().unwrap();
    assert!(sim.plan(&APPLY).unwrap().warnings.concat().contains(&serial));
}

#[test]
fn a_change_of_ca_does_not_begin_with_a_ca_pem_that_cannot_gain_the_old_one() {
    let mut sim = Simulation::empty(3, 0);
    sim.run(&APPLY, Mishap::None).unwrap();
    let (mut seen, new) = (sim.world.observe(&sim.cluster), sim.run_inputs().ca);
    let local = &mut seen.controller;
    local.also_trusted.extend(local.ca.replace(new.clone()));
    local.published = vec![new];
    let mut plan_with = |file: &str| {
        let signing = Signing::Key(SecretRef::File("key.pem".into()));
        sim.cluster.tls.ca = Some(OwnCa { cert: sim.cluster.tls.dir.join(file), signing });
        let (run_inputs, overrides) = (&sim.run_inputs(), &Overrides::default());
        APPLY.plan(Inputs { cluster: &sim.cluster, seen: &seen, overrides, run_inputs })
    };
    assert!(plan_with("ca.pem").unwrap_err().to_string().contains("clients need the old CA"));
    let steps = plan_with("next.pem").unwrap().steps;
    assert!(steps.iter().any(|step| matches!(step.action, Action::PublishTrust { .. })));
}
