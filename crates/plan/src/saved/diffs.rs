//! Changes to files, with the same change on several members shown once.

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::step::Diff;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffDocument {
    pub path: String,
    pub members: Vec<String>,
    /// Each starts with `-`, `+` or a space, as in a unified diff; `@@` stands for a gap.
    pub lines: Vec<String>,
}

pub fn fold(diffs: &[Diff]) -> Vec<DiffDocument> {
    let mut folded: Vec<(Vec<String>, DiffDocument)> = Vec::new();
    for diff in diffs {
        let mut changes = lines(diff, 0);
        changes.retain(|line| line != "@@");
        if changes.is_empty() {
            continue;
        }
        // A flag's neighbours are only the next ones in the alphabet.
        let lines = if diff.path.ends_with("/flags") { changes.clone() } else { lines(diff, 2) };
        let member = diff.member.to_string();
        match folded.iter_mut().find(|(other, known)| known.path == diff.path && *other == changes)
        {
            Some((_, same)) => {
                same.members.push(member);
                if same.lines != lines {
                    same.lines = changes;
                }
            }
            None => {
                let path = diff.path.clone();
                folded.push((changes, DiffDocument { path, members: vec![member], lines }));
            }
        }
    }
    let mut folded: Vec<_> = folded.into_iter().map(|(_, document)| document).collect();
    folded.sort_by(|one, other| one.path.cmp(&other.path));
    folded
}

fn lines(diff: &Diff, context: usize) -> Vec<String> {
    let compared = TextDiff::from_lines(&diff.before, &diff.after);
    let mut lines = Vec::new();
    for hunk in compared.grouped_ops(context) {
        if !lines.is_empty() {
            lines.push("@@".to_owned());
        }
        for change in hunk.iter().flat_map(|op| compared.iter_changes(op)) {
            let line = change.value();
            lines.push(format!("{}{}", change.tag(), line.strip_suffix('\n').unwrap_or(line)));
            if change.missing_newline() {
                lines.push("\\ no newline at the end".to_owned());
            }
        }
    }
    lines
}
