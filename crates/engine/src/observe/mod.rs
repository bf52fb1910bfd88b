//! Reads hosts and etcd, and changes nothing. Each probe stands beside its script.

pub mod accounts;
pub mod agreement;
pub mod audit;
pub mod certificates;
pub mod cluster;
pub mod damage;
pub mod data;
pub mod diagnose;
pub mod existing;
pub mod files;
pub mod foreign;
pub mod host;

pub mod backups;
pub(crate) mod history;
pub(crate) mod kubernetes;
pub(crate) mod maintenance;
pub mod questions;
pub(crate) mod secrets;
pub mod store;
pub mod system;
pub mod usage;
pub mod wal;
