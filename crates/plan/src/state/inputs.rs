//! All that a planner is given.

use std::collections::BTreeSet;

use provision_inventory::{Address, Cluster};

use super::{Authority, Code, HostId, Observation};

/// All that a planner may know.
#[derive(Debug, Clone, Copy)]
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    pub seen: &'a Observation,
    pub overrides: &'a Overrides,
    pub run_inputs: &'a RunInputs,
}

/// What the operator has accepted by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Overrides {
    pub give_up: BTreeSet<String>,
    pub waive: BTreeSet<Code>,
    /// An etcd that something else installed may be adopted.
    pub adopt: bool,
    /// Nothing is to be changed, so a cluster that is not ours is looked at too.
    pub only_looks: bool,
    /// A host of the cluster, for when the inventory names none of them any more.
    pub former: Option<Address>,
    /// Keys are hashed and files are read, however long that takes.
    pub thorough: bool,
    /// A peer port that admits clients is left so, by a plan that is to restart nothing for it.
    pub keep_peer_port_open: bool,
}

/// What a pure function cannot come by. A plan shows none of it, so equal states give equal plans.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunInputs {
    /// The controller's time, in Unix seconds.
    pub now: i64,
    /// Random, for a cluster that has to be founded.
    pub token: String,
    /// The CA that would be saved if one had to be made.
    pub ca: Authority,
    /// This is a CI job, whose files do not last.
    pub ephemeral: bool,
}

impl Overrides {
    /// A former host answers to its old name too.
    pub fn gives_up(&self, id: &HostId) -> bool {
        self.give_up.contains(&id.0)
            || id.0.split_once('@').is_some_and(|(name, _)| self.give_up.contains(name))
    }
}

/// The inventory cannot be rendered for a host.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidInventory(pub String);
