//! What is refused before anything changes, and in which words.

use provision_plan::planners::operation::Operation;
use provision_plan::planners::reset::Reset;

use crate::check::{check, interrupt};
use crate::run::APPLY;
use crate::simulation::{Scene, power_off, reinstall, wipe};

#[test]
fn an_unreachable_host_is_not_an_empty_one() {
    let mut scene = Scene::built(3);
    scene.on("m1", reinstall);
    scene.on("m2", reinstall);
    scene.on("m3", power_off);
    let unseen = ["ssh-unreachable", "cannot look at m3: no route to host"];
    check(&mut scene, &APPLY, &unseen);
    scene.give_up("m3");
    check(&mut scene, &APPLY, &unseen);
}

#[test]
fn wiped_members_never_found_a_second_cluster() {
    let mut scene = Scene::built(3);
    scene.on("m1", wipe);
    scene.on("m2", wipe);
    let why = "only 1 of 3 members have their data and can be started: no quorum";
    check(&mut scene, &APPLY, &["quorum-lost", why]);
    scene.on("m3", wipe);
    check(&mut scene, &APPLY, &["data-lost", "every member has lost its data"]);
}

#[test]
fn a_restart_names_the_vote_that_is_missing() {
    let mut scene = Scene::built(3);
    scene.on("m3", power_off);
    scene.set("snapshot-count", "5");
    let why = "cannot restart m1: m3 cannot be reached, so 1 of 3 voters would remain and a quorum \
               takes 2";
    check(&mut scene, &APPLY, &["quorum-risk", why]);
}

#[test]
fn a_second_member_is_not_stopped_even_where_a_quorum_would_remain() {
    let mut scene = Scene::built(5);
    check(&mut scene, &Operation::Stop("m1".into()), &["m1/stop"]);
    check(&mut scene, &APPLY, &[]);
    let why = "cannot stop m2: m1 is not running, and only one voter may be down at a time";
    check(&mut scene, &Operation::Stop("m2".into()), &["quorum-risk", why]);
    check(&mut scene, &Operation::Start("m1".into()), &["m1/release", "m1/start"]);
}

#[test]
fn nobody_joins_where_etcd_would_not_add_them() {
    let mut scene = Scene::built(3);
    scene.on("m3", power_off);
    scene.give_up("m3");
    scene.add("m4", "192.0.2.4");
    let why = "adding m4 cannot be done while m3 cannot be reached";
    check(&mut scene, &APPLY, &["unsafe-change", why]);
}

#[test]
fn edits_that_etcd_does_not_survive() {
    type Edit = fn(&mut Scene);
    let cases: [(Edit, [&str; 2]); 5] = [
        (
            |scene| scene.version("3.7.1"),
            [
                "unsafe-version",
                "etcd cannot go from 3.5.32 to 3.7.1: etcd moves one minor version at a time",
            ],
        ),
        (
            |scene| scene.cluster.name = "other".parse().unwrap(),
            ["name-mismatch", "m1 belongs to the cluster sim, and a cluster cannot be renamed"],
        ),
        (
            |scene| scene.cluster.tls.enabled = false,
            ["unsafe-change", "TLS cannot be turned off on a cluster that has it"],
        ),
        (
            |scene| {
                let address = "192.0.2.4".parse().unwrap();
                scene.on("m1", |machine| _ = machine.addresses.insert(address));
                scene.add("m4", "192.0.2.4");
            },
            ["duplicate-host", "m1 and m4 are the same machine"],
        ),
        (
            |scene| {
                (1..=3)
                    .for_each(|n| scene.move_to(&format!("m{n}"), &format!("192.0.2.1{n}"), false))
            },
            ["unsafe-change", "no member is left at the address where the others look for it"],
        ),
    ];
    let built = Scene::built(3);
    for (edit, refusal) in cases {
        let mut scene = built.clone();
        edit(&mut scene);
        check(&mut scene, &APPLY, &refusal);
    }
}

#[test]
fn a_protected_cluster_is_neither_reset_nor_founded() {
    let mut scene = Scene::built(1);
    scene.cluster.protect = true;
    let reset = Operation::Reset(Reset::default());
    check(&mut scene, &reset, &["protected", "the inventory says `protect: true`"]);
    scene.on("m1", reinstall);
    let why = "the inventory says `protect: true`, and none of its hosts has any data";
    check(&mut scene, &APPLY, &["protected", why]);
}

#[test]
fn work_that_is_half_done_comes_first() {
    let (mut scene, rotate) = (Scene::built(3), Operation::RotateCa { finish: false });
    interrupt(&mut scene, &rotate, "m2/restart");
    check(&mut scene, &APPLY, &["unfinished", "a CA rotation was started and has not finished"]);
}

#[test]
fn a_renewal_is_no_way_in_for_edits() {
    let mut scene = Scene::built(3);
    scene.set("snapshot-count", "5");
    let refusal = scene.plan(&provision_plan::planners::operation::Operation::Renew).unwrap_err();
    assert!(refusal.to_string().contains("edits that are not applied"), "{refusal}");
}
