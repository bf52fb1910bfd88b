//! What a restore of one prefix does to the keys. No value is part of a plan.

use crate::state::{count, key_text};

const SAMPLES: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyChanges {
    pub prefix: String,
    /// Where the keys come from, as words that follow "from".
    pub source: String,
    /// How many keys it has under the prefix.
    pub found: u64,
    pub created: Tally,
    pub changed: Tally,
    pub deleted: Tally,
    /// Their values differ, and stay.
    pub differing: Tally,
    /// Of those that are written, the ones with a lease.
    pub leased: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Tally {
    pub count: u64,
    pub samples: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, key: &[u8]) {
        self.count += 1;
        if self.samples.len() < SAMPLES {
            self.samples.push(key_text(key));
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let among = if self.count > self.samples.len() as u64 { ", among them" } else { ":" };
        write!(f, "{}{among} {}", count(self.count, "key"), self.samples.join(", "))
    }
}

impl KeyChanges {
    pub fn details(&self) -> Vec<String> {
        let all = [("create", &self.created), ("change", &self.changed), ("delete", &self.deleted)];
        all.iter()
            .filter(|(_, tally)| tally.count > 0)
            .map(|(verb, tally)| format!("{verb} {tally}"))
            .collect()
    }
}
