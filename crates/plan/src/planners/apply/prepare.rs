//! What disturbs nobody: the controller's files, staged generations and certificates.

use super::Planner;
use super::expiry::has_expired;
use super::membership::Role;
use super::rollout::Rollout;
use crate::resources::revocation;
use crate::safety::PlanContext;
use crate::state::{HostId, Ledger};
use crate::step::{Action, Reason};

impl Planner<'_> {
    pub(super) fn prepare_controller(&mut self) {
        let Some(trust) = &self.trust else { return };
        if trust.create {
            let dir = self.context.tls_dir();
            self.builder.alone(None, Action::CreateCa, Reason::NewCa { dir });
        }
        // Clients' files drop a CA only when no member uses it any more.
        let only_adds =
            self.context.seen.controller.published.iter().all(|ca| trust.bundle.contains(ca));
        let publish = trust.publish_step(self.context).filter(|_| only_adds);
        let admin = trust.admin_step(self.context).filter(|_| !self.admin_waits());
        for (action, reason) in publish.into_iter().chain(admin) {
            self.builder.alone(None, action, reason);
        }
    }

    /// For the members to trust its CA, or so that a CA which is down holds up no revocation.
    fn admin_waits(&self) -> bool {
        self.trust_first || self.trust.as_ref().is_some_and(|trust| trust.repair_only)
    }

    pub(super) fn prepare_hosts(&mut self) {
        let steps: Vec<_> =
            self.rollouts.iter().map(|rollout| self.early_certificates(rollout)).collect();
        for (rollout, step) in self.rollouts.iter_mut().zip(steps) {
            rollout.prepare(&mut self.builder, step);
        }
        for (id, (action, reason)) in self.certificates_for_former_hosts() {
            self.builder.on(&id, action, reason);
        }
        for (host, _) in self.membership.roles.iter().filter(|(host, _)| host.observed.held) {
            let id = &host.id;
            self.builder.warn(format!(
                "{id} is held by `stop` and is left as it is; `start {id}` brings it back"
            ));
        }
        // Once a member has started on the data that a reinstall has spared, nothing shows that.
        let starting = self.rollouts.iter().filter(|rollout| rollout.role.votes());
        let starting = Vec::from_iter(starting.map(|rollout| rollout.host));
        self.distribute(|context, ledger| revocation::without_old_keys(context, ledger, starting));
    }

    /// Gives the hosts the ledger as it is at this point of the plan. A member needs the list of
    /// revoked certificates before it starts, and its own certificates until it is out.
    pub(super) fn distribute(
        &mut self,
        at_this_point: impl FnOnce(&PlanContext, &Ledger) -> Ledger,
    ) {
        if let Some(trust) = self.trust {
            let ledger = at_this_point(self.context, &trust.ledger);
            revocation::distribute(&mut self.builder, self.context, &ledger);
        }
        self.builder.barrier();
    }

    /// A member keeps the certificates that it uses until its peers trust the new ones. Where
    /// some have expired and nothing runs, every member starts with the new trust instead.
    pub(super) fn keeps_its_certificates(&self, rollout: &Rollout) -> bool {
        let in_use =
            rollout.host.observed.current.as_ref().is_some_and(|current| !current.trust.is_empty());
        let Self { context, .. } = self;
        let all_at_once =
            context.seen.seen().any(|(_, host)| context.holds_data(host) && has_expired(host))
                && !self.rollouts.iter().any(Rollout::leaves_its_url)
                && self.versions.minor.is_none()
                && context.seen.former.is_empty()
                && context.given_up.is_empty()
                && context.seen.seen().all(|(_, host)| !host.status.is_running() && !host.held);
        let is_a_peer =
            matches!(rollout.role, Role::Voter { .. }) || context.serves(&rollout.host.id);
        self.trust_first && in_use && is_a_peer && !all_at_once
    }

    pub(super) fn certificates(&self, rollout: &Rollout) -> Option<(Action, Reason)> {
        let trust = self.trust.as_ref()?;
        let step = trust.member_step(self.context, rollout.host)?;
        Some(self.or_inherited(rollout, step))
    }

    pub(super) fn early_certificates(&self, rollout: &Rollout) -> Option<(Action, Reason)> {
        self.certificates(rollout).filter(|_| !self.keeps_its_certificates(rollout))
    }

    /// Without a quorum, the votes of members that are to leave may be needed to get one.
    fn certificates_for_former_hosts(&self) -> Vec<(HostId, (Action, Reason))> {
        let trust = self.trust.as_ref().filter(|_| self.membership.partial && !self.trust_first);
        let steps = self.context.former_holders().filter_map(|(id, listed, host)| {
            Some((id.clone(), trust?.former_step(self.context.cluster, listed, host)?))
        });
        steps.collect()
    }

    /// Those that had to wait.
    pub(super) fn issue_certificates(&mut self) {
        let waiting = self.rollouts.iter().filter(|rollout| self.keeps_its_certificates(rollout));
        let steps: Vec<_> = waiting
            .filter_map(|rollout| Some((rollout.host, self.certificates(rollout)?)))
            .collect();
        for (host, (action, reason)) in steps {
            self.builder.on(&host.id, action, reason);
        }
        let admin = self.trust.as_ref().and_then(|trust| trust.admin_step(self.context));
        if let Some((action, reason)) = admin.filter(|_| self.admin_waits()) {
            self.builder.alone(None, action, reason);
        }
        self.builder.barrier();
    }
}
