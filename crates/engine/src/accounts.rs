//! Reads etcd's users and roles.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use provision_etcd::{Access, Client, Error};
use provision_inventory::{Keys, Permission};
use provision_plan::access::{AccessState, Account};
use provision_plan::record::Accounts;

use crate::Session;

/// Checking a password is slow by design.
pub(crate) const AUTH_DEADLINE: Duration = Duration::from_secs(15);

impl Session {
    /// `None` where nothing is declared or recorded, or no quorum answers.
    pub(crate) async fn read_access(&self) -> Option<AccessState> {
        let recorded = self.seen.record()?.accounts.clone();
        let declared = self.cluster.auth.as_ref().map(Accounts::of);
        let named: Vec<Accounts> = recorded.into_iter().chain(declared).collect();
        let pulses = self.seen.pulses();
        let (id, _) =
            pulses.iter().find(|(_, pulse)| !named.is_empty() && pulse.serving().is_some())?;
        let client = self.nodes.get(id)?.client().ok()?.with_deadline(AUTH_DEADLINE);
        let state = self.ask_access(&client, &named).await;
        state.inspect_err(|error| tracing::warn!("users and roles cannot be read: {error}")).ok()
    }

    async fn ask_access(&self, client: &Client, named: &[Accounts]) -> Result<AccessState, Error> {
        let (enabled, users, roles) =
            tokio::try_join!(client.auth_enabled(), client.users(), client.roles())?;
        let declared = self.cluster.auth.as_ref().map(|auth| auth.accounts()).unwrap_or_default();
        let declared = &declared;

        let users =
            users.into_iter().filter(|user| named.iter().any(|it| it.users.contains_key(user)));
        let users = users.map(|user| async move {
            let secret =
                declared.get(&user).and_then(|it| it.password.as_ref()).filter(|_| enabled);
            let password_matches = match secret.and_then(|secret| secret.read().ok()) {
                Some(password) => client.password_matches(&user, &password).await?,
                None => None,
            };
            let roles = client.roles_of(&user).await?.into_iter().collect();
            Ok::<_, Error>((user, Account { roles, password_matches }))
        });
        let roles = roles.into_iter().filter(|role| named.iter().any(|it| it.roles.contains(role)));
        let roles = roles.map(|role| async move {
            let grants = client.grants_of(&role).await?.into_iter().map(|grant| {
                let permission = match grant.access() {
                    Access::Read => Permission::Read,
                    Access::Write => Permission::Write,
                    Access::ReadWrite => Permission::ReadWrite,
                };
                (Keys { start: grant.start, end: grant.end }, permission)
            });
            Ok((role, grants.collect::<BTreeMap<_, _>>()))
        });
        let (users, roles) = tokio::try_join!(try_join_all(users), try_join_all(roles))?;
        Ok(AccessState {
            enabled,
            roles: roles.into_iter().collect(),
            users: users.into_iter().collect(),
        })
    }
}
