//! What is known of a snapshot that has been proven, kept beside it.

use provision_plan::state::{ClusterId, Serials};
use serde::{Deserialize, Serialize};

pub const MANIFEST_FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub cluster: String,
    pub member: String,
    /// These two are unknown where etcd was not there to ask.
    pub cluster_id: Option<ClusterId>,
    pub version: Option<String>,
    /// The snapshot holds at least this revision.
    pub revision: Option<i64>,
    /// How many keys it holds. A manifest without this says nothing of the pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<u64>,
    pub time: String,
    pub size: u64,
    pub sha256: String,
    /// A copy of the database file, which lacks a snapshot's closing hash.
    pub bare: bool,
    /// In a store, the public keys that it is encrypted to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificates: Option<Serials>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<AuthMark>,
}

/// Tells one state of a cluster's users, roles and passwords from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuthMark {
    /// etcd does not count turning it on as a revision.
    pub enabled: bool,
    pub revision: u64,
}
