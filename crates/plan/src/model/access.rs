//! How etcd keeps users and roles. The model knows no passwords, so they are never checked.

use std::collections::BTreeSet;

use super::Fault;
use crate::access::{AccessChange, AccessState, Account};

impl AccessState {
    pub(super) fn apply(&mut self, change: &AccessChange) -> Result<(), Fault> {
        let missing = || Fault::failed("user or role name not found");
        match change.clone() {
            AccessChange::AddRole(role) => _ = self.roles.entry(role).or_default(),
            AccessChange::Grant { role, keys, permission } => {
                self.roles.get_mut(&role).ok_or_else(missing)?.insert(keys, permission);
            }
            AccessChange::AddUser(user) => {
                self.users
                    .entry(user)
                    .or_insert(Account { roles: BTreeSet::new(), password_matches: None });
            }
            AccessChange::SetPassword(user) => _ = self.users.get(&user).ok_or_else(missing)?,
            AccessChange::GrantRole { user, role } => {
                Fault::unless(
                    role == "root" || self.roles.contains_key(&role),
                    "role name not found",
                )?;
                self.users.get_mut(&user).ok_or_else(missing)?.roles.insert(role);
            }
            AccessChange::Enable => {
                let rooted = self.users.get("root").is_some_and(|root| root.roles.contains("root"));
                Fault::unless(rooted, "root user does not have root role")?;
                self.enabled = true;
            }
            AccessChange::Disable => self.enabled = false,
            AccessChange::RevokeRole { user, role } => {
                _ = self.users.get_mut(&user).map(|it| it.roles.remove(&role))
            }
            AccessChange::Revoke { role, keys } => {
                _ = self.roles.get_mut(&role).map(|it| it.remove(&keys))
            }
            AccessChange::DeleteUser(user) => {
                Fault::unless(user != "root" || !self.enabled, "invalid auth management")?;
                self.users.remove(&user);
            }
            AccessChange::DeleteRole(role) => {
                self.roles.remove(&role);
                self.users.values_mut().for_each(|user| _ = user.roles.remove(&role));
            }
        }
        Ok(())
    }
}
