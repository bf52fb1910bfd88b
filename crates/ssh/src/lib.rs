//! Connects to a host as `ssh` would, keeps one root shell there, and runs scripts and tunnels
//! through it. Internal to etcdctl-provision, with no stable API.

mod backlog;
mod config;
mod dialer;
mod environment;
mod error;
mod frame;
mod handshake;
mod host;
mod host_key;
mod identity;
mod key_pair;
mod known_hosts;
mod login;
mod prompt;
mod route;
mod session;
mod start;
mod target;
mod transport;
mod tunnel;
mod uplink;

pub use dialer::Dialer;
pub use environment::{Account, Environment};
pub use error::{ConnectError, RunError, Stage, TunnelError};
pub use frame::{InputPace, Output, quote};
pub use host::{Host, LockBusy, LockRequest};
pub use key_pair::KeyPair;
pub use prompt::Prompter;
pub use target::{HostKeys, Options, Secret, Target};
pub use tunnel::Tunnel;
