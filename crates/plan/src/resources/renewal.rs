//! Which certificates are due, and what the new ones say.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use provision_inventory::{Address, Cluster, Member, Name};

use super::trust::Trust;
use crate::safety::{MemberHost, PlanContext};
use crate::state::{
    ADMIN, CertRole, ClientCertificate, Host, HostId, Leaf, MemberRecord, MemberState, layout,
    peer_name,
};
use crate::step::{Action, Builder, Consent, Drift, Due, MemberCertificates, Reason, ServerPair};

impl Trust {
    /// What a member's new certificates would be.
    pub fn member_certificates(
        &self,
        context: &PlanContext,
        host: &MemberHost,
    ) -> MemberCertificates {
        let (names, slot) =
            (names(context.cluster, host.member), context.entry(host, MemberState::Voter).slot);
        let mut wanted =
            certificates(context.cluster, host.observed, &host.member.name, slot, names);
        wanted.leaving.take_if(|address| *address == host.member.address);
        wanted.server = self.server_pair(context, host.observed, &wanted);
        wanted.answered = context.cluster.tls.is_by_ticket()
            && wanted.roles().all(|role| self.is_answered(host.observed, &wanted, role));
        wanted
    }

    pub fn is_answered(&self, host: &Host, wanted: &MemberCertificates, role: CertRole) -> bool {
        let waiting =
            host.requests.get(&role).filter(|waiting| wanted.is_met_by(role, &waiting.subject));
        let answer = waiting.and_then(|waiting| waiting.answer.as_ref());
        answer.is_some_and(|leaf| {
            self.signed(leaf) && leaf.is_valid_at(host.clock) && !self.ledger.is_revoked(leaf)
        })
    }

    /// Whether this run could give the member new certificates.
    pub fn can_issue(&self, context: &PlanContext, host: &MemberHost) -> bool {
        self.key_missing.is_none() || self.member_certificates(context, host).answered
    }

    /// A client that has only an older CA verifies a member for as long as that shows a certificate
    /// from it. So the one for clients stays until that CA is dropped, which takes no key of it.
    fn server_pair(
        &self,
        context: &PlanContext,
        host: &Host,
        wanted: &MemberCertificates,
    ) -> ServerPair {
        let Some(has) = host.certificates.as_ref().filter(|has| has.server.is_ok()) else {
            let others = context.seen.seen().any(|(_, other)| self.older_server(other).is_some());
            return if others { ServerPair::MovesToNewCa } else { ServerPair::Renewed };
        };
        let Some(leaf) = self.older_server(host) else { return ServerPair::Renewed };
        let must_go = has.names != spelled(&wanted.names)
            || self.ledger.is_revoked(leaf)
            || (self.renew && leaf.is_expiring(&context.cluster.tls, host.clock));
        if must_go { ServerPair::MovesToNewCa } else { ServerPair::Kept }
    }

    /// The host's certificate for clients, if it works and is from a CA that is trusted and no
    /// longer signs.
    pub fn older_server<'h>(&self, host: &'h Host) -> Option<&'h Leaf> {
        let leaf = host.certificates.as_ref()?.server.as_ref().ok()?;
        let ca = self.bundle.iter().find(|ca| leaf.signer.as_ref() == Some(&ca.fingerprint))?;
        (*ca != self.signer && host.clock < ca.not_after && leaf.is_valid_at(host.clock))
            .then_some(leaf)
    }

    /// The step that gives a member new certificates, and why it needs them.
    pub fn member_step(
        &self,
        context: &PlanContext,
        host: &MemberHost,
    ) -> Option<(Action, Reason)> {
        let (cluster, wanted) = (context.cluster, self.member_certificates(context, host));
        let reason = match &host.observed.certificates {
            None => Reason::Drift(Drift::Missing),
            Some(has) if has.names != spelled(&wanted.names) => Reason::NamesDiffer,
            Some(_) if wanted.answered => Reason::Answered,
            Some(has) if has.are_copies() && self.key_missing.is_none() => Reason::CaKeyArrived,
            // Nothing can be done about an early notice, and it must not block other changes.
            Some(has) if has.are_copies() && !self.renew && self.are_sound(host.observed) => {
                return None;
            }
            Some(has) => {
                let mut leaves = has
                    .leaves()
                    .into_iter()
                    .filter(|(role, _)| wanted.roles().any(|new| new == *role));
                let due = leaves.find_map(|(role, leaf)| {
                    let why = match leaf {
                        Ok(leaf) => self.due(cluster, leaf, host.observed.clock)?,
                        Err(fault) => Due::Unusable(fault.clone()),
                    };
                    Some(Reason::CertificateDue { name: role.name(), why })
                });
                let is_unnamed =
                    self.restrictions.members_only && !has_peer_name(cluster, host.observed);
                due.or(is_unnamed.then_some(Reason::PeerNameMissing))?
            }
        };
        Some((Action::Certificates(wanted), reason))
    }

    /// New certificates, under their old names, for a member that the inventory has dropped.
    pub fn former_step(
        &self,
        cluster: &Cluster,
        listed: &MemberRecord,
        host: &Host,
    ) -> Option<(Action, Reason)> {
        let expired = host.certificates.as_ref().filter(|all| all.expiry() <= Some(host.clock))?;
        let names = expired.names.iter().filter_map(|name| name.parse().ok()).collect();
        let wanted = certificates(cluster, host, &listed.name, listed.slot.clone(), names);
        Some((Action::Certificates(wanted), Reason::ExpiredButNeeded))
    }

    /// A controller without the key is somebody else's, and needs no admin certificate.
    pub fn admin_step(&self, context: &PlanContext) -> Option<(Action, Reason)> {
        let why = match &context.seen.controller.admin {
            _ if self.key_missing.is_some() => return None,
            None if self.repair_only => return None,
            None => Due::New,
            Some(leaf) => self.due(context.cluster, leaf, context.run_inputs.now)?,
        };
        let admin = Action::IssueClient(ClientCertificate::plain(ADMIN));
        Some((admin, Reason::CertificateDue { name: ADMIN, why }))
    }

    /// Whether the host has all its certificates, and none has expired or is revoked.
    pub fn are_sound(&self, host: &Host) -> bool {
        let is_sound = |leaf: &Leaf| host.clock < leaf.not_after && !self.ledger.is_revoked(leaf);
        let mut leaves = host.certificates.iter().flat_map(|all| all.leaves());
        host.certificates.is_some() && leaves.all(|(_, leaf)| leaf.as_ref().is_ok_and(is_sound))
    }

    /// Judged by the clock of the machine that will check it.
    fn due(&self, cluster: &Cluster, leaf: &Leaf, now: i64) -> Option<Due> {
        // A new one could not outlast its CA either.
        let extendable = leaf.not_after < self.signer.not_after;
        Some(match () {
            () if self.ledger.is_revoked(leaf) => Due::Revoked,
            () if !self.signed(leaf) => Due::OtherCa,
            () if leaf.not_after <= now && extendable => Due::Expired,
            () if leaf.not_before > now => Due::NotYetValid,
            () if self.repair_only => return None,
            () if leaf.is_expiring(&cluster.tls, now) && extendable => Due::Expiring,
            () if self.renew => Due::Requested,
            () => return None,
        })
    }
}

/// For a member that is about to show its clients a certificate from the new CA.
pub(crate) fn ask_before_moving(builder: &mut Builder, id: &HostId) {
    builder
        .consent(Consent::Cutoff, format!("clients that lack the new ca.pem cannot verify {id}"));
}

fn certificates(
    cluster: &Cluster,
    host: &Host,
    member: &Name,
    slot: String,
    names: BTreeSet<Address>,
) -> MemberCertificates {
    MemberCertificates {
        path: layout::certificates(cluster),
        group: "etcd".into(),
        member: member.clone(),
        slot,
        names,
        leaving: host.configured_peer_url().map(|url| url.host),
        sources: host.addresses.iter().copied().map(Address::Ip).collect(),
        peer_name: peer_name(cluster),
        server: ServerPair::Renewed,
        answered: false,
    }
}

fn spelled(names: &BTreeSet<Address>) -> BTreeSet<String> {
    names.iter().map(ToString::to_string).collect()
}

pub(crate) fn has_peer_name(cluster: &Cluster, host: &Host) -> bool {
    host.peer_leaf().is_some_and(|leaf| leaf.sans.contains(&peer_name(cluster)))
}

/// The names under which clients may reach a member.
pub fn names(cluster: &Cluster, member: &Member) -> BTreeSet<Address> {
    let loopback = [
        Address::Dns("localhost".into()),
        Address::Ip(Ipv4Addr::LOCALHOST.into()),
        Address::Ip(Ipv6Addr::LOCALHOST.into()),
    ];
    let own = cluster.tls.sans.iter().chain([&member.address]).cloned();
    own.chain(loopback).collect()
}
