//! Counts and lists, as a message has them.

use itertools::Itertools;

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

/// With commas, or `None` if there are no items.
pub fn list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> Option<String> {
    Some(items.into_iter().join(", ")).filter(|list| !list.is_empty())
}
