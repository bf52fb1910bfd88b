//! The units in which inventories and flags give a length of time.

/// With their lengths in seconds, longest first.
pub const TIME_UNITS: [(&str, u64); 4] = [("d", DAY), ("h", 3600), ("m", 60), ("s", 1)];

pub(crate) const DAY: u64 = 86_400;
