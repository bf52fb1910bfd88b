//! How etcd keeps users and roles. The model knows no passwords, so they are never checked.

use std::collections::BTreeSet;

use provision_plan::state::{AccessState, Account, PasswordCheck};
use provision_plan::step::AccessChange;

use crate::Fault;

pub(crate) fn apply(access: &mut AccessState, change: &AccessChange) -> Result<(), Fault> {
    let missing = || Fault::failed("user or role name not found");
    match change.clone() {
        AccessChange::AddRole(role) => _ = access.roles.entry(role).or_default(),
        AccessChange::Grant { role, keys, permission } => {
            access.roles.get_mut(&role).ok_or_else(missing)?.insert(keys, permission);
        }
        AccessChange::AddUser(user) => {
            access
                .users
                .entry(user)
                .or_insert(Account { roles: BTreeSet::new(), password: PasswordCheck::NotTried });
        }
        AccessChange::SetPassword(user) => _ = access.users.get(&user).ok_or_else(missing)?,
        AccessChange::GrantRole { user, role } => {
            Fault::unless(
                role == "root" || access.roles.contains_key(&role),
                "role name not found",
            )?;
            access.users.get_mut(&user).ok_or_else(missing)?.roles.insert(role);
        }
        AccessChange::Enable => {
            let rooted = access.users.get("root").is_some_and(|root| root.roles.contains("root"));
            Fault::unless(rooted, "root user does not have root role")?;
            access.enabled = true;
        }
        AccessChange::Disable => access.enabled = false,
        AccessChange::RevokeRole { user, role } => {
            _ = access.users.get_mut(&user).map(|account| account.roles.remove(&role))
        }
        AccessChange::Revoke { role, keys } => {
            _ = access.roles.get_mut(&role).map(|grants| grants.remove(&keys))
        }
        AccessChange::DeleteUser(user) => {
            Fault::unless(user != "root" || !access.enabled, "invalid auth management")?;
            access.users.remove(&user);
        }
        AccessChange::DeleteRole(role) => {
            access.roles.remove(&role);
            access.users.values_mut().for_each(|user| _ = user.roles.remove(&role));
        }
    }
    Ok(())
}
