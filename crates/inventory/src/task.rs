//! What one host should have, with every template rendered.

use std::collections::BTreeMap;
use std::path::PathBuf;

use provision_spec::Tool;
use serde::{Deserialize, Serialize};

use crate::{HostPath, SecretRef};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// Unique among all of a cluster's playbooks.
    pub id: String,
    /// The name of the file that declares it.
    pub playbook: String,
    pub builtin: bool,
    /// Ids of earlier tasks for the same member.
    pub needs: Vec<String>,
    /// Whether etcd must restart when this changes.
    pub restarts: bool,
    pub resource: Resource,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    User {
        name: String,
        home: Option<HostPath>,
    },
    Directory {
        path: HostPath,
        attrs: Attrs,
    },
    File {
        path: HostPath,
        attrs: Attrs,
        content: String,
    },
    /// A file whose content is read only to compare it or to write it.
    Secret {
        path: HostPath,
        attrs: Attrs,
        source: SecretRef,
    },
    Binary {
        path: HostPath,
        attrs: Attrs,
        source: BinarySource,
    },
    Link {
        path: HostPath,
        target: String,
    },
    Unit {
        name: String,
        content: String,
        enabled: bool,
        started: bool,
    },
    Sysctl {
        key: String,
        value: String,
    },
    Command {
        run: String,
        undo: Option<String>,
        env: BTreeMap<String, SecretRef>,
    },
    /// Only in built-in playbooks.
    Certificates {
        path: HostPath,
        group: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attrs {
    pub owner: String,
    pub group: String,
    pub mode: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BinarySource {
    /// A program from the cluster's etcd release. Only in built-in playbooks.
    Release(Tool),
    /// A file on the controller, as it was when the playbook was loaded.
    Local { file: PathBuf, sha256: String, size: u64 },
}
