//! Counts and lists, as a message has them.

use itertools::Itertools;
use provision_inventory::Cluster;

/// "1 step", "2 steps".
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A few names, and how many more there are.
pub fn abridged(names: &[impl std::fmt::Display]) -> String {
    match names.split_at_checked(4) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.iter().join(", "), rest.len())
        }
        _ => names.iter().join(", "),
    }
}

/// "a", "a and b", "a, b and c".
pub fn in_words(names: &[impl std::fmt::Display]) -> String {
    match names {
        [first @ .., last] if !first.is_empty() => {
            format!("{} and {last}", first.iter().join(", "))
        }
        _ => names.iter().join(""),
    }
}

/// With commas, or `None` if there are no items.
pub fn list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> Option<String> {
    Some(items.into_iter().join(", ")).filter(|list| !list.is_empty())
}

/// A length of time, rounded down to a unit that leaves at least two of it.
pub fn span(seconds: i64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    count(seconds.max(0) / length, unit)
}

/// A key of etcd's, which may be any bytes, as one short line.
pub fn key_text(key: &[u8]) -> String {
    let text = String::from_utf8_lossy(key).escape_debug().to_string();
    let mut chars = text.chars();
    chars.by_ref().take(160).collect::<String>() + if chars.next().is_some() { "…" } else { "" }
}

/// Completes a hint that sends the operator to a snapshot, where the cluster has a store.
pub fn mention_the_store(cluster: &Cluster, hint: &mut String) {
    if cluster.store.is_some() && hint.contains("`restore FILE`") {
        hint.push_str("\nin place of FILE, `latest`, --at or --revision restores from the store");
    }
}
