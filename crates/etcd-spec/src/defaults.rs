//! The settings that a cluster gets unless its inventory says otherwise.
//!
//! A cluster keeps the edition that it was built with, so that a newer release of this tool does
//! not restart it. An edition covers these settings and the built-in playbooks with their
//! templates. Never change what an edition yields; add a new edition.

use std::collections::BTreeMap;

use crate::settings::{COMPACTION_MODE, RETENTION};
use crate::{SettingError, Version, overlay_settings, render_settings};

/// The edition that new clusters are built with.
pub const DEFAULTS_EDITION: u32 = 1;

/// The defaults of an edition. So far they are the same for every version. Edition 0 leaves
/// everything to etcd.
pub fn default_settings(edition: u32, _version: Version) -> BTreeMap<String, String> {
    let mut defaults = Vec::new();
    if edition >= 1 {
        // Without compaction the history grows until the quota stops all writes.
        defaults.extend([(COMPACTION_MODE, "periodic"), (RETENTION, "1h")]);
        // A member that returns from a partition then cannot depose a healthy leader.
        defaults.push(("pre-vote", "true"));
        // The initial corruption check stays off. Members that start together, as after a power
        // cut, each wait out a timeout for every peer that is still in its own check.
    }
    defaults.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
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
