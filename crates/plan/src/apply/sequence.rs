//! Puts the steps of `apply` in their order.

use provision_spec::Line;

use super::Run;
use super::membership::{Role, Turn};
use super::rollout::Pass;
use super::versions::Minor;
use crate::action::{Action, Entry, FirstStart};
use crate::flags::Storage;
use crate::health::problems;
use crate::ids::HostId;
use crate::layout;
use crate::observed::{Alarm, Api, Sight};
use crate::ownership::recorded;
use crate::quorum::{Absent, QuorumRisk, spare};
use crate::record::undo_order;
use crate::refusal::Refusal;
use crate::step::{Consent, Plan};

/// The voters as the steps so far leave them.
struct Votes {
    voters: usize,
    absent: Vec<Absent>,
}

impl Run<'_> {
    pub(super) fn sequence(mut self) -> Result<Plan, Refusal> {
        let has_quorum = self.survey.live().is_some();
        self.membership.partial |=
            !has_quorum && (self.versions.from.is_some() || self.trust_first);
        if let Some(founding) = &self.founding {
            self.builder.plan.cluster_id = Some(founding.cluster_id());
        }
        let mut votes = Votes { voters: self.membership.voters, absent: self.absent() };
        self.require_whole_cluster(&votes)?;

        self.prepare_controller();
        let opening = self.write_opening_records()?;
        self.prepare_hosts();
        self.mind_the_clients();

        if !has_quorum {
            self.restart_the_sick();
        }
        let mut returning = self.start_the_stopped();
        if self.membership.partial {
            self.builder.alone(
                None,
                Action::Await(Vec::new()),
                "the rest is planned once there is a quorum",
            );
            self.builder.plan.partial = true;
            return Ok(self.conclude());
        }
        self.evict(Turn::Learner, &mut votes)?;
        self.evict(Turn::Dead, &mut votes)?;
        if has_quorum {
            returning.extend(self.restart_the_sick());
        }
        self.correct_the_member_list();
        if self.has_work_for_a_quorum() {
            if !has_quorum {
                returning = self.rollouts.iter().map(|it| it.site.id.clone()).collect();
            }
            if !returning.is_empty() {
                self.builder.alone(None, Action::Await(returning), "their votes are needed");
            }
        }

        self.open_version_change();
        self.evict(Turn::Doomed, &mut votes)?;
        if self.trust_first {
            self.roll(Pass::First, &votes)?;
            self.issue_certificates();
        }
        self.join(&mut votes)?;
        self.evict(Turn::Last, &mut votes)?;
        self.roll(Pass::Last, &votes)?;
        self.rollouts.iter_mut().for_each(|rollout| rollout.finish(&mut self.builder));
        self.clear_cluster_states();

        self.verify();
        self.tidy();
        self.write_closing_records(&opening)?;
        Ok(self.conclude())
    }

    /// The voters that do not serve and that this plan will not bring back.
    fn absent(&self) -> Vec<Absent> {
        let survey = self.survey;
        let sick = |id: &HostId| {
            let rollout = self.rollouts.iter().find(|it| it.site.id == *id);
            survey.live().is_some()
                && rollout.is_some_and(|it| it.running && !self.restarts_early(it))
        };
        let sites = self.membership.roles.iter().filter(|(site, role)| match role {
            Role::Untouched => site.host.held,
            Role::Voter { .. } => sick(&site.id) && !is_barred(&site.host.pulse.api),
            _ => false,
        });
        let given_up = survey.given_up.iter().filter(|(_, listed)| listed.is_some());
        let ids = sites.map(|(site, _)| &site.id).chain(given_up.map(|(id, _)| id));
        ids.filter_map(|id| survey.absence(id)).collect()
    }

    /// A member left behind by a change of minor version or of CA could never come back.
    fn require_whole_cluster(&self, votes: &Votes) -> Result<(), Refusal> {
        let rotating =
            self.trust_first || (self.wish.intent().is_some() && self.intent().is_some());
        let what = match () {
            () if self.membership.partial => return Ok(()),
            () if self.versions.minor.is_some() => "a change of minor version",
            () if rotating => "a change of CA or to TLS",
            () => return Ok(()),
        };
        let refuse = |obstacle, hint| Err(Refusal::NotNow { what: what.into(), obstacle, hint });
        if let Some(absent) = votes.absent.first() {
            let hint = "bring it back, or drop it from the inventory and apply that first";
            return refuse(format!("{} {}", absent.member, absent.condition), hint);
        }
        let leaving = self.membership.evictions.iter().find(|it| it.turn == Turn::Last);
        let mut joining = self
            .rollouts
            .iter()
            .filter(|it| matches!(it.role, Role::Outsider { .. } | Role::Added));
        let downgrade = self.versions.minor.is_some_and(|minor| minor != Minor::Upgrade);
        let hint = "apply the change of members first, and this one after it";
        match (leaving, joining.next()) {
            (Some(leaving), _) if self.trust_first => {
                refuse(format!("{} leaves", leaving.label), hint)
            }
            (_, Some(joining)) if downgrade => refuse(format!("{} joins", joining.site.id), hint),
            _ => Ok(()),
        }
    }

    fn prepare_controller(&mut self) {
        let Some(trust) = &self.trust else { return };
        if trust.create {
            let dir = self.survey.cluster.tls.dir.strip_prefix(&self.survey.cluster.folder);
            let dir = dir.unwrap_or(&self.survey.cluster.tls.dir).display();
            self.builder.alone(None, Action::CreateCa, format!("a new CA, kept in {dir}"));
        }
        // Clients' files drop a CA only when no member uses it any more.
        let only_adds =
            self.survey.seen.controller.published.iter().all(|ca| trust.bundle.contains(ca));
        let publish = trust.publish_step(self.survey).filter(|_| only_adds);
        let admin = trust.admin_step(self.survey).filter(|_| !self.trust_first);
        for (action, reason) in publish.into_iter().chain(admin) {
            self.builder.alone(None, action, reason);
        }
    }

    fn prepare_hosts(&mut self) {
        for rollout in &mut self.rollouts {
            // A member that has certificates keeps them until its peers trust the new ones.
            let in_use = rollout.site.host.current.as_ref().is_some_and(|it| !it.trust.is_empty());
            let later = self.trust_first && in_use && matches!(rollout.role, Role::Voter { .. });
            let trust = self.trust.as_ref().filter(|_| !later);
            let step = trust
                .and_then(|it| it.member_step(self.survey.cluster, rollout.site, &rollout.last));
            rollout.prepare(&mut self.builder, step);
        }
        for (site, _) in self.membership.roles.iter().filter(|(site, _)| site.host.held) {
            let id = &site.id;
            self.builder
                .warn(format!("{id} is held and is left as it is; `start {id}` releases it"));
        }
        self.builder.barrier();
    }

    fn issue_certificates(&mut self) {
        let Some(trust) = &self.trust else { return };
        for rollout in self.rollouts.iter().filter(|it| matches!(it.role, Role::Voter { .. })) {
            let in_use = rollout.site.host.current.as_ref().is_some_and(|it| !it.trust.is_empty());
            let step = trust.member_step(self.survey.cluster, rollout.site, &rollout.last);
            if let Some((action, reason)) = step.filter(|_| in_use) {
                self.builder.on(&rollout.site.id, action, reason);
            }
        }
        if let Some((action, reason)) = trust.admin_step(self.survey) {
            self.builder.alone(None, action, reason);
        }
        self.builder.barrier();
    }

    /// Starting a member is always safe for the quorum, so it waits for nobody's health.
    fn start_the_stopped(&mut self) -> Vec<HostId> {
        let (mut started, mut previous_founder) = (Vec::new(), None);
        for rollout in self.rollouts.iter_mut().filter(|it| !it.running) {
            let site = rollout.site;
            let first = match &rollout.role {
                Role::Voter { .. } => None,
                Role::Founder(founding) => Some(FirstStart {
                    storage: Storage::of(site.member),
                    entry: Entry::Found(founding.clone()),
                }),
                _ => continue,
            };
            // A minor version changes only on a healthy cluster, and after a snapshot.
            let as_it_is =
                self.versions.minor.is_some() && first.is_none() && site.host.current.is_some();
            let switch = if as_it_is { None } else { rollout.switch(Pass::First, None) };
            let reason = match (&first, &switch) {
                (Some(_), _) => "it founds the cluster".to_owned(),
                (None, Some((_, why))) => format!("it is not running; {why}"),
                (None, None) => "it is not running".to_owned(),
            };
            let founder = first.is_some();
            self.builder.on(
                &site.id,
                Action::Start { switch: switch.map(|it| it.0), first },
                reason,
            );
            // Founders that start at the same instant wait a second for each other's answers.
            if founder {
                previous_founder = self.builder.follow(previous_founder);
            }
            if self.founding.is_some() {
                rollout.finish(&mut self.builder);
            }
            rollout.running = true;
            started.push(site.id.clone());
        }
        for (id, former) in self.survey.seen.former.iter().filter(|_| self.membership.partial) {
            let host = former.sight.as_ref().and_then(Sight::host);
            if host
                .is_some_and(|it| self.survey.holds_data(it) && !it.held && !it.pulse.is_running())
            {
                let start = Action::Start { switch: None, first: None };
                self.builder.on(id, start, "its vote is needed until it has left");
            }
        }
        self.builder.barrier();
        started
    }

    fn restarts_early(&self, rollout: &super::Rollout) -> bool {
        let pulse = &rollout.site.host.pulse;
        matches!(rollout.role, Role::Voter { .. })
            && pulse.is_running()
            && !self.survey.serves(&rollout.site.id)
            && !is_barred(&pulse.api)
            && self.versions.minor.is_none()
            && rollout.needs_switch(Pass::First)
    }

    /// A member that does not serve costs no vote, and the change may be what cures it.
    fn restart_the_sick(&mut self) -> Vec<HostId> {
        let sick = self.rollouts.iter().filter(|it| self.restarts_early(it));
        let sick: Vec<_> = sick.map(|it| it.site.id.clone()).collect();
        let has_quorum = self.survey.live().is_some();
        for rollout in self.rollouts.iter_mut().filter(|it| sick.contains(&it.site.id)) {
            if let Some((switch, reason)) = rollout.switch(Pass::First, None) {
                let readdress = has_quorum.then(|| rollout.readdress(Pass::First)).flatten();
                self.builder.on(
                    &rollout.site.id,
                    Action::Restart { switch: Some(switch), readdress },
                    reason,
                );
            }
        }
        self.builder.barrier();
        sick
    }

    /// For members that listen at their new URL already.
    fn correct_the_member_list(&mut self) {
        for rollout in self.rollouts.iter_mut().filter(|it| !it.needs_switch(Pass::First)) {
            if let Some(readdress) = rollout.readdress(Pass::First) {
                let reason = format!("its peers are to dial {}", readdress.to);
                self.builder.alone(Some(&rollout.site.id), Action::Readdress(readdress), reason);
            }
        }
    }

    fn has_work_for_a_quorum(&self) -> bool {
        let unsettled = |it: &super::Rollout| {
            it.needs_switch(Pass::First) || it.needs_switch(Pass::Last) || it.role == Role::Learner
        };
        self.rollouts.iter().any(unsettled)
            || self.membership.evictions.iter().any(|it| it.turn > Turn::Dead)
            || self.rollouts.iter().any(|it| !it.running)
    }

    fn open_version_change(&mut self) {
        let Some(from) = self.versions.from else { return };
        let to = self.survey.cluster.etcd.version;
        let mut serving =
            self.survey.seen.seen().filter(|(id, it)| self.survey.serves(id) && it.data.is_some());
        if let Some((id, host)) = serving.next().filter(|_| self.versions.untouched) {
            let keep =
                host.data.as_ref().map(|it| it.storage.data_dir.join(layout::UPGRADE_SNAPSHOT));
            self.builder.alone(
                Some(id),
                Action::Snapshot { keep },
                format!("before leaving {from}"),
            );
        }
        if let Some(warning) = self.versions.warning.clone() {
            self.builder.warn(warning);
        }
        match self.versions.minor {
            Some(Minor::Upgrade) => {
                let why = format!(
                    "the point of no return is when the last member leaves {}; until then, \
                     setting the version back rolls back",
                    from.minor_line()
                );
                self.builder.consent(Consent::Irreversible, why);
            }
            Some(Minor::Downgrade) => {
                let reason = format!("{to} cannot read the storage of {from}");
                self.builder.alone(None, Action::BeginDowngrade(to.minor_line()), reason);
            }
            Some(Minor::DowngradeByFlag) | None => {}
        }
    }

    fn evict(&mut self, turn: Turn, votes: &mut Votes) -> Result<(), Refusal> {
        for eviction in self.membership.evictions.iter().filter(|it| it.turn == turn) {
            let label = &eviction.label;
            if turn != Turn::Learner {
                votes.voters = votes.voters.saturating_sub(1);
            }
            if turn >= Turn::Doomed {
                let up = votes.voters.saturating_sub(votes.absent.len());
                let verdict = match votes.voters {
                    0 => Err(QuorumRisk::LastVoter),
                    voters => spare(up, voters, &votes.absent, true),
                };
                verdict
                    .map_err(|risk| Refusal::Quorum { what: format!("remove {label}"), risk })?;
                self.builder.passes_through(up, votes.voters);
            }
            if eviction.dropped {
                self.builder.consent(Consent::Delete, format!("{label} leaves the cluster"));
            }
            self.builder.alone(
                eviction.host.as_ref(),
                Action::Evict(eviction.id),
                eviction.reason.clone(),
            );
        }
        Ok(())
    }

    /// A voter counts toward the quorum once added, even if it never starts. A learner does not,
    /// so a join that fails is harmless.
    fn join(&mut self, votes: &mut Votes) -> Result<(), Refusal> {
        let stays = |role: &Role| matches!(role, Role::Voter { .. } | Role::Founder(_));
        let mut joiners: Vec<_> = self.rollouts.iter_mut().filter(|it| !stays(&it.role)).collect();
        joiners.sort_by_key(|it| matches!(it.role, Role::Outsider { .. }));
        for rollout in joiners {
            let (site, builder) = (rollout.site, &mut self.builder);
            let (id, peer_url) = (Some(&site.id), self.survey.cluster.peer_url(site.member));
            if let Role::Outsider { spoiled } = rollout.role {
                if let Some(absent) = votes.absent.iter().find(|absent| !absent.excused) {
                    return Err(Refusal::NotNow {
                        what: format!("adding {}", site.id),
                        obstacle: format!("{} {}", absent.member, absent.condition),
                        hint: "bring that member back, or drop it from the inventory too",
                    });
                }
                if let Some(reason) = spoiled {
                    let mut places = vec![Storage::of(site.member)];
                    places.extend(site.host.current.iter().filter_map(|it| it.flags.storage()));
                    places.dedup();
                    builder.alone(id, Action::SetAside(places), reason);
                }
                builder.alone(
                    id,
                    Action::AddLearner { peer_url: peer_url.clone() },
                    "it is not a member",
                );
            }
            if !rollout.running {
                let entry =
                    Entry::Join { name: site.member.name.clone(), peer_url: peer_url.clone() };
                let first = Some(FirstStart { storage: Storage::of(site.member), entry });
                let first = first.filter(|_| rollout.role != Role::Learner);
                let switch = rollout.switch(Pass::Last, None).map(|it| it.0);
                builder.alone(id, Action::Start { switch, first }, "it joins as a learner");
            }
            builder.alone(id, Action::Promote { peer_url }, "once it has caught up");
            votes.voters += 1;
        }
        Ok(())
    }

    fn roll(&mut self, pass: Pass, votes: &Votes) -> Result<(), Refusal> {
        let line = self.survey.cluster.etcd.version.minor_line();
        let upgrade = (self.versions.minor == Some(Minor::Upgrade)).then_some(line);
        for rollout in &mut self.rollouts {
            let id = &rollout.site.id;
            let Some((switch, reason)) = rollout.switch(pass, upgrade) else { continue };
            crate::maintenance::foresee_stop(
                &mut self.builder,
                "restart",
                id,
                votes.voters,
                &votes.absent,
            )?;
            let readdress = rollout.readdress(pass);
            self.builder.on(id, Action::Restart { switch: Some(switch), readdress }, reason);
        }
        self.builder.barrier();
        Ok(())
    }

    fn clear_cluster_states(&mut self) {
        let reports = || self.survey.pulses.values().filter_map(|pulse| pulse.report());
        let line = self.survey.cluster.etcd.version.minor_line();
        let abandoned = self.versions.from.is_none() && reports().any(|it| it.downgrading);
        if abandoned || (self.versions.minor == Some(Minor::Upgrade) && line >= Line::V3_6) {
            let reason = "a downgrade job, if one is left, would hold the cluster back";
            self.builder.alone(None, Action::CancelDowngrade, reason);
        }
        // With less room than this, the next write would raise the alarm again.
        let size = reports().map(|it| it.db_size + it.db_size / 10).max().unwrap_or(0);
        let roomy = self.rollouts.iter().all(|it| it.last.flags.quota() > size);
        if roomy && reports().any(|it| it.alarms.contains(&Alarm::NoSpace)) {
            self.builder.alone(None, Action::DisarmNoSpace, "the database fits its quota");
        }
    }

    fn verify(&mut self) {
        let members: Vec<_> = self.rollouts.iter().map(|it| it.site.id.clone()).collect();
        let excused = self.survey.cluster.members.len() - members.len();
        let on_hosts = |step: &crate::step::Step| {
            step.member.is_some() && !matches!(step.action, Action::Record(_))
        };
        let problem = problems(&members, excused, &self.survey.pulses).into_iter().next();
        let has_leftovers = self.rollouts.iter().any(|it| !it.work.tidy.is_empty())
            || self.survey.seen.former.values().any(|it| matches!(it.sight, Some(Sight::Seen(_))));
        let reason = match problem {
            _ if self.builder.plan.steps.iter().any(on_hosts) => None,
            Some(problem) => Some(problem.to_string()),
            None if has_leftovers || self.intent().is_some() => None,
            None => return,
        };
        let reason = reason.unwrap_or_else(|| "every member has to be healthy".into());
        self.builder.alone(None, Action::Verify { members, excused }, reason);
    }

    fn tidy(&mut self) {
        for rollout in self.rollouts.iter_mut().filter(|it| !it.work.tidy.is_empty()) {
            let action = Action::Configure(std::mem::take(&mut rollout.work.tidy));
            self.builder.named(&rollout.site.id, "tidy", action, "no longer used");
        }
        for (id, former) in &self.survey.seen.former {
            match &former.sight {
                Some(Sight::Seen(host)) => {
                    self.builder.consent(Consent::Delete, format!("the data on {id} is deleted"));
                    let things = undo_order(recorded(host).iter());
                    self.builder.on(id, Action::Uninstall(things), "not in the inventory");
                }
                Some(Sight::Unseen(why)) if !self.survey.terms.gives_up(id) => self.builder.warn(format!(
                    "{id} is cleaned when it can be reached again ({}); --give-up {id} forgets it",
                    why.message
                )),
                Some(Sight::Unseen(_)) | None => {}
            }
        }
        self.builder.barrier();
        let published = &self.survey.seen.controller.published;
        let dropping =
            self.trust.iter().filter(|it| !published.iter().all(|ca| it.bundle.contains(ca)));
        if let Some((action, reason)) =
            dropping.filter_map(|it| it.publish_step(self.survey)).next()
        {
            self.builder.alone(None, action, reason);
        }
    }

    fn conclude(self) -> Plan {
        let mut plan = self.builder.plan;
        let Some(trust) = self.trust else { return plan };
        let dir = self.survey.cluster.tls.dir.display().to_string();
        plan.blocked = match trust.key_missing {
            Some(cause) if plan.needs_ca_key() => Some(Refusal::CaKeyMissing { cause, dir }),
            _ if trust.create && self.survey.fresh.ephemeral => Some(Refusal::CaInCi),
            _ => None,
        };
        plan
    }
}

/// New certificates may let us in, and until then nothing is known against it.
fn is_barred(api: &Api) -> bool {
    matches!(api, Api::Barred(_))
}
