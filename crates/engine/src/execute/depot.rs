//! One host that takes each upload once, and from which the others fetch it.
//!
//! They fetch over SSH, from an sshd that exists for this run, with keys that are made for it and
//! open nothing else. No host is given a way to run anything on another.

use std::collections::BTreeMap;

use provision_inventory::Member;
use provision_plan::planners::rebuild::LOG_BYTES;
use provision_plan::state::{Code, Host, HostId, listen_address};
use provision_ssh::KeyPair;
use tokio::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard};

use super::upload::{Upload, send_zipped};
use super::{Run, script};
use crate::Failure;
use crate::session::{Node, Script};

/// For where the peer port is taken. They lie below those of Kubernetes' node ports.
const OTHER_PORTS: std::ops::Range<u16> = 24_000..28_000;

#[derive(Default)]
pub(super) struct Depot {
    /// Read while a host fetches, so that closing waits for it.
    closed: RwLock<bool>,
    shelves: Mutex<Shelves>,
}

#[derive(Default)]
struct Shelves {
    server: Option<Server>,
    /// By SHA-256.
    stocked: BTreeMap<String, Stocked>,
    /// The hosts that have failed at their part, and are not asked again.
    failed: Vec<HostId>,
}

struct Server {
    port: u16,
    public_key: String,
}

struct Stocked {
    path: String,
    private_key: String,
}

/// The start of a script that receives from the depot, which stays open while this lives.
pub(super) struct Pickup<'a> {
    pub script: Script,
    _open: RwLockReadGuard<'a, bool>,
}

/// The ways of `depot.sh` to get a file, which otherwise comes as it is on stdin.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    Zipped,
    FromOwnDepot,
    FromDepot,
}

struct Keeper<'a> {
    node: &'a Node,
    member: &'a Member,
    host: &'a Host,
}

impl Run<'_> {
    /// The last of the hosts that are sent something, as its member is the last to want its port.
    fn keeper(&self) -> Option<Keeper<'_>> {
        let (id, session) = (self.takers().rfind(|id| self.may_relay(id))?, self.session);
        let member = session.cluster.member(&id.0)?;
        Some(Keeper { node: session.nodes.get(id)?, member, host: session.seen.host(id)? })
    }

    fn may_relay(&self, id: &HostId) -> bool {
        self.session.cluster.member(&id.0).is_some_and(|member| member.ssh.relay != Some(false))
    }

    /// The start of a script that receives its file in this way.
    pub(super) fn arriving(&self, arrival: Arrival) -> Script {
        let function = match arrival {
            Arrival::Zipped => "unzipped",
            Arrival::FromOwnDepot => "from_own_depot",
            Arrival::FromDepot => "from_depot",
        };
        let mut script = self.depot_script();
        script.set("arrival", function);
        script
    }

    fn depot_script(&self) -> Script {
        let mut script = script(&self.session.cluster);
        script.include(include_str!("depot.sh"));
        script
    }

    /// Stocks the upload unless that has been done. `None` if `taker` has to be sent it instead.
    pub(super) async fn pick_up(&self, upload: &Upload<'_>, taker: &HostId) -> Option<Pickup<'_>> {
        let (keeper, closed) = (self.keeper()?, self.depot.closed.read().await);
        if *closed {
            return None;
        }
        // A host runs one script at a time, so the link would lie idle while the keeper installs.
        let ahead = if *taker == keeper.node.id { self.shared_binaries() } else { Vec::new() };
        for binary in ahead.iter().filter(|_| upload.is_a_binary()) {
            drop(self.shelve(&keeper, &Upload::binary(binary), taker).await?);
        }
        let shelves = self.shelve(&keeper, upload, taker).await?;
        let (server, stocked) = (shelves.server.as_ref()?, shelves.stocked.get(upload.sha256)?);
        let mut script;
        if *taker == keeper.node.id {
            script = self.arriving(Arrival::FromOwnDepot);
            script.set("stocked", &stocked.path);
        } else {
            script = self.arriving(Arrival::FromDepot);
            script.set("depot_address", &keeper.member.address);
            script.set("depot_port", server.port);
            script.set("depot_user", keeper.node.ssh().login_user());
            script.set("depot_key", &server.public_key);
            script.set("fetch_key", &stocked.private_key);
            script.set("stocked_size", upload.size);
        }
        Some(Pickup { script, _open: closed })
    }

    async fn shelve(
        &self,
        keeper: &Keeper<'_>,
        upload: &Upload<'_>,
        taker: &HostId,
    ) -> Option<MutexGuard<'_, Shelves>> {
        let mut shelves = self.depot.shelves.lock().await;
        let takes_part = |id: &HostId| self.may_relay(id) && !shelves.failed.contains(id);
        if !takes_part(&keeper.node.id) || !takes_part(taker) {
            return None;
        }
        if let Err(failure) = self.stock(keeper, &mut shelves, upload).await {
            self.give_up_on(&mut shelves, &keeper.node.id, &failure);
            return None;
        }
        Some(shelves)
    }

    async fn stock(
        &self,
        Keeper { node, member, host }: &Keeper<'_>,
        shelves: &mut Shelves,
        upload: &Upload<'_>,
    ) -> Result<(), Failure> {
        if shelves.stocked.contains_key(upload.sha256) {
            return Ok(());
        }
        let (ssh, mut script) = (node.ssh(), self.depot_script());
        if shelves.server.is_none() {
            // Firewalls let the peer port through, and it is free until a member's first start.
            let is_new =
                host.current.is_none() && host.data.is_absent() && !host.status.is_running();
            let port = if is_new { self.session.cluster.etcd.peer_port } else { other_port()? };
            let address = listen_address(member, host);
            let KeyPair { private, public } = new_key()?;
            script.call("open_depot", &[&ssh.login_user(), &address, &port, &private]);
            shelves.server = Some(Server { port, public_key: public });
        }
        // It may not get smaller, and the host has yet to receive and unpack its own copy.
        let room = upload.size.saturating_mul(3).saturating_add(LOG_BYTES);
        let KeyPair { private, public } = new_key()?;
        script.call("stock", &[&ssh.login_user(), &member.data_dir, &room, &public]);
        let output = node.succeeded(send_zipped(node, &script, upload).await?)?;
        let path = String::from_utf8_lossy(&output.stdout).into_owned();
        shelves.stocked.insert(upload.sha256.into(), Stocked { path, private_key: private });
        Ok(())
    }

    pub(super) async fn could_not_pick_up(&self, taker: &HostId, failure: &Failure) {
        self.give_up_on(&mut *self.depot.shelves.lock().await, taker, failure);
    }

    fn give_up_on(&self, shelves: &mut Shelves, id: &HostId, failure: &Failure) {
        tracing::info!("{id} takes no part in relaying: {failure} {:?}", failure.evidence);
        if shelves.failed.is_empty() {
            let cause = failure.evidence.first().unwrap_or(&failure.message);
            self.session.note(&format!(
                "{id} and the other hosts cannot pass uploads on to each other, so this takes longer ({cause})"
            ));
        }
        shelves.failed.push(id.clone());
    }

    /// Before the member `starting` needs its port or, without one, at the end of the run.
    pub(super) async fn close_depot(&self, starting: Option<&HostId>) -> Result<(), Failure> {
        let keeper = self.keeper().filter(|keeper| starting.is_none_or(|id| *id == keeper.node.id));
        let Some(keeper) = keeper else { return Ok(()) };
        *self.depot.closed.write().await = true;
        if self.depot.shelves.lock().await.server.take().is_some() {
            keeper.node.change(self.depot_script().call("close_depot", &[])).await?;
        }
        Ok(())
    }
}

fn random<const N: usize>() -> Result<[u8; N], Failure> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map(|()| bytes).map_err(|_| no_key())
}

fn other_port() -> Result<u16, Failure> {
    Ok(OTHER_PORTS.start + u16::from_le_bytes(random()?) % (OTHER_PORTS.end - OTHER_PORTS.start))
}

fn new_key() -> Result<KeyPair, Failure> {
    KeyPair::from_seed(&random()?).ok_or_else(no_key)
}

fn no_key() -> Failure {
    Failure::failed(Code::Pki, "this machine cannot make a key", "try again")
}
