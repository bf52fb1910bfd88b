//! Markdown for a comment on a pull request.
//!
//! Text from an inventory or a host is never escaped with backslashes, which do not stop a forge
//! from finding mentions and links in it. Whatever is not a plain word goes into a code span.

use itertools::Itertools;
use provision_files::printable;

/// GitHub takes 65,536 characters, and a workflow may add some of its own.
pub const LIMIT: usize = 60_000;

pub fn first_that_fit(blocks: impl IntoIterator<Item = String>, limit: usize) -> String {
    let mut size = 0;
    let fits = |block: &String| {
        size += block.len();
        size <= limit
    };
    blocks.into_iter().take_while(fits).collect()
}

pub fn fenced(language: &str, lines: &[String]) -> String {
    let body: String = lines.iter().map(|line| printable(line) + "\n").collect();
    let fence = backticks(&body, 3);
    format!("{fence}{language}\n{body}{fence}\n")
}

pub fn prose(text: &str) -> String {
    let word = |word: &str| {
        let bare = word.trim_end_matches([',', ';', ':', '.', '?', ')']);
        let core = bare.trim_start_matches('(');
        let (before, after) = (&bare[..bare.len() - core.len()], &word[bare.len()..]);
        let is_word = core.chars().all(|c| c.is_ascii_alphanumeric() || "-'".contains(c));
        let is_number = core.chars().all(|c| c.is_ascii_digit() || c == '.');
        match is_word || is_number {
            true => word.to_owned(),
            false => format!("{before}{}{after}", code(core)),
        }
    };
    // Our own messages quote commands in backticks.
    let paired = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    let pieces = if paired { text.split('`').collect() } else { vec![text] };
    let mut page = String::new();
    for (index, piece) in pieces.into_iter().enumerate() {
        let piece = match index % 2 {
            0 => piece.split([' ', '\n']).map(word).join(" "),
            _ => code(piece),
        };
        // Two spans that touch would read as one longer delimiter.
        if page.ends_with('`') && piece.starts_with('`') {
            page.push(' ');
        }
        page += &piece;
    }
    page.trim().to_owned()
}

pub fn code(text: &str) -> String {
    let text = printable(text);
    let ticks = backticks(&text, 1);
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A delimiter that `text` cannot close.
fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
