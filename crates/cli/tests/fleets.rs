//! What a folder stands for, what several clusters may not share, and the forms of their results.

#![cfg(test)]

mod desk;

use desk::{Desk, inventory};
use insta::assert_snapshot;
use serde_json::{Value, json};

fn named(name: &str, host: u8) -> Value {
    let mut cluster = inventory([host]);
    cluster["name"] = json!(name);
    cluster
}

/// The folder `fleet`, with the clusters `a` and `b`.
fn fleet() -> Desk {
    let desk = Desk::new(&inventory([9]));
    desk.write("fleet/a.yaml", named("a", 1));
    desk.write("fleet/b/cluster.yaml", named("b", 2));
    desk
}

fn column(desk: &Desk, arguments: &str, code: i32, field: &str) -> Value {
    let (stdout, _) = desk.streams(&format!("{arguments} --format json"), code);
    let document: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((&document["format"], &document["exit_code"]), (&json!(1), &json!(code)));
    document["clusters"].as_array().unwrap().iter().map(|cluster| cluster[field].clone()).collect()
}

#[test]
fn a_folder_stands_for_its_inventories_and_a_broken_one_stops_the_rest() {
    let desk = fleet();
    desk.write("fleet/site.yml", "tasks: []");
    desk.write("fleet/cluster.schema.json", "{}");
    desk.write("fleet/saved.yaml", include_str!("fixtures/plan-format-1.json"));
    desk.write("fleet/.gitlab-ci.yml", "stages: []");
    let twice = "validate -f fleet/b/../b/cluster.yaml -f fleet -f cluster.yaml";
    assert_eq!(column(&desk, twice, 0, "cluster"), json!(["b", "a", "prod"]));
    let alone: Value =
        serde_json::from_str(&desk.run("validate -f fleet/a.yaml --format json", 0)).unwrap();
    assert_eq!(column(&desk, "validate -f fleet", 0, "result")[0], alone);

    for broken in ["", "name: [", "nmae: c", "name: c\nmembers: []\ntasks: []"] {
        desk.write("fleet/c.yaml", broken);
        assert_eq!(column(&desk, "validate -f fleet", 2, "exit_code"), json!([0, 0, 2]));
    }
    let check = "plan --offline --check -f fleet";
    assert_eq!(column(&desk, check, 2, "exit_code"), json!([null, null, 2]));
    assert_eq!(column(&desk, &format!("{check} --keep-going"), 2, "exit_code"), json!([3, 3, 2]));
}

#[test]
fn what_two_clusters_cannot_share_is_refused_in_both() {
    let desk = fleet();
    let playbook = json!({"tasks": [{"id": "x", "file": {"path": "/etc/site", "content": ""}}]});
    desk.write("fleet/site.yaml", playbook);
    let mut first = named("a", 1);
    first["playbooks"] = json!(["site.yaml"]);
    desk.write("fleet/a.yaml", first);
    let mut second = named("c", 1);
    second["etcd"] =
        json!({"version": "3.4.23", "service": "c", "client_port": 3379, "peer_port": 3380});
    second["tls"] = json!({});
    desk.write("fleet/c.yaml", &second);
    desk.run("validate -f fleet", 0);

    for (section, key, value, clash) in [
        ("", "name", json!("a"), "the name a"),
        ("", "playbooks", json!(["site.yaml"]), "/etc/site on 192.0.2.1"),
        ("/tls", "dir", json!("b/../pki/a"), "the tls.dir"),
        ("/etcd", "service", json!("etcd"), "the service etcd on 192.0.2.1"),
        ("/etcd", "metrics_port", json!(2380), "port 2380 on 192.0.2.1"),
        ("/etcd", "data_dir", json!("/var/lib/etcd"), "data under /var/lib/etcd on 192.0.2.1"),
        ("/etcd", "wal_dir", json!("/var/lib/etcd/c/log"), "data under /var/lib/etcd on 192.0.2.1"),
    ] {
        let mut clashing = second.clone();
        clashing.pointer_mut(section).unwrap()[key] = value;
        desk.write("fleet/c.yaml", clashing);
        assert_eq!(column(&desk, "validate -f fleet", 2, "exit_code"), json!([2, 0, 2]), "{key}");
        let said = desk.run("validate -f fleet", 2);
        assert!(said.contains(&format!("fleet/c.yaml: fleet/a.yaml has {clash}")), "{said}");
    }

    let mut elsewhere = named("c", 1);
    elsewhere["ssh"] = json!({"jump": "bastion.example.com"});
    desk.write("fleet/c.yaml", elsewhere);
    desk.run("validate -f fleet", 0);
}

#[test]
fn what_is_for_one_cluster_says_so() {
    let desk = fleet();
    desk.write("empty/site.yaml", "tasks: []");
    let refusals = [
        "reset --yes -f fleet",
        "restart -f fleet/a.yaml -f cluster.yaml etcd1",
        "drill -f fleet",
        "history -f fleet 3",
        "maintain -f fleet --reboot etcd7",
        "apply -f fleet --watch",
        "apply -f fleet --give-up etcd1",
        "apply -f fleet --plan cluster.yaml",
        "apply -f fleet --plan empty",
        "plan -f fleet --former 192.0.2.7",
        "plan -f fleet --out cluster.yaml",
        "doctor -f fleet --bundle facts.json",
        "backup -f fleet --out -",
        "backup -f fleet --from etcd1",
        "validate -f empty",
        "validate -f fleet --parallel 0",
        "-f fleet/a.yaml -f fleet/b.yaml validate -f cluster.yaml",
    ];
    assert_snapshot!(
        refusals.map(|command| format!("$ {command}\n{}", desk.run(command, 2))).join("\n")
    );
    desk.run("-f overridden.yaml validate -f fleet/a.yaml", 0);
}

#[test]
fn offline_plans_find_their_base_by_name() {
    let desk = fleet();
    desk.write("base/renamed.yaml", named("b", 2));
    desk.write("base/gone.yaml", named("gone", 3));
    let mut tuned = named("a", 1);
    tuned["etcd"]["settings"] = json!({"snapshot-count": 5000});
    desk.write("base/a.yaml", tuned);
    desk.write("fleet/c.yaml", "name: '@everyone'\netcd: {version: 3.5.33}\nmembers: []");
    let forms = ["text", "markdown"].map(|format| {
        let plan = format!("plan -f fleet --offline --base base --keep-going --format {format}");
        desk.streams(&plan, 2).0
    });
    assert_snapshot!(forms.join("\n"));

    desk.write("fleet/c.yaml", named("c", 4));
    let (stdout, stderr) = desk.streams("plan -f fleet --offline --base base", 0);
    assert!(stdout.contains("Plan for c: 1 member starts"), "{stdout}");
    assert!(stderr.contains("gone is only in the base"), "{stderr}");
}

#[test]
fn one_comment_has_room_for_every_clusters_verdict() {
    let desk = fleet();
    let content = "a line of a long file\n".repeat(1500);
    let long = json!({"tasks": [{"id": "x", "file": {"path": "/etc/site", "content": content}}]});
    desk.write("fleet/site.yaml", long);
    for host in 10..14 {
        let mut cluster = named(&format!("long{host}"), host);
        cluster["playbooks"] = json!(["site.yaml"]);
        desk.write(&format!("fleet/long{host}.yaml"), cluster);
    }
    let page = desk.run("plan -f fleet --offline --format markdown", 0);
    assert!(page.len() <= 60_000 && page.contains("**Shortened**"), "{}", page.len());
    assert_eq!(page.matches("**Plan for ").count(), 6);
    let short_ones = page.split("### long").next().unwrap();
    assert_eq!(short_ones.matches("```mermaid").count(), 2);

    for number in 0..500 {
        desk.write(&format!("fleet/{number:0>200}.yaml"), "name: [");
    }
    let (page, _) = desk.streams("plan -f fleet --offline --format markdown", 2);
    assert!(page.len() <= 60_000 && page.contains(" more clusters\n"), "{}", page.len());
}

#[test]
fn a_base_is_no_cluster_and_its_change_is_a_plan_for_each_that_it_touches() {
    let desk = Desk::new(&inventory([9]));
    for (folder, count) in [("old", 1000), ("new", 2000)] {
        let base = format!("etcd:\n  version: 3.5.33\n  settings: {{snapshot-count: {count}}}\n");
        desk.write(&format!("{folder}/base.yaml"), base);
        desk.write(&format!("{folder}/unused.yaml"), "ssh: {user: ops}");
        desk.write(&format!("{folder}/hosts.yaml"), json!({"members": named("a", 1)["members"]}));
        desk.write(&format!("{folder}/a.yaml"), "extends: [base.yaml, hosts.yaml]\nname: a\n");
        let members = "members:\n  - {name: m, address: 192.0.2.2, ssh: {}}\n";
        desk.write(
            &format!("{folder}/b/cluster.yaml"),
            format!("extends: ../base.yaml\nname: b\n{members}"),
        );
        desk.write(&format!("{folder}/c.yaml"), named("c", 3));
    }
    let comment = desk.run("plan -f new --offline --base old --format markdown", 0);
    let sections = comment.lines().filter(|line| line.starts_with("### "));
    assert_eq!(Vec::from_iter(sections), ["### a", "### b"]);
    assert_snapshot!(desk.run("validate -f new/b/cluster.yaml --show", 0), @r"
    etcd:
      version: 3.5.33         # new/b/../base.yaml:2
      settings:
        snapshot-count: 2000  # new/b/../base.yaml:3
    name: b                   # new/b/cluster.yaml:2
    members:
      - name: m               # new/b/cluster.yaml:4
        address: 192.0.2.2    # new/b/cluster.yaml:4
        ssh: {}               # new/b/cluster.yaml:4
    ");
    let shown: Value =
        serde_json::from_str(&desk.run("validate -f new/a.yaml --show --format json", 0)).unwrap();
    assert_eq!(
        shown["values"][0],
        json!({"key": "etcd.version", "value": "3.5.33", "file": "new/base.yaml", "line": 2})
    );

    // One that nothing extends, and that has members, is a cluster that has lost its name.
    desk.write("new/a.yaml", named("a", 5));
    assert_eq!(column(&desk, "validate -f new", 2, "cluster"), json!(["a", "b", "c", null]));
    desk.write("old/b/cluster.yaml", "extends: ../base.yaml");
    assert_eq!(column(&desk, "validate -f old", 2, "cluster"), json!(["a", null, "c"]));
}
