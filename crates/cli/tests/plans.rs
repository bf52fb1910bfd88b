//! The forms of a plan, offline plans, and the files of saved ones. None of this needs a host.

#![cfg(test)]

mod desk;

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use desk::{Desk, inventory};
use insta::assert_snapshot;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

const CHANGE: &str = "plan --offline --base base/cluster.yaml";
const FORMAT_1: &str = include_str!("fixtures/plan-format-1.json");

/// Three members that are given these tasks.
fn with_tasks(tasks: Value) -> Desk {
    let mut new = inventory(1..=3);
    new["playbooks"] = json!(["site.yaml"]);
    let desk = Desk::new(&new);
    desk.write("base/cluster.yaml", inventory(1..=3));
    desk.write("site.yaml", json!({"tasks": tasks}));
    desk
}

#[test]
fn a_first_apply_of_five_members() {
    assert_snapshot!(Desk::new(&inventory(1..=5)).run("plan --offline", 0));
}

#[test]
fn reviews_name_known_defects() {
    let mut old = inventory(1..=3);
    old["etcd"]["version"] = json!("3.7.0");
    let desk = Desk::new(&old);
    for command in ["validate", "plan --offline"] {
        let said = desk.run(&format!("{command} --format json"), 0);
        assert!(said.contains("(GHSA-6vch-q96h-7gc3); 3.7.1 fixes it"), "{said}");
    }
}

#[test]
fn an_inventorys_warnings_come_with_validate_and_with_the_plan_that_changes_it() {
    let mut doubtful = inventory(1..=4);
    doubtful["etcd"]["version"] = json!("3.7.0");
    doubtful["tls"] = json!({"allow_plain_clients": true});
    let desk = Desk::new(&doubtful);
    desk.write("base/cluster.yaml", &doubtful);
    let warnings = |command: &str| {
        let said = desk.run(&format!("{command} --format json"), 0);
        serde_json::from_str::<Value>(&said).unwrap()["warnings"].clone()
    };
    let all = warnings("validate");
    for part in ["even number", "allow_plain_clients", "fixes it"] {
        assert!(all.to_string().contains(part), "{all}");
    }
    assert_eq!(warnings("plan --offline"), all);
    assert_eq!(warnings(CHANGE), json!([]));

    doubtful["etcd"]["settings"] = json!({"snapshot-count": 5000});
    desk.write("cluster.yaml", &doubtful);
    assert_eq!(warnings(CHANGE), all);
}

#[test]
fn a_change_in_each_form() {
    let desk = with_tasks(json!([
        {"id": "weight", "restarts": true, "file": {
            "path": "/etc/systemd/system/etcd.service.d/io.conf",
            "content": "[Service]\nIOWeight=1000\n",
        }},
        {"id": "register", "members": ["etcd1", "etcd4"], "command": {"run": "cmdb add {{ member.name }}"}},
        {"id": "token", "file": {"path": "/etc/token", "mode": "0600", "content": "hunter2"}},
    ]));
    let mut new = inventory([1, 2, 4]);
    new["playbooks"] = json!(["site.yaml"]);
    new["etcd"]["settings"] = json!({"snapshot-count": 5000});
    desk.write("cluster.yaml", new);

    let forms = ["text", "markdown", "json"].map(|format| {
        let run = || desk.run(&format!("{CHANGE} --check --format {format}"), 3);
        let page = run();
        assert_eq!(page, run());
        assert!(!page.contains("hunter2"), "{page}");
        page
    });
    assert_snapshot!("change_as_text", forms[0]);
    assert_snapshot!("change_as_markdown", forms[1]);
    let document: Value = serde_json::from_str(&forms[2]).unwrap();
    assert_eq!((&document["format"], &document["consents"]), (&json!(1), &json!(["delete"])));
    let mut steps = document["steps"].as_array().unwrap().iter();
    let restart = steps.find(|step| step["id"] == "etcd1/restart").unwrap();
    assert_snapshot!("restart_as_json", format!("{restart:#}"));
}

#[test]
fn the_manual_shows_a_real_plan() {
    let mut new = inventory(1..=3);
    new["etcd"]["settings"] = json!({"snapshot-count": 5000});
    let desk = Desk::new(&new);
    desk.write("base/cluster.yaml", inventory(1..=3));
    let page = desk.run(CHANGE, 0);
    let online: Vec<_> = page.lines().filter(|line| !line.starts_with("Offline")).collect();
    let manual =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/plans.md"));
    assert!(manual.unwrap().contains(online.join("\n").trim()), "{page}");
}

#[test]
fn the_verdict_names_each_risk() {
    let verdict = |members: u8, edit: fn(&mut Value)| {
        let mut new = inventory(1..=members);
        edit(&mut new);
        let desk = Desk::new(&new);
        desk.write("base/cluster.yaml", inventory(1..=members));
        desk.run(CHANGE, 0).lines().next().unwrap().to_owned()
    };
    let verdicts = [
        verdict(3, |_| ()),
        verdict(3, |inventory| inventory["tls"]["sans"] = json!(["etcd.example.com"])),
        verdict(1, |inventory| inventory["etcd"]["metrics_port"] = json!(2381)),
        verdict(5, |inventory| inventory["etcd"]["version"] = json!("3.6.14")),
        verdict(3, |inventory| inventory["etcd"]["client_port"] = json!(12379)),
    ];
    assert_snapshot!(verdicts.join("\n"));
}

#[test]
fn order_and_comments_make_no_difference() {
    let desk = Desk::new(&json!({}));
    desk.write("base/cluster.yaml", inventory(1..=2));
    let members = "[{address: 192.0.2.2, name: etcd2}, {name: etcd1, address: 192.0.2.1}]";
    let text = format!("members: {members} # Two.\netcd: {{version: 3.5.33}}\nname: prod\n");
    desk.write("cluster.yaml", text);
    assert!(desk.run(&format!("{CHANGE} --check"), 0).starts_with("No changes"));
}

#[test]
fn a_path_changes_its_kind_of_task_in_two_applies() {
    let desk = with_tasks(json!([{"id": "new", "unit": {"name": "a.service", "content": "x"}}]));
    let mut base = inventory(1..=3);
    base["playbooks"] = json!(["site.yaml"]);
    desk.write("base/cluster.yaml", base);
    let file = json!({"path": "/etc/systemd/system/a.service", "content": "x"});
    desk.write("base/site.yaml", json!({"tasks": [{"id": "old", "file": file}]}));
    assert!(desk.run(CHANGE, 4).contains("apply without the new task first"));
}

#[test]
fn hostile_text_stays_text() {
    let attack = "EVIL ``` `EVIL` </details><img src=EVIL> [EVIL](//example.com) @EVIL **EVIL**";
    let lines = format!("{attack}\n````\n# EVIL\r```\n\n/EVIL\n\u{1b}[2J\u{202e}\n");
    let desk = with_tasks(json!([
        {"id": "a._b_.c", "file": {"path": "/etc/_EVIL_", "content": lines}},
        {"id": "end", "command": {"run": lines}},
    ]));
    let mut new = inventory(1..=3);
    let name = "`EVIL`` <b>EVIL @EVIL www.EVIL.example #1 :EVIL: `.yaml";
    new["playbooks"] = json!(["site.yaml", name]);
    desk.write("cluster.yaml", new);
    desk.write(name, json!({"tasks": [{"id": "other", "command": {"run": "true"}}]}));

    let text = desk.run(CHANGE, 0);
    let page = desk.run(&format!("{CHANGE} --format markdown"), 0);
    for form in [&text, &page] {
        assert!(form.contains("<img src=EVIL>") && !form.contains(['\u{1b}', '\r', '\u{202e}']));
    }
    let (mut fences, mut in_fence) = (Vec::new(), false);
    for event in Parser::new_ext(&page, Options::all()) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                fences.push(language.to_string());
                in_fence = true;
            }
            Event::End(TagEnd::CodeBlock) => in_fence = false,
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => panic!("a link in {page}"),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !in_fence => {
                assert!(!text.contains("EVIL") && !text.contains(['@', '#']), "{text} in {page}");
            }
            _ => {}
        }
    }
    assert_eq!(fences, ["diff", "mermaid"]);
}

#[test]
fn markdown_fits_a_comment_and_says_what_it_leaves_out() {
    let file = |n, lines| {
        let content = format!("{{{{ member.name }}}} has a line of file {n}\n").repeat(lines);
        json!({"id": format!("file{n}"), "file": {"path": format!("/etc/{n}"), "content": content}})
    };
    for (files, lines, lacks) in
        [(1, 1000, "the ends of long diffs"), (30, 40, "and the diffs"), (400, 1, "the last steps")]
    {
        let desk = with_tasks((0..files).map(|n| file(n, lines)).collect());
        let page = desk.run(&format!("{CHANGE} --format markdown"), 0);
        assert!(page.len() < 65_536 && page.starts_with("**Plan for prod:**"), "{}", page.len());
        assert!(page.contains(lacks), "{lacks} is not in {}", &page[..600]);
    }
}

#[test]
fn offline_connects_nowhere_and_leaves_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let desk = Desk::new(&json!({
        "name": "prod",
        "etcd": {"version": "3.5.33", "source": format!("https://{address}/etcd.tar.gz")},
        "ssh": {"port": address.port(), "key": "missing", "password": {"env": "UNSET"}},
        "members": [{"name": "one", "address": "127.0.0.1"}],
    }));
    desk.write("pki/prod/ca-key.pem", "reading this would fail");
    desk.write("pki/prod/ca.pem", "and so would this");
    assert!(desk.run("plan --offline", 0).contains("assumes that they are empty"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(fs::read_dir(desk.0.path()).unwrap().count(), 1, "a log or a cache was written");
    desk.run("plan --offline --out saved.json", 2);
}

#[test]
fn offline_reads_only_certificates_in_the_folder() {
    let desk = Desk::new(&inventory(1..=3));
    desk.run("certs init", 0);
    let work = desk.0.path().join("work");
    let ca = fs::read_to_string(work.join("pki/prod/ca.pem")).unwrap();
    desk.write("../outside.pem", &ca);
    desk.write(".hidden.pem", &ca);
    desk.write("notes.pem", "hunter2");
    std::os::unix::fs::symlink("../outside.pem", work.join("link.pem")).unwrap();

    let plan = |tls: Value, code| {
        let mut new = inventory(1..=3);
        new["tls"] = tls;
        desk.write("cluster.yaml", new);
        desk.run("plan --offline", code)
    };
    let own = |cert| json!({"ca": {"cert": cert, "key": "absent.pem"}});
    assert!(!plan(own("pki/prod/ca.pem"), 0).contains("create-ca"));
    for path in ["../outside.pem", "../missing.pem", "link.pem", ".hidden.pem"] {
        assert!(plan(own(path), 2).contains("outside the inventory's folder"));
        assert!(plan(json!({"trust": [path]}), 2).contains("outside the inventory's folder"));
    }
    assert!(plan(json!({"trust": ["pki/prod/ca-key.pem"]}), 2).contains("is a key"));
    assert!(!plan(json!({"trust": ["notes.pem"]}), 2).contains("hunter2"));

    let desk = with_tasks(json!([{"id": "a", "file": {"path": "/a", "template": "../secret"}}]));
    desk.write("../secret", "hunter2");
    assert!(desk.run(CHANGE, 2).contains("outside the inventory's folder"));
}

#[test]
fn format_1_opens_and_other_files_are_refused_by_name() {
    // A port that is ours and takes no connection.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    let desk = Desk::new(&json!({
        "name": "prod",
        "etcd": {"version": "3.5.33"},
        "members": [{"name": "one", "address": "127.0.0.1", "ssh": {"port": port}}],
    }));
    let apply = |text: &str, code| {
        desk.write("saved.json", text);
        desk.run("apply --plan saved.json", code)
    };
    assert!(apply(FORMAT_1, 4).contains("another cluster: it was made for lab"));
    assert!(apply(&FORMAT_1.replace('\n', "\r\n"), 4).contains("another cluster"));

    let refusals = [
        FORMAT_1.replace("\"format\": 1", "\"format\": 2"),
        FORMAT_1.replace("\"downtime\": true", "\"downtime\": false"),
        FORMAT_1[..2].to_owned(),
        desk.run("plan --offline --format json", 0),
    ];
    assert_snapshot!(refusals.map(|text| apply(&text, 2)).concat());
}
