//! Reads etcd's users and roles.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use provision_etcd::{Access, Client, Error};
use provision_inventory::{Keys, Permission, SecretRef};
use provision_plan::state::{AccessState, Account, Accounts, Fact, PasswordCheck};
use provision_spec::{Line, Version};

use crate::Session;

/// Checking a password is slow by design.
pub(crate) const AUTH_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) async fn read_access(session: &Session) -> Fact<AccessState> {
    let Some(record) = session.seen.record() else { return Fact::Absent };
    let declared = session.cluster.auth.as_ref().map(Accounts::of);
    let named: Vec<Accounts> = record.accounts.clone().into_iter().chain(declared).collect();
    if named.is_empty() || session.seen.seen().all(|(_, host)| !host.has_run()) {
        return Fact::Absent;
    }
    ask_serving(session, &named).await
}

/// Where no user is ours, somebody may have turned authentication on by hand. To ask writes to the
/// raft log, so that is left until a plan turns out to take a member down. Returns whether it has asked.
pub(crate) async fn read_others_access(session: &mut Session) -> bool {
    let is_unasked = session.seen.access.is_absent();
    if is_unasked {
        session.seen.access = ask_serving(session, &[]).await;
    }
    is_unasked
}

async fn ask_serving(session: &Session, named: &[Accounts]) -> Fact<AccessState> {
    let state = async {
        let client = serving_client(session)?;
        ask_access(session, &client, named).await.map_err(|error| error.message)
    };
    state.await.map_or_else(Fact::Unread, Fact::Present)
}

pub(crate) async fn read_auth_enabled(session: &Session) -> Result<bool, String> {
    let lines = session
        .seen
        .seen()
        .filter_map(|(_, host)| host.version())
        .chain([session.cluster.etcd.version]);
    let lines: BTreeSet<_> = lines.map(Version::minor_line).collect();
    if !lines.contains(&Line::V3_4) || lines.len() == 1 {
        return Err("it was not asked".into());
    }
    serving_client(session)?.auth_enabled().await.map_err(|error| error.message)
}

/// Of a member that was seen to have a quorum behind it.
pub(crate) fn serving_client(session: &Session) -> Result<Client, String> {
    let statuses = session.seen.statuses();
    let mut serving = statuses.iter().filter(|(_, status)| status.serving().is_some());
    let client = serving.find_map(|(id, _)| session.nodes.get(id)?.client().ok());
    Ok(client.ok_or("no member serves")?.with_deadline(AUTH_DEADLINE))
}

async fn ask_access(
    session: &Session,
    client: &Client,
    named: &[Accounts],
) -> Result<AccessState, Error> {
    let (enabled, users, roles) =
        tokio::try_join!(client.auth_enabled(), client.users(), client.roles())?;
    let declared = session.cluster.auth.as_ref().map(|auth| auth.accounts()).unwrap_or_default();
    let declared = &declared;

    let is_named = |user: &String| named.iter().any(|accounts| accounts.users.contains_key(user));
    let (users, other_users): (BTreeSet<_>, _) = users.into_iter().partition(is_named);
    let users = users.into_iter().map(|user| async move {
        let secret =
            declared.get(&user).and_then(|account| account.password.as_ref()).filter(|_| enabled);
        let password = match secret.map(SecretRef::read) {
            None => PasswordCheck::NotTried,
            Some(Err(unread)) => PasswordCheck::Unread(unread),
            Some(Ok(password)) => match client.password_matches(&user, &password).await? {
                Some(true) => PasswordCheck::Matches,
                Some(false) => PasswordCheck::Differs,
                None => PasswordCheck::Impossible,
            },
        };
        let roles = client.roles_of(&user).await?.into_iter().collect();
        Ok::<_, Error>((user, Account { roles, password }))
    });
    let roles =
        roles.into_iter().filter(|role| named.iter().any(|accounts| accounts.roles.contains(role)));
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
        other_users,
    })
}
