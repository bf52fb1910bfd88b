//! Health, the quorum gate, and the checks that every planner starts with.

pub mod context;
pub mod guards;
pub mod health;
pub mod precheck;
pub mod quorum;
