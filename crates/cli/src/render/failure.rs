//! A failure: the place and the cause, the evidence, the state of the cluster, the next move.

use std::path::Path;

use console::measure_text_width;
use provision_engine::{Failure, Kind};
use serde_json::{Value, json};

use crate::terminal::{Text, Tone};

pub fn of_inventory(error: provision_inventory::Error) -> Failure {
    let excerpt = error.excerpt.iter().flat_map(|excerpt| {
        let width = |text: Option<&str>| {
            measure_text_width(&text.unwrap_or_default().replace('\t', "    "))
        };
        let before = width(excerpt.text.get(..excerpt.marked.start));
        let marks = "^".repeat(width(excerpt.text.get(excerpt.marked.clone())).max(1));
        let (number, gutter) = (excerpt.line, excerpt.line.to_string().len());
        [format!("{number} | {}", excerpt.text), format!("{:gutter$} | {:before$}{marks}", "", "")]
    });
    Failure::bad_input(error.message(), error.hint()).with_evidence(excerpt)
}

pub fn text(failure: &Failure, log: Option<&Path>) -> Text {
    let mut text = Text::new();
    text.paragraph(0, Tone::Bad, "error: ", &failure.message);
    for line in &failure.evidence {
        text.quote(7, line);
    }
    let unchanged =
        (failure.kind != Kind::BadInput && !failure.changed).then_some("no host was changed");
    if let Some(state) = failure.state.as_deref().or(unchanged.filter(|_| log.is_some())) {
        text.paragraph(0, Tone::Strong, "state: ", state);
    }
    text.paragraph(0, Tone::Strong, " hint: ", &failure.hint);
    if let Some(log) = log {
        text.paragraph(0, Tone::Faint, "  log: ", &log.display().to_string());
    }
    text
}

pub fn document(failure: &Failure, log: Option<&Path>) -> Value {
    json!({"error": {
        "code": failure.code,
        "message": failure.message,
        "changed": failure.changed,
        "evidence": failure.evidence,
        "state": failure.state,
        "hint": failure.hint,
        "log": log.map(|path| path.display().to_string()),
    }})
}
