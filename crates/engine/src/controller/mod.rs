//! Keys, downloads, snapshots and notes on the machine that runs us.

pub mod author;
pub mod backups;
pub mod chart;
pub(crate) mod checkout;
pub mod clashes;
pub mod client;
pub mod download;
pub mod keys;
pub mod last_seen;
pub mod local;
pub mod pem;
pub mod releases;
pub(crate) mod revoked;
pub(crate) mod saved_history;
pub(crate) mod signing;
pub mod snapshot_file;
