//! What a host has, how that differs from the playbooks, and what of it is ours.

pub mod converge;
pub mod drift;
pub mod ownership;
pub mod record_repair;
pub mod trust;
