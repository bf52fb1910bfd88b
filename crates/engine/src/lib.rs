//! Internal to etcdctl-provision, with no stable API: observes hosts and executes plans. It emits
//! events, and knows nothing of the terminal.

pub mod clock;
pub mod controller;
mod events;
pub mod execute;
mod failure;
pub mod observe;
pub mod service;
pub mod session;
pub mod workflow;

pub use controller::keys::{create_ca, local_certificates};
pub use controller::releases::Binaries;
pub use controller::snapshot_file::SnapshotFile;
pub use provision_ssh::Prompter;

pub use events::{Event, Events, Measurement};
pub use execute::Settings;
pub use failure::{Failure, Kind};
pub use provision_ssh::quote as shell_word;
pub use session::lock::Lock;
pub use session::{Access, Session};
