//! Reads an inventory and its playbooks into one checked [`Cluster`].
//!
//! This crate is internal to etcdctl-provision and has no stable API.

mod access;
pub mod activity;
mod address;
mod cluster;
pub mod duration;
pub mod error;
mod host_path;
pub mod input;
mod inventory;
pub mod name;
mod playbook;
mod secret;
mod task;
mod window;

pub use access::{Auth, Keys, Permission, User};
pub use address::{Address, Url};
pub use cluster::context::Rendered;
pub use cluster::store::{Location, Provider, Recipient, Retention, Store};
pub use cluster::{
    Backup, Cluster, Etcd, HostKeys, Member, OwnCa, Signing, Source, Sources, Ssh, Tls,
};
pub use error::{Error, Excerpt};
pub use host_path::HostPath;
pub use input::Access;
pub use inventory::{load, load_with_origins, merged, parse, schema, starter};
pub use name::Name;
pub use playbook::Playbook;
pub use secret::{SecretError, SecretRef};
pub use task::{Attrs, BinarySource, Resource, Task};
pub use window::Window;
