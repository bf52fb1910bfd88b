//! Tests that generate the pages of `docs/reference` which say what the code knows.

mod codes;
mod commands;
mod keys;

use std::fs;
use std::path::Path;

use itertools::Itertools;

const UPDATE: &str = "UPDATE_MANUAL=1 cargo test -p etcdctl-provision --bins reference";

/// Fails if the page is not `body`, or with `UPDATE_MANUAL=1` makes it so.
#[track_caller]
fn check(name: &str, source: &str, body: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference").join(name);
    let page =
        format!("<!-- Generated from {source}. Edit there, then run: {UPDATE} -->\n\n{body}");
    if std::env::var_os("UPDATE_MANUAL").is_some_and(|value| value == "1") {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).is_ok_and(|old| old == page), "{name} is stale; run {UPDATE}");
}

/// With an empty line before it. Without rows it is nothing.
fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| prose(&cell).replace('|', "\\|")).join(" | "))
    };
    match rows.into_iter().map(row).join("").as_str() {
        "" => String::new(),
        rows => format!("\n| {} |\n{}|\n{rows}", head.join(" | "), "|---".repeat(N)),
    }
}

/// On one line. Outside code, Markdown would take `<name>` for a tag.
fn prose(text: &str) -> String {
    let parts = text.split('`').enumerate();
    let mut parts =
        parts.map(|(at, part)| if at % 2 == 0 { part.replace('<', "&lt;") } else { part.into() });
    parts.join("`").replace('\n', " ")
}
