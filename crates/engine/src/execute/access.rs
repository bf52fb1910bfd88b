//! Steps that change etcd's users and roles.

use provision_etcd::{Access, AuthChange, Client, Grant};
use provision_inventory::{Cluster, Permission};
use provision_plan::state::Code;
use provision_plan::step::{AccessChange, Action, Plan};

use super::Task;
use super::membership::attempted;
use super::schedule::Worker;
use super::wait::Poll;
use crate::observe::accounts::AUTH_DEADLINE;
use crate::{Failure, clock};

/// What etcd says to a change that a lost answer, or a killed run, has made already.
const DONE_ALREADY: [&str; 4] =
    ["already exists", "name not found", "is not granted", "authentication is not enabled"];

/// So that a missing password stops the run before its first step, and not at its last.
pub(super) fn require_passwords(cluster: &Cluster, plan: &Plan) -> Result<(), Failure> {
    for step in &plan.steps {
        let Action::Access(changes) = &step.action else { continue };
        for change in changes {
            if let AccessChange::AddUser(user) | AccessChange::SetPassword(user) = change {
                password(cluster, user)?;
            }
        }
    }
    Ok(())
}

fn password(cluster: &Cluster, user: &str) -> Result<String, Failure> {
    let secret = cluster.auth.as_ref().and_then(|auth| auth.accounts().remove(user)?.password);
    let Some(secret) = secret else { return clock::random_token() };
    match secret.read()? {
        empty if empty.is_empty() => Err(Failure::bad_input(
            format!("the password of {user} is empty"),
            format!("put one in {secret}"),
        )),
        password => Ok(password),
    }
}

impl Task<'_> {
    pub(super) async fn change_access(self, changes: &[AccessChange]) -> Result<(), Failure> {
        for change in changes {
            self.wait(&[], async |now| {
                let Some(client) = self.voter(now, None) else {
                    return Ok(Poll::Waiting("there is no quorum".into(), Vec::new()));
                };
                let client = client.with_deadline(AUTH_DEADLINE);
                if *change == AccessChange::Enable {
                    self.prove_way_in(&client).await?;
                }
                match self.send_change(&client, change).await? {
                    Err(error) if error.kind == provision_etcd::ErrorKind::Other => {
                        let additive = matches!(
                            change,
                            AccessChange::Grant { .. }
                                | AccessChange::GrantRole { .. }
                                | AccessChange::SetPassword(_)
                        );
                        let done = !additive
                            && DONE_ALREADY.iter().any(|text| error.message.contains(text));
                        if done {
                            Ok(Poll::Done(()))
                        } else {
                            Err(Failure::failed(
                                Code::Etcd,
                                format!("cannot {change}: {error}"),
                                error.hint(),
                            ))
                        }
                    }
                    Err(error) => attempted(Err(error), &[]),
                    Ok(()) => Ok(Poll::Done(())),
                }
            })
            .await?;
        }
        Ok(())
    }

    async fn send_change(
        self,
        client: &Client,
        change: &AccessChange,
    ) -> Result<Result<(), provision_etcd::Error>, Failure> {
        let (secret, grant);
        let request = match change {
            AccessChange::AddRole(role) => AuthChange::AddRole { role },
            AccessChange::Grant { role, keys, permission } => {
                let access = match permission {
                    Permission::Read => Access::Read,
                    Permission::Write => Access::Write,
                    Permission::ReadWrite => Access::ReadWrite,
                };
                grant = Grant {
                    access: access.into(),
                    start: keys.start.clone(),
                    end: keys.end.clone(),
                };
                AuthChange::Grant { role, grant: &grant }
            }
            AccessChange::AddUser(user) => {
                secret = password(self.cluster(), user)?;
                AuthChange::AddUser { user, password: &secret }
            }
            AccessChange::SetPassword(user) => {
                secret = password(self.cluster(), user)?;
                AuthChange::SetPassword { user, password: &secret }
            }
            AccessChange::GrantRole { user, role } => AuthChange::GrantRole { user, role },
            AccessChange::Enable => AuthChange::Enable,
            AccessChange::Disable => AuthChange::Disable,
            AccessChange::RevokeRole { user, role } => AuthChange::RevokeRole { user, role },
            AccessChange::Revoke { role, keys } => {
                AuthChange::Revoke { role, start: &keys.start, end: &keys.end }
            }
            AccessChange::DeleteUser(user) => AuthChange::DeleteUser { user },
            AccessChange::DeleteRole(role) => AuthChange::DeleteRole { role },
        };
        Ok(client.change_auth(request).await)
    }

    /// Every running member has just accepted its host's certificate for `root`, takes users from
    /// certificates, and that user has the root role: nothing else decides whether we get in.
    async fn prove_way_in(self, client: &Client) -> Result<(), Failure> {
        let doubt = |why: String| {
            Failure::failed(
                Code::AuthLockout,
                format!("authentication stays off, as {why}"),
                "run `apply` again, then `doctor`",
            )
        };
        for (id, status) in
            self.run.statuses().await?.iter().filter(|(_, status)| status.is_running())
        {
            if status.report().is_none() || !self.run.node(id)?.is_root_by_certificate() {
                return Err(doubt(format!("{id} would not accept our certificate as root")));
            }
        }
        match client.roles_of("root").await?.iter().any(|role| role == "root") {
            true => Ok(()),
            false => Err(doubt("the user root lacks its role".into())),
        }
    }
}
