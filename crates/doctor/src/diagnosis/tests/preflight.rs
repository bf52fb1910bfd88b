use provision_plan::planners::Operation;
use provision_plan::planners::rebuild::{Age, SnapshotFacts};
use provision_plan::state::Inputs;

use super::*;

const SETTING: &str = "  settings: {snapshot-count: 5000}\n";

fn verdict(facts: &Facts, waive: &[&str]) -> Verdict {
    verdict_on(&Operation::Apply, facts, waive)
}

fn verdict_on(operation: &Operation, facts: &Facts, waive: &[&str]) -> Verdict {
    let overrides = Overrides {
        waive: waive.iter().filter_map(|name| Code::waivable(name)).collect(),
        ..Overrides::default()
    };
    let inputs = Inputs {
        cluster: &facts.cluster,
        seen: &facts.seen,
        overrides: &overrides,
        run_inputs: &run_inputs(),
    };
    let plan = operation.plan(inputs).unwrap();
    assert!(needs_preflight(&plan));
    preflight(&facts.context(), facts.audit.clone(), &plan, &overrides)
}

/// There is one fault, which is either an error or a warning.
#[track_caller]
fn refuses(facts: &Facts) -> bool {
    let verdict = verdict(facts, &[]);
    assert_eq!(verdict.errors.len() + verdict.warnings.len(), 1, "{verdict:#?}");
    verdict.warnings.is_empty()
}

#[test]
fn a_broken_link_refuses_only_what_rests_on_it() {
    let cut = |base, names, more, pairs| {
        Facts::changing(base, inventory(names, more)).cut(pairs, Reach::Dropped)
    };
    assert!(refuses(&cut(None, "abc", "", "ab")), "founding");
    assert!(refuses(&cut(Some("abc"), "abcd", "", "da")), "a join over it");
    assert!(!refuses(&cut(Some("abc"), "abcd", "", "ab")), "a join beside it");
    assert!(refuses(&cut(Some("abc"), "abc", SETTING, "ab")), "a rolling restart");
    assert!(!refuses(&cut(Some("abcd"), "abc", "", "ab")), "a removal");
    assert!(!refuses(&cut(Some("abc"), "abcd", "playbooks: [firewall.yaml]", "da")), "its cure");

    let mut facts = cut(Some("abc"), "abc", "", "ab");
    facts.stop("b");
    assert!(!refuses(&facts), "a start");
    let mut facts = cut(Some("abc"), "abc", "", "ab");
    facts.peer_leaf("b").not_after = NOW + DAY;
    assert!(!refuses(&facts), "a renewal");
}

#[test]
fn a_broken_link_refuses_whatever_takes_a_member_down() {
    let facts = Facts::healthy().cut("ab", Reach::Dropped);
    let restore = Operation::Restore(SnapshotFacts {
        sha256: "sum".into(),
        size: 1,
        revision: 1,
        keys: 1,
        line: None,
        auth_enabled: false,
        cluster: None,
        taken_at: None,
        age: Age::Unknown,
        newest_revision: None,
        certificates: None,
    });
    for operation in [restore, Operation::Drill, Operation::Defrag { compact: false }] {
        let verdict = verdict_on(&operation, &facts, &[]);
        let codes = Vec::from_iter(verdict.errors.iter().map(|error| error.code));
        assert_eq!(codes, [Code::PeerUnreachable], "{operation:?}");
    }
}

#[test]
fn a_taken_port_does_not_keep_other_members_down() {
    let mut facts = Facts::healthy();
    facts.audit.push(Finding::new(Code::PortInUse, Severity::Error, Some(&id("b")), "taken", ""));
    facts.stop("b");
    assert!(refuses(&facts));
    facts.stop("c");
    facts.lose_leader("a");
    assert_eq!(verdict(&facts, &[]).warnings, ["on b, taken (port-in-use)"]);
}

#[test]
fn a_taken_port_does_not_refuse_a_defrag_which_binds_none() {
    let mut facts = Facts::healthy();
    facts.audit.push(Finding::new(Code::PortInUse, Severity::Error, Some(&id("b")), "taken", ""));
    let verdict = verdict_on(&Operation::Defrag { compact: false }, &facts, &[]);
    assert_eq!((verdict.errors, verdict.warnings.len()), (Vec::new(), 1));
}

#[test]
fn a_waived_error_is_still_shown() {
    let verdict = verdict(&Facts::bare().cut("ab", Reach::Dropped), &["peer-unreachable"]);
    let warning = "a cannot reach b on port 2380: packets are dropped (peer-unreachable, waived)";
    assert_eq!(verdict, Verdict { errors: Vec::new(), warnings: vec![warning.into()] });
}

#[test]
fn warnings_hold_no_measured_figure() {
    let measured = |figure: i64| {
        let mut facts = Facts::bare();
        facts.readings("b").clock = Some(Offset { least: figure * 100, most: figure * 100 });
        let trip = Some(Duration::from_millis(figure.unsigned_abs()));
        facts.links("ac").for_each(|link| link.round_trip = trip);
        verdict(&facts, &[]).warnings
    };
    assert_eq!(measured(120).len(), 2);
    assert_eq!(measured(120), measured(290));
}
