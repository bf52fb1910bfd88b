//! A member's log and database, as read from their files.

use std::collections::BTreeMap;

/// The end of a member's log.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LogTail {
    pub committed: u64,
    pub last: u64,
    pub last_term: u64,
    /// The last entry that etcd could replay, as nothing before it is damaged.
    pub last_sound: u64,
    /// By index. Only what was read is here.
    pub entries: BTreeMap<u64, LogEntry>,
    pub fault: Option<String>,
    /// There may have been entries after `last`.
    pub end_is_lost: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogEntry {
    /// A damaged entry has none.
    pub checksum: Option<u32>,
    /// A client has written something with it.
    pub is_write: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DatabaseFile {
    /// The last log entry that is in it.
    pub applied: u64,
    pub bytes: u64,

    pub revision: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// It was read, and is wrong or gone.
    #[error("{0}")]
    Damaged(String),
    /// The read failed, and the next may not.
    #[error("{0}")]
    Unread(String),
}

/// Where one log parts from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fork {
    /// The last entry that is not known to differ.
    pub after: u64,
    /// Those after it in the first log.
    pub writes: usize,
}

impl LogTail {
    /// What this log has up to the entry `until`, and `other` lacks up to `reach`. `None` if too
    /// little of them was read to tell.
    ///
    /// Two logs that have one entry in common have all before it in common too.
    pub fn fork_from(&self, until: u64, other: &Self, reach: u64) -> Option<Fork> {
        let mut fork = Fork { after: until, writes: 0 };
        for (&index, own) in self.entries.range(..=until).rev() {
            let theirs = other.entries.get(&index).map(|entry| entry.checksum);
            match (own.checksum, theirs) {
                _ if index > reach => {}
                (Some(own), Some(Some(theirs))) if own != theirs => {}
                (_, None) => break,
                _ => return Some(fork),
            }
            fork = Fork {
                after: index.saturating_sub(1),
                writes: fork.writes + usize::from(own.is_write),
            };
        }
        (fork.writes > 0 || fork.after == 0).then_some(fork)
    }

    pub fn writes_after(&self, index: u64) -> usize {
        self.entries.range(index.saturating_add(1)..).filter(|(_, entry)| entry.is_write).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter is a write, a digit is an entry of etcd's own, and `.` was not read.
    fn log(entries: &str) -> LogTail {
        let read = (1..).zip(entries.chars()).filter(|(_, entry)| *entry != '.');
        let entry = |c: char| LogEntry { checksum: Some(c.into()), is_write: c.is_alphabetic() };
        let entries: BTreeMap<_, _> = read.map(|(index, c)| (index, entry(c))).collect();
        LogTail { last: entries.keys().copied().max().unwrap_or(0), entries, ..LogTail::default() }
    }

    #[test]
    fn writes_are_counted_from_where_the_logs_part() {
        let cases = [
            ("abc", "abcde", Some((3, 0))),
            ("abcd1e", "abc", Some((3, 2))),
            ("abcde", "ab123xyz", Some((2, 3))),
            ("ab12", "ab34", Some((2, 0))),
            ("abc", "....ef", None),
            ("...12", "ab", None),
            ("...12", "ab345", None),
        ];
        for (own, other, expected) in cases {
            let (tail, theirs) = (log(own), log(other));
            let fork = tail.fork_from(tail.last, &theirs, theirs.last);
            assert_eq!(fork.map(|fork| (fork.after, fork.writes)), expected, "{own} and {other}");
        }
    }
}
