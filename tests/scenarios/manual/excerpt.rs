//! The part of a command's output that a page shows, and whether it still reads the same.
//!
//! Output is counted in entries, so that a reworded message may take more or fewer lines. An entry
//! is a line that starts at the margin, with the indented and empty lines after it.

const GAP: &str = "…";

/// Cuts `real` as `shown` is cut. A part at the start or the end keeps that place and its number of
/// entries. A part between two gaps starts at the entry that is most like its first.
pub fn cut_like(shown: &[String], real: &[String]) -> Vec<String> {
    let parts = Vec::from_iter(shown.split(|line| line == GAP).map(entries));
    let [first, between @ .., last] = &parts[..] else { return real.to_vec() };
    let real = entries(real);
    let (head, rest) = real.split_at(first.len().min(real.len()));
    let (mut rest, tail) = rest.split_at(rest.len().saturating_sub(last.len()));
    let mut kept = vec![head];
    for part in between.iter().filter(|part| !part.is_empty()) {
        let wanted = words(part[0]);
        let likeness = |&at: &usize| {
            let found = words(rest[at]);
            let shared = wanted.iter().filter(|word| found.contains(word)).count();
            1000 * shared / (wanted.len() + found.len())
        };
        // Of equal ones, `max_by_key` takes the last.
        let from_it = &rest[(0..rest.len()).rev().max_by_key(likeness).unwrap_or(0)..];
        let (found, after) = from_it.split_at(part.len().min(from_it.len()));
        kept.push(found);
        rest = after;
    }
    kept.push(tail);
    let trimmed = kept.iter().map(|part| {
        let mut lines = part.concat();
        while lines.pop_if(|line| line.is_empty()).is_some() {}
        lines
    });
    trimmed.collect::<Vec<_>>().join(&GAP.to_owned())
}

pub fn entries(lines: &[String]) -> Vec<&[String]> {
    lines.chunk_by(|_, next| next.is_empty() || next.starts_with(' ')).collect()
}

/// The words, with all that differs between two runs masked: times, sizes, IDs, and who leads.
/// Counts of things stay.
pub fn words(lines: &[String]) -> Vec<String> {
    const COUNTED: [&str; 6] = ["member", "key", "host", "request", "error", "voter"];
    const UNITS: [&str; 12] =
        ["ms", "s", "second", "seconds", "minute", "minutes", "B", "kB", "KiB", "MB", "MiB", "GiB"];
    let all = lines.iter().flat_map(|line| line.split_whitespace());
    let all = Vec::from_iter(all.map(|word| word.trim_matches(['(', ')', ',', '.', ';', ':'])));
    let mask = |(at, &word): (usize, &&str)| {
        let next = all.get(at + 1).unwrap_or(&"");
        let is_count = word.parse::<u32>().is_ok() && COUNTED.iter().any(|it| next.starts_with(it));
        let is_id = word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
        let varies = is_id || word.contains(|c: char| c.is_ascii_digit()) && !is_count;
        match word {
            _ if UNITS.contains(&word) => None,
            "leader" | "follower" => Some("ROLE".to_owned()),
            _ if varies => Some("#".to_owned()),
            _ => Some(word.to_owned()),
        }
    };
    all.iter().enumerate().filter_map(mask).collect()
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

#[test]
fn a_reworded_output_is_cut_at_the_same_places() {
    let shown = lines("Plan: old\n…\nwarning: the disk is slow\n…\nDone.");
    let real = lines("Plan: new,\n  longer\n\n1. a\nwarning: a disk is too slow\nb\nFinished.");
    let cut = "Plan: new,\n  longer\n…\nwarning: a disk is too slow\n…\nFinished.";
    assert_eq!(cut_like(&shown, &real), lines(cut));
    assert_eq!(cut_like(&[], &real), real);
}

#[test]
fn times_and_leaders_may_differ_and_counts_and_words_may_not() {
    let shown = words(&lines("3 members up in 900 ms; etcd1 is leader"));
    assert_eq!(words(&lines("3 members up in\n  1.2 s; etcd2 is leader")), shown);
    assert_ne!(words(&lines("2 members up in 900 ms; etcd1 is leader")), shown);
    assert_ne!(words(&lines("3 members down in 900 ms; etcd1 is leader")), shown);
}
