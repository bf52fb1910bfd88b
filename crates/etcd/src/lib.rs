//! A client for etcd's API over any byte stream, and the fetching of etcd's releases.
//!
//! This crate is internal to etcdctl-provision and has no stable API.

mod client;
mod connection;
pub mod database;
mod entry;
mod error;
mod hash;
mod proto;
pub mod release;
mod snapshot;
pub mod spool;
mod transport;
mod types;
pub mod wal;

pub use client::{Access, AuthChange, Client, Grant, Login, Watch};
pub use entry::{Event, KeyValue, Lease};
pub use error::{Error, ErrorKind};
pub use hash::{Fingerprint, fingerprint};
pub use transport::{Credentials, Dial, Stream};
pub use types::{Alarm, AlarmKind, Downgrade, HashKv, Member, SnapshotInfo, Status};
