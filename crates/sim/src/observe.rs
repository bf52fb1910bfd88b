//! What a command sees of the model.

use std::collections::{BTreeMap, BTreeSet};

use provision_inventory::{Address, Cluster, Member};
use provision_plan::resources::record_repair;
use provision_plan::state::{
    Api, ClusterId, Current, Data, Fact, Host, HostId, HostObservation, Inspection,
    MaintenanceState, MemberStatus, Observation, Process, Report, Stage, Statuses, Storage, Store,
    StoredMembers, Unreachable, Volume, former, layout, sha256, timestamp,
};
use provision_spec::{Arch, Line};

use crate::machine::Running;
use crate::{Fault, Machine, Read, Session, World, keys};

impl World {
    pub fn observe(&self, cluster: &Cluster) -> Observation {
        self.open(cluster).seen
    }

    /// Connects to the inventory's hosts and to those that their records still list, and observes.
    pub fn open<'a>(&self, cluster: &'a Cluster) -> Session<'a> {
        self.open_to_adopt(cluster, false)
    }

    pub fn open_to_adopt<'a>(&self, cluster: &'a Cluster, adopt: bool) -> Session<'a> {
        let mut seen = Observation::new(self.keys.facts(cluster));
        let mut nodes = BTreeMap::new();
        for member in &cluster.members {
            let (node, observed) = self.visit(cluster, &member.address, Some(member));
            nodes.extend(node.map(|node| (HostId::from(&member.name), node)));
            seen.hosts.insert(HostId::from(&member.name), observed);
        }
        loop {
            let visits = former::to_visit(cluster, &seen, self.remembered.as_ref());
            if visits.is_empty() && record_repair::repair(cluster, &mut seen) != Ok(true) {
                let asked = provision_plan::state::live(seen.statuses().values())
                    .map(|report| report.cluster_id);
                let etcd = asked.and_then(|id| self.clusters.get(&id));
                seen.access = etcd.map_or(Fact::Absent, |etcd| Fact::Present(etcd.access.clone()));
                seen.auth_enabled =
                    etcd.map(|etcd| etcd.access.enabled).ok_or("no member serves".into());
                let stores = seen.seen().filter_map(|(id, host)| {
                    let logs = &self.machines.get(*nodes.get(id)?)?.disk.logs;
                    let log = logs.get(&host.data.present()?.storage.wal)?;
                    let members = etcd?.members.iter().map(|member| {
                        (member.id, member.learner || log.stale.contains(&member.id))
                    });
                    Some((
                        id.clone(),
                        Ok(Store { members: StoredMembers(members.collect()), v2_keys: None }),
                    ))
                });
                seen.stores = stores.collect();
                let states = nodes.iter().filter_map(|(id, node)| {
                    let installation = &self.machines.get(*node)?.disk.installation;
                    let holds = installation.held && installation.maintenance.holds;
                    Some((
                        id.clone(),
                        MaintenanceState { holds, ..installation.maintenance.clone() },
                    ))
                });
                seen.maintenance = states.collect();
                let mut session = Session { cluster, seen, nodes, adopt };
                self.observe_existing(&mut session);
                self.examine(&mut session);
                return session;
            }
            for (id, listed) in visits {
                let (node, observed) = self.visit(cluster, listed.address(), None);
                if former::admit(cluster, &mut seen, id.clone(), listed, observed) {
                    nodes.extend(node.map(|node| (id, node)));
                }
            }
        }
    }

    /// The latest word from each connected host, as far as it concerns the cluster `of`.
    pub fn statuses(&self, session: &Session, of: Option<ClusterId>) -> Result<Statuses, Fault> {
        let statuses = session.nodes.iter().map(|(id, node)| {
            let machine =
                self.machines.get(*node).filter(|machine| machine.answers()).ok_or(Fault::Lost)?;
            Ok((id.clone(), self.status(machine, session.adopt).within(of)))
        });
        statuses.collect()
    }

    fn visit(
        &self,
        cluster: &Cluster,
        address: &Address,
        member: Option<&Member>,
    ) -> (Option<usize>, HostObservation) {
        let node = self.locate(address);
        match node.and_then(|node| Some((node, self.machines.get(node)?))) {
            Some((node, machine))
                if machine.answers() && machine.failing_read == Some(Read::Other) =>
            {
                let why = Unreachable::unread(
                    "a file cannot be read".into(),
                    &self.status(machine, false),
                );
                (Some(node), HostObservation::Unseen(why))
            }
            Some((node, machine)) if machine.answers() => (
                Some(node),
                HostObservation::Seen(Box::new(self.look(cluster, member, node, machine))),
            ),
            _ => {
                let why = Unreachable::new(Stage::Route, "no route to host", "check that it is up");
                (None, HostObservation::Unseen(why))
            }
        }
    }

    fn look(&self, cluster: &Cluster, member: Option<&Member>, node: usize, at: &Machine) -> Host {
        let (disk, installation) = (&at.disk, &at.disk.installation);
        let current = at.current();
        let data = |storage: Option<Storage>| {
            let Some(storage) = storage else { return Fact::Absent };
            let Some(log) = disk.logs.get(&storage.wal) else { return Fact::Absent };
            match at.failing_read {
                Some(Read::Log) => Fact::Unread("its log cannot be read".into()),
                _ => Fact::Present(Data {
                    storage,
                    member_id: log.member_id,
                    cluster_id: log.cluster_id,
                }),
            }
        };
        let (configured, wanted) =
            (current.map(|staged| staged.storage.clone()), member.map(Storage::of));
        let stays = configured.as_ref().map(|storage| &storage.wal)
            == wanted.as_ref().map(|storage| &storage.wal);
        let (data, data_at_destination) = match (data(configured), data(wanted)) {
            (Fact::Absent, at_wanted) => (at_wanted, Fact::Absent),
            (data, _) if stays => (data, Fact::Absent),
            both => both,
        };
        let in_use = current.into_iter().flat_map(|staged| staged.storage.dirs());
        let dirs = member.into_iter().flat_map(layout::data_dirs).cloned().chain(in_use);
        let volumes = dirs.map(|dir| {
            let holds = disk.logs.values().any(|log| log.storage.data_dir == dir);
            let unpacked = disk.unpacked.iter().filter(|(_, log, _)| log.storage.data_dir == dir);
            let unpacked = unpacked.map(|(name, ..)| name.clone());
            let aside = disk.set_aside.iter().filter(|log| log.storage.data_dir == dir);
            let today = timestamp::compact(self.now);
            let volume = Volume {
                mount: "/".into(),
                inode: None,
                unmounted: None,
                entries: unpacked
                    .chain(holds.then(|| "member".to_owned()))
                    .chain(
                        aside
                            .enumerate()
                            .map(|(number, _)| format!("member.aside-{today}{number}")),
                    )
                    .collect(),
                has_database: holds,
                has_log: disk.logs.values().any(|log| log.storage.wal_dir() == dir),
                nested_data: BTreeSet::new(),
                enclosing_data: BTreeSet::new(),
                free_bytes: u64::MAX,
            };
            (dir, volume)
        });
        let inside = format!("{}/", cluster.install_dir());
        let installed =
            disk.files.paths.keys().filter_map(|path| path.as_str().strip_prefix(&inside));
        let addresses = at.addresses.iter().filter_map(|address| match address {
            Address::Ip(ip) if !ip.is_loopback() => Some(*ip),
            _ => None,
        });
        let recorded = installation.record.iter().flat_map(|record| &record.authorities);
        let known = current.into_iter().flat_map(|current| &current.trust).chain(recorded);

        Host {
            kubernetes: provision_plan::state::kubernetes::Kubernetes::default(),
            barriers: std::collections::BTreeMap::new(),
            existing_etcd: None,
            inspection: Inspection::default(),
            machine: node.to_string(),
            arch: Arch::Amd64,
            clock: self.now,
            addresses: addresses.collect(),
            resolved: Vec::new(),
            record: installation.record.clone(),
            record_fault: installation.record_is_damaged.then(|| "is damaged".to_owned()),
            originals: disk.files.originals.keys().map(|path| sha256(path.as_str())).collect(),
            snapshot_dir: None,
            had_wal: installation.had_wal,
            held: installation.held,
            current: current.zip(installation.current.clone()).map(|(built, generation)| Current {
                generation,
                flags: built.flags.clone(),
                version: Some(built.version),
                trust: built.trust.clone(),
            }),
            data,
            data_at_destination,
            volumes: volumes.collect(),
            paths: member.map(|_| disk.files.paths.clone()).unwrap_or_default(),
            installed: installed.filter(|name| !name.contains('/')).map(Into::into).collect(),
            users: disk.files.users.clone(),
            units: disk.files.units.clone(),
            sysctls: disk.files.sysctls.clone(),
            commands: disk.files.commands.clone(),
            secrets: BTreeMap::new(),
            certificates: installation.credentials.as_ref().map(|all| keys::facts(all, known)),
            requests: BTreeMap::new(),
            ledger: installation.ledger.clone(),
            revoked: installation.revoked.clone(),
            status: self.status(at, false),
        }
    }

    pub(crate) fn status(&self, machine: &Machine, adopting: bool) -> MemberStatus {
        let installation = &machine.disk.installation;
        let ours = installation.record.is_some()
            || installation.record_is_damaged
            || installation.current.is_some();
        let Some(running) = machine.process.as_ref().filter(|_| ours || adopting) else {
            return MemberStatus::STOPPED;
        };
        let generation = (!machine.has_existing_service()).then(|| running.read.digest.clone());
        let process = Process::Running { pid: machine.starts, generation, job_pending: false };
        let credentials = machine.disk.installation.credentials.as_ref();
        let lets_us_in = !running.read.has_tls()
            || credentials.is_some_and(|credentials| {
                machine.lets_in(&running.read, &credentials.root, self.now)
            });
        let api = match self.report(machine, running).filter(|_| running.ready) {
            None => Api::NotReady("it accepts no connections".into()),
            Some(_) if machine.silent => Api::NoResponse("no answer in time".into()),
            Some(_) if !lets_us_in => Api::AccessDenied("bad certificate".into()),
            Some(report) => Api::Answered(Box::new(report)),
        };
        MemberStatus { process, api }
    }

    fn report(&self, machine: &Machine, running: &Running) -> Option<Report> {
        let etcd = self.clusters.get(&running.cluster_id)?;
        let index = machine.disk.logs.get(&running.read.storage.wal)?.index;
        let (version, learner) = (running.read.version, etcd.member(running.member_id)?.learner);
        let serving = running.in_touch && !learner;
        Some(Report {
            cluster_id: running.cluster_id,
            member_id: running.member_id,
            version: Some(version),
            leader: etcd.leader.filter(|_| running.in_touch),
            raft_index: index,
            revision: i64::try_from(index).ok()?,
            db_size: etcd.db_size,
            db_size_in_use: etcd.db_size,
            learner,
            serving,
            members: if serving { etcd.members.clone() } else { Vec::new() },
            alarms: etcd.alarms.clone(),
            downgrading: etcd.downgrade.is_some() && version.minor_line() >= Line::V3_6,

            loopback_blocked: false,
        })
    }
}
