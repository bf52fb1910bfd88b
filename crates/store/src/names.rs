//! An object's name says what it holds, so that a listing is the index and takes no key.

use std::fmt;

use provision_plan::state::{ClusterId, timestamp};
use serde::{Deserialize, Serialize};

/// One unbroken count of revisions. A restore or a new start gives the cluster another ID. `epoch`
/// goes up where somebody has taken the cluster back and kept its ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lineage {
    pub cluster_id: ClusterId,
    pub epoch: u32,
}

/// The cluster was seen at this revision, at this time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub revision: i64,
    pub time: i64,
}

/// A snapshot starts and ends at the same mark. Changes lead from the one to the other.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Object {
    pub start: Mark,
    pub end: Mark,
    pub path: String,
    pub size: u64,
}

pub(crate) const SNAPSHOTS: &str = "snapshots";
pub(crate) const CHANGES: &str = "changes";

pub(crate) const MANIFEST: &str = ".db.json";
pub(crate) const ENCRYPTED: &str = ".age";

impl fmt::Display for Lineage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.cluster_id.0, self.epoch)
    }
}

impl Lineage {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (id, epoch) = name.split_once('-')?;
        let lineage = Self {
            cluster_id: ClusterId(u64::from_str_radix(id, 16).ok()?),
            epoch: epoch.parse().ok()?,
        };
        (lineage.to_string() == name).then_some(lineage)
    }

    pub fn heartbeat(self) -> String {
        format!("{self}/follower.json")
    }

    pub(crate) fn snapshot(self, at: Mark) -> String {
        format!("{self}/{SNAPSHOTS}/{}.db.zst", at.name())
    }

    pub(crate) fn manifest(self, at: Mark) -> String {
        format!("{self}/{SNAPSHOTS}/{}{MANIFEST}", at.name())
    }

    pub(crate) fn changes(self, start: Mark, end: Mark) -> String {
        format!("{self}/{CHANGES}/{}_{}.pb.zst", start.name(), end.name())
    }
}

impl Mark {
    fn name(self) -> String {
        format!("{}-r{}", timestamp::precise(self.time).replace(['-', ':'], ""), self.revision)
    }

    fn parse(name: &str) -> Option<Self> {
        let (time, revision) = name.split_once("-r")?;
        let mark = Self { time: timestamp::parse(time)?, revision: revision.parse().ok()? };
        (mark.name() == name && mark.revision > 0).then_some(mark)
    }
}

impl Object {
    /// `None` for what is not ours, or has another `ending`.
    pub fn parse(path: &str, size: u64, ending: &str) -> Option<Self> {
        let [_, _, name] = Vec::from_iter(path.split('/'))[..] else { return None };
        let marks = name.strip_suffix(ENCRYPTED).unwrap_or(name).strip_suffix(ending)?;
        let (start, end) = marks.split_once('_').unwrap_or((marks, marks));
        Some(Self { start: Mark::parse(start)?, end: Mark::parse(end)?, path: path.into(), size })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "revision {} of {}", self.revision, timestamp::precise(self.time))
    }
}
