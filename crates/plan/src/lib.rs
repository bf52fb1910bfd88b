//! Internal to etcdctl-provision, with no stable API: observed state, the ownership record, the
//! planners, the quorum permit and the rules of diagnosis. Nothing here does I/O or reads a clock.

pub mod access;
pub mod action;
pub mod adopt;
pub mod apply;
pub mod assumptions;
pub mod audit;
mod converge;
pub mod desired;
pub mod diagnosis;
mod drift;
pub mod effects;
pub mod fact;
pub mod finding;
pub mod flags;
pub mod former;
pub mod health;
pub mod ids;
pub mod issue;
pub mod layout;
pub mod maintenance;
pub mod model;
pub mod observed;
mod ownership;
pub mod quorum;
pub mod rebuild;
pub mod record;
pub mod record_repair;
pub mod refusal;
pub mod reset;
pub mod scheduled;
pub mod step;
pub mod store;
pub mod stored;
mod survey;
mod trust;
pub mod upkeep;

pub use survey::{Fresh, Inputs, Terms};
pub use trust::{CertificateWish, names as certificate_names};
