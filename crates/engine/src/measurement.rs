//! What steps find out that their command reports at its end.

use std::sync::PoisonError;

use serde::Serialize;

use crate::Session;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Measurement {
    /// The database's size, in bytes.
    Defragmented {
        member: String,
        before: u64,
        after: u64,
    },
    /// The times count from the order to kill the leader.
    Drill {
        member: String,
        new_leader_ms: u128,
        longest_stall_ms: u128,
        member_back_ms: u128,
        writes: usize,
        lost_writes: usize,
    },
    Rehearsal {
        member: String,
        revision: i64,
        took_ms: u128,
    },
    /// Where a member's old data is kept, and how far it had come if the member could be asked.
    SetAside {
        member: String,
        path: String,
        raft_index: Option<u64>,
    },
}

impl Session {
    pub(crate) fn measure(&self, measurement: Measurement) {
        tracing::info!("{measurement:?}");
        self.measurements.lock().unwrap_or_else(PoisonError::into_inner).push(measurement);
    }

    pub fn take_measurements(&self) -> Vec<Measurement> {
        std::mem::take(&mut self.measurements.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
