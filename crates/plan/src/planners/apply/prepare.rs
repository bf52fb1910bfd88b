//! What disturbs nobody: the controller's files, staged generations and certificates.

use super::Run;
use super::membership::Role;
use super::rollout::Rollout;
use crate::state::ids::HostId;
use crate::state::observed::Host;
use crate::step::action::Action;
use crate::step::reason::Reason;

impl Run<'_> {
    pub(super) fn prepare_controller(&mut self) {
        let Some(trust) = &self.trust else { return };
        if trust.create {
            let dir = self.survey.cluster.tls.dir.strip_prefix(&self.survey.cluster.folder);
            let dir = dir.unwrap_or(&self.survey.cluster.tls.dir).display().to_string();
            self.builder.alone(None, Action::CreateCa, Reason::NewCa { dir });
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

    pub(super) fn prepare_hosts(&mut self) {
        let steps: Vec<_> = self.rollouts.iter().map(|it| self.early_certificates(it)).collect();
        for (rollout, step) in self.rollouts.iter_mut().zip(steps) {
            rollout.prepare(&mut self.builder, step);
        }
        for (id, (action, reason)) in self.certificates_for_former_hosts() {
            self.builder.on(&id, action, reason);
        }
        for (site, _) in self.membership.roles.iter().filter(|(site, _)| site.host.held) {
            let id = &site.id;
            self.builder
                .warn(format!("{id} is held and is left as it is; `start {id}` releases it"));
        }
        self.builder.barrier();
    }

    /// A member keeps the certificates that it uses until its peers trust the new ones. Where
    /// some have expired and nothing runs, every member starts with the new trust instead.
    pub(super) fn keeps_its_certificates(&self, rollout: &Rollout) -> bool {
        let in_use = rollout.site.host.current.as_ref().is_some_and(|it| !it.trust.is_empty());
        let Self { survey, .. } = self;
        let expired = |host: &Host| {
            host.certificates
                .as_ref()
                .and_then(|it| it.expiry())
                .is_none_or(|end| end <= host.clock)
        };
        let all_at_once =
            survey.seen.seen().any(|(_, host)| survey.holds_data(host) && expired(host))
                && !self.rollouts.iter().any(Rollout::leaves_its_url)
                && self.versions.minor.is_none()
                && survey.seen.former.is_empty()
                && survey.given_up.is_empty()
                && survey.seen.seen().all(|(_, host)| !host.pulse.is_running() && !host.held);
        self.trust_first && in_use && matches!(rollout.role, Role::Voter { .. }) && !all_at_once
    }

    fn certificates(&self, rollout: &Rollout) -> Option<(Action, Reason)> {
        let trust = self.trust.as_ref()?;
        let step = trust.member_step(self.survey.cluster, rollout.site, &rollout.last)?;
        Some(self.or_inherited(rollout, step))
    }

    pub(super) fn early_certificates(&self, rollout: &Rollout) -> Option<(Action, Reason)> {
        self.certificates(rollout).filter(|_| !self.keeps_its_certificates(rollout))
    }

    /// Without a quorum, the votes of members that are to leave may be needed to get one.
    fn certificates_for_former_hosts(&self) -> Vec<(HostId, (Action, Reason))> {
        let trust = self.trust.as_ref().filter(|_| self.membership.partial && !self.trust_first);
        let steps = self.survey.former_holders().filter_map(|(id, listed, host)| {
            Some((id.clone(), trust?.former_step(self.survey.cluster, listed, host)?))
        });
        steps.collect()
    }

    /// Those that had to wait for the first round of restarts.
    pub(super) fn issue_certificates(&mut self) {
        let waiting = self.rollouts.iter().filter(|it| self.keeps_its_certificates(it));
        let steps: Vec<_> =
            waiting.filter_map(|it| Some((it.site, self.certificates(it)?))).collect();
        for (site, (action, reason)) in steps {
            self.builder.on(&site.id, action, reason);
        }
        if let Some((action, reason)) =
            self.trust.as_ref().and_then(|it| it.admin_step(self.survey))
        {
            self.builder.alone(None, action, reason);
        }
        self.builder.barrier();
    }
}
