//! What each command does, from opening a session to its result.

pub mod backup;
pub mod etcdctl;
pub mod import;
pub mod offline;
