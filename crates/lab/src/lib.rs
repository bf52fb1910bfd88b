//! Throw-away Linux hosts with systemd and sshd, for the tests, the demo and the benchmark.
//!
//! This crate is internal and has no stable API. It needs root.

mod cache;
mod cgroup;
mod container;
mod delay;
mod files;
mod host;
mod hub;
mod lab;
mod network;
mod process;
mod release;
mod scratch;
mod shell;
mod system;
mod uplink;
mod wait;

pub use cache::{install_packages, prepare};
pub use files::{FileState, Kind, Stamped};
pub use host::Host;
pub use lab::Lab;
pub use release::Release;
pub use system::System;
pub use wait::wait_until;
