//! Health, the quorum gate, and the checks that every planner starts with.

mod context;
pub mod guards;
mod health;
pub mod history;
mod precheck;
mod quorum;

pub use self::{context::require_name, health::*, quorum::*};
pub(crate) use self::{context::*, precheck::*};
