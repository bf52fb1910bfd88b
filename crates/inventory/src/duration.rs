//! Lengths of time as inventories and flags give them: a whole number and one of d, h, m and s.

use std::time::Duration;

/// With their lengths in seconds, longest first.
const UNITS: [(char, u64); 4] = [('d', DAY), ('h', 3600), ('m', 60), ('s', 1)];
pub(crate) const DAY: u64 = 86_400;

pub fn parse(text: &str) -> Option<Duration> {
    let (number, unit) =
        UNITS.into_iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)))?;
    Some(Duration::from_secs(u64::from(number.parse::<u32>().ok()?) * unit))
}

/// In the largest unit that fits.
pub fn show(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (name, unit) =
        UNITS.into_iter().find(|(_, unit)| seconds.is_multiple_of(*unit)).unwrap_or(('s', 1));
    format!("{}{name}", seconds / unit)
}
