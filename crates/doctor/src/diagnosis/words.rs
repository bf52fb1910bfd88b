//! Lists, sizes and spans of time, as a sentence has them.

use std::fmt::Display;

/// "a", "a and b", "a, b and c", without repeats.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut words = distinct(items.into_iter().map(|item| item.to_string()));
    match words.pop() {
        Some(last) if !words.is_empty() => format!("{} and {last}", words.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub(super) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..0xa0_0000 => format!("{} KiB", bytes >> 10),
        0xa0_0000..0x4000_0000 => format!("{} MiB", bytes >> 20),
        _ => format!("{:.1} GiB", (bytes >> 20) as f64 / 1024.0),
    }
}

/// In the largest unit of which there are at least two.
pub(super) fn span(seconds: u64) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    match units.into_iter().find(|(length, _)| seconds >= 2 * length) {
        Some((length, unit)) => format!("{} {unit}", seconds / length),
        None => format!("{seconds} s"),
    }
}
