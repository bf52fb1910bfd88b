//! Internal to etcdctl-provision, with no stable API: the rules that turn facts into findings, and
//! the audit of leftovers. Nothing here does I/O or reads a clock.

pub mod audit;
pub mod diagnosis;
mod finding;
pub mod scheduled;
pub mod status;
pub mod stored;
pub mod usage;

pub use finding::*;
