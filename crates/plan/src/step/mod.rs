//! Plans, their steps, what each step may do, and why a planner may refuse.

pub mod action;
pub mod effects;
pub mod plan;
pub mod purge;
pub mod refusal;
