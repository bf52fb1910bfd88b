//! One host: what is on its disk, and the process that its unit runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use provision_inventory::{Address, HostPath, Url};
use provision_plan::state::{
    Authority, Certificates, ClusterId, DamageKind, Flags, Founding, Leaf, Ledger,
    MaintenanceState, MemberId, REVOCATION_LISTS, Record, Storage,
};
use provision_spec::Version;

use crate::Files;
use crate::keys::is_accepted;

#[derive(Debug, Clone)]
pub struct Machine {
    pub addresses: BTreeSet<Address>,
    pub powered: bool,
    /// It can be logged in to.
    pub reachable: bool,
    /// It can exchange packets with its peers.
    pub connected: bool,
    /// Its member answers everybody but us.
    pub silent: bool,
    pub failing_read: Option<Read>,
    pub disk: Disk,
    pub(crate) process: Option<Running>,
    /// systemd starts the member again whenever it exits.
    pub supervised: bool,
    pub(crate) starts: u32,
    /// How often a process that ran has been told to stop.
    pub stops: u32,
    /// How often `maintain` has run a command on it.
    pub jobs: u32,
}

/// The two kinds of fact that a failed read can leave unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Read {
    /// Whose log the host has.
    Log,
    Other,
}

#[derive(Debug, Clone, Default)]
pub struct Disk {
    pub files: Files,
    pub installation: Installation,
    /// By the folder that holds each.
    pub logs: BTreeMap<HostPath, Log>,
    /// What was moved out of the way, each with the directories that it lies in.
    pub set_aside: Vec<Log>,
    /// The last swap: its folder, the log that it has set aside, and the generation before it.
    pub(crate) swapped: Option<(String, Log, Option<String>)>,
    /// What it has unpacked, under the name of its folder.
    pub(crate) unpacked: Option<(String, Log, Founding)>,
    /// What the unit runs, where that is another installation's.
    pub(crate) existing_service: Option<Arc<Staged>>,
}

/// What is in the cluster's configuration folder.
#[derive(Debug, Clone, Default)]
pub struct Installation {
    pub record: Option<Record>,
    /// There is a file in its place that is no record.
    pub record_is_damaged: bool,
    pub had_wal: bool,
    pub held: bool,
    pub maintenance: MaintenanceState,
    pub(crate) generations: BTreeMap<String, Arc<Staged>>,
    pub(crate) current: Option<String>,
    pub credentials: Option<Certificates>,
    pub ledger: Ledger,
    /// What is on the list that etcd reads.
    pub revoked: Option<BTreeSet<String>>,
}

/// A member's data.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Log {
    pub storage: Storage,
    pub member_id: MemberId,
    pub cluster_id: ClusterId,
    /// The last entry that it has.
    pub index: u64,
    /// The voters that its database still lists as learners.
    pub stale: BTreeSet<MemberId>,
    /// etcd exits when it starts on it.
    pub damage: Option<DamageKind>,
    /// Writes that its database lacks, unknown to etcd.
    pub lost_writes: u64,
}

/// A generation, as the launcher and etcd read it.
#[derive(Debug)]
pub(crate) struct Staged {
    pub digest: String,
    pub flags: Flags,
    pub version: Version,
    pub trust: Vec<Authority>,
    pub storage: Storage,
    pub peer_url: Url,
    /// The other files that a start takes.
    pub needs: [HostPath; 2],
    pub unit: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Running {
    pub read: Arc<Staged>,
    pub member_id: MemberId,
    pub cluster_id: ClusterId,
    /// It has had a quorum since its start. Until then it answers no client.
    pub ready: bool,
    /// It leads, or follows the leader.
    pub in_touch: bool,
}

impl Machine {
    pub fn new(address: Address) -> Self {
        Self {
            addresses: [address].into(),
            powered: true,
            reachable: true,
            connected: true,
            silent: false,
            failing_read: None,
            disk: Disk::default(),
            process: None,
            supervised: false,
            starts: 0,
            stops: 0,
            jobs: 0,
        }
    }

    pub fn answers(&self) -> bool {
        self.powered && self.reachable
    }

    /// The member that runs here, if it follows a leader or is one.
    pub fn member_with_leader(&self) -> Option<MemberId> {
        self.process.as_ref().filter(|process| process.in_touch).map(|process| process.member_id)
    }

    /// What `systemctl stop` does.
    pub fn stop(&mut self) {
        self.stops += u32::from(self.process.is_some());
        (self.process, self.supervised) = (None, false);
    }

    /// Powers it on, or reboots it.
    pub fn boot(&mut self) {
        let unit = self.current().and_then(|current| self.disk.files.units.get(&current.unit));
        self.supervised = unit.is_some_and(|unit| unit.enabled) || self.has_existing_service();
        (self.powered, self.process) = (true, None);
    }

    pub(crate) fn current(&self) -> Option<&Arc<Staged>> {
        let installation = &self.disk.installation;
        installation.generations.get(installation.current.as_ref()?)
    }

    /// The generation that a start would run, if the host has all that it takes.
    pub(crate) fn launchable(&self) -> Option<&Arc<Staged>> {
        if let Some(old) = &self.disk.existing_service {
            return Some(old)
                .filter(|old| self.powered && self.addresses.contains(&old.peer_url.host));
        }
        self.current().filter(|staged| {
            let installation = &self.disk.installation;
            let listens_everywhere = staged.listens_everywhere();
            self.powered
                && !installation.held
                && staged.needs.iter().all(|path| self.disk.files.paths.contains_key(path))
                && (!staged.has_tls() || installation.credentials.is_some())
                && (listens_everywhere || self.addresses.contains(&staged.peer_url.host))
        })
    }

    /// Whether its member, which has read `staged`, accepts a call with this certificate.
    pub(crate) fn lets_in(&self, staged: &Staged, leaf: &Result<Leaf, String>, now: i64) -> bool {
        let reads_the_list = REVOCATION_LISTS.iter().any(|name| staged.flags.get(name).is_some());
        let listed = self.disk.installation.revoked.as_ref().zip(leaf.as_ref().ok());
        is_accepted(leaf, &staged.trust, now)
            && (!reads_the_list
                || listed.is_some_and(|(listed, leaf)| !listed.contains(&leaf.serial)))
    }

    /// Whether a connection from this member to `other`, at `url`, comes about.
    pub(crate) fn dials(&self, own: &Staged, other: &Self, url: &Url, now: i64) -> bool {
        let Some(Running { read: theirs, .. }) = &other.process else { return false };
        let listens = (url.tls, url.port) == (theirs.peer_url.tls, theirs.peer_url.port)
            && (url.host == theirs.peer_url.host || theirs.listens_everywhere());
        if !(self.connected && other.connected && listens && other.addresses.contains(&url.host)) {
            return false;
        }
        let pair = (&self.disk.installation.credentials, &other.disk.installation.credentials);
        match pair {
            _ if !url.tls => true,
            (Some(caller), Some(called)) => {
                let (Ok(calling), Ok(answering)) = (&caller.peer, &called.peer) else {
                    return false;
                };
                other.lets_in(theirs, &caller.peer, now)
                    && is_accepted(&called.peer, &own.trust, now)
                    && theirs.flags.admits(theirs.version, &calling.subject())
                    && own.flags.admits(own.version, &answering.subject())
                    && answering.sans.contains(&url.host.to_string())
                    && self
                        .addresses
                        .iter()
                        .any(|address| calling.sans.contains(&address.to_string()))
            }
            _ => false,
        }
    }
}

impl Staged {
    pub fn has_tls(&self) -> bool {
        !self.trust.is_empty()
    }

    fn listens_everywhere(&self) -> bool {
        let urls = self.flags.get("listen-peer-urls").unwrap_or_default();
        urls.contains("//0.0.0.0:") || urls.contains("//[::]:")
    }
}
