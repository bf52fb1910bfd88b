//! Files that would take all of the machine's memory or time are refused, by name, and killed runs
//! do not fill its disk.

#![cfg(test)]

mod desk;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use desk::{Desk, inventory};
use insta::assert_snapshot;
use serde_json::{Value, json};

const DOUBLING: &str =
    "{% set n = namespace(a='x') %}{% for _ in range(64) %}{% set n.a = n.a ~ n.a %}{% endfor %}";

/// One member with one task, whose lines after the first are given. They start at line 3.
fn with_task(lines: &str) -> Desk {
    let mut inventory = inventory([1]);
    inventory["playbooks"] = json!(["site.yaml"]);
    let desk = Desk::new(&inventory);
    desk.write("site.yaml", format!("tasks:\n  - id: greedy\n    {lines}\n"));
    desk
}

fn with_content(template: &str) -> Desk {
    with_task(&format!("file: {}", json!({"path": "/etc/greedy", "content": template})))
}

fn path(desk: &Desk, name: &str) -> PathBuf {
    desk.0.path().join("work").join(name)
}

fn make_pipe(desk: &Desk, name: &str) {
    assert!(Command::new("mkfifo").arg(path(desk, name)).status().unwrap().success());
}

#[track_caller]
fn assert_refused(desk: &Desk, arguments: &str, expected: &str) {
    let stderr = desk.run(arguments, 2);
    assert!(stderr.starts_with(&format!("error: {expected}")), "{stderr}");
}

#[test]
fn a_template_that_takes_too_much_memory_is_refused_at_its_line() {
    assert_snapshot!(with_content(DOUBLING).run("validate", 2), @r"
    error: site.yaml:3: the limit of 192 MiB of memory was reached while rendering this template
     hint: look for a value that grows in a loop, a huge count or a very long expression, or else use fewer members and tasks
           if you trust the files, ETCDCTL_PROVISION_NO_LIMITS=1 lifts the limits
    ");
    let expected = "site.yaml:3: the limit of 192 MiB of memory was reached";
    // The second is worked out by the compiler, although no member takes its branch.
    let folded = format!(
        "{{% if member.wal_dir %}}{{{{ {} }}}}{{% endif %}}",
        ["'x' * 99999999"; 9].join(" ~ ")
    );
    for template in ["{{ 'a\nb' | indent(99999999999) }}", &folded] {
        assert_refused(&with_content(template), "plan --offline", expected);
    }
}

#[test]
fn a_template_that_takes_too_long_is_refused_at_its_line() {
    let desk = with_content("{{ 2 in [1] * 99999999999 }}");
    assert_refused(&desk, "validate", "site.yaml:3: the limit of 4 seconds was reached");
}

#[test]
fn an_expression_that_overflows_the_stack_is_refused_in_a_template_file_and_in_a_condition() {
    let chain = format!("member.name{}", "|e".repeat(300_000));
    let desk = with_task("file: {path: /etc/greedy, template: greedy.j2}");
    desk.write("greedy.j2", format!("{{{{ {chain} }}}}"));
    assert_refused(&desk, "validate", "greedy.j2: nesting went too deep");
    let desk = with_task(&format!("when: {chain}\n    command: {{run: 'true'}}"));
    assert_refused(&desk, "validate", "site.yaml:3: nesting went too deep");
}

#[test]
fn a_fleet_names_the_template_too_and_a_script_gets_one_document() {
    let (stdout, _) = with_content(DOUBLING).streams("validate -f . --format json", 2);
    let error = &serde_json::from_str::<Value>(&stdout).unwrap()["error"];
    assert_eq!(error["code"], "bad-input");
    assert!(error["message"].as_str().unwrap().contains("site.yaml:3: the limit"), "{error}");
}

#[test]
fn aliases_that_multiply_a_long_text_are_refused_in_a_file_to_import() {
    let desk = Desk::new(&inventory([1]));
    let aliases = ["*a"; 50_000].join(",");
    desk.write(
        "hosts.yaml",
        format!(
            "a: &a {{? {}: 1}}\nb: [{}]",
            "k".repeat(500_000),
            aliases.replace("*a", "{<<: *a}")
        ),
    );
    let stderr = desk.run("import hosts.yaml", 2);
    assert!(stderr.starts_with("error: hosts.yaml: the limit of"), "{stderr}");
}

#[test]
fn the_limits_can_be_lifted_and_an_inventory_may_come_through_a_pipe() {
    let desk = with_content("{{ ('x' * 99999999 ~ member.name) | length }}");
    let validate = |variables: &[(&str, &str)]| {
        let mut inventory = inventory([1]);
        inventory["playbooks"] = json!([path(&desk, "site.yaml")]);
        let mut child = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"))
            .args(["validate", "-f", "/dev/stdin"])
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        write!(child.stdin.take().unwrap(), "{inventory}").unwrap();
        child.wait_with_output().unwrap()
    };
    let refusal = String::from_utf8(validate(&[]).stderr).unwrap();
    assert!(refusal.contains("site.yaml:3: the limit of 192 MiB"), "{refusal}");
    assert_eq!(validate(&[("ETCDCTL_PROVISION_NO_LIMITS", "1")]).status.code(), Some(0));
}

#[test]
fn endless_files_and_dead_pipes_are_refused() {
    let desk = Desk::new(&inventory([1]));
    make_pipe(&desk, "pipe");
    for (arguments, expected) in [
        ("validate -f /dev/zero", "/dev/zero: cannot read it: the file is larger than 1 MiB"),
        ("validate -f pipe", "pipe: cannot read it: it is a pipe that nothing writes to"),
        ("import /dev/zero", "/dev/zero: cannot read it: the file is larger than 1 MiB"),
        (
            "apply --plan /dev/zero",
            "cannot read the saved plan /dev/zero: the file is larger than 32 MiB",
        ),
        ("restore pipe", "pipe cannot be read: it is not a regular file"),
    ] {
        assert_refused(&desk, arguments, expected);
    }
}

#[test]
fn a_saved_plan_of_countless_values_is_refused_before_it_is_parsed() {
    let desk = Desk::new(&inventory([1]));
    let values = r#"{"\"":0},"#.repeat(200_000);
    desk.write("plan.json", format!(r#"{{"format": 1, "plan": [{values}0]}}"#));
    let expected = "the saved plan plan.json is damaged: it holds too many values";
    assert_refused(&desk, "apply --plan plan.json", expected);
}

#[test]
fn a_huge_or_endless_file_of_the_ca_is_refused() {
    let desk = Desk::new(&inventory([1]));
    desk.run("certs init", 0);
    let cert = path(&desk, "pki/prod/ca.pem");
    File::create(&cert).unwrap().set_len(3 << 30).unwrap();
    assert!(desk.run("certs issue app", 2).contains("ca.pem: the file is larger than 1 MiB"));
    std::fs::remove_file(&cert).unwrap();
    symlink("/dev/zero", &cert).unwrap();
    assert!(desk.run("certs issue app", 2).contains("ca.pem: it is not a regular file"));
}

#[test]
fn the_next_run_removes_the_partial_snapshot_of_a_killed_run_and_not_of_a_live_one() {
    let desk = Desk::new(&inventory([1]));
    let cache = desk.0.path().join(".cache/etcdctl-provision");
    let sizes = || {
        let files = std::fs::read_dir(&cache).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).collect::<Vec<_>>()
    };
    let mut first = Command::new(env!("CARGO_BIN_EXE_etcdctl-provision"))
        .args(["restore", "-"])
        .current_dir(path(&desk, ""))
        .env_clear()
        .env("HOME", desk.0.path())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    // This is more than a pipe holds, so the run is copying by the time it is written.
    first.stdin.as_mut().unwrap().write_all(&vec![0; 4 << 20]).unwrap();

    desk.run("restore -", 2);
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(matches!(sizes()[..], [size] if size > 0), "{:?}", sizes());

    desk.run("restore -", 2);
    assert_eq!(sizes(), [0_u64; 0]);
}
