//! The etcd crate against real etcd.

mod binaries;
mod client;
mod member;
