//! etcd's users and roles, as they were seen.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::{Keys, Permission};

/// Of etcd's users and roles, those that the inventory or the record names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AccessState {
    pub enabled: bool,
    pub roles: BTreeMap<String, BTreeMap<Keys, Permission>>,
    pub users: BTreeMap<String, Account>,
    /// The names of the rest.
    pub other_users: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    pub roles: BTreeSet<String>,
    /// Whether the declared password opens it; `None` if that could not be tried.
    pub password_matches: Option<bool>,
}
