//! An inventory over its bases, with where each value is from.

use provision_inventory::input::{Shape, Tree};
use serde::Serialize;
use serde_json::Value;

use crate::terminal::{Text, Tone};

/// A longer line does not push every origin to the right.
const WIDEST_LINE: usize = 48;

#[derive(Serialize)]
pub struct Line<'a> {
    /// Such as `members[0].name`.
    key: String,
    value: Value,
    file: &'a str,
    line: usize,
    /// The value as a line of YAML, after those that open the sections around it.
    #[serde(skip)]
    yaml: (Vec<String>, String),
}

pub fn lines(tree: &Tree) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    collect(tree, "", (Vec::new(), String::new()), 0, &mut lines);
    lines
}

/// `above` and `start` are the YAML that has yet to be written before the next value.
fn collect<'a>(
    tree: &'a Tree,
    key: &str,
    (mut above, mut start): (Vec<String>, String),
    indent: usize,
    lines: &mut Vec<Line<'a>>,
) {
    let (children, value): (Vec<_>, _) = match &tree.shape {
        Shape::Null(_) => (Vec::new(), Value::Null),
        Shape::Scalar(text) => (Vec::new(), text.as_str().into()),
        Shape::List(items) => {
            let items = items.iter().enumerate();
            (
                items.map(|(at, item)| (format!("{key}[{at}]"), "- ".into(), item)).collect(),
                Value::Array(Vec::new()),
            )
        }
        Shape::Mapping(entries) => {
            let entries = entries.iter().map(|entry| {
                let path = format!("{key}.{}", entry.key).trim_start_matches('.').to_owned();
                (path, format!("{}: ", scalar(&entry.key)), &entry.value)
            });
            (entries.collect(), serde_json::json!({}))
        }
    };
    if children.is_empty() {
        let (file, line) = tree.place();
        start += &value.as_str().map_or_else(|| value.to_string(), scalar);
        return lines.push(Line { key: key.into(), value, file, line, yaml: (above, start) });
    }
    if start.ends_with(": ") {
        above.push(std::mem::take(&mut start).trim_end().into());
    }
    for (key, lead, child) in children {
        let start = format!("{:indent$}{lead}", std::mem::take(&mut start));
        collect(child, &key, (std::mem::take(&mut above), start), indent + 2, lines);
    }
}

fn scalar(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c);
    let needs_quotes =
        !text.chars().all(is_plain) || ["", "-", "null"].contains(&text.to_lowercase().as_str());
    if needs_quotes { Value::from(text).to_string() } else { text.into() }
}

pub fn text(lines: &[Line]) -> Text {
    let widths = lines.iter().map(|line| line.yaml.1.len());
    let (width, mut text) =
        (widths.filter(|width| *width <= WIDEST_LINE).max().unwrap_or(0), Text::new());
    for Line { file, line, yaml: (above, own), .. } in lines {
        above.iter().for_each(|section| _ = text.line([(Tone::Plain, section)]));
        text.line([
            (Tone::Plain, format!("{own:width$}")),
            (Tone::Faint, format!("  # {file}:{line}")),
        ]);
    }
    text
}
