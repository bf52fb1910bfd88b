//! Internal to etcdctl-provision, with no stable API: snapshots and changes in a folder or bucket.
//! Times are Unix times in milliseconds.

mod backend;
mod catalog;
mod changes;
mod error;
mod fetch;
mod manifest;
mod names;
mod retention;
mod route;
mod seal;
mod store;

pub use catalog::{Catalog, Heartbeat, History, Progress, Window};
pub use changes::Batch;
pub use error::Error;
pub use fetch::Fetched;
pub use manifest::{AuthMark, MANIFEST_FORMAT, Manifest};
pub use names::{Lineage, Mark};
pub use route::{Miss, Target};
pub use store::Store;

/// Of the changes, and of the follower's heartbeat.
const FORMAT: u32 = 1;
