//! The steps that `restore` and `recover` share.

use std::collections::BTreeMap;

use super::{has_old_data, has_swapped, is_supplied, rebuilt_trust, runs_on_new_data};
use crate::planners::apply::{Pass, Role, Rollout};
use crate::resources::renewal::ask_before_moving;
use crate::resources::restrictions::{Peer, require_admitted};
use crate::resources::revocation;
use crate::resources::trust;
use crate::resources::trust::Trust;
use crate::safety::{MemberHost, PlanContext};
use crate::state::{
    Alarm, CertRole, HostId, HostObservation, Intent, LogPoint, MemberRecord, MemberState, Rebuild,
    Record, Restored, Storage, inventory_digest,
};
use crate::step::{
    Action, Builder, Consent, Exemption, MemberCertificates, Plan, Reason, Refusal, ServerPair,
    Swap, Unpack,
};

pub(super) struct Sequence<'a> {
    context: &'a PlanContext<'a>,
    rebuild: Rebuild,
    trust: Option<Trust>,
    rollouts: Vec<Rollout<'a>>,
    pub builder: Builder,
    /// For the closing records of a restore.
    pub restored: Option<Restored>,
    /// How far into the old cluster's log the new data goes.
    pub branched_from: Option<LogPoint>,
}

/// Whether the host has certificates that will do, or can be given some.
pub(super) fn can_be_set_up(context: &PlanContext, host: &MemberHost) -> bool {
    let trust = rebuilt_trust(context).ok().flatten();
    trust.is_none_or(|trust| {
        trust.can_issue(context, host) || has_working_certificates(&trust, host)
    })
}

fn has_working_certificates(trust: &Trust, host: &MemberHost) -> bool {
    let trusted = |signer: &String| trust.bundle.iter().any(|ca| ca.fingerprint == *signer);
    host.observed.certificates.as_ref().is_some_and(|all| {
        let sound = trust.are_sound(host.observed)
            && all.usable().all(|(_, leaf)| leaf.signer.iter().any(trusted));
        sound && all.names.contains(&host.member.address.to_string())
    })
}

/// Where every host is lost, only the list of CAs shows that a rotation was under way.
fn leaves_the_older_ca(trust: &Trust, host: &MemberHost, wanted: &MemberCertificates) -> bool {
    let mut older = trust.authorities.iter().skip(1);
    wanted.server == ServerPair::MovesToNewCa
        || (host.observed.certificates.is_none()
            && older.any(|ca| host.observed.clock < ca.not_after))
}

/// Writes one host's copy of what all are to say.
fn record_of(context: &PlanContext, rollout: &Rollout, shared: &Record) -> Action {
    let slot = context.entry(rollout.host, MemberState::Voter).slot;
    let owned = rollout.work.owned_meanwhile.clone();
    Action::Record(Box::new(Record { slot, owned, ..shared.clone() }))
}

impl<'a> Sequence<'a> {
    pub fn new(
        context: &'a PlanContext<'a>,
        founders: &[&'a MemberHost<'a>],
        rebuild: Rebuild,
    ) -> Result<Self, Refusal> {
        let trust = rebuilt_trust(context)?;
        let tls_state = trust::settled(trust.as_ref());
        let mut rollouts = Vec::new();
        for host in founders {
            rollouts.extend(Rollout::new(
                context,
                host,
                &Role::Outsider { stale_data: None },
                None,
                &tls_state,
            )?);
        }
        let mut builder = Builder::default();
        let new = Some(rebuild.founding.cluster_id());
        builder.plan.cluster_id = new;
        for (id, _) in context
            .seen
            .observed_hosts()
            .filter(|(_, observed)| matches!(observed, HostObservation::Unseen(_)))
        {
            builder.warn(format!("{id} is given up. If it comes back it has the old cluster's data: keep clients off it, and run `apply`"));
        }
        if rebuild.revision.is_none() {
            builder.warn(format!(
                "etcd {} cannot move the revision forward, so restart whatever watches it, Kubernetes above all",
                context.cluster.etcd.version
            ));
        }
        Ok(Self {
            context,
            rebuild,
            trust,
            rollouts,
            builder,
            restored: None,
            branched_from: context
                .record
                .filter(|_| context.cluster_id() == new)
                .and_then(|record| record.branched_from),
        })
    }

    /// A quota at which the first write to a database of this size would raise NOSPACE.
    pub fn quota_below(&self, size: u64) -> Option<u64> {
        self.rollouts.iter().map(|rollout| rollout.last.flags.quota()).find(|quota| *quota < size)
    }

    /// Installs what is missing. The old cluster notices none of it.
    pub fn prepare(&mut self) -> Result<(), Refusal> {
        if let Some(trust) = &self.trust {
            let create = trust.create.then_some((Action::CreateCa, Reason::NoCa));
            for (action, reason) in
                [create, trust.publish_step(self.context), trust.admin_step(self.context)]
                    .into_iter()
                    .flatten()
            {
                self.builder.alone(None, action, reason);
            }
        }
        let shared = self.record()?;
        for rollout in &mut self.rollouts {
            let (host, owned) = (rollout.host, &rollout.work.owned_meanwhile);
            if host.observed.record.as_ref().is_none_or(|own| own.owned != *owned) {
                let record = record_of(self.context, rollout, &shared);
                self.builder.on(&host.id, record, Reason::WillCreate);
            }
            rollout.prepare(&mut self.builder, None);
        }
        Ok(())
    }

    pub fn unpack(&mut self) {
        for host in self
            .rollouts
            .iter()
            .map(|rollout| rollout.host)
            .filter(|host| !is_supplied(host, &self.rebuild))
        {
            let unpack = Unpack {
                name: host.member.name.clone(),
                storage: Storage::of(host.member),
                rebuild: self.rebuild.clone(),
            };
            self.builder.on(&host.id, Action::Unpack(Box::new(unpack)), Reason::NewData);
        }
        self.builder.barrier();
    }

    fn distribute(&mut self) {
        if let Some(trust) = &self.trust {
            let ledger = revocation::without_old_disks(self.context, &trust.ledger);
            revocation::distribute(&mut self.builder, self.context, &ledger);
        }
        self.builder.barrier();
    }

    /// From here on the records speak of the new cluster, and no old member runs or starts.
    pub fn commit_and_halt(&mut self) -> Result<(), Refusal> {
        // The new records, and the swaps, leave no sign that a host was reinstalled.
        self.distribute();
        let shared = self.rebuilt_record(Some(Intent::Rebuild(self.rebuild.clone())), 1)?;
        for rollout in self
            .rollouts
            .iter()
            .filter(|rollout| !has_swapped(rollout.host.observed, &self.rebuild))
        {
            let record = record_of(self.context, rollout, &shared);
            self.builder.on(&rollout.host.id, record, Reason::RebuildBegun);
        }
        self.builder.barrier();
        let new = Some(self.rebuild.founding.cluster_id());
        let old = self.context.seen.seen().filter(|(_, host)| {
            host.current.is_some() && host.data.present().map(|data| data.cluster_id) != new
        });
        let old: Vec<_> = old.collect();
        // Where there is no quorum to lose, the gate checks that once more before each stop.
        let may_serve = old.iter().any(|(_, host)| host.status.may_be_in_a_quorum());
        for (id, _) in old {
            let halt = Action::Halt(may_serve.then_some(Exemption::Rebuild));
            self.builder.on(id, halt, Reason::NoOldMember);
        }
        if may_serve {
            self.builder.consent(Consent::Downtime, "every member is stopped");
        }
        self.builder.barrier();
        Ok(())
    }

    pub fn bring_up(mut self) -> Result<Plan, Refusal> {
        let (context, mut renewed) = (self.context, BTreeMap::new());
        for rollout in &mut self.rollouts {
            let host = rollout.host;
            let trust = self.trust.as_ref().filter(|trust| {
                trust.can_issue(context, host) || !has_working_certificates(trust, host)
            });
            if let Some((action, reason)) = trust.and_then(|trust| trust.member_step(context, host))
            {
                if let Action::Certificates(wanted) = &action {
                    renewed.insert(&host.id, wanted.subject(CertRole::Peer));
                    if trust.is_some_and(|trust| leaves_the_older_ca(trust, host, wanted)) {
                        ask_before_moving(&mut self.builder, &host.id);
                    }
                }
                self.builder.on(&host.id, action, reason);
            }
            if runs_on_new_data(host.observed, &self.rebuild) {
                continue;
            }
            let swap = Swap {
                storage: Storage::of(host.member),
                old: host
                    .observed
                    .configured_storage()
                    .filter(|storage| *storage != Storage::of(host.member)),
                staging: self.rebuild.staging(),
                replaces: has_old_data(host.observed, &self.rebuild),
                switch: rollout.switch(Pass::Last, None).map(|(switch, _)| switch),
            };
            self.builder.on(&host.id, Action::Swap(Box::new(swap)), Reason::OldDataKept);
        }
        let peers = self.rollouts.iter().map(|Rollout { host, last, .. }| Peer {
            id: &host.id,
            flags: &last.flags,
            renewed: renewed.remove(&host.id),
            joins: false,
        });
        require_admitted(context, &Vec::from_iter(peers), false)?;
        self.distribute();
        let members: Vec<HostId> =
            self.rollouts.iter().map(|rollout| rollout.host.id.clone()).collect();
        for rollout in &mut self.rollouts {
            let host = rollout.host;
            if !runs_on_new_data(host.observed, &self.rebuild) {
                self.builder.on(
                    &host.id,
                    Action::Start { switch: None, first: None },
                    Reason::OnNewData,
                );
            }
            rollout.finish(&mut self.builder);
        }
        self.builder.alone(
            None,
            Action::Disarm(vec![Alarm::NoSpace, Alarm::Corrupt]),
            Reason::OldAlarms,
        );
        self.builder.alone(None, Action::Verify { members, excused: 0 }, Reason::MustBeHealthy);

        let shared = self.rebuilt_record(None, 2)?;
        for rollout in &self.rollouts {
            let record = record_of(self.context, rollout, &shared);
            self.builder.on(&rollout.host.id, record, Reason::WorkDone);
        }
        for (id, _) in self
            .context
            .seen
            .former
            .iter()
            .filter(|(_, former)| matches!(former.observed, Some(HostObservation::Seen(_))))
        {
            self.builder.warn(format!(
                "{id} is stopped and keeps its data until the next `apply` cleans it"
            ));
        }
        let mut plan = self.builder.plan;
        plan.blocked = self.trust.and_then(|trust| trust.refusal_to_run(self.context, &plan));
        Ok(plan)
    }

    /// The cluster as it is, with the hosts that are new to it.
    fn record(&self) -> Result<Record, Refusal> {
        let context = self.context;
        let mut record = match context.record {
            Some(record) => record.clone(),
            None => Record {
                authorities: self
                    .trust
                    .iter()
                    .flat_map(|trust| trust.authorities.clone())
                    .collect(),
                ..context.blank_record()?
            },
        };
        record.serial = context.next_serial();
        let new = self.rollouts.iter().filter(|rollout| rollout.host.listed.is_none());
        record.members.extend(new.map(|rollout| context.entry(rollout.host, MemberState::Joining)));
        Ok(record)
    }

    fn rebuilt_record(
        &self,
        intent: Option<Intent>,
        writes_before: u64,
    ) -> Result<Record, Refusal> {
        let (context, old) = (self.context, self.record()?);
        let mut members: Vec<_> = self
            .rollouts
            .iter()
            .map(|rollout| context.entry(rollout.host, MemberState::Voter))
            .collect();
        let waiting = context
            .hosts
            .iter()
            .filter_map(|host| host.listed)
            .chain(context.given_up.values().flatten().copied());
        let waiting = waiting.map(|listed| (listed, MemberState::Joining));
        let former = context.seen.former.values().filter(|former| former.observed.is_some());
        for (listed, state) in
            waiting.chain(former.map(|former| (&former.listed, MemberState::Leaving)))
        {
            if members.iter().all(|other| other.slot != listed.slot) {
                members.push(MemberRecord { state, ..listed.clone() });
            }
        }
        members.sort_by(|one, other| one.slot.cmp(&other.slot));
        // A host that is given up may have a later record than any that was read, and must not outrank
        // the new cluster's when it comes back. No count of writes reaches the time.
        let is_blind = context
            .seen
            .observed_hosts()
            .any(|(_, observed)| matches!(observed, HostObservation::Unseen(_)));
        let by_clock = if is_blind { context.run_inputs.now.unsigned_abs() } else { 0 };
        let first_revision = self.rebuild.revision.filter(|_| intent.is_none());
        let first_revision =
            first_revision.map(|revision| (self.rebuild.founding.cluster_id(), revision));
        Ok(Record {
            format: self.trust.as_ref().map_or(old.format, |trust| trust.record_format(old.format)),
            serial: old.serial.max(by_clock).saturating_add(writes_before),
            cluster_id: Some(self.rebuild.founding.cluster_id()),
            inventory: inventory_digest(context.cluster)?,
            authorities: self.trust.iter().flat_map(|trust| trust.authorities.clone()).collect(),
            members,
            restored: self.restored.clone().filter(|_| intent.is_none()),
            branched_from: self.branched_from,
            first_revision: first_revision.or(old.first_revision),
            intent,
            ..old
        })
    }
}
