//! One planner for each operation.

pub mod access;
pub mod adopt;
pub mod apply;
pub mod certs;
pub mod logins;
pub mod maintenance;
mod operation;
pub mod purge;
pub mod rebuild;
pub mod reset;
pub mod upkeep;
pub mod watch;

pub use self::operation::*;
