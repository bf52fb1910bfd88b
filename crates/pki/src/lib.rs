//! The CA, the certificates it signs, and the folder on the controller that holds them.
//!
//! This crate is internal to etcdctl-provision and has no stable API. It knows nothing of SSH or
//! inventories and never reads the clock: times are Unix seconds, passed in.

mod armor;
mod authority;
mod certificate;
mod constraints;
mod error;
mod folder;
mod key;

pub use authority::{Authority, Pair, Request, Usage};
pub use certificate::{CertInfo, San, inspect, signer};
pub use error::{Error, Result};
pub use folder::Folder;
pub use key::{KeyPem, key_matches};
