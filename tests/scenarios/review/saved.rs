//! A saved plan runs as it was shown, or not at all.

use std::fs;
use std::time::Instant;

use super::{set_playbook, with_edit};
use crate::support::*;

const PLAYBOOK: &str = "tasks: [{id: motd, file: {path: /etc/site.conf, content: \"one\\n\"}}]\n";

#[track_caller]
fn assert_stale(world: &World, change: &str) {
    let run = world.run("apply --plan saved.json --format json").exits(4).says(change);
    assert_eq!(run.json()["error"]["code"], "stale-plan");
    assert_eq!(run.done(), [""; 0]);
}

fn leader(world: &World) -> u64 {
    let status = world.etcdctl("endpoint status -w json").exits(0).json();
    status[0]["Status"]["leader"].as_u64().unwrap()
}

#[test]
fn a_saved_plan_outlives_ordinary_life_and_nothing_else() -> Result<()> {
    let world = World::new(3, 3)?;
    set_playbook(&world, PLAYBOOK);
    world.run("plan --out saved.json").exits(0);
    world.run("apply --plan saved.json").exits(0);
    assert_stale(&world, "now hold a cluster");

    // Made where there is no CA, as in a job that only plans.
    world.set_setting("snapshot-count", json!(5000));
    fs::rename(world.path("pki"), world.path("elsewhere"))?;
    let shown = world.run("plan --out saved.json --format json").exits(0).steps();
    fs::rename(world.path("elsewhere"), world.path("pki"))?;

    let edited =
        |edit: fn(&mut Value), change| with_edit(&world, edit, || assert_stale(&world, change));
    edited(
        |inventory| inventory["etcd"]["settings"]["snapshot-count"] = json!(6000),
        "was 5000 and is 6000",
    );
    edited(|inventory| inventory["tls"]["valid_for"] = json!("100d"), "tls.valid_for");
    edited(|inventory| inventory["backup"] = json!({"schedule": "daily"}), "backup is new");
    edited(
        |inventory| inventory["auth"] = json!({"users": {"app": {"roles": ["root"]}}}),
        "the user app is new",
    );
    edited(|inventory| inventory["name"] = json!("other"), "for another cluster");
    world.write("site.yaml", &PLAYBOOK.replace("one", "two"));
    assert_stale(&world, "the playbook site.yaml changed");
    world.write("site.yaml", PLAYBOOK);

    let host = world.host(1);
    host.sh("echo edited >/etc/site.conf")?;
    assert_stale(&world, "etcd2: /etc/site.conf changed");
    host.sh("echo one >/etc/site.conf")?;
    let url = format!("https://{}:12380", world.lab.hub_address());
    world.change_members(&format!("member add stranger --learner --peer-urls={url}"))?;
    assert_stale(&world, &format!("etcd's member {url} is new"));
    world.change_members(&format!("member remove {:x}", world.member_ids()[""]))?;
    host.sh("systemctl stop etcd")?;
    assert_stale(&world, "etcd2: etcd was running and is stopped");
    host.sh("systemctl start etcd")?;
    world.await_healthy()?;

    world.etcdctl("put greeting hello").exits(0);
    let old = leader(&world);
    let new = world.member_ids().into_values().find(|id| *id != old).unwrap();
    world.etcdctl(&format!("move-leader {new:x}")).exits(0);
    world.edit(|inventory| inventory["members"].as_array_mut().unwrap().reverse());
    fs::remove_file(world.path("pki/lab/admin.pem"))?;
    let mut done = world.run("apply --plan saved.json").exits(0).done();
    done.sort_by_key(|id| shown.iter().position(|shown| shown == id));
    assert_eq!(done, shown);
    assert_eq!(
        world.run("plan --format json").exits(0).steps()[..2],
        ["issue-client", "etcd1/ledger"]
    );
    assert_stale(&world, "the inventory that was last applied changed");
    Ok(())
}

#[test]
fn a_saved_plan_knows_its_binaries_its_consents_and_its_cluster() -> Result<()> {
    let world = World::new(1, 1)?;
    let release = Release::v3_5()?;
    world.edit(|inventory| inventory["etcd"]["source"] = json!("vendor"));
    fs::create_dir(world.path("vendor"))?;
    for command in ["plan", "apply --dry-run"] {
        world.run(command).exits(2).says("vendor");
    }
    for tool in ["etcd", "etcdctl", "etcdutl"] {
        fs::copy(release.dir.join(tool), world.path("vendor").join(tool))?;
    }
    world.run("plan --out saved.json").exits(0);
    let etcdctl = world.path("vendor/etcdctl");
    fs::write(&etcdctl, [fs::read(&etcdctl)?, vec![0]].concat())?;
    assert_stale(&world, "etcdctl (");
    world.set_release(&release);
    world.run("apply --plan saved.json").exits(0);

    world.set_setting("snapshot-count", json!(5000));
    world.run("plan --out saved.json").exits(0).says("DOWNTIME");
    world.run("apply").exits(4).says("--allow downtime");
    world.run("apply --plan saved.json").exits(0);

    world.host(0).sh("systemctl stop etcd")?;
    world.set_release(&Release::v3_5_old()?);
    let shown = world.run("plan --out saved.json --format json").exits(0);
    assert_eq!(shown.json()["verdict"]["partial"], true);
    let run = world.run("apply --plan saved.json").exits(0).says("run `plan` for the rest");
    assert_eq!(run.done(), shown.steps());

    world.run("reset --yes --no-backup").exits(0);
    assert_stale(&world, "no host that answers holds the cluster");
    world.edit(|inventory| inventory["tls"]["valid_for"] = json!("600s"));
    let founded = Instant::now();
    world.run("apply").exits(0);
    assert_stale(&world, "for another cluster");

    // The certificates come due a moment after this plan is saved.
    let margin = 597 - founded.elapsed().as_secs();
    world.edit(|inventory| inventory["tls"]["renew_before"] = json!(format!("{margin}s")));
    set_playbook(&world, PLAYBOOK);
    let shown = world.run("plan --out saved.json --format json").exits(0).steps();
    wait_until("the certificates come due", DEADLINE, || {
        let steps = world.run("plan --format json").exits(0).steps();
        Ok(steps.contains(&"etcd1/certificates".into()).then_some(()))
    })?;
    assert_eq!(world.run("apply --plan saved.json").exits(0).done(), shown);
    Ok(())
}
