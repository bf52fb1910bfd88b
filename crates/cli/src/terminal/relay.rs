//! In a worker, all that would be printed goes to the parent process instead.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::{env, io};

use provision_inventory::activity::Activity;
use serde::{Deserialize, Serialize};

use super::Text;

/// Marks the worker, and says whether its parent's stderr is a terminal.
pub(crate) const WORKER: &str = "ETCDCTL_PROVISION_WORKER";

static PARENT_HAS_TERMINAL: LazyLock<Option<bool>> =
    LazyLock::new(|| env::var(WORKER).ok()?.parse().ok());

#[derive(Serialize, Deserialize)]
pub enum Message {
    Print(String),
    Tell(Text),
    Activity(Option<Activity>),
}

pub fn is_in_worker() -> bool {
    PARENT_HAS_TERMINAL.is_some()
}

/// The stderr that the user sees, which a worker does not have.
pub fn stderr_is_terminal() -> bool {
    PARENT_HAS_TERMINAL.unwrap_or_else(|| io::stderr().is_terminal())
}

/// From the worker to its parent. If that has gone, there is nobody left to tell.
pub fn send(message: &Message) {
    if let Ok(line) = serde_json::to_string(message) {
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }
}
