//! How the releases differ in whom they let in.

use crate::{Line, Version};

/// The first Patroni of each line that logs in again when a lease's keep-alive is refused.
pub const OLDEST_SAFE_PATRONI: &str = "4.1.1 (or 4.0.8, or 3.3.9)";

/// Whether the `peer-cert-allowed-*` flags take several values with commas between them.
pub fn takes_lists_of_peers(version: Version) -> bool {
    version >= Line::V3_5.patch(15)
}

/// Whether a lease's keep-alive needs a valid token where authentication is on.
pub fn renews_leases_by_token(version: Version) -> bool {
    version.has_fix(&[Line::V3_4.patch(42), Line::V3_5.patch(28), Line::V3_6.patch(9)])
}
