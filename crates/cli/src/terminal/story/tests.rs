use std::ops::RangeInclusive;

use provision_inventory::{Access, Cluster};
use serde_json::json;

use super::*;

fn cluster(members: RangeInclusive<u8>, version: &str) -> Cluster {
    let member = |n| json!({"name": format!("etcd{n}"), "address": format!("192.0.2.{n}")});
    let members: Vec<_> = members.map(member).collect();
    let inventory = json!({"name": "prod", "etcd": {"version": version}, "members": members});
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cluster.yaml");
    std::fs::write(&file, inventory.to_string()).unwrap();
    provision_inventory::load(&file, Access::Anywhere).unwrap()
}

/// The plan that takes etcd1 to etcd3 on 3.5.30 to these members and this version.
fn change(members: RangeInclusive<u8>, version: &str) -> Plan {
    let mut base = cluster(1..=3, "3.5.30");
    let new = cluster(members, version);
    base.tls = new.tls.clone();
    provision_engine::workflow::offline::plan(Some(&base), &new).unwrap()
}

fn first_apply() -> Plan {
    provision_engine::workflow::offline::plan(None, &cluster(1..=3, "3.5.30")).unwrap()
}

fn step<'a>(plan: &'a Plan, id: &str) -> &'a Step {
    plan.steps.iter().find(|step| step.id.0 == id).unwrap()
}

fn whole(plan: &Plan) -> Vec<String> {
    let mut story = Story::of(plan);
    let told = plan.steps.iter().filter_map(|step| story.finish(step)).collect();
    assert_eq!(story.end(), [""; 0]);
    told
}

#[test]
fn hosts_that_work_side_by_side_share_a_sentence_and_bookkeeping_has_none() {
    assert_eq!(
        whole(&first_apply()),
        [
            "Created a CA in pki/prod.",
            "Issued the client certificate admin.pem.",
            "Configured etcd1, etcd2 and etcd3.",
            "Installed etcd 3.5.30 on etcd1, etcd2 and etcd3.",
            "Installed etcdctl 3.5.30 on etcd1, etcd2 and etcd3.",
            "Installed etcdutl 3.5.30 on etcd1, etcd2 and etcd3.",
            "Issued certificates for etcd1, etcd2 and etcd3.",
            "Started etcd1, etcd2 and etcd3.",
            "etcd1, etcd2 and etcd3 are healthy.",
        ]
    );
}

#[test]
fn members_that_take_turns_are_told_one_by_one() {
    let mut told = whole(&change(1..=3, "3.5.33"));
    told.retain(|line| line.starts_with("Restarted"));
    assert_eq!(told, [1, 2, 3].map(|n| format!("Restarted etcd{n} with etcd 3.5.33.")));

    let mut told = whole(&change(2..=5, "3.5.30"));
    told.retain(|line| {
        ["Added", "Started", "Promoted", "Removed"].iter().any(|verb| line.starts_with(verb))
    });
    assert_eq!(
        told,
        [
            "Added etcd4 as a learner.",
            "Started etcd4.",
            "Promoted etcd4 to a voting member.",
            "Added etcd5 as a learner.",
            "Started etcd5.",
            "Promoted etcd5 to a voting member.",
            "Removed etcd1 from the cluster.",
        ]
    );
}

#[test]
fn a_run_that_fails_on_one_host_says_what_it_has_done_on_the_others() {
    let plan = first_apply();
    let mut story = Story::of(&plan);
    assert_eq!(story.finish(step(&plan, "etcd1/install-etcd")), None);
    assert_eq!(
        story.fail(step(&plan, "etcd2/install-etcd")),
        "Failed while installing etcd 3.5.30 on etcd2."
    );
    assert_eq!(story.finish(step(&plan, "etcd3/install-etcd")), None);
    assert_eq!(story.end(), ["Installed etcd 3.5.30 on etcd1 and etcd3."]);
}

#[test]
fn an_error_names_its_step_in_words_and_its_member_once() {
    let plan = first_apply();
    let failure = |cause| step(&plan, "etcd2/start").failure(cause);
    assert_eq!(failure("on etcd2: no space"), "while starting etcd2: no space");
    assert_eq!(failure("on etcd3: no space"), "while starting etcd2: on etcd3: no space");
}

#[test]
fn a_long_step_shows_that_it_is_alive_even_if_it_reports_nothing() {
    let (plan, began) = (first_apply(), Instant::now());
    let after = |seconds| began + Duration::from_secs(seconds);
    let starts = [1, 2, 3].map(|n| step(&plan, &format!("etcd{n}/start")));
    let mut story = Story::of(&plan);
    starts.iter().for_each(|step| story.start(step, began));
    assert_eq!(story.reminders(after(9)), [""; 0]);
    story.finish(starts[0]);
    assert_eq!(story.reminders(after(10)), ["Still starting etcd2 and etcd3 after 10 s."]);
    assert_eq!(story.reminders(after(11)), [""; 0]);
    story.finish(starts[1]);
    story.update(starts[2], "it does not listen yet");
    assert_eq!(
        story.reminders(after(20)),
        ["Still starting etcd3 after 20 s: it does not listen yet."]
    );
    story.finish(starts[2]);
    assert_eq!(story.reminders(after(60)), [""; 0]);
}
