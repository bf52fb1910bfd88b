//! A model of hosts and of etcd, on which plans can be carried out without either.
//!
//! It follows the engine step for step, so that a plan made from it is the plan that real hosts in
//! the same state would get. Time does not pass in it: whatever a step waits for has either
//! happened when the step looks, or never will.

mod access;
mod adoption;
mod assume;
mod data;
mod files;
mod keys;
mod machine;
mod maintain;
mod observe;
mod perform;
mod process;
mod raft;
mod rebuild;
mod requests;

use std::collections::BTreeMap;

use provision_inventory::{Address, Cluster};
use provision_plan::state::former::LastSeen;
use provision_plan::state::{ClusterId, HostId, Observation};

pub use assume::assume;
pub use files::Files;
pub use keys::Keys;
pub use machine::{Disk, Installation, Log, Machine, Read};
pub use raft::Etcd;

#[derive(Debug, Clone, Default)]
pub struct World {
    /// Every clock's time, in Unix seconds.
    pub now: i64,
    pub machines: Vec<Machine>,
    /// Every cluster that was ever founded.
    pub clusters: BTreeMap<ClusterId, Etcd>,
    pub keys: Keys,
    /// The last entry of the database that a restore or recovery has in hand.
    pub database: Option<u64>,
    /// Where the controller last saw the cluster.
    pub remembered: Option<LastSeen>,
}

/// The connections of one command, and what was seen through them.
#[derive(Debug, Clone)]
pub struct Session<'a> {
    pub cluster: &'a Cluster,
    pub seen: Observation,
    /// Each connected host's place in [`World::machines`].
    pub nodes: BTreeMap<HostId, usize>,
    /// It was asked to look at what others have installed.
    adopt: bool,
}

/// Why a step did not get to its end.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the connection to a host is gone")]
    Lost,
    #[error("the run was killed")]
    Killed,
    #[error("a member that has voted was started without its log")]
    Amnesia,
    #[error("{0}")]
    Failed(String),
}

impl Fault {
    fn unless(holds: bool, message: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::failed(message)) }
    }

    fn failed(message: &str) -> Self {
        Self::Failed(message.to_owned())
    }
}

impl World {
    /// The place in `machines` of the one that has this address.
    pub fn locate(&self, address: &Address) -> Option<usize> {
        self.machines.iter().position(|machine| machine.addresses.contains(address))
    }

    /// What a killed run has issued, the next one does not know.
    pub fn begin_run(&mut self) {
        self.keys.issued.clear();
    }

    /// Whether some member that runs would turn away one that its cluster lists, by its rule for
    /// peers or by its list of revoked certificates.
    pub fn locks_a_member_out(&self) -> bool {
        let judges =
            self.machines.iter().filter_map(|judge| Some((judge, judge.process.as_ref()?)));
        judges.filter(|(_, running)| running.in_touch && running.read.peer_url.tls).any(
            |(judge, running)| {
                let listed = self
                    .clusters
                    .get(&running.cluster_id)
                    .into_iter()
                    .flat_map(|etcd| &etcd.members);
                let members = listed.filter_map(|member| {
                    let machine =
                        self.machines.get(self.locate(&member.peer_url.as_ref()?.host)?)?;
                    machine
                        .disk
                        .logs
                        .values()
                        .any(|log| log.member_id == member.id)
                        .then_some(machine)
                });
                let mut leaves = members.filter_map(|machine| {
                    machine.disk.installation.credentials.as_ref()?.peer.as_ref().ok()
                });
                leaves.any(|leaf| {
                    !running.read.flags.admits(running.read.version, &leaf.subject())
                        || judge
                            .disk
                            .installation
                            .revoked
                            .iter()
                            .any(|listed| listed.contains(&leaf.serial))
                })
            },
        )
    }

    /// Gives each member whose address leads nowhere an empty host.
    pub fn provide_hosts(&mut self, cluster: &Cluster) {
        for member in &cluster.members {
            if self.locate(&member.address).is_none() {
                self.machines.push(Machine::new(member.address.clone()));
            }
        }
    }
}
