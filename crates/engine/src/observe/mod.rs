//! Reads hosts and etcd, and changes nothing. Each probe stands beside its script.

pub mod accounts;
pub mod audit;
pub mod certificates;
pub mod cluster;
pub mod diagnose;
pub mod existing;
pub mod foreign;
pub mod host;
pub mod log_positions;
pub mod questions;
pub mod scheduled;
pub mod store;
pub mod system;
pub mod wal;
