//! One planner for each operation.

pub mod access;
pub mod adopt;
pub mod apply;
mod backups;
pub mod certs;
pub mod leadership;
pub mod logins;
pub mod maintain;
pub mod maintenance;
mod operation;
pub mod purge;
pub mod rebuild;
pub mod reset;
pub mod upkeep;
pub mod watch;

pub use self::operation::*;
