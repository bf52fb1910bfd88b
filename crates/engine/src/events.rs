//! What the engine tells whoever is watching. It writes to no terminal itself.

use std::sync::Arc;
use std::time::Duration;

use provision_plan::step::plan::Step;

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// Something the operator should hear of, whatever the outcome.
    Note(&'a str),
    Download {
        what: &'a str,
        done: u64,
        total: Option<u64>,
    },
    /// A login is taking long.
    Dialling(&'a provision_plan::state::ids::HostId),
    Started(&'a Step),
    /// What a step is waiting for, or how far it has come.
    Progress(&'a Step, &'a str),
    Finished(&'a Step, Duration),
    Failed(&'a Step, Duration),
}

/// Called from many tasks at once; the listener puts the events in order.
pub type Events = Arc<dyn Fn(Event<'_>) + Send + Sync>;
