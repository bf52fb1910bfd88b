//! The settings that a cluster gets unless its inventory says otherwise.
//!
//! A cluster keeps the edition that it was built with, so that a newer release of this tool does
//! not restart it. An edition covers these settings and the built-in playbooks with their
//! templates. Never change what an edition yields; add a new edition.

use std::collections::BTreeMap;

use crate::settings::{COMPACTION_MODE, RETENTION};
use crate::{Line, SettingError, Version, overlay_settings, render_settings};

/// The edition that new clusters are built with.
pub const DEFAULTS_EDITION: u32 = 2;

const HASH_CHECK: &str = "experimental-compact-hash-check-enabled";

/// The defaults of an edition. Edition 0 leaves everything to etcd.
pub fn default_settings(edition: u32, version: Version) -> BTreeMap<String, String> {
    let mut defaults = Vec::new();
    if edition >= 1 {
        // Without compaction the history grows until the quota stops all writes.
        defaults.extend([(COMPACTION_MODE, "periodic"), (RETENTION, "1h")]);
        // A member that returns from a partition then cannot depose a healthy leader.
        defaults.push(("pre-vote", "true"));
        // The initial corruption check stays off. Members that start together, as after a power
        // cut, each wait out a timeout for every peer that is still in its own check.
    }
    // The leader compares hashes that each compaction yields anyway, so this reads nothing more.
    // Earlier releases hash a deletion at the compacted revision, which later ones keep and skip.
    if edition >= 2 && version >= Line::V3_5.patch(16) {
        defaults.push((HASH_CHECK, "true"));
    }
    defaults.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// The edition that a member with these flags was built with, for when no record says.
pub fn edition_of(flags: &BTreeMap<String, String>) -> u32 {
    let by_gate =
        flags.get("feature-gates").is_some_and(|gates| gates.contains("CompactHashCheck"));
    if by_gate || flags.contains_key(HASH_CHECK) { 2 } else { 1 }
}

/// The user's settings over an edition's defaults, checked and spelled for `version`.
pub fn effective_settings(
    edition: u32,
    user: &BTreeMap<String, String>,
    version: Version,
) -> Result<BTreeMap<String, String>, SettingError> {
    let mut defaults = default_settings(edition, version);
    // The default retention is a time, which means nothing in another mode.
    if user.get(COMPACTION_MODE).is_some_and(|mode| Some(mode) != defaults.get(COMPACTION_MODE)) {
        defaults.remove(RETENTION);
    }
    render_settings(&overlay_settings(&defaults, user), version)
}
