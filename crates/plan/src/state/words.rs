//! Counts and lists, as a message has them.

/// "1 step", "2 steps".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn joined(items: impl IntoIterator<Item = impl ToString>, between: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(between)
}

/// With commas, or `None` if there are no items.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    Some(joined(items, ", ")).filter(|list| !list.is_empty())
}

/// A few names, and how many more there are.
pub fn abridged(names: &[impl std::fmt::Display]) -> String {
    match names.split_at_checked(4) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", joined(first, ", "), rest.len())
        }
        _ => joined(names, ", "),
    }
}
