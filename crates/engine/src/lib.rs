//! Internal to etcdctl-provision, with no stable API: observes hosts and executes plans. It emits
//! events, and knows nothing of the terminal.

pub mod clock;
pub mod controller;
mod events;
mod execute;
mod failure;
mod observe;
pub mod service;
pub mod session;
pub mod workflow;

pub use controller::keys::create_ca;
pub use events::{Event, Events, Executed, Measurement};
pub use failure::{Failure, Kind};
pub use provision_ssh::{Prompter, quote as shell_word};
pub use session::{Access, Lock, Session};
