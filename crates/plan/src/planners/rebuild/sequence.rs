//! The steps that `restore` and `recover` share.

use super::{has_old_data, has_swapped, is_supplied, runs_on_new_data};
use crate::planners::apply::{Pass, Role, Rollout};
use crate::resources::trust;
use crate::resources::trust::{CertificateWish, Trust};
use crate::safety::context::{Site, Survey};
use crate::state::digest::inventory_digest;
use crate::state::flags::Storage;
use crate::state::ids::HostId;
use crate::state::observed::Sight;
use crate::state::record::{Intent, Listed, Rebuild, Record, Restored, Standing};
use crate::step::action::{Action, Swap, Unpack};
use crate::step::consent::Consent;
use crate::step::effects::Exemption;
use crate::step::plan::{Builder, Plan};
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

pub(super) struct Sequence<'a> {
    survey: &'a Survey<'a>,
    rebuild: Rebuild,
    trust: Option<Trust>,
    rollouts: Vec<Rollout<'a>>,
    pub builder: Builder,
    /// For the closing records of a restore.
    pub restored: Option<Restored>,
}

/// Whether the host has certificates that will do, or can be given some.
pub(super) fn can_be_set_up(survey: &Survey, site: &Site) -> bool {
    let trust = Trust::new(survey, CertificateWish::Keep).ok().flatten();
    trust.is_none_or(|trust| trust.key_missing.is_none() || has_working_certificates(&trust, site))
}

fn has_working_certificates(trust: &Trust, site: &Site) -> bool {
    let trusted = |signer: &String| trust.bundle.iter().any(|ca| ca.fingerprint == *signer);
    site.host.certificates.as_ref().is_some_and(|all| {
        let sound = all.leaves().into_iter().all(|(_, leaf)| {
            leaf.as_ref().is_ok_and(|leaf| {
                leaf.not_after > site.host.clock && leaf.signer.iter().any(trusted)
            })
        });
        sound && all.names.contains(&site.member.address.to_string())
    })
}

/// Writes one host's copy of what all are to say.
fn record_of(survey: &Survey, rollout: &Rollout, shared: &Record) -> Action {
    let slot = survey.entry(rollout.site, Standing::Voter).slot;
    let owned = rollout.work.owned_meanwhile.clone();
    Action::Record(Box::new(Record { slot, owned, ..shared.clone() }))
}

impl<'a> Sequence<'a> {
    pub fn new(
        survey: &'a Survey<'a>,
        founders: &[&'a Site<'a>],
        rebuild: Rebuild,
    ) -> Result<Self, Refusal> {
        let trust = Trust::new(survey, CertificateWish::Keep)?;
        let posture = trust::settled(trust.as_ref());
        let mut rollouts = Vec::new();
        for site in founders {
            rollouts.extend(Rollout::new(
                survey,
                site,
                &Role::Outsider { spoiled: None },
                None,
                &posture,
            )?);
        }
        let mut builder = Builder::default();
        builder.plan.cluster_id = Some(rebuild.founding.cluster_id());
        for (id, _) in survey.seen.sights().filter(|(_, sight)| matches!(sight, Sight::Unseen(_))) {
            builder.warn(format!("{id} is given up. If it comes back it has the old cluster's data: keep clients off it, and run `apply`"));
        }
        if rebuild.revision.is_none() {
            builder.warn(format!(
                "etcd {} cannot move the revision forward, so restart whatever watches it, Kubernetes above all",
                survey.cluster.etcd.version
            ));
        }
        Ok(Self { survey, rebuild, trust, rollouts, builder, restored: None })
    }

    /// A quota at which the first write to a database of this size would raise NOSPACE.
    pub fn quota_below(&self, size: u64) -> Option<u64> {
        self.rollouts.iter().map(|it| it.last.flags.quota()).find(|quota| *quota < size)
    }

    /// Installs what is missing. The old cluster notices none of it.
    pub fn prepare(&mut self) -> Result<(), Refusal> {
        if let Some(trust) = &self.trust {
            let create = trust.create.then_some((Action::CreateCa, Reason::NoCa));
            for (action, reason) in
                [create, trust.publish_step(self.survey), trust.admin_step(self.survey)]
                    .into_iter()
                    .flatten()
            {
                self.builder.alone(None, action, reason);
            }
        }
        let shared = self.record()?;
        for rollout in &mut self.rollouts {
            let (site, owned) = (rollout.site, &rollout.work.owned_meanwhile);
            if site.host.record.as_ref().is_none_or(|own| own.owned != *owned) {
                let record = record_of(self.survey, rollout, &shared);
                self.builder.on(&site.id, record, Reason::WillCreate);
            }
            // Unpacking takes the tools, which a first apply sends last.
            let work = &mut rollout.work;
            work.before.extend(
                work.after.extract_if(.., |item| matches!(item.action, Action::Install(_))),
            );
            rollout.prepare(&mut self.builder, None);
        }
        Ok(())
    }

    pub fn unpack(&mut self) {
        for site in
            self.rollouts.iter().map(|it| it.site).filter(|it| !is_supplied(it, &self.rebuild))
        {
            let unpack = Unpack {
                name: site.member.name.clone(),
                storage: Storage::of(site.member),
                rebuild: self.rebuild.clone(),
            };
            self.builder.on(&site.id, Action::Unpack(Box::new(unpack)), Reason::NewData);
        }
        self.builder.barrier();
    }

    /// From here on the records speak of the new cluster, and no old member runs or starts.
    pub fn commit_and_halt(&mut self) -> Result<(), Refusal> {
        self.builder.barrier();
        let shared = self.rebuilt_record(Some(Intent::Rebuild(self.rebuild.clone())), 1)?;
        for rollout in self.rollouts.iter().filter(|it| !has_swapped(it.site.host, &self.rebuild)) {
            let record = record_of(self.survey, rollout, &shared);
            self.builder.on(&rollout.site.id, record, Reason::RebuildBegun);
        }
        self.builder.barrier();
        let new = Some(self.rebuild.founding.cluster_id());
        let old = self.survey.seen.seen().filter(|(_, host)| {
            host.current.is_some() && host.data.present().map(|data| data.cluster_id) != new
        });
        let old: Vec<_> = old.collect();
        // Where there is no quorum to lose, the gate checks that once more before each stop.
        let may_serve = old.iter().any(|(_, host)| host.pulse.may_be_in_a_quorum());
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
        let cluster = self.survey.cluster;
        for rollout in &mut self.rollouts {
            let site = rollout.site;
            let trust = self
                .trust
                .as_ref()
                .filter(|it| it.key_missing.is_none() || !has_working_certificates(it, site));
            if let Some((action, reason)) =
                trust.and_then(|it| it.member_step(cluster, site, &rollout.last))
            {
                self.builder.on(&site.id, action, reason);
            }
            if runs_on_new_data(site.host, &self.rebuild) {
                continue;
            }
            let swap = Swap {
                storage: Storage::of(site.member),
                old: site
                    .host
                    .current
                    .as_ref()
                    .and_then(|it| it.flags.storage())
                    .filter(|it| *it != Storage::of(site.member)),
                staging: self.rebuild.staging(),
                replaces: has_old_data(site.host, &self.rebuild),
                switch: rollout.switch(Pass::Last, None).map(|(switch, _)| switch),
            };
            self.builder.on(&site.id, Action::Swap(Box::new(swap)), Reason::OldDataKept);
        }
        self.builder.barrier();
        let members: Vec<HostId> = self.rollouts.iter().map(|it| it.site.id.clone()).collect();
        for rollout in &mut self.rollouts {
            let site = rollout.site;
            if !runs_on_new_data(site.host, &self.rebuild) {
                self.builder.on(
                    &site.id,
                    Action::Start { switch: None, first: None },
                    Reason::OnNewData,
                );
            }
            rollout.finish(&mut self.builder);
        }
        self.builder.alone(None, Action::ClearAlarms, Reason::OldAlarms);
        self.builder.alone(None, Action::Verify { members, excused: 0 }, Reason::MustBeHealthy);

        let shared = self.rebuilt_record(None, 2)?;
        for rollout in &self.rollouts {
            let record = record_of(self.survey, rollout, &shared);
            self.builder.on(&rollout.site.id, record, Reason::WorkDone);
        }
        for (id, _) in self
            .survey
            .seen
            .former
            .iter()
            .filter(|(_, it)| matches!(it.sight, Some(Sight::Seen(_))))
        {
            self.builder.warn(format!(
                "{id} is stopped and keeps its data until the next `apply` cleans it"
            ));
        }
        let mut plan = self.builder.plan;
        plan.blocked = self.trust.and_then(|trust| trust.blockage(self.survey, &plan));
        Ok(plan)
    }

    /// The cluster as it is, with the hosts that are new to it.
    fn record(&self) -> Result<Record, Refusal> {
        let survey = self.survey;
        let mut record = match survey.record {
            Some(record) => record.clone(),
            None => Record {
                authorities: self.trust.iter().flat_map(|it| it.authorities.clone()).collect(),
                ..survey.blank_record()?
            },
        };
        record.serial = survey.next_serial();
        let new = self.rollouts.iter().filter(|it| it.site.listed.is_none());
        record.members.extend(new.map(|it| survey.entry(it.site, Standing::Joining)));
        Ok(record)
    }

    fn rebuilt_record(
        &self,
        intent: Option<Intent>,
        writes_before: u64,
    ) -> Result<Record, Refusal> {
        let (survey, old) = (self.survey, self.record()?);
        let mut members: Vec<_> =
            self.rollouts.iter().map(|it| survey.entry(it.site, Standing::Voter)).collect();
        let waiting = survey
            .sites
            .iter()
            .filter_map(|site| site.listed)
            .chain(survey.given_up.values().flatten().copied());
        let waiting = waiting.map(|listed| (listed, Standing::Joining));
        let former = survey.seen.former.values().filter(|it| it.sight.is_some());
        for (listed, standing) in waiting.chain(former.map(|it| (&it.listed, Standing::Leaving))) {
            if members.iter().all(|other| other.slot != listed.slot) {
                members.push(Listed { standing, ..listed.clone() });
            }
        }
        members.sort_by(|one, other| one.slot.cmp(&other.slot));
        // A host that is given up may have a later record than any in sight, and must not outrank
        // the new cluster's when it comes back. No count of writes reaches the time.
        let is_blind = survey.seen.sights().any(|(_, sight)| matches!(sight, Sight::Unseen(_)));
        let by_clock = if is_blind { survey.fresh.now.unsigned_abs() } else { 0 };
        Ok(Record {
            serial: old.serial.max(by_clock).saturating_add(writes_before),
            cluster_id: Some(self.rebuild.founding.cluster_id()),
            inventory: inventory_digest(survey.cluster)?,
            authorities: self.trust.iter().flat_map(|trust| trust.authorities.clone()).collect(),
            members,
            restored: self.restored.clone().filter(|_| intent.is_none()),
            intent,
            ..old
        })
    }
}
