//! The checks that every planner starts with: that the hosts can be seen, are distinct, and belong
//! to this cluster or to none.

use std::collections::BTreeMap;

use provision_inventory::{Cluster, HostPath, Member};
use provision_spec::DEFAULTS_EDITION;

use super::{AbsentVoter, unhealthy_reason};
use crate::state::{
    Api, ClusterId, Code, Host, HostId, HostObservation, Inputs, Intent, MemberRecord, MemberState,
    Observation, Overrides, OwnedResource, RECORD_FORMAT, Record, Report, Route, RunInputs,
    Statuses, Unreachable, abridged, former, inventory_digest, layout, live, recorded,
};
use crate::step::{Builder, Refusal};

/// A member of the inventory on a host that was seen.
#[derive(Debug, Clone)]
pub(crate) struct MemberHost<'a> {
    pub id: HostId,
    pub member: &'a Member,
    pub observed: &'a Host,
    pub listed: Option<&'a MemberRecord>,
}

#[derive(Debug)]
pub(crate) struct PlanContext<'a> {
    pub cluster: &'a Cluster,
    pub seen: &'a Observation,
    pub overrides: &'a Overrides,
    pub run_inputs: &'a RunInputs,
    pub record: Option<&'a Record>,
    pub statuses: Statuses,
    pub hosts: Vec<MemberHost<'a>>,
    /// Members of the inventory that cannot be seen, with their entries.
    pub given_up: BTreeMap<HostId, Option<&'a MemberRecord>>,
}

impl MemberHost<'_> {
    /// Nothing could show that a member which cannot be called has come back from a change.
    pub fn require_an_open_port(&self) -> Result<(), Refusal> {
        match &self.observed.status.api {
            Api::Blocked(cause) => {
                Err(Refusal::PortBlocked { host: self.id.clone(), cause: cause.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Its member is set up for another address than the inventory's.
    pub fn moves(&self) -> bool {
        let url = self.observed.current.as_ref().and_then(|current| current.flags.peer_url());
        url.is_some_and(|url| url.host != self.member.address)
    }
}

impl<'a> PlanContext<'a> {
    pub fn new(inputs: Inputs<'a>) -> Result<Self, Refusal> {
        let context = Self::unchecked(inputs);
        let required = inputs.seen.hosts.iter().filter(|(id, _)| !inputs.overrides.gives_up(id));
        context.require_all_seen(required, context.record.is_some())?;
        context.require_one_cluster(true)?;
        Ok(context)
    }

    /// Removal needs the former hosts too, and takes any cluster of this name that it finds.
    pub fn for_removal(inputs: Inputs<'a>) -> Result<Self, Refusal> {
        let context = Self::unchecked(inputs);
        context.require_all_seen(
            inputs.seen.observed_hosts().filter(|(id, _)| !inputs.overrides.gives_up(id)),
            true,
        )?;
        context.require_one_cluster(false)?;
        Ok(context)
    }

    fn unchecked(inputs: Inputs<'a>) -> Self {
        let Inputs { cluster, seen, overrides, run_inputs } = inputs;
        let record = seen.record();
        let listed = record.map_or(&[][..], |record| &record.members);
        let entries = former::entries(cluster, seen, listed);
        let (mut hosts, mut given_up) = (Vec::new(), BTreeMap::new());
        for member in &cluster.members {
            let id = HostId::from(&member.name);
            let listed = entries.get(&id).copied();
            match seen.hosts.get(&id).and_then(HostObservation::host) {
                Some(observed) => hosts.push(MemberHost { id, member, observed, listed }),
                None => drop(given_up.insert(id, listed)),
            }
        }
        let statuses = seen.statuses();
        Self { cluster, seen, overrides, run_inputs, record, statuses, hosts, given_up }
    }

    pub fn require_all_seen<'s>(
        &self,
        observed_hosts: impl Iterator<Item = (&'s HostId, &'s HostObservation)>,
        can_give_up: bool,
    ) -> Result<(), Refusal> {
        let unseen = observed_hosts.filter_map(|(id, observed)| match observed {
            HostObservation::Unseen(why) => Some((id.clone(), why.clone())),
            HostObservation::Seen(_) => None,
        });
        let hosts: Vec<(HostId, Unreachable)> = unseen.collect();
        if hosts.is_empty() { Ok(()) } else { Err(Refusal::CannotSee { hosts, can_give_up }) }
    }

    fn require_one_cluster(&self, by_identity: bool) -> Result<(), Refusal> {
        require_name(self.cluster, self.seen)?;
        let hosts: Vec<_> = self.seen.seen().collect();
        for (index, &(id, host)) in hosts.iter().enumerate() {
            for &(other_id, other) in hosts.iter().take(index) {
                let pair = || (other_id.clone(), id.clone());
                let identity = |host: &'a Host| {
                    host.record.as_ref().filter(|_| host.has_run()).map(|own| &own.identity)
                };
                if host.machine == other.machine {
                    return Err(Refusal::DuplicateHost(pair().0, pair().1));
                }
                if by_identity
                    && identity(host).zip(identity(other)).is_some_and(|(one, two)| one != two)
                {
                    return Err(Refusal::TwoClusters(pair().0, pair().1));
                }
            }
        }
        Ok(())
    }

    /// A log that cannot be read is neither this cluster's, nor another's, nor missing.
    pub fn require_read_log(id: &HostId, host: &Host) -> Result<(), Refusal> {
        match host.data.unread().or(host.data_at_destination.unread()) {
            Some(cause) => Err(Refusal::LogUnread { host: id.clone(), cause: cause.into() }),
            None => Ok(()),
        }
    }

    /// For a host whose member is of the cluster `found`, where nothing shows which of the two is
    /// the one in use.
    pub fn require_recorded_cluster(&self, id: &HostId, found: ClusterId) -> Result<(), Refusal> {
        let newest = self.record.filter(|record| record.cluster_id != Some(found));
        let mut hosts = self.seen.seen();
        match newest.and_then(|newest| hosts.find(|(_, host)| host.record.as_ref() == Some(newest)))
        {
            Some((other, _)) => Err(Refusal::RecordContradicted {
                host: id.clone(),
                found,
                recorded_on: other.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Refuses while work is half done, unless it is the work that the caller continues.
    pub fn require_settled(&self, continues: impl Fn(&Intent) -> bool) -> Result<(), Refusal> {
        match self.intent().filter(|intent| !continues(intent)).map(Intent::describe) {
            Some((what, command)) => Err(Refusal::Unfinished { what, command }),
            None => Ok(()),
        }
    }

    /// Without TLS, nothing but the password can make a member that denies us let us in.
    pub fn require_a_way_in(&self) -> Result<(), Refusal> {
        self.statuses.iter().try_for_each(|(id, status)| match &status.api {
            Api::NeedsPassword(cause) => {
                Err(Refusal::NeedsPassword { host: id.clone(), cause: cause.clone() })
            }
            _ => Ok(()),
        })
    }

    /// An election can make any member the leader, which then hands its keys on to others.
    pub fn require_agreement(&self) -> Result<(), Refusal> {
        super::disagreement(&self.seen.agreement).map_or(Ok(()), Err)
    }

    /// Refuses a data directory that holds what is not etcd's, so that we never chown or empty it.
    pub fn require_own_directories(&self, member_host: &MemberHost) -> Result<(), Refusal> {
        let dirs: Vec<&HostPath> = layout::data_dirs(member_host.member).collect();
        for &dir in &dirs {
            let Some(volume) = member_host.observed.volumes.get(dir) else { continue };
            let foreign_entries = volume.entries.iter().filter(|name| {
                !layout::belongs_in_data_dir(name)
                    && !volume.nested_data.contains(*name)
                    && !dirs.iter().any(|other| other.starts_with(&dir.join(name)))
            });
            let foreign_entries: Vec<_> = foreign_entries.map(String::as_str).collect();
            if !foreign_entries.is_empty() {
                let (host, dir) = (member_host.id.clone(), dir.clone());
                return Err(Refusal::DirectoryInUse {
                    host,
                    dir,
                    entries: abridged(&foreign_entries),
                });
            }
        }
        Ok(())
    }

    /// An unmounted volume is neither a wiped member nor a clean host.
    pub fn require_mounted(&self, id: &HostId, host: &Host) -> Result<(), Refusal> {
        let lost = host.had_wal && host.data.is_absent();
        for (dir, volume) in
            host.volumes.iter().filter(|_| !self.overrides.waive.contains(&Code::DataUnmounted))
        {
            let was_on = recorded(host).iter().find_map(|owned| match &owned.resource {
                OwnedResource::Data { path, mount, .. } if path == dir => Some(mount),
                _ => None,
            });
            let gone = was_on.filter(|mount| lost && mount.len() > volume.mount.len());
            if let Some(mount) = volume.unmounted.as_ref().or(gone) {
                return Err(Refusal::Unmounted {
                    host: id.clone(),
                    dir: dir.clone(),
                    mount: mount.clone(),
                });
            }
        }
        Ok(())
    }

    pub fn intent(&self) -> Option<&'a Intent> {
        self.record?.intent.as_ref()
    }

    pub fn cluster_id(&self) -> Option<ClusterId> {
        self.record?.cluster_id
    }

    pub fn live(&self) -> Option<&Report> {
        live(self.statuses.values())
    }

    /// Whether the host has data, and of this cluster. If its log cannot be read, serving shows that.
    pub fn holds_data(&self, host: &Host) -> bool {
        let served = host.status.serving().filter(|_| host.data.unread().is_some());
        host.holds_data_of(self.cluster_id())
            || served.is_some_and(|report| Some(report.cluster_id) == self.cluster_id())
    }

    /// The former hosts that still have data of this cluster.
    pub fn former_holders(&self) -> impl Iterator<Item = (&'a HostId, &'a MemberRecord, &'a Host)> {
        let former = self.seen.former.iter();
        let seen = former.filter_map(|(id, former)| {
            Some((id, &former.listed, former.observed.as_ref()?.host()?))
        });
        seen.filter(|(.., host)| self.holds_data(host))
    }

    pub fn serves(&self, id: &HostId) -> bool {
        self.statuses.get(id).is_some_and(|status| status.serving().is_some())
    }

    pub fn can_give_a_snapshot(&self, id: &HostId) -> bool {
        let is_spoiled = self.seen.host(id).is_some_and(|host| host.spoiled().is_some());
        self.serves(id) && self.seen.agreement.vouches_for(id) && !is_spoiled
    }

    /// As a plan names it, which is the same in every clone.
    pub fn tls_dir(&self) -> String {
        let dir = &self.cluster.tls.dir;
        dir.strip_prefix(&self.cluster.folder).unwrap_or(dir).display().to_string()
    }

    /// `ca.pem` in `tls.dir` is what `tls.ca` names, and so not ours to write.
    pub fn ca_pem_is_the_users(&self) -> bool {
        let tls = &self.cluster.tls;
        tls.ca.as_ref().is_some_and(|own| own.cert == tls.dir.join("ca.pem"))
    }

    pub fn absence(&self, id: &HostId) -> Option<AbsentVoter> {
        let condition = unhealthy_reason(self.statuses.get(id))?;
        Some(AbsentVoter {
            member: id.to_string(),
            condition,
            excused: self.overrides.gives_up(id),
        })
    }

    pub fn host(&self, name: &str) -> Result<&MemberHost<'a>, Refusal> {
        self.require_all_seen(self.seen.hosts.iter().filter(|(id, _)| id.0 == name), false)?;
        self.hosts.iter().find(|host| host.id.0 == name).ok_or_else(|| {
            let names: Vec<_> =
                self.cluster.members.iter().map(|member| member.name.as_str()).collect();
            Refusal::UnknownMember { name: name.to_owned(), known: names.join(", ") }
        })
    }

    /// The entry that a host has once its member is as the inventory says.
    pub fn entry(&self, host: &MemberHost, state: MemberState) -> MemberRecord {
        let member = host.member;
        let unused = || {
            let taken =
                |slot: &String| self.record.is_some_and(|record| record.listed(slot).is_some());
            let slots = (1..).map(|n| format!("{}@{}/{n}", member.name, member.address));
            slots.into_iter().find(|slot| !taken(slot)).unwrap_or_default()
        };
        MemberRecord {
            slot: host.listed.map_or_else(unused, |listed| listed.slot.clone()),
            name: member.name.clone(),
            peer_url: self.cluster.peer_url(member),
            zone: member.zone.clone(),
            state,
            route: Route::of(self.cluster, member),
        }
    }

    /// The record of a cluster that has none yet, and no members.
    pub fn blank_record(&self) -> Result<Record, Refusal> {
        Ok(Record {
            format: RECORD_FORMAT,
            cluster: self.cluster.name.clone(),
            identity: self.run_inputs.token.clone(),
            serial: 0,
            cluster_id: None,
            defaults: DEFAULTS_EDITION,
            inventory: inventory_digest(self.cluster)?,
            applied: None,
            has_store: self.cluster.store.is_some(),
            authorities: Vec::new(),
            members: Vec::new(),
            intent: None,
            clients: BTreeMap::new(),
            accounts: None,
            adopted: None,
            restored: None,
            branched_from: None,
            first_revision: None,
            slot: String::new(),
            owned: Vec::new(),
        })
    }

    /// A serial above that of every record that was read.
    pub fn next_serial(&self) -> u64 {
        let serials = self.seen.seen().filter_map(|(_, host)| Some(host.record.as_ref()?.serial));
        serials.max().unwrap_or(0).saturating_add(1)
    }

    pub fn builder(&self) -> Builder {
        let mut builder = Builder::default();
        builder.plan.cluster_id = self.cluster_id();
        builder.plan.assumes_quorum = self.live().is_some();
        let excused = self.record.iter().flat_map(|record| &record.members);
        let excused = excused.filter(|listed| self.overrides.gives_up(&HostId::from(&listed.name)));
        // The record may still know a member by the name that it had before.
        let renamed = self.given_up.iter().filter(|(id, _)| self.overrides.gives_up(id));
        let excused = excused.chain(renamed.filter_map(|(_, listed)| *listed));
        builder.plan.excused = excused.map(|listed| listed.peer_url.clone()).collect();
        for id in self.given_up.keys() {
            builder.warn(format!("{id} is given up: it cannot be reached, and is left as it is"));
        }
        builder
    }
}

/// Refuses hosts that belong to a cluster of another name than the inventory's.
pub fn require_name(cluster: &Cluster, seen: &Observation) -> Result<(), Refusal> {
    seen.seen().try_for_each(|(id, host)| match &host.record {
        Some(own) if own.cluster != cluster.name => {
            Err(Refusal::OtherName { host: id.clone(), recorded: own.cluster.clone() })
        }
        _ => Ok(()),
    })
}
