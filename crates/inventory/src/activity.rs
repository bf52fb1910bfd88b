//! Says which of the user's files is being worked on, so that a process which is ended for using
//! too much can be traced to it. Nothing inside a template engine can tell that afterwards.

use std::sync::OnceLock;

use provision_files::printable;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// `file` or `file:line`, fit to print.
    pub place: String,
    pub subject: Subject,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// An inventory, a playbook or a file to import, with whatever it names.
    Document,
    Template,
    Binary,
}

/// Is told of each activity as it begins, and `None` as the innermost one ends.
pub type Observer = fn(Option<Activity>);

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Sets the observer of this process. Only the first call counts.
pub fn observe(observer: Observer) {
    OBSERVER.get_or_init(|| observer);
}

/// Without an observer, the place is not even worked out.
pub fn during<T>(subject: Subject, place: impl FnOnce() -> String, work: impl FnOnce() -> T) -> T {
    let Some(observer) = OBSERVER.get() else { return work() };
    observer(Some(Activity { place: printable(&place()), subject }));
    let result = work();
    observer(None);
    result
}
