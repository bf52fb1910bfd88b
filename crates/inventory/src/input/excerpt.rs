//! Cuts the line at fault out of a file, leaving out whatever might be a secret.

use provision_files::printable;

use super::Span;
use crate::Excerpt;
use crate::name::is_made_of;

/// How many characters to show on each side of the start of a fault.
const REACH: usize = 100;

pub(super) fn excerpt(text: &str, at: &Span) -> Excerpt {
    let (head, tail) = text.split_at_checked(at.start).unwrap_or((text, ""));
    let (above, before) = head.rsplit_once('\n').unwrap_or(("", head));
    let line = format!("{before}{}", tail.split('\n').next().unwrap_or(""));
    let secret = if continues_secret(above, &line) { Some(0) } else { secret_start(&line) };
    let shown = line.get(..secret.unwrap_or(line.len())).unwrap_or("");

    let (left, rest) = shown.split_at_checked(before.len()).unwrap_or((shown, ""));
    let skipped = left.chars().count().saturating_sub(REACH);
    let left = printable(&left.chars().skip(skipped).collect::<String>());
    let rest: String = rest.chars().take(REACH).collect();
    let (marked, right) = rest.split_at_checked(at.len()).unwrap_or((&rest, ""));
    let (marked, right) = (printable(marked), printable(right));
    // The filler gives a fault at the very end of the text something to point at.
    let filler = if secret.is_some() { " …" } else { " " };
    Excerpt {
        line: head.matches('\n').count() + 1,
        column: before.chars().count() + 1,
        text: format!("{left}{marked}{right}{filler}"),
        marked: left.len()..left.len() + marked.len().max(1),
    }
}

/// Whether text holds a private key, as PEM, as PEM encoded in Base64, or in age's form.
pub fn holds_private_key(text: &str) -> bool {
    text.contains("PRIVATE KEY-----")
        || text.contains("AGE-SECRET-KEY-")
        || text.starts_with("LS0tLS1CRUdJTi")
}

/// Whether text holds a URL with a user or password before its host.
pub fn has_url_credentials(text: &str) -> bool {
    let authority = |rest: &str| rest.split('/').next().is_some_and(|host| host.contains('@'));
    text.split("://").skip(1).any(authority)
}

/// Where a secret may start in this line. Misspelt keys count, as they are what brings us here.
fn secret_start(line: &str) -> Option<usize> {
    let lower = line.to_ascii_lowercase();
    let after_key = ["pass", "pasw", "pwd", "secret", "token"]
        .iter()
        .flat_map(|word| lower.match_indices(word))
        .filter_map(|(start, _)| {
            let rest = lower.get(start..)?;
            let value =
                rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-\"'".contains(c));
            let value = value.strip_prefix([':', '=', ' '])?;
            (!is_reference(value)).then_some(line.len() - value.len())
        });
    let in_url = line.find("://").filter(|_| has_url_credentials(line)).map(|start| start + 3);
    let in_key = ["-----BEGIN", "LS0tLS1CRUdJTi", "AGE-SECRET-KEY-"]
        .iter()
        .filter_map(|start| line.find(start));
    after_key.chain(in_url).chain(in_key).min()
}

fn is_reference(value: &str) -> bool {
    let value = value.trim_start_matches([' ', '{']);
    let name = value.strip_prefix("env:").and_then(|rest| rest.split('}').next());
    name.is_some_and(|name| is_made_of(name.trim(), "_")) || value.starts_with("file:")
}

/// Whether the line is indented under a key whose value is a secret.
fn continues_secret(above: &str, line: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let parent = above.lines().rev().find(|up| !up.trim().is_empty() && indent(up) < indent(line));
    let opens_secret = |up: &str| secret_start(up).is_some() || up.trim_start().starts_with("key:");
    !is_reference(line) && parent.is_some_and(opens_secret)
}
