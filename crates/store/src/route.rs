//! Finds the objects that lead to a point in the past.

use std::fmt;

use provision_plan::state::timestamp::precise;

use crate::names::Object;
use crate::{Catalog, Lineage, Mark, Window};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Latest,
    Time(i64),
    Revision(i64),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Route {
    pub window: Window,
    pub snapshot: Object,
    /// The last of them may go further than the target.
    pub changes: Vec<Object>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Miss {
    Empty,
    Outside {
        target: Target,
        nearest: Mark,
    },
    /// The store knows of a later point than any that it can give.
    Broken {
        known: Mark,
        nearest: Mark,
    },
    Ambiguous(i64),
}

impl Catalog {
    pub(crate) fn route(&self, target: Target) -> Result<Route, Miss> {
        let window = self.window(target)?;
        let history = self.0.get(&window.lineage).ok_or(Miss::Empty)?;
        let is_reached = |mark: Mark| match target {
            Target::Latest => true,
            Target::Time(time) => mark.time <= time,
            Target::Revision(revision) => mark.revision <= revision,
        };
        let inside =
            |mark: Mark| (window.first.revision..=window.last.revision).contains(&mark.revision);
        let snapshot =
            history.proven().rfind(|snapshot| inside(snapshot.end) && is_reached(snapshot.end));
        let snapshot = snapshot.ok_or(Miss::Empty)?.clone();
        let mut reach = snapshot.end;
        let changes = history.chain(reach.revision).take_while(|changes| {
            let is_there =
                target == Target::Revision(std::mem::replace(&mut reach, changes.end).revision);
            is_reached(changes.start) && !is_there && target != Target::Time(changes.start.time)
        });
        let mut changes = Vec::from_iter(changes.cloned());
        // Where changes overlap, the next may start before a target that this one has passed.
        let enough = changes.iter().position(|changes| !is_reached(changes.end));
        changes.truncate(enough.map_or(usize::MAX, |last| last + 1));
        Ok(Route { window, snapshot, changes })
    }

    /// What keeps the newest state from being restored, as far as a listing shows it.
    pub fn fault_of_latest(&self) -> Option<String> {
        self.window(Target::Latest)
            .err()
            .filter(|miss| *miss != Miss::Empty)
            .map(|miss| miss.to_string())
    }

    fn window(&self, target: Target) -> Result<Window, Miss> {
        let windows = self.windows();
        let newest = *windows.last().ok_or(Miss::Empty)?;
        let (wanted, measure): (_, fn(Mark) -> i64) = match target {
            Target::Time(time) => (time, |mark| mark.time),
            Target::Revision(revision) => (revision, |mark| mark.revision),
            Target::Latest => {
                return match self.beyond(newest.lineage, newest.last) {
                    Some(known) => Err(Miss::Broken { known, nearest: newest.last }),
                    None => Ok(newest),
                };
            }
        };
        let covers =
            |window: &&Window| (measure(window.first)..=measure(window.last)).contains(&wanted);
        match Vec::from_iter(windows.iter().filter(covers))[..] {
            [_, _, ..] if target == Target::Revision(wanted) => Err(Miss::Ambiguous(wanted)),
            [.., window] => Ok(*window),
            [] => {
                let edges = windows.iter().flat_map(|window| [window.first, window.last]);
                let nearest = edges.min_by_key(|edge| measure(*edge).abs_diff(wanted));
                Err(Miss::Outside { target, nearest: nearest.unwrap_or(newest.last) })
            }
        }
    }

    /// The newest sign of a state that came after this one.
    fn beyond(&self, lineage: Lineage, mark: Mark) -> Option<Mark> {
        let all = self.0.iter().flat_map(|(own, history)| {
            history.marks().filter(move |other| {
                if *own == lineage {
                    other.revision > mark.revision
                } else {
                    other.time > mark.time
                }
            })
        });
        all.max_by_key(|mark| (mark.time, mark.revision))
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => {
                f.write_str("the store has no backup of this cluster that can be restored")
            }
            Self::Outside { target: Target::Time(time), .. } => {
                write!(f, "no backup in the store covers {}", precise(*time))
            }
            Self::Outside { target: Target::Revision(revision), .. } => {
                write!(f, "no backup in the store covers revision {revision}")
            }
            Self::Outside { target: Target::Latest, .. } => {
                f.write_str("no backup in the store covers that")
            }
            Self::Broken { known, nearest } => {
                write!(
                    f,
                    "the store knows of {known}, and what follows revision {} is missing or \
                     cannot be opened",
                    nearest.revision
                )
            }
            Self::Ambiguous(revision) => {
                write!(f, "more than one cluster of this name has had a revision {revision}")
            }
        }
    }
}

impl Miss {
    pub fn hint(&self) -> String {
        match self {
            Self::Empty => {
                "check `name` and `backup.store`; `backup` takes the first snapshot".into()
            }
            Self::Ambiguous(_) => "name a time with --at; `backup --list` shows the windows".into(),
            Self::Outside { nearest, .. } | Self::Broken { nearest, .. } => format!(
                "the nearest point that can be restored is revision {}, with --at {}",
                nearest.revision,
                precise(nearest.time)
            ),
        }
    }
}
