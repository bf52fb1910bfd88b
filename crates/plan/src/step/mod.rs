//! Plans, their steps, what each step may do, and why a planner may refuse.

pub mod access;
pub mod action;
pub mod consent;
pub mod disruption;
pub mod effects;
pub mod plan;
pub mod purge;
pub mod reason;
pub mod refusal;
