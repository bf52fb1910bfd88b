//! What a store holds, and which stretches of time that covers.

use std::collections::BTreeMap;

use provision_plan::state::ClusterId;
use serde::{Deserialize, Serialize};

use crate::names::{CHANGES, MANIFEST, Object, SNAPSHOTS};
use crate::{Lineage, Mark};

/// More changes than this, and than the snapshot before them, make a restore slow.
const MUCH: u64 = 64 << 20;
pub(crate) const HOUR: i64 = 3_600_000;

#[derive(Debug, Clone, Default)]
pub struct Catalog(pub BTreeMap<Lineage, History>);

/// Each list is in the order of revisions.
#[derive(Debug, Clone, Default)]
pub struct History {
    pub(crate) snapshots: Vec<Object>,
    pub(crate) manifests: Vec<Object>,
    pub(crate) changes: Vec<Object>,
    pub heartbeat: Option<Heartbeat>,
    /// What is wrong with one that is there.
    pub heartbeat_fault: Option<String>,
    /// What was listed, and has proved to be of no use.
    pub(crate) damaged: Vec<String>,
}

/// How far a follower has stored the changes. It is written after them, also when there are none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub(crate) format: u32,
    #[serde(flatten)]
    pub mark: Mark,
    /// The least that [`Progress::lead`] has been.
    pub lead: Option<i64>,
    /// Why its last snapshot has failed.
    pub fault: Option<String>,
}

/// How far a cluster says that it has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub revision: i64,
    /// The raft index less the revision. Each revision takes an entry of the log, so this never
    /// falls in one history. A restore starts the log anew, which shows here even after the
    /// cluster has passed its old revision.
    pub lead: i64,
}

impl Progress {
    pub fn new(revision: i64, raft_index: u64) -> Self {
        Self { revision, lead: 0_i64.saturating_add_unsigned(raft_index).saturating_sub(revision) }
    }
}

/// Every revision from `first` to `last` can be restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub lineage: Lineage,
    pub first: Mark,
    pub last: Mark,
}

impl Catalog {
    /// The one that ends last comes last.
    pub fn windows(&self) -> Vec<Window> {
        let all = self.0.iter().flat_map(|(lineage, history)| history.windows(*lineage));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|window| window.last.time);
        all
    }

    /// Where the backups of a cluster go on. `now` is what it has said since this was listed.
    pub fn lineage(&self, cluster_id: ClusterId, now: Option<Progress>) -> Lineage {
        let Some((lineage, history)) =
            self.0.iter().rfind(|(lineage, _)| lineage.cluster_id == cluster_id)
        else {
            return Lineage { cluster_id, epoch: 0 };
        };
        let lead = history.heartbeat.as_ref().and_then(|beat| beat.lead);
        let went_back = now.is_some_and(|now| {
            lead > Some(now.lead) || history.marks().any(|mark| mark.revision > now.revision)
        });
        Lineage { cluster_id, epoch: lineage.epoch + u32::from(went_back) }
    }
}

impl History {
    pub(crate) fn add(&mut self, path: &str, size: u64) {
        let read = |ending| Object::parse(path, size, ending);
        match path.split('/').nth(1) {
            Some(SNAPSHOTS) => {
                self.snapshots.extend(read(".db.zst"));
                self.manifests.extend(read(MANIFEST));
            }
            Some(CHANGES) => self.changes.extend(read(".pb.zst")),
            _ => {}
        }
    }

    pub(crate) fn sort(&mut self) {
        [&mut self.snapshots, &mut self.manifests, &mut self.changes]
            .into_iter()
            .for_each(|list| list.sort());
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.snapshots.iter().chain(&self.manifests).chain(&self.changes)
    }

    /// Everything that shows where the cluster has been, whether or not it can be restored.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.objects().map(|object| object.end).chain(self.heartbeat.as_ref().map(|beat| beat.mark))
    }

    /// A snapshot counts once its manifest has followed it.
    pub(crate) fn proven(&self) -> impl DoubleEndedIterator<Item = &Object> {
        self.snapshots.iter().filter(|snapshot| {
            let manifest = self.manifest_of(snapshot);
            manifest.is_some_and(|manifest| self.is_sound(manifest)) && self.is_sound(snapshot)
        })
    }

    /// What the listing alone shows to be of no use, and why.
    pub(crate) fn flaws(&self) -> impl Iterator<Item = (&Object, &'static str)> {
        let empty = self.objects().filter(|object| object.size == 0);
        let bare = self.snapshots.iter().filter(|snapshot| self.manifest_of(snapshot).is_none());
        let bare =
            bare.map(|snapshot| (snapshot, "has no manifest, so only the stock tools open it"));
        empty.map(|object| (object, "is empty")).chain(bare)
    }

    fn manifest_of(&self, snapshot: &Object) -> Option<&Object> {
        self.manifests.iter().find(|manifest| manifest.end == snapshot.end)
    }

    /// An empty one is what a power cut leaves in a folder, and it shows without the identity.
    fn is_sound(&self, object: &Object) -> bool {
        object.size > 0 && !self.damaged.contains(&object.path)
    }

    pub fn newest_snapshot(&self) -> Option<Mark> {
        self.proven().next_back().map(|snapshot| snapshot.end)
    }

    /// The changes that lead on from a revision. Those of two followers overlap.
    pub(crate) fn chain(&self, mut revision: i64) -> impl Iterator<Item = &Object> {
        self.changes.iter().filter(move |changes| {
            let leads_on = changes.start.revision <= revision
                && revision < changes.end.revision
                && self.is_sound(changes);
            if leads_on {
                revision = changes.end.revision;
            }
            leads_on
        })
    }

    pub(crate) fn windows(&self, lineage: Lineage) -> Vec<Window> {
        let mut windows: Vec<Window> = Vec::new();
        for first in self.proven().map(|snapshot| snapshot.end) {
            if windows.last().is_none_or(|window| window.last.revision < first.revision) {
                let end = self.chain(first.revision).last().map_or(first, |changes| changes.end);
                // While nothing is written, later marks have the same revision.
                let starts = self.changes.iter().map(|changes| changes.start);
                let idle = self.marks().chain(starts).filter(|mark| mark.revision == end.revision);
                windows.push(Window { lineage, first, last: idle.max().unwrap_or(end) });
            }
        }
        windows
    }

    /// Where a follower goes on. Snapshots alone do not show that the cluster has the same history still.
    pub fn position(&self) -> Option<Mark> {
        let ends = self.changes.iter().map(|changes| changes.end);
        // An outbox that has been shipped has only its heartbeat, and no changes may follow a gap.
        let last_beat = || {
            let marks = self.newest_snapshot().into_iter().chain([self.heartbeat.as_ref()?.mark]);
            marks.min_by_key(|mark| mark.revision)
        };
        let end = ends.chain(last_beat()).max()?;
        self.marks().filter(|mark| mark.revision == end.revision).max()
    }

    /// `since` is the revision from which the follower has missed nothing.
    pub fn needs_snapshot(&self, since: i64, now: i64) -> bool {
        let Some(newest) = self.proven().next_back() else { return true };
        let (reach, bytes) = self
            .chain(newest.end.revision)
            .fold((newest.end.revision, 0), |(_, bytes), changes| {
                (changes.end.revision, bytes + changes.size)
            });
        let ends = self
            .changes
            .iter()
            .map(|changes| changes.end)
            .chain(self.heartbeat.as_ref().map(|beat| beat.mark));
        let needed = ends.map(|mark| mark.revision).fold(since, i64::max);
        reach < needed || (now - newest.end.time).abs() >= HOUR || bytes > MUCH.max(newest.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINEAGE: Lineage = Lineage { cluster_id: ClusterId(1), epoch: 0 };

    /// A snapshot at revision 5, and changes up to 9 of this size.
    fn history(bytes: u64) -> History {
        let [first, last] = [5, 9].map(|revision| Mark { revision, time: revision });
        let mut history = History::default();
        [LINEAGE.snapshot(first), LINEAGE.manifest(first)]
            .iter()
            .for_each(|path| history.add(path, 1));
        history.add(&LINEAGE.changes(first, last), bytes);
        history
    }

    #[test]
    fn a_cluster_that_has_gone_back_starts_another_lineage() {
        let mark = Mark { revision: 9, time: 9 };
        let heartbeat = Some(Heartbeat { format: 1, mark, lead: Some(3), fault: None });
        let catalog = Catalog([(LINEAGE, History { heartbeat, ..history(1) })].into());
        let epoch = |id, revision, raft_index| {
            catalog.lineage(ClusterId(id), Some(Progress::new(revision, raft_index))).epoch
        };
        assert_eq!(catalog.lineage(ClusterId(1), None).epoch, 0);
        assert_eq!([epoch(1, 9, 12), epoch(1, 20, 23), epoch(2, 1, 1)], [0; 3]);
        assert_eq!([epoch(1, 8, 12), epoch(1, 20, 22)], [1; 2]);
    }

    #[test]
    fn without_changes_a_follower_goes_on_from_the_earlier_of_its_heartbeat_and_the_snapshot() {
        let position = |revision| {
            let mark = Mark { revision, time: 1 };
            let heartbeat = Some(Heartbeat { format: 1, mark, lead: None, fault: None });
            History { heartbeat, changes: Vec::new(), ..history(1) }.position().unwrap().revision
        };
        assert_eq!([position(3), position(7)], [3, 5]);
    }

    #[test]
    fn a_gap_that_a_snapshot_has_closed_is_not_met_again() {
        let (mut history, mark) = (history(1), Mark { revision: 20, time: 20 });
        [LINEAGE.snapshot(mark), LINEAGE.manifest(mark)]
            .iter()
            .for_each(|path| history.add(path, 1));
        assert_eq!(history.position().unwrap().revision, 9);
        history.heartbeat = Some(Heartbeat { format: 1, mark, lead: None, fault: None });
        assert_eq!(history.position(), Some(mark));
    }

    #[test]
    fn a_snapshot_is_due_after_an_hour_a_gap_or_many_changes() {
        assert!(!history(MUCH).needs_snapshot(9, HOUR));
        assert!(history(MUCH + 1).needs_snapshot(9, HOUR));
        assert!(history(1).needs_snapshot(9, HOUR + 5));
        assert!(history(1).needs_snapshot(10, HOUR));
    }
}
