//! etcd's users and roles, as they were seen.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::{Keys, Permission, SecretError};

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
    pub password: PasswordCheck,
}

/// What came of trying the declared password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PasswordCheck {
    Matches,
    Differs,
    /// None is declared, or authentication is off, in which case etcd checks none.
    NotTried,
    /// It is not on this machine.
    Unread(SecretError),
    /// The user was added with `--no-password`, and etcd never gives such a user one.
    Impossible,
}
