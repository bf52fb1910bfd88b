//! Which objects have aged out. It is only ever asked of the lineage that has just been backed up.

use std::collections::BTreeSet;

use provision_inventory::Retention;

use crate::catalog::HOUR;
use crate::{History, Lineage, Mark};

const DAY: i64 = 24 * HOUR;

impl History {
    /// In an order in which they can be deleted. Only periods that have a snapshot count, so that
    /// a pause in the backups ages none out.
    pub(crate) fn expired(&self, lineage: Lineage, retain: Retention, now: i64) -> Vec<String> {
        let Some(newest) = self.newest_snapshot() else { return Vec::new() };
        // What a wrong clock has dated ahead stays, and takes no other's place.
        let (proven, ahead): (Vec<_>, Vec<_>) =
            self.proven().map(|snapshot| snapshot.end).partition(|mark| mark.time <= now);
        let firsts = |length: i64, periods: u32| {
            let mut firsts = proven.clone();
            firsts.sort_by_key(|mark| mark.time);
            firsts.dedup_by_key(|mark| mark.time / length);
            firsts.split_off(firsts.len().saturating_sub(periods as usize))
        };
        // The hour under way is not yet a whole one.
        let hourly = firsts(HOUR, retain.hourly + u32::from(retain.hourly > 0));
        let horizon = hourly.iter().copied().fold(newest, Mark::min);

        let mut kept = BTreeSet::from_iter(
            [hourly, firsts(DAY, retain.daily), firsts(7 * DAY, retain.weekly), ahead].concat(),
        );
        kept.insert(newest);
        // A backup that is taken after an accident must not push out the one from just before it.
        kept.extend(proven.iter().filter(|mark| retain.hourly > 0 && now - mark.time < HOUR));
        let windows = self.windows(lineage).into_iter();
        let with_changes = windows.filter(|window| window.last.revision > window.first.revision);
        kept.extend(with_changes.map(|window| window.first).filter(|first| *first >= horizon));

        // Half of a pair may be an upload that is still under way.
        let is_old =
            |mark: &Mark| proven.contains(mark) || (now - mark.time > DAY && *mark < newest);
        let pairs = self
            .manifests
            .iter()
            .chain(&self.snapshots)
            .filter(|object| !kept.contains(&object.end) && is_old(&object.end));
        let changes =
            self.changes.iter().filter(|changes| changes.end.revision <= horizon.revision);
        pairs.chain(changes).map(|object| object.path.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use provision_plan::state::ClusterId;

    use super::*;
    use crate::{Catalog, Target};

    const LINEAGE: Lineage = Lineage { cluster_id: ClusterId(1), epoch: 0 };
    const START: i64 = 1_800_000_000_000;

    fn snapshot(history: &mut History, at: Mark) {
        history.add(&LINEAGE.snapshot(at), 1);
        history.add(&LINEAGE.manifest(at), 1);
        history.sort();
    }

    fn prune(history: &mut History, retain: Retention, now: i64) {
        let expired = history.expired(LINEAGE, retain, now);
        for list in [&mut history.snapshots, &mut history.manifests, &mut history.changes] {
            list.retain(|object| !expired.contains(&object.path));
        }
    }

    #[test]
    fn a_long_life_leaves_the_hours_days_and_weeks_and_a_pause_ages_nothing_out() {
        let (mut history, retain) =
            (History::default(), Retention { hourly: 3, daily: 2, weekly: 2 });
        let week = START - START % (7 * DAY);
        for hour in 0..=24 * 17 + 12 {
            let at = Mark { revision: hour + 1, time: week + hour * HOUR };
            snapshot(&mut history, at);
            prune(&mut history, retain, at.time);
        }
        prune(&mut history, retain, week + 1000 * DAY);
        let hours = Vec::from_iter(history.proven().map(|snapshot| snapshot.end.revision - 1));
        assert_eq!(hours, [24 * 7, 24 * 14, 24 * 16, 24 * 17, 417, 418, 419, 420]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Each move is some minutes, and what happens in them: changes, a gap or a snapshot.
        #[test]
        fn no_revision_of_the_last_hours_is_lost(moves in prop::collection::vec((1..50_i64, 0..8), 1..60), hourly in 0..4_u32) {
            let retain = Retention { hourly, daily: 1, weekly: 0 };
            let (mut whole, mut pruned, mut at) = (History::default(), History::default(), Mark { revision: 1, time: START });
            let mut marks = Vec::new();
            for (minutes, kind) in moves {
                let next = Mark { revision: at.revision + 2, time: at.time + minutes * 60_000 };
                for history in [&mut whole, &mut pruned] {
                    if kind > 1 {
                        history.add(&LINEAGE.changes(at, next), 1);
                    }
                    if kind % 3 == 0 {
                        snapshot(history, next);
                    }
                }
                at = next;
                marks.push((at, kind > 1));
                prune(&mut pruned, retain, at.time);
            }
            prop_assert_eq!(pruned.newest_snapshot(), whole.newest_snapshot());
            let [whole, pruned] = [whole, pruned].map(|history| Catalog([(LINEAGE, history)].into()));
            prop_assert_eq!(pruned.route(Target::Latest).map(|route| route.window.last), whole.route(Target::Latest).map(|route| route.window.last));
            for (mark, _) in marks.iter().filter(|(mark, followed)| *followed && at.time - mark.time <= (i64::from(hourly) - 1) * HOUR) {
                let target = Target::Revision(mark.revision - 1);
                prop_assert_eq!(pruned.route(target).is_ok(), whole.route(target).is_ok(), "{}", mark);
            }
        }
    }
}
