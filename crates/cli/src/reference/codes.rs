//! Every code, with its meaning and cure.

use provision_plan::state::{Code, Explanation, Weight};

use super::{check, table};

const CODES: &str = "\
# Codes

Every finding and every failure has a code that scripts can rely on. In JSON it is
`findings[].code` or `error.code`. If a code can be waived, `--waive CODE` lets a command go on
in spite of it. [Troubleshooting](troubleshooting.md) says how the checks work.

## Findings

`doctor` reports these, and other commands may fail with them. Causes come before their effects.
";

const FAILURES: &str = "
## Errors of commands

A refusal that comes after a host was changed exits with 1, whatever its code.
";

#[test]
fn the_page_of_codes_is_current() {
    let (mut findings, mut failures) = (Vec::new(), Vec::new());
    for code in Code::ALL {
        let Explanation { weight, meaning, cure } = code.explanation();
        let (rows, weight) = match weight {
            Weight::Severity(severity) => (&mut findings, severity),
            Weight::Exit(exit) => (&mut failures, exit),
        };
        let waivable = if Code::WAIVABLE.contains(code) { "yes" } else { "" };
        rows.push([&format!("`{code}`"), weight, meaning, cure, waivable].map(str::to_owned));
    }
    let findings = table(["Code", "Severity", "Meaning", "Cure", "Can be waived"], findings);
    let failures = table(["Code", "Exit code", "Meaning", "Cure", "Can be waived"], failures);
    let page = [CODES, &findings, FAILURES, &failures].concat();
    check("codes.md", "crates/plan/src/state/code.rs", &page);
}
