//! Changes that are each safe, and that cannot be made together or while a member is away.

use super::Planner;
use super::adoption::existing_service;
use super::membership::{RemovalOrder, Role};
use super::rollout::{Pass, Rollout};
use super::versions::Minor;
use super::votes::Votes;
use crate::resources::restrictions::{Peer, require_admitted};
use crate::state::{CertRole, Host, Leaf};
use crate::step::{Action, Refusal};

const MEMBERS_FIRST: &str = "apply the change of members first, and this one after it";

type Obstacle = (String, &'static str);

impl Planner<'_> {
    pub(super) fn require_no_conflict(&self, votes: &Votes) -> Result<(), Refusal> {
        let conflicts = [
            ("founding the cluster", self.against_founding()),
            ("a change of minor version", self.against_the_version(votes)),
            ("a change of CA or to TLS", self.against_new_trust(votes)),
            ("replacing every member", self.against_newcomers()),
        ];
        match conflicts.into_iter().find_map(|(what, obstacle)| Some((what, obstacle?))) {
            Some((what, (obstacle, hint))) => {
                Err(Refusal::NotNow { what: what.into(), obstacle, hint })
            }
            None => Ok(()),
        }
    }

    /// A task of the user's may be what opens a blocked port, so a plan that takes no vote may try.
    pub(super) fn require_open_ports(&self) -> Result<(), Refusal> {
        let takes_votes = !self.membership.evictions.is_empty()
            || self.rollouts.iter().any(|rollout| rollout.needs_switch(Pass::Last));
        let has_tasks = |rollout: &&Rollout| {
            rollout.work.before.iter().any(|item| item.name.starts_with("task-"))
        };
        let mut hopeless =
            self.rollouts.iter().filter(|rollout| takes_votes || !has_tasks(rollout));
        hopeless.try_for_each(|rollout| rollout.host.require_an_open_port())
    }

    pub(super) fn require_peers_admitted(&self) -> Result<(), Refusal> {
        let peers = self.rollouts.iter().map(|rollout| Peer {
            id: &rollout.host.id,
            flags: &rollout.last.flags,
            renewed: self.certificates(rollout).and_then(|(action, _)| match action {
                Action::Certificates(wanted) => Some(wanted.subject(CertRole::Peer)),
                _ => existing_service(rollout)?
                    .pki
                    .as_ref()?
                    .peer
                    .leaf
                    .as_ref()
                    .ok()
                    .map(Leaf::subject),
            }),
            joins: !rollout.role.votes(),
        });
        require_admitted(self.context, &Vec::from_iter(peers), true)
    }

    fn against_founding(&self) -> Option<Obstacle> {
        self.founding.as_ref()?;
        let held = self.context.hosts.iter().find(|host| host.observed.held)?;
        Some((format!("{} is held", held.id), "run `start` with its name"))
    }

    fn pending_founder(&self) -> Option<Obstacle> {
        let founder =
            self.rollouts.iter().find(|rollout| matches!(rollout.role, Role::Founder(_)))?;
        let hint = "finish the first apply with the inventory that it began with, or `reset`";
        Some((format!("{} has never started", founder.host.id), hint))
    }

    fn against_the_version(&self, votes: &Votes) -> Option<Obstacle> {
        let Self { versions, membership, .. } = self;
        let with =
            |role: fn(&Role) -> bool| self.rollouts.iter().find(|rollout| role(&rollout.role));
        if versions.minor.is_some() {
            // A member that is down starts as it is configured, and this one could not.
            let unfit =
                self.rollouts.iter().find(|rollout| rollout.is_stranded() && !rollout.running);
            let unfit = unfit
                .map(|rollout| (format!("{} changes its address", rollout.host.id), MEMBERS_FIRST));
            if let Some(obstacle) = self.pending_founder().or(unfit) {
                return Some(obstacle);
            }
        }
        // The cluster would move on to the newer version once its last old member had left.
        let stays_behind =
            self.rollouts.iter().filter(|rollout| rollout.role.votes()).any(|rollout| {
                let line = rollout.host.observed.version().map(|version| version.minor_line());
                line == Some(self.context.cluster.etcd.version.minor_line())
            });
        let leaving = membership.evictions.first().filter(|_| versions.returning && !stays_behind);
        if let Some(leaving) = leaving {
            let hint = "keep that member until the others are back on its version, or finish the \
                        upgrade first";
            return Some((format!("{} leaves", leaving.label), hint));
        }
        let minor = versions.minor.filter(|_| !membership.partial)?;
        let joining = with(|role| matches!(role, Role::Outsider { .. } | Role::Added));
        let joining = joining.filter(|_| minor != Minor::Upgrade);
        left_behind(votes)
            .or(joining.map(|rollout| (format!("{} joins", rollout.host.id), MEMBERS_FIRST)))
    }

    /// A newcomer starts by dialling a member, and one that leaves is not set up anew for that.
    fn against_newcomers(&self) -> Option<Obstacle> {
        let live = self.context.live()?;
        let can_be_dialled = |host: &Host| {
            let listens_at = host.configured_peer_url();
            !host.has_lost_its_address() && live.voters().any(|voter| voter.peer_url == listens_at)
        };
        let leavers = || self.context.former_holders().filter(|(id, ..)| self.context.serves(id));
        let has_a_way_in = self.rollouts.iter().any(|rollout| rollout.role.votes())
            || leavers().any(|(.., host)| can_be_dialled(host));
        let (id, ..) = leavers().next().filter(|_| !has_a_way_in)?;
        let hint = "list it in the inventory with the address that it has, apply, and replace it \
                    after that";
        Some((format!("{id} is not at the peer URL where a new member would look for it"), hint))
    }

    /// A member that leaves gets no new certificate, and a newcomer may have no other to dial.
    fn distrusted_leaver(&self) -> Option<Obstacle> {
        let trust = self.trust.as_ref().filter(|_| !self.trust_first)?;
        let is_alone = self.rollouts.iter().all(|rollout| !rollout.role.votes());
        let (id, ..) = self.context.former_holders().filter(|_| is_alone).find(|(.., host)| {
            let signer = host.peer_signer();
            signer.is_some_and(|signer| trust.bundle.iter().all(|ca| ca.fingerprint != *signer))
        })?;
        let hint = "list it again and finish the change of CA, and replace it after that";
        Some((format!("{id} leaves with a certificate from the old CA"), hint))
    }

    fn against_new_trust(&self, votes: &Votes) -> Option<Obstacle> {
        if let Some(obstacle) = self.pending_founder().filter(|_| self.trust_first) {
            return Some(obstacle);
        }
        let waiting =
            || self.rollouts.iter().filter(|rollout| self.keeps_its_certificates(rollout));
        if let Some(moving) = waiting().find(|rollout| rollout.host.moves()) {
            return Some((format!("{} changes its address", moving.host.id), MEMBERS_FIRST));
        }
        let needed = self.context.former_holders().filter(|(.., host)| {
            self.trust_first && self.membership.partial && host.certificates.is_some()
        });
        let mut hosts = waiting()
            .map(|rollout| (&rollout.host.id, rollout.host.observed))
            .chain(needed.map(|former| (former.0, former.2)));
        if let Some((id, _)) =
            hosts.find(|(_, host)| self.trust.iter().any(|trust| !trust.are_sound(host)))
        {
            let hint = "renew them under the present CA first; if its key is lost, stop etcd on \
                        every member and run this again";
            return Some((format!("the certificates of {id} are not valid"), hint));
        }
        if let Some(obstacle) = self.distrusted_leaver() {
            return Some(obstacle);
        }
        let rotating = self.cert_request.intent().is_some() && self.intent().is_some();
        if self.membership.partial || !(self.trust_first || rotating) {
            return None;
        }
        let mut evictions = self.membership.evictions.iter();
        let leaving =
            evictions.find(|eviction| eviction.turn == RemovalOrder::Last && self.trust_first);
        left_behind(votes)
            .or(leaving.map(|eviction| (format!("{} leaves", eviction.label), MEMBERS_FIRST)))
    }
}

/// A member that misses a change of minor version or of CA could never come back.
fn left_behind(votes: &Votes) -> Option<Obstacle> {
    let absent = votes.absent.first()?;
    let hint = "bring it back, or drop it from the inventory and apply that first";
    Some((format!("{} {}", absent.member, absent.condition), hint))
}
