//! The CA, the certificates it signs, and the folder on the controller that holds them.
//!
//! This crate is internal to etcdctl-provision and has no stable API. It knows nothing of SSH or
//! inventories and never reads the clock: times are Unix seconds, passed in.

mod armor;
mod authority;
mod certificate;
mod constraints;
mod csr;
mod error;
mod folder;
mod key;
mod revocation;

pub use authority::{Authority, BACKDATE, Pair, Subject, Usage};
pub use certificate::{CertInfo, San, inspect, serial_of, signer};
pub use csr::Csr;
pub use error::{Error, Result};
pub use folder::Folder;
pub use key::{KeyPem, key_matches};
pub use revocation::{revocation_list, revoked_serials};
