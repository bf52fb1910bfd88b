//! Internal to etcdctl-provision, with no stable API: observes hosts and executes plans. It emits
//! events, and knows nothing of the terminal.

mod accounts;
mod api;
pub mod audit;
pub mod backups;
pub mod clock;
pub mod diagnose;
mod events;
mod execute;
mod failure;
pub mod incumbent;
mod journal;
mod keys;
mod kubernetes;
pub mod local;
mod lock;
mod log;
mod measurement;
mod memo;
mod node;
mod observe;
pub mod offline;
mod releases;
mod scheduled;
mod script;
mod session;
mod snapshot;
mod store;
mod target;
pub mod tools;

pub use events::{Event, Events};
pub use execute::Settings;
pub use failure::{Failure, Kind};
pub use keys::{create_ca, local_certificates};
pub use lock::Lock;
pub use measurement::Measurement;
pub use provision_ssh::Prompter;
pub use releases::Binaries;
pub use session::{Access, Session};
pub use snapshot::SnapshotFile;
