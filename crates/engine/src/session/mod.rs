//! The connections of one command, and what was seen through them.

mod dialler;
pub(crate) mod history;
mod lock;
mod node;
mod script;
pub mod snapshots;
pub mod target;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use provision_etcd::Login;
use provision_etcd::spool::Spool;
use provision_inventory::Cluster;
use provision_pki::Authority;
use provision_plan::state::{
    Code, HostId, HostObservation, Inputs, Observation, Overrides, RunInputs, Unreachable,
};
use provision_plan::step::{Plan, Refusal};
use provision_ssh::{ConnectError, Dialer, Prompter, Target};

use crate::controller::keys::Keys;
use crate::controller::pem::authorities;
use crate::{Event, Events, Failure, clock};
pub(crate) use dialler::*;
pub use lock::Lock;
pub(crate) use node::*;
pub(crate) use script::*;

#[derive(Clone)]
pub struct Access {
    /// Without it the session only reads, and leaves even known_hosts as it is.
    pub lock: Option<Lock>,
    pub prompter: Option<Arc<dyn Prompter>>,
    pub events: Events,
}

pub struct Session {
    pub(crate) cluster: Cluster,
    pub(crate) access: Access,
    pub(crate) nodes: BTreeMap<HostId, Node>,
    pub(crate) seen: Observation,
    pub(crate) keys: Keys,
    pub(crate) run_inputs: RunInputs,
    /// The CA that `fresh` describes.
    pub(crate) fresh_ca: Authority,
    pub(crate) overrides: Overrides,
    pub(crate) edits: Option<Edits>,
    /// Of the plan that is running.
    pub(crate) history: Option<history::History>,
    /// The other clusters that have a member on a host that `maintain` visits, each with its plan.
    pub(crate) companions: Vec<(Session, Plan)>,
    dialer: Dialer,
    login: Option<Arc<Login>>,
    /// Made by `connect`, for the first `log_in` to take.
    logins: Logins,
}

/// The writes of a restore of one prefix, which are too many and too secret for its plan.
pub(crate) struct Edits {
    /// Each has the revision at which its key was seen.
    pub events: Spool<provision_etcd::Event>,
    /// In seconds, by the lease's ID.
    pub lifetimes: BTreeMap<i64, i64>,
}

type Logins = BTreeMap<HostId, Result<provision_ssh::Host, ConnectError>>;

impl Session {
    /// Logs in to the inventory's hosts. Nothing has been seen yet.
    pub(crate) async fn connect(
        cluster: &Cluster,
        access: Access,
        overrides: Overrides,
    ) -> Result<Self, Failure> {
        let options = provision_ssh::Options {
            prompter: access.prompter.clone(),
            remember_new_keys: access.lock.is_some(),
            ..provision_ssh::Options::default()
        };
        let (dialer, name) = (Dialer::new(options), cluster.name.to_string());
        // A process's first random number takes as long as a login, so the two go side by side.
        let drawing = tokio::task::spawn_blocking(move || draw(&name));
        let (keys, targets) = (Keys::load(cluster)?, targets(cluster)?);
        let logins = dial(&dialer, &access.events, &targets).await;
        let drawn =
            drawing.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let (run_inputs, fresh_ca) = drawn?;
        Ok(Self {
            cluster: cluster.clone(),
            nodes: BTreeMap::new(),
            seen: Observation::new(keys.facts.clone()),
            keys,
            run_inputs,
            fresh_ca,
            overrides,
            edits: None,
            history: None,
            companions: Vec::new(),
            dialer,
            login: root_login(cluster, &access.events),
            logins,
            access,
        })
    }

    /// Connects to those of `targets` that are not connected, and says which cannot be.
    pub(crate) async fn log_in(
        &mut self,
        targets: &BTreeMap<HostId, Target>,
    ) -> Vec<(HostId, Unreachable)> {
        let mut logins = std::mem::take(&mut self.logins);
        let is_new = |id: &HostId| !self.nodes.contains_key(id) && !logins.contains_key(id);
        let new: Vec<_> = targets.iter().filter(|(id, _)| is_new(id)).collect();
        logins.extend(dial(&self.dialer, &self.access.events, new).await);
        let mut unreachable = Vec::new();
        for (id, login) in logins {
            match login {
                Ok(ssh) => {
                    ssh.notes().iter().for_each(|note| self.note(note));
                    let mut node = Node::new(id.clone(), ssh);
                    node.login.clone_from(&self.login);
                    self.nodes.insert(id, node);
                }
                Err(error) => unreachable.push((id, target::unreachable(error))),
            }
        }
        tracing::debug!("connected to {} hosts", self.nodes.len());
        unreachable
    }

    /// For a member's host that has rebooted.
    pub(crate) async fn log_in_again(
        &self,
        node: &Node,
    ) -> Result<Result<(), Unreachable>, Failure> {
        let target = targets(&self.cluster)?.remove(&node.id);
        let target = target.ok_or_else(|| {
            Failure::bad_input(format!("{} is no member", node.id), "report this")
        })?;
        Ok(self
            .dialer
            .connect(&target)
            .await
            .map(|ssh| node.set_ssh(ssh))
            .map_err(target::unreachable))
    }

    /// Runs reading scripts, under the lock if this session takes it.
    pub(crate) async fn ask(
        &self,
        asked: &[(&Node, Script)],
    ) -> Result<Vec<lock::Answer>, Failure> {
        match &self.access.lock {
            Some(lock) => lock.take_and_ask(&self.cluster, asked, &self.access.events).await,
            None => Ok(join_all(asked.iter().map(|(node, script)| node.read_partly(script))).await),
        }
    }

    /// Whether the hosts may have a cluster that is not ours, even one with no member up.
    pub(crate) fn may_be_foreign(&self) -> bool {
        self.seen.is_foreign()
            || (self.cluster.protect && self.seen.record().is_none() && self.overrides.only_looks)
    }

    pub(crate) fn warn(&self, warning: &str) {
        (self.access.events)(Event::Warning(warning));
    }

    pub(crate) fn note(&self, note: &str) {
        (self.access.events)(Event::Note(note));
    }
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn seen(&self) -> &Observation {
        &self.seen
    }

    pub(crate) fn inputs(&self) -> Inputs<'_> {
        Inputs {
            cluster: &self.cluster,
            seen: &self.seen,
            overrides: &self.overrides,
            run_inputs: &self.run_inputs,
        }
    }

    pub(crate) fn member_node(&self, name: &str) -> Result<&Node, Failure> {
        let id = HostId(name.to_owned());
        self.nodes.get(&id).ok_or_else(|| match self.seen.hosts.get(&id) {
            Some(HostObservation::Unseen(why)) => {
                Refusal::CannotSee { hosts: vec![(id, why.clone())], can_give_up: false }.into()
            }
            _ => {
                let known: Vec<_> = self.seen.hosts.keys().map(|id| id.0.as_str()).collect();
                Refusal::UnknownMember { name: name.to_owned(), known: known.join(", ") }.into()
            }
        })
    }

    pub(crate) async fn hang_up(&mut self, id: &HostId) {
        if let Some(node) = self.nodes.remove(id) {
            node.ssh().close().await;
        }
    }

    /// Releases the lock.
    pub async fn close(self) {
        let sessions = [&self].into_iter().chain(self.companions.iter().map(|(other, _)| other));
        let nodes = sessions.flat_map(|session| session.nodes.values());
        join_all(nodes.map(async |node| node.ssh().close().await)).await;
    }
}

/// Authentication may be off, so a password that is not at hand stops nothing yet.
pub(crate) fn root_password(cluster: &Cluster, events: &Events) -> Option<String> {
    let password = cluster.root_login.as_ref()?.read();
    password
        .inspect_err(|error| events(Event::Warning(&format!("auth.root_password: {error}"))))
        .ok()
}

fn root_login(cluster: &Cluster, events: &Events) -> Option<Arc<Login>> {
    root_password(cluster, events).map(|password| Arc::new(Login::new(password)))
}

pub(crate) fn targets(cluster: &Cluster) -> Result<BTreeMap<HostId, Target>, Failure> {
    let members = cluster.members.iter();
    members
        .map(|member| {
            Ok((HostId::from(&member.name), target::target(&member.ssh, &member.address)?))
        })
        .collect()
}

async fn dial<'a>(
    dialer: &Dialer,
    events: &Events,
    targets: impl IntoIterator<Item = (&'a HostId, &'a Target)>,
) -> Logins {
    let logins = targets.into_iter().map(|(id, target)| async move {
        let mut attempt = std::pin::pin!(dialer.connect(target));
        if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(3), &mut attempt).await {
            return (id.clone(), outcome);
        }
        events(Event::Dialling(id));
        (id.clone(), attempt.await)
    });
    join_all(logins).await.into_iter().collect()
}

/// What a planner cannot make up for itself, and the CA that is described in it.
pub(crate) fn draw(cluster: &str) -> Result<(RunInputs, Authority), Failure> {
    let now = clock::now();
    let fresh_ca = Authority::generate(cluster, now)?;
    let ca = authorities(fresh_ca.cert_pem()).into_iter().next();
    let ca = ca
        .ok_or_else(|| Failure::failed(Code::Pki, "a new CA cannot be read back", "report this"))?;
    let ephemeral = std::env::var_os("CI")
        .is_some_and(|value| !["", "false", "0"].iter().any(|no| value == *no));
    Ok((RunInputs { now, token: clock::random_token()?, ca, ephemeral }, fresh_ca))
}
