//! `history`, and a clone that has not pulled.

use crate::support::*;

const FOLDER: &str = "/etc/etcdctl-provision/etcd/history";

/// Each run as its number, its result and its command's first word.
fn runs(world: &World) -> Vec<String> {
    let entries = world.run("history --format json").exits(0).json()["entries"].take();
    let line = |entry: &Value| {
        let command = entry["command"].as_str().unwrap().split(' ').next().unwrap();
        format!("{} {} {command}", entry["number"], entry["result"].as_str().unwrap())
    };
    entries.as_array().unwrap().iter().map(line).collect()
}

fn git(world: &World, script: &str) -> String {
    let identity =
        "git config --global user.name test; git config --global user.email test@example.com";
    Run::of(world.lab.command("sh").args(["-ec", &format!("{identity}; {script}")])).exits(0).stdout
}

#[test]
fn every_run_is_told_to_every_clone_for_the_clusters_whole_life() -> Result<()> {
    let world = World::new(2, 1)?;
    let bare = world.files();
    world.kill_after("apply", |step| step == "etcd1/configure").unwrap();
    world.run("apply").exits(0);
    world.untouched_by(|| {
        world.run("apply").exits(0);
        world.run("restart").exits(4);
        assert_eq!(runs(&world), ["1 unfinished apply", "2 done apply"]);
    });

    let mut failing = world.command("maintain --allow downtime --run");
    failing
        .arg("cp /proc/$$/cmdline /argv; false --token=hunter2")
        .env("GITLAB_USER_LOGIN", "deployer");
    Run::of(failing.env("CI_JOB_URL", "https://ci.example/jobs/7")).exits(1);
    let whole = world.run("history 3").exits(0).never_says("hunter2").says("Run 3: failed");
    whole
        .says("deployer, https://ci.example/jobs/7")
        .says("over SSH as ops")
        .says("downtime: a cluster of 1");
    world.run("history 4").exits(2);
    let journal = wait_until("the journal has each run", DEADLINE, || {
        let told = world.host(0).sh("journalctl -q -o cat -t etcdctl-provision")?;
        Ok(told.contains("run 3").then_some(told))
    })?;
    let starts = ["run 1 on lab: unfinished", "run 2 on lab: done", "run 3 on lab: failed"];
    assert!(
        journal.lines().count() == 3 && starts.iter().all(|line| journal.contains(line)),
        "{journal}"
    );
    world.host(0).sh(&format!("test -s /argv && ! grep -r hunter2 {FOLDER} /argv && rm /argv"))?;

    // The only host that has seen all this leaves.
    world.set_members(1..2);
    world.run("apply --allow delete,cutoff").exits(0);
    world.run("backup --out saved.db").exits(0);
    world.run("restore saved.db --yes").exits(0);
    world.run("reset --yes").exits(0).says("the history of runs is in ");
    assert_eq!(world.files(), bare);
    let told = runs(&world);
    assert_eq!(told[2..], ["3 failed maintain", "4 done apply", "5 done restore", "6 done reset"]);
    world.run("restore saved.db --yes").exits(0);
    std::fs::remove_dir_all(world.path("backups"))?;
    assert_eq!(runs(&world), [told, vec!["7 done restore".into()]].concat());

    let told = runs(&world);
    for _ in 0..2 {
        world.run("backup").exits(0);
    }
    let files = Run::of(world.lab.command("ls").arg("backups/lab")).exits(0).stdout;
    assert_eq!(files.matches("-history.json").count(), 1);
    world.host(1).reinstall()?;
    assert_eq!(runs(&world), told);
    world.run("restore saved.db --yes").exits(0).says("the history goes on from");

    let copies = r#"for n in $(seq 9 520); do
        sed "s/\"number\": *7,/\"number\":$n,/" 000007-* >"$(printf %06d "$n")-$(echo 000007-* | cut -d- -f2)"
    done; echo '{' >"$(echo 000519-*)""#;
    world.host(1).sh(&format!("cd {FOLDER}; {copies}"))?;
    world.run("restart --allow downtime").exits(0);
    assert_eq!(world.host(1).sh(&format!("ls {FOLDER} | wc -l"))?.trim(), "500");
    world.run("history").exits(0).says("is damaged").says("\n521 ").says("\n22 ");
    world.host(1).sh(&format!("cd {FOLDER}; echo '{{\"format\": 2}}' >\"$(echo 000519-*)\""))?;
    world.run("history").exits(4).says("has format 2");
    Ok(())
}

#[test]
fn a_clone_that_has_not_pulled_undoes_nothing() -> Result<()> {
    let world = World::new(1, 1)?;
    world.edit(|inventory| inventory["tls"]["dir"] = json!(world.path("pki/lab")));
    git(
        &world,
        "git init -q -b main; git add cluster.yaml; git commit -qm first; git clone -q . old",
    );
    world.run("apply").exits(0);
    world.set_setting("snapshot-count", json!(4321));
    let commit = git(&world, "git commit -qam setting; git rev-parse --short=8 HEAD");
    Run::of(world.command("apply --allow downtime").env("GITHUB_ACTOR", "deployer")).exits(0);

    let told = format!("deployer (CI) applied commit {} at ", commit.trim());
    world.untouched_by(|| {
        world.run("plan -f old/cluster.yaml --out stale.json").exits(0).says(&told);
        for command in ["apply --allow downtime", "apply --plan stale.json"] {
            let refused =
                world.run(&format!("{command} -f old/cluster.yaml --format json")).exits(4);
            assert_eq!(refused.says(&told).json()["error"]["code"], "inventory-behind");
        }
        let waived = world.run("plan -f old/cluster.yaml --waive inventory-behind").exits(0);
        waived.says("this undoes a change").never_says("will refuse");
    });
    // A later commit on a branch that began before that change, as CI checks it out.
    git(
        &world,
        "git clone -q old branch; git -C branch commit -q --allow-empty -m later
         git clone -q --depth 1 file://$PWD/branch job",
    );
    let shallow = world.run("apply -f job/cluster.yaml --allow downtime").exits(4);
    shallow.says("inventory-behind").says("--unshallow");
    git(&world, "cd old; git pull -q; git revert --no-edit HEAD");
    world.run("apply -f old/cluster.yaml --allow downtime").exits(0).never_says("lacks");
    world.run("apply --allow downtime").exits(4).says("inventory-behind");
    world.run("history").exits(0).says(commit.trim());
    Ok(())
}
