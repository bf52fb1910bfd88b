//! The changes to etcd's users and roles.

use std::fmt;

use provision_inventory::{Keys, Permission};

use crate::state::AccessState;

/// A user without a declared password gets a random one that nobody keeps, because etcd cannot
/// give a password later to a user that was made without.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AccessChange {
    AddRole(String),
    Grant {
        role: String,
        keys: Keys,
        permission: Permission,
    },
    AddUser(String),
    SetPassword(String),
    GrantRole {
        user: String,
        role: String,
    },
    /// Only once it is proved that we will be let in as root.
    Enable,
    Disable,
    RevokeRole {
        user: String,
        role: String,
    },
    Revoke {
        role: String,
        keys: Keys,
    },
    DeleteUser(String),
    DeleteRole(String),
}

impl AccessChange {
    /// Whether a client that works today may stop working.
    pub(crate) fn takes_away(&self, state: &AccessState) -> bool {
        match self {
            Self::AddRole(_) | Self::AddUser(_) | Self::GrantRole { .. } => false,
            Self::Grant { role, keys, permission } => {
                *permission != Permission::ReadWrite
                    && state.roles.get(role).is_some_and(|grants| grants.contains_key(keys))
            }
            _ => true,
        }
    }
}

impl fmt::Display for AccessChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddRole(role) => write!(f, "add the role {role}"),
            Self::Grant { role, keys, permission } => {
                write!(f, "give the role {role} {} on {keys}", permission.name())
            }
            Self::AddUser(user) => write!(f, "add the user {user}"),
            Self::SetPassword(user) => write!(f, "change the password of {user}"),
            Self::GrantRole { user, role } => write!(f, "give {user} the role {role}"),
            Self::Enable => f.write_str("turn authentication on"),
            Self::Disable => f.write_str(
                "turn authentication off, so that anybody with a certificate becomes root",
            ),
            Self::RevokeRole { user, role } => write!(f, "take the role {role} from {user}"),
            Self::Revoke { role, keys } => write!(f, "take {keys} from the role {role}"),
            Self::DeleteUser(user) => write!(f, "delete the user {user}"),
            Self::DeleteRole(role) => write!(f, "delete the role {role}"),
        }
    }
}
