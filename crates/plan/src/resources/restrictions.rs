//! Which of the CAs' certificates the members turn away: clients' on the peer port, and the
//! revoked on both.
//!
//! etcd applies its rule for peers to both ends of a connection. So no member may start with a
//! rule until every other has a certificate that passes it.

use provision_inventory::Member;

use super::renewal::has_peer_name;
use super::revocation;
use super::trust::Trust;
use crate::safety::{MemberHost, PlanContext};
use crate::state::{
    ALLOWED_HOSTNAME, Flags, Host, HostId, Leaf, PEER_RULES, Restrictions, Standing, Subject,
    peer_name,
};
use crate::step::Refusal;

impl Trust {
    /// Decides what the members end up with.
    pub(super) fn restrict(&mut self, context: &PlanContext) {
        let is_ours_to_close = !context.cluster.members.iter().all(has_own_rule);
        let is_open = is_ours_to_close && !is_closed(context);
        self.peer_port_stays_open = self.obstacle(context).filter(|_| is_open);
        let members_only = is_ours_to_close && self.peer_port_stays_open.is_none();

        // The list alone is not worth a round of restarts while there is nothing on it.
        let mut hosts = context.hosts.iter().map(|host| host.observed);
        let revocation_list = members_only
            || !revocation::without_leavers(context, &self.ledger)
                .serials(Standing::Revoked)
                .is_empty()
            || (!context.overrides.keep_peer_port_open
                && hosts.clone().all(|host| host.current.is_none()))
            || hosts.any(|host| host.reads_revocations(context.cluster));
        let disconnected = self.ledger.serials(Standing::Disconnected);
        self.restrictions = Restrictions { members_only, revocation_list, disconnected };
    }

    fn obstacle(&self, context: &PlanContext) -> Option<String> {
        if context.overrides.keep_peer_port_open {
            return Some("this plan leaves that to the next `apply`".into());
        }
        if let Some(id) = context.given_up.keys().next() {
            return Some(format!("{id} is away, and would be locked out"));
        }
        let mut unnamed =
            context.hosts.iter().filter(|host| !has_peer_name(context.cluster, host.observed));
        unnamed.find_map(|host| {
            let MemberHost { id, observed, .. } = host;
            if observed.held {
                return Some(format!("{id} is held, and would be locked out"));
            }
            // A new member cannot start without new certificates, whoever has to sign them.
            let is_new = observed.certificates.is_none();
            let gets_one = !is_foreign(observed) && (is_new || self.can_issue(context, host));
            let cause = self.key_missing.as_ref().filter(|_| !gets_one)?;
            Some(format!("closing it needs new certificates, and {cause}"))
        })
    }

    /// Whether some member goes on with a certificate that lacks the name while others restart:
    /// one that leaves, awaits its adoption, or waits for its peers to trust a new CA.
    pub fn closes_late(&self, context: &PlanContext, trust_first: bool) -> bool {
        let has_peers = context.seen.observed_hosts().count() > 1;
        let lags = context.seen.observed_hosts().any(|(id, observed)| {
            let waits = |host: &Host| trust_first && host.certificates.is_some();
            let leaves = !context.seen.hosts.contains_key(id);
            observed.host().map_or(leaves, |host| {
                (is_foreign(host) && has_peers)
                    || (!has_peer_name(context.cluster, host) && (leaves || waits(host)))
            })
        });

        self.restrictions.members_only && !is_closed(context) && lags
    }
}

/// An old installation runs its member, or may again.
fn is_foreign(host: &Host) -> bool {
    host.existing_etcd.is_some()
}

fn has_own_rule(member: &Member) -> bool {
    PEER_RULES.iter().any(|rule| member.settings.contains_key(*rule))
}

/// Some member has our rule, and so all had the name when it got that.
fn is_closed(context: &PlanContext) -> bool {
    let mut currents = context.seen.seen().flat_map(|(_, host)| &host.current);
    currents.any(|current| has_our_rule(context, &current.flags))
}

fn has_our_rule(context: &PlanContext, flags: &Flags) -> bool {
    flags.get(ALLOWED_HOSTNAME) == Some(&peer_name(context.cluster))
}

/// A member as a plan leaves it.
pub(crate) struct Peer<'a> {
    pub id: &'a HostId,
    pub flags: &'a Flags,
    /// Of the peer certificate that the plan gives it, if it gives one.
    pub renewed: Option<Subject>,
    /// It starts while the members that leave are still there.
    pub joins: bool,
}

/// Refuses a rule of the user's that would turn a member away. With `rolling`, the rules that the
/// members run with now count too.
pub(crate) fn require_admitted(
    context: &PlanContext,
    peers: &[Peer],
    rolling: bool,
) -> Result<(), Refusal> {
    let version = context.cluster.etcd.version;
    let refuse = |flags: &Flags, judge: &HostId, id: &HostId, subject: &Subject, hint| {
        let rule = flags.peer_rule().filter(|_| judge != id && !has_our_rule(context, flags));
        let Some((name, value)) = rule.filter(|_| !flags.admits(version, subject)) else {
            return Ok(());
        };
        let has = match name {
            ALLOWED_HOSTNAME => {
                format!("the names {}", Vec::from_iter(subject.sans.clone()).join(", "))
            }
            _ => format!("the common name {:?}", subject.common_name),
        };
        let message = format!(
            "`{name}: {value}` on {judge} would lock out {id}, whose peer certificate has {has}"
        );
        Err(Refusal::Unsupported { message, hint })
    };
    for (id, host) in context.seen.seen() {
        let present = host.peer_leaf().map(Leaf::subject);
        let renewed =
            peers.iter().find(|peer| peer.id == id).and_then(|peer| peer.renewed.as_ref());
        let stays = context.seen.hosts.contains_key(id);
        if let Some(subject) = renewed.or(present.as_ref()) {
            let hint = "remove the setting, and the peer port admits the members and nobody else";
            let mut judges =
                peers.iter().filter(|judge| stays || (judge.joins && context.serves(id)));
            judges.try_for_each(|judge| refuse(judge.flags, judge.id, id, subject, hint))?;
        }
        let Some(renewed) = renewed.filter(|_| rolling) else { continue };
        for (judge, other) in context.seen.seen().filter(|(_, other)| context.holds_data(other)) {
            let passes_now =
                |flags: &&Flags| present.iter().all(|present| flags.admits(version, present));
            let hint =
                "the members run with that setting now; change it in an apply of its own first";
            let flags = other.current.as_ref().map(|current| &current.flags).filter(passes_now);
            flags.map_or(Ok(()), |flags| refuse(flags, judge, id, renewed, hint))?;
        }
    }
    Ok(())
}
