//! What each command does, from opening a session to its result.
//!
//! Every change takes one way: observe, plan, preflight, consent, run. Each of the last three takes
//! what only the one before it can make, so none can be left out.

pub mod backup;
pub mod certificates;
pub mod change;
pub mod consent;
pub mod etcdctl;
pub mod follow;
pub mod given;
pub mod health;
pub mod history;
pub mod import;
pub mod keys;
pub mod maintain;
pub mod metrics;
pub mod offline;
pub mod operator;
pub mod planning;
mod preflight;
mod provenance;
mod run;
pub mod saved;
pub mod usage;
pub mod watch;
