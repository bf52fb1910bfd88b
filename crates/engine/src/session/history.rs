//! A run's entry in the history, and what the hosts lack of the earlier ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use provision_plan::state::{HostId, RunEntry, RunName};

pub(crate) type Listings = BTreeMap<HostId, BTreeSet<RunName>>;

pub(crate) struct History {
    pub entry: RunEntry,
    /// Of the hosts that could be asked.
    pub listings: Listings,
    /// Those that some host is to be given, or with `save_as`, all.
    pub earlier: BTreeMap<RunName, RunEntry>,
    pub save_as: Option<PathBuf>,
}
