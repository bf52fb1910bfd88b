//! The two records of a run: one before it, that names all it will touch, and one after it.

use super::Planner;
use super::membership::Role;
use crate::safety::MemberHost;
use crate::state::{
    HostId, HostObservation, Intent, MemberRecord, MemberState, Record, inventory_digest, recorded,
};
use crate::step::{Action, Reason, Refusal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RecordPhase {
    Opening,
    Closing,
}

/// A new zone is a label, and no change of who the members are.
fn without_zones(record: &Record) -> impl Iterator<Item = MemberRecord> {
    record.members.iter().map(|member| MemberRecord { zone: None, ..member.clone() })
}

impl Planner<'_> {
    pub(super) fn write_opening_records(&mut self) -> Result<Vec<(HostId, Record)>, Refusal> {
        let records = self.records(RecordPhase::Opening)?;
        for (id, record) in &records {
            let host = self.context.seen.host(id);
            if let Some(fault) = host.and_then(|host| host.record_fault.as_ref()) {
                let reason = Reason::RecordRebuilt { fault: fault.clone() };
                self.builder.on(id, Action::Record(Box::new(record.clone())), reason);
                continue;
            }
            let old = host.and_then(|host| host.record.as_ref());
            let reason = match old {
                Some(old) if old.says_the_same(record) => continue,
                _ if self.adopting.is_some() => Reason::AdoptionBegun,
                Some(old) if without_zones(old).ne(without_zones(record)) => Reason::MembersChange,
                Some(old) if old.authorities != record.authorities => Reason::CasChange,
                Some(old)
                    if old.says_the_same(&Record { format: old.format, ..record.clone() }) =>
                {
                    Reason::NewerFormat
                }
                Some(old) if old.owned == record.owned => Reason::InventoryChanged,
                _ => Reason::WillCreate,
            };
            self.builder.on(id, Action::Record(Box::new(record.clone())), reason);
        }
        Ok(records)
    }

    pub(super) fn write_closing_records(
        &mut self,
        opening: &[(HostId, Record)],
    ) -> Result<(), Refusal> {
        for (id, record) in self.records(RecordPhase::Closing)? {
            if !opening.iter().any(|(other, old)| *other == id && old.says_the_same(&record)) {
                self.builder.on(&id, Action::Record(Box::new(record)), Reason::WorkDone);
            }
        }
        Ok(())
    }

    /// What is under way until the closing records are written.
    pub(super) fn intent(&self) -> Option<Intent> {
        let recorded = self.context.record.map(|record| &record.authorities);
        let rotating = recorded != self.trust.as_ref().map(|trust| &trust.authorities);
        let rotation = self.cert_request.intent().filter(|_| rotating);
        self.founding.clone().map(Intent::Bootstrap).or(self.context.intent().cloned()).or(rotation)
    }

    fn records(&self, moment: RecordPhase) -> Result<Vec<(HostId, Record)>, Refusal> {
        let context = self.context;
        let hosts = self.membership.roles.iter();
        let entries: Vec<_> = hosts
            .map(|(member_host, role)| (member_host, self.entry(member_host, role, moment)))
            .collect();

        let mut members: Vec<MemberRecord> =
            entries.iter().filter_map(|(_, entry)| entry.clone()).collect();
        members.extend(context.given_up.values().flatten().copied().cloned());
        for (id, former) in &context.seen.former {
            let uncleaned = matches!(former.observed, Some(HostObservation::Unseen(_)))
                && !context.overrides.gives_up(id);
            let state =
                if self.membership.partial { former.listed.state } else { MemberState::Leaving };
            if moment == RecordPhase::Opening || uncleaned {
                members.push(MemberRecord { state, ..former.listed.clone() });
            }
        }
        members.sort_by(|one, other| one.slot.cmp(&other.slot));

        let old = context.record.cloned().map_or_else(|| context.blank_record(), Ok)?;
        let shared = Record {
            format: self.trust.as_ref().map_or(old.format, |trust| trust.record_format(old.format)),
            serial: context.next_serial().saturating_add(u64::from(moment == RecordPhase::Closing)),
            cluster_id: self.builder.plan.cluster_id,
            inventory: inventory_digest(context.cluster)?,
            has_store: context.cluster.store.is_some(),
            authorities: self.trust.iter().flat_map(|trust| trust.authorities.clone()).collect(),
            members,
            intent: self.intent().filter(|_| moment == RecordPhase::Opening),
            accounts: old.accounts.clone().filter(|_| self.founding.is_none()),
            ..old
        };

        let mut records = Vec::new();
        for (member_host, entry) in entries {
            let work = self
                .rollouts
                .iter()
                .find(|rollout| rollout.host.id == member_host.id)
                .map(|rollout| &rollout.work);
            let owned = match (work, moment) {
                (Some(work), RecordPhase::Opening) => work.owned_meanwhile.clone(),
                (Some(work), RecordPhase::Closing) => work.owned.clone(),
                (None, _) if member_host.observed.record.is_some() => {
                    recorded(member_host.observed).to_vec()
                }
                (None, _) => continue,
            };
            if let Some(MemberRecord { slot, .. }) = entry {
                records.push((member_host.id.clone(), Record { slot, owned, ..shared.clone() }));
            }
        }
        // A former host hears of the newcomers too, in case the edit is taken back halfway.
        for (id, former) in context.seen.former.iter().filter(|_| moment == RecordPhase::Opening) {
            if let Some(host) = former.observed.as_ref().and_then(HostObservation::host) {
                let (slot, owned) = (former.listed.slot.clone(), recorded(host).to_vec());
                records.push((id.clone(), Record { slot, owned, ..shared.clone() }));
            }
        }
        Ok(records)
    }

    fn entry(&self, host: &MemberHost, role: &Role, moment: RecordPhase) -> Option<MemberRecord> {
        let state = match role {
            Role::Untouched => return host.listed.cloned(),
            _ if moment == RecordPhase::Closing => MemberState::Voter,
            Role::Voter { .. } if self.membership.partial => {
                host.listed.map_or(MemberState::Joining, |listed| listed.state)
            }
            Role::Voter { .. } | Role::Founder(_) => MemberState::Voter,
            Role::Outsider { .. } | Role::Added | Role::Learner => MemberState::Joining,
        };
        Some(self.context.entry(host, state))
    }
}
