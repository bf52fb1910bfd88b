//! What a host has, how that differs from the playbooks, and what of it is ours.

mod converge;
mod drift;
mod ownership;
pub mod record_repair;
pub(crate) mod renewal;
pub(crate) mod restrictions;
pub(crate) mod revocation;
pub mod trust;

pub(crate) use self::{converge::*, ownership::*};
pub use drift::*;
