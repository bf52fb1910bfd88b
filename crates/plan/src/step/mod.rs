//! Plans, their steps, what each step may do, and why a planner may refuse.

mod access;
mod action;
mod certificates;
mod consent;
mod disruption;
mod effects;
mod keys;
mod narration;
mod plan;
mod purge;
mod reason;
mod refusal;

pub use self::{
    access::*, action::*, certificates::*, consent::*, disruption::*, effects::*, keys::*,
    narration::*, plan::*, purge::*, reason::*, refusal::*,
};
