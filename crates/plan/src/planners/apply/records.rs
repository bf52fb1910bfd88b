//! The two records of a run: one before it, that names all it will touch, and one after it.

use super::Run;
use super::membership::Role;
use crate::safety::context::Site;
use crate::state::digest::inventory_digest;
use crate::state::ids::HostId;
use crate::state::observed::{Sight, recorded};
use crate::state::record::{Intent, Listed, Record, Standing};
use crate::step::action::Action;
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Moment {
    Opening,
    Closing,
}

impl Run<'_> {
    pub(super) fn write_opening_records(&mut self) -> Result<Vec<(HostId, Record)>, Refusal> {
        let records = self.records(Moment::Opening)?;
        for (id, record) in &records {
            let mut hosts = self.survey.seen.seen();
            let host = hosts.find(|(other, _)| *other == id).map(|(_, host)| host);
            if let Some(fault) = host.and_then(|host| host.record_fault.as_ref()) {
                let reason = Reason::RecordRebuilt { fault: fault.clone() };
                self.builder.on(id, Action::Record(Box::new(record.clone())), reason);
                continue;
            }
            let old = host.and_then(|host| host.record.as_ref());
            let reason = match old {
                Some(old) if old.says_the_same(record) => continue,
                _ if self.adopting.is_some() => Reason::AdoptionBegun,
                Some(old) if old.members != record.members => Reason::MembersChange,
                Some(old) if old.authorities != record.authorities => Reason::CasChange,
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
        for (id, record) in self.records(Moment::Closing)? {
            if !opening.iter().any(|(other, old)| *other == id && old.says_the_same(&record)) {
                self.builder.on(&id, Action::Record(Box::new(record)), Reason::WorkDone);
            }
        }
        Ok(())
    }

    /// What is under way until the closing records are written.
    pub(super) fn intent(&self) -> Option<Intent> {
        let recorded = self.survey.record.map(|record| &record.authorities);
        let rotating = recorded != self.trust.as_ref().map(|trust| &trust.authorities);
        let rotation = self.wish.intent().filter(|_| rotating);
        self.founding.clone().map(Intent::Bootstrap).or(self.survey.intent().cloned()).or(rotation)
    }

    fn records(&self, moment: Moment) -> Result<Vec<(HostId, Record)>, Refusal> {
        let survey = self.survey;
        let sites = self.membership.roles.iter();
        let entries: Vec<_> =
            sites.map(|(site, role)| (site, self.entry(site, role, moment))).collect();

        let mut members: Vec<Listed> =
            entries.iter().filter_map(|(_, entry)| entry.clone()).collect();
        members.extend(survey.given_up.values().flatten().copied().cloned());
        for (id, former) in &survey.seen.former {
            let uncleaned =
                matches!(former.sight, Some(Sight::Unseen(_))) && !survey.terms.gives_up(id);
            let standing =
                if self.membership.partial { former.listed.standing } else { Standing::Leaving };
            if moment == Moment::Opening || uncleaned {
                members.push(Listed { standing, ..former.listed.clone() });
            }
        }
        members.sort_by(|one, other| one.slot.cmp(&other.slot));

        let old = survey.record.cloned().map_or_else(|| survey.blank_record(), Ok)?;
        let shared = Record {
            serial: survey.next_serial().saturating_add(u64::from(moment == Moment::Closing)),
            cluster_id: self.builder.plan.cluster_id,
            inventory: inventory_digest(survey.cluster)?,
            authorities: self.trust.iter().flat_map(|trust| trust.authorities.clone()).collect(),
            members,
            intent: self.intent().filter(|_| moment == Moment::Opening),
            accounts: old.accounts.clone().filter(|_| self.founding.is_none()),
            ..old
        };

        let mut records = Vec::new();
        for (site, entry) in entries {
            let work = self.rollouts.iter().find(|it| it.site.id == site.id).map(|it| &it.work);
            let owned = match (work, moment) {
                (Some(work), Moment::Opening) => work.owned_meanwhile.clone(),
                (Some(work), Moment::Closing) => work.owned.clone(),
                (None, _) if site.host.record.is_some() => recorded(site.host).to_vec(),
                (None, _) => continue,
            };
            if let Some(Listed { slot, .. }) = entry {
                records.push((site.id.clone(), Record { slot, owned, ..shared.clone() }));
            }
        }
        // A former host hears of the newcomers too, in case the edit is taken back halfway.
        for (id, former) in survey.seen.former.iter().filter(|_| moment == Moment::Opening) {
            if let Some(host) = former.sight.as_ref().and_then(Sight::host) {
                let (slot, owned) = (former.listed.slot.clone(), recorded(host).to_vec());
                records.push((id.clone(), Record { slot, owned, ..shared.clone() }));
            }
        }
        Ok(records)
    }

    fn entry(&self, site: &Site, role: &Role, moment: Moment) -> Option<Listed> {
        let standing = match role {
            Role::Untouched => return site.listed.cloned(),
            _ if moment == Moment::Closing => Standing::Voter,
            Role::Voter { .. } if self.membership.partial => {
                site.listed.map_or(Standing::Joining, |listed| listed.standing)
            }
            Role::Voter { .. } | Role::Founder(_) => Standing::Voter,
            Role::Outsider { .. } | Role::Added | Role::Learner => Standing::Joining,
        };
        Some(self.survey.entry(site, standing))
    }
}
