//! What the engine tells whoever is watching. It writes to no terminal itself.

use std::sync::Arc;
use std::time::Duration;

use provision_plan::step::{Step, Tally};
use serde::Serialize;

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// Something the operator should hear of, whatever the outcome.
    Note(&'a str),
    Warning(&'a str),
    Download {
        what: &'a str,
        done: u64,
        total: Option<u64>,
    },
    /// A login is taking long.
    Dialling(&'a provision_plan::state::HostId),
    Started(&'a Step),
    /// What a step is waiting for, or how far it has come.
    Progress(&'a Step, &'a str),
    Finished(&'a Step, Duration),
    Failed(&'a Step, Duration),
}

/// Called from many tasks at once; the listener puts the events in order.
pub type Events = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// What steps find out that their command reports at its end.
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
        keys: u64,
        took_ms: u128,
    },
    /// `skipped` are those that somebody else wrote after the plan was made.
    RestoredKeys {
        written: u64,
        skipped: Tally,
    },
    /// Where a member's old data is kept, and how far it had come if the member could be asked.
    SetAside {
        member: String,
        path: String,
        raft_index: Option<u64>,
    },
}

/// What a run has done.
#[derive(Debug, Default, Serialize)]
pub struct Executed {
    /// The ids of its steps, in the order in which they ended.
    pub ran: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
}
