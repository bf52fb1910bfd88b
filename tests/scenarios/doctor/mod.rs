//! Faults are injected one after another, and `doctor` has to name each as its first error.

mod bare;
mod logs;
mod running;

use crate::support::*;

/// The findings of one run, after a check that its exit code agrees with them.
#[track_caller]
fn findings(world: &World) -> Vec<Value> {
    let run = world.run("doctor --format json");
    let mut findings = run.json()["findings"].as_array().unwrap().clone();
    // Debian's release is whichever it is.
    findings.retain(|finding| !finding["message"].as_str().unwrap().contains("known defect"));
    findings.iter().for_each(|finding| println!("{finding}"));
    run.exits(if findings.iter().any(|finding| finding["severity"] == "error") { 3 } else { 0 });
    findings
}

/// Faults of the hosts, the network or the inventory, which only a person can end.
const FOR_A_PERSON: [&str; 12] = [
    "ssh-unreachable",
    "host-unusable",
    "duplicate-host",
    "address-missing",
    "peer-unreachable",
    "port-in-use",
    "clock-skew",
    "disk-full",
    "data-unmounted",
    "peer-latency",
    "leftover",
    "unit-broken",
];

/// Checks that there is exactly one cause, with a command that is not refused or else a task for a
/// person, and returns it.
#[track_caller]
fn cause(world: &World, code: &str, member: impl Into<Value>) -> Value {
    let findings = findings(world);
    let is_cause =
        |finding: &&Value| finding["severity"] == "error" && finding["symptom_of"].is_null();
    let causes: Vec<_> = findings.iter().filter(is_cause).collect();
    let named: Vec<_> =
        causes.iter().map(|finding| json!([finding["code"], finding["member"]])).collect();
    assert_eq!(named, [json!([code, member.into()])]);
    assert_eq!(causes[0], &findings[0]);
    match serde_json::from_value::<Vec<String>>(findings[0]["command"].clone()) {
        Ok(words) => drop(world.run(&format!("{} --dry-run", words.join(" "))).exits(0)),
        Err(_) => assert!(
            FOR_A_PERSON.contains(&code)
                || findings[0]["fix"].as_str().unwrap().contains("tls.sans"),
            "{}",
            findings[0]
        ),
    }
    findings[0].clone()
}

/// Checks that there is no error, and returns the code and member of each warning.
#[track_caller]
fn warnings(world: &World) -> Value {
    let findings = findings(world);
    assert!(findings.iter().all(|finding| finding["severity"] != "error"));
    let warnings = findings.iter().filter(|finding| finding["severity"] == "warning");
    warnings.map(|finding| json!([finding["code"], finding["member"]])).collect()
}

#[track_caller]
fn mentions(finding: &Value, text: &str) {
    assert!(finding.to_string().contains(text), "no {text:?} in {finding}");
}

/// Replaces a host's packet filter with one rule on the `input` or `output` hook.
fn filter(world: &World, host: usize, hook: &str, rule: &str) -> Result<()> {
    world.host(host).nft(&format!(
        "flush ruleset
         add table inet lab
         add chain inet lab {hook} {{ type filter hook {hook} priority 0; }}
         add rule inet lab {hook} {rule}\n"
    ))
}

/// Puts a script in front of one of a host's programs.
fn wrap(world: &World, host: usize, program: &str, script: &str) -> Result<()> {
    let path = format!("/usr/local/bin/{program}");
    world.host(host).write(&path, format!("#!/bin/sh\n{script}\n"))?;
    world.host(host).sh(&format!("chmod 755 {path}")).map(drop)
}
