//! Converges etcd's users and roles, at the end of an apply, on a cluster that is healthy by then.

use provision_inventory::Auth;

use crate::state::{AccessState, Accounts, Fact, Inputs, PasswordCheck};
use crate::step::{AccessChange, Action, Builder, Consent, Plan, Reason, Refusal};

pub(crate) fn append(plan: Plan, inputs: Inputs) -> Result<Plan, Refusal> {
    let declared = inputs.cluster.auth.as_ref();
    let recorded = inputs.seen.record().and_then(|record| record.accounts.as_ref());
    if plan.partial || (declared.is_none() && recorded.is_none()) {
        return Ok(plan);
    }
    let mut builder = Builder::continuing(plan);
    let is_new = inputs.seen.seen().all(|(_, host)| !host.has_run());
    let empty = AccessState::default();
    let state = match &inputs.seen.access {
        Fact::Present(state) => state,
        Fact::Absent if is_new => &empty,
        Fact::Unread(cause) if builder.plan.steps.is_empty() => {
            return Err(Refusal::UsersUnread(cause.clone()));
        }
        Fact::Absent | Fact::Unread(_) => {
            builder.warn("users and roles cannot be read yet; changes to them are planned after this plan has run");
            builder.plan.users_unread = true;
            return Ok(builder.plan);
        }
    };

    let nothing = Accounts::default();
    let ours = recorded.unwrap_or(&nothing);
    let (additions, removals) = match declared {
        Some(auth) => (additions(auth, ours, state, &mut builder), removals(auth, ours, state)),
        None => (Vec::new(), dismantling(ours, state)),
    };
    let enables = declared.is_some() && !state.enabled;
    if enables && !is_new {
        builder.consent(
            Consent::Cutoff,
            "authentication is turned on, and a client that is no user loses access",
        );
    }
    // With authentication off, the loss of a user or role takes nothing from anybody.
    let matters = |change: &&AccessChange| declared.is_some() || **change == AccessChange::Disable;
    let changes = additions.iter().chain(&removals).filter(matters);
    for change in changes.filter(|change| state.enabled && change.takes_away(state)) {
        builder.consent(Consent::Cutoff, change.to_string());
    }

    let wanted = declared.map(Accounts::of);
    if let Some(wanted) = &wanted {
        let mut meanwhile = ours.clone();
        meanwhile.roles.extend(wanted.roles.iter().cloned());
        for (user, has_password) in &wanted.users {
            *meanwhile.users.entry(user.clone()).or_default() |= has_password;
        }
        builder.amend_records(inputs.seen, Reason::AccountsClaimed, |record| {
            record.accounts = Some(meanwhile.clone())
        });
    }
    let enable = Vec::from_iter(enables.then_some(AccessChange::Enable));
    let stages = [
        ("grant", additions, Reason::Declared),
        ("enable-auth", enable, Reason::WayInProved),
        ("revoke", removals, Reason::NoLongerDeclared),
    ];
    for (name, changes, reason) in stages.into_iter().filter(|(_, changes, _)| !changes.is_empty())
    {
        builder.alone_as(name, Action::Access(changes), reason);
    }
    builder.amend_records(inputs.seen, Reason::AccountsRemain, |record| {
        record.accounts = wanted.clone()
    });
    Ok(builder.plan)
}

fn additions(
    auth: &Auth,
    ours: &Accounts,
    state: &AccessState,
    builder: &mut Builder,
) -> Vec<AccessChange> {
    let mut changes = Vec::new();
    let mut adopts = |kind: &str, name: &str| {
        builder.warn(format!(
            "the {kind} {name} exists already, and from now on follows the inventory"
        ));
    };
    for (role, grants) in &auth.roles {
        let has = state.roles.get(role);
        match has {
            None => changes.push(AccessChange::AddRole(role.clone())),
            Some(_) if !ours.roles.contains(role) => adopts("role", role),
            Some(_) => {}
        }
        for (keys, permission) in
            grants.iter().filter(|(keys, wanted)| has.and_then(|has| has.get(keys)) != Some(wanted))
        {
            changes.push(AccessChange::Grant {
                role: role.clone(),
                keys: keys.clone(),
                permission: *permission,
            });
        }
    }
    let mut unchecked = Vec::new();
    for (name, user) in auth.accounts() {
        let has = state.users.get(&name);
        let had_password = ours.users.get(&name);
        if has.is_some() && had_password.is_none() {
            adopts("user", &name);
        }
        let set_password = AccessChange::SetPassword(name.clone());
        match (has.map(|user| &user.password), user.password.is_some()) {
            (None, _) => changes.push(AccessChange::AddUser(name.clone())),
            (Some(PasswordCheck::Unread(cause)), true) => {
                unchecked.push(format!("the password of {name} is unchecked, as {cause}"))
            }
            // etcd deletes no root while authentication is on.
            (Some(PasswordCheck::Impossible), true) if name == "root" => unchecked.push(
                "the user root was added with --no-password, so etcd cannot give it one; remove \
                 `auth.root_password`, as root logs in by certificate"
                    .into(),
            ),
            (Some(PasswordCheck::Impossible), true) => unchecked.push(format!(
                "the user {name} was added with --no-password, so etcd cannot give it one; run \
                 `etcdctl user delete {name}`, and `apply` adds it again with its password"
            )),
            (Some(PasswordCheck::Differs), true) => changes.push(set_password),
            (Some(PasswordCheck::NotTried), true) if !state.enabled => changes.push(set_password),
            (Some(_), false) if had_password == Some(&true) => changes.push(set_password),
            (Some(_), _) => {}
        }
        let missing =
            user.roles.iter().filter(|role| !has.is_some_and(|has| has.roles.contains(*role)));
        changes.extend(
            missing.map(|role| AccessChange::GrantRole { user: name.clone(), role: role.clone() }),
        );
    }
    unchecked.into_iter().for_each(|warning| builder.warn(warning));
    changes
}

fn removals(auth: &Auth, ours: &Accounts, state: &AccessState) -> Vec<AccessChange> {
    let mut changes = Vec::new();
    let declared = auth.accounts();
    for (name, account) in &state.users {
        match declared.get(name) {
            Some(user) => {
                changes.extend(account.roles.difference(&user.roles).map(|role| {
                    AccessChange::RevokeRole { user: name.clone(), role: role.clone() }
                }))
            }
            None if ours.users.contains_key(name) => {
                changes.push(AccessChange::DeleteUser(name.clone()))
            }
            None => {}
        }
    }
    for (role, grants) in &state.roles {
        match auth.roles.get(role) {
            Some(declared) => changes.extend(
                grants
                    .keys()
                    .filter(|keys| !declared.contains_key(keys))
                    .map(|keys| AccessChange::Revoke { role: role.clone(), keys: keys.clone() }),
            ),
            None if ours.roles.contains(role) => {
                changes.push(AccessChange::DeleteRole(role.clone()))
            }
            None => {}
        }
    }
    changes
}

/// etcd keeps root for as long as authentication is on, so that goes off first.
fn dismantling(ours: &Accounts, state: &AccessState) -> Vec<AccessChange> {
    let users = state.users.keys().filter(|user| ours.users.contains_key(*user)).cloned();
    let roles = state.roles.keys().filter(|role| ours.roles.contains(*role)).cloned();
    let off = state.enabled.then_some(AccessChange::Disable).into_iter();
    off.chain(users.map(AccessChange::DeleteUser))
        .chain(roles.map(AccessChange::DeleteRole))
        .collect()
}
