//! Which CAs the cluster should trust, which of them signs, and which certificates are due.

use std::collections::BTreeSet;

use provision_inventory::{Address, Cluster, Member, Resource};

use crate::safety::{MemberHost, PlanContext};
use crate::state::{Authority, Desired, Host, Intent, Leaf, MemberRecord, TlsState, Transport};
use crate::step::{
    Action, ClientCertificate, Drift, Due, MemberCertificates, Plan, Reason, Refusal,
};

/// What a command asks of the certificates, beyond what the inventory does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CertRequest {
    #[default]
    Keep,
    Renew,
    RotateCa,
    FinishRotation,
}

#[derive(Debug, Clone)]
pub(crate) struct Trust {
    pub signer: Authority,
    /// For the record: the signer, then the cluster's older CAs.
    pub authorities: Vec<Authority>,
    /// Those, and the ones of `tls.trust`.
    pub bundle: Vec<Authority>,
    /// The signer is the fresh CA, which has yet to be saved.
    pub create: bool,
    /// Why this controller cannot sign.
    pub key_missing: Option<String>,
    renew: bool,
}

impl CertRequest {
    pub fn intent(self) -> Option<Intent> {
        match self {
            Self::Keep | Self::Renew => None,
            Self::RotateCa => Some(Intent::RotateCa { finish: false }),
            Self::FinishRotation => Some(Intent::RotateCa { finish: true }),
        }
    }
}

impl Trust {
    /// The record decides for a CA of ours, so that a stale or missing folder on one controller
    /// changes nothing. For the user's own CA the inventory does.
    pub fn new(context: &PlanContext, cert_request: CertRequest) -> Result<Option<Self>, Refusal> {
        let (tls, local) = (&context.cluster.tls, &context.seen.controller);
        let never_ran = matches!(context.intent(), Some(Intent::Bootstrap(_)))
            && context.seen.seen().all(|(_, host)| !host.has_run());
        let recorded = context.record.map_or(&[][..], |record| &record.authorities);
        let recorded = if never_ran && local.ca.is_some() { &[] } else { recorded };
        if let Some(refusal) = objection(context, cert_request, recorded) {
            return Err(refusal);
        }
        if !tls.enabled {
            return Ok(None);
        }

        let usable = local.ca.as_ref().filter(|_| local.key_missing.is_none());
        let run_inputs = &context.run_inputs.ca;
        let mut authorities = match (recorded, cert_request) {
            // On empty hosts, the folder alone knows of a rotation that has not been finished.
            ([], _) => {
                let older = local.published.iter().filter(|authority| {
                    tls.ca.is_none() && !local.also_trusted.contains(authority)
                });
                union([local.ca.as_ref().unwrap_or(run_inputs)].into_iter().chain(older))
            }
            _ if never_ran => vec![run_inputs.clone()],
            _ if tls.ca.is_some() => local.ca.iter().cloned().collect(),
            // With older CAs behind it, the signer's rotation goes on, unless its key is lost too.
            ([old, older @ ..], CertRequest::RotateCa)
                if older.is_empty() || usable != Some(old) =>
            {
                // A run that was killed may have saved its new CA and not yet told the hosts.
                let is_newest = |ca: &&Authority| {
                    local.published.first() == Some(ca) && local.published.contains(old)
                };
                let saved = usable.filter(|ca| !recorded.contains(ca)).filter(is_newest);
                [saved.unwrap_or(run_inputs)].into_iter().chain(recorded).cloned().collect()
            }
            _ => recorded.to_vec(),
        };
        if cert_request == CertRequest::FinishRotation {
            authorities.truncate(1);
        }
        let Some(signer) = authorities.first().cloned() else { return Ok(None) };
        // An earlier plan of this run may have saved it.
        let create = signer == *run_inputs && usable != Some(run_inputs);
        let key_missing = match &local.ca {
            _ if create => None,
            Some(ca) if *ca == signer => local.key_missing.clone(),
            Some(_) => Some(format!("the CA in {} is not this cluster's", tls.dir.display())),
            None => Some(format!("there is no CA in {}", tls.dir.display())),
        };
        let bundle = union(authorities.iter().chain(&local.also_trusted));
        let renew = cert_request == CertRequest::Renew;
        Ok(Some(Self { signer, authorities, bundle, create, key_missing, renew }))
    }

    /// Whether the member would turn away a certificate from the signer.
    pub fn is_news_to(&self, host: &Host) -> bool {
        let Some(current) = &host.current else { return false };
        let in_use = host.certificates.as_ref().and_then(|all| all.peer.as_ref().ok());
        let own_is_new = in_use.is_some_and(|leaf| self.signed(leaf));
        is_plain(host)
            || !(current.trust.is_empty() || current.trust.contains(&self.signer) || own_is_new)
    }

    fn signed(&self, leaf: &Leaf) -> bool {
        leaf.signer.as_ref() == Some(&self.signer.fingerprint)
    }

    /// The step that gives a member new certificates, and why it needs them.
    pub fn member_step(
        &self,
        cluster: &Cluster,
        host: &MemberHost,
        desired: &Desired,
    ) -> Option<(Action, Reason)> {
        let (path, group) = desired.tasks.iter().find_map(|task| match &task.resource {
            Resource::Certificates { path, group } => Some((path.clone(), group.clone())),
            _ => None,
        })?;
        let names = names(cluster, host.member);
        let reason = match &host.observed.certificates {
            None => Reason::Drift(Drift::Missing),
            Some(has) if has.names != names.iter().map(ToString::to_string).collect() => {
                Reason::NamesDiffer
            }
            Some(has) if has.are_copies() && self.key_missing.is_none() => Reason::CaKeyArrived,
            // Nothing can be done about an early notice, and it must not block other changes.
            Some(has)
                if has.are_copies() && !self.renew && has_sound_certificates(host.observed) =>
            {
                return None;
            }
            Some(has) => has.leaves().into_iter().find_map(|(name, leaf)| {
                let why = match leaf {
                    Ok(leaf) => self.due(cluster, leaf, host.observed.clock)?,
                    Err(fault) => Due::Unusable(fault.clone()),
                };
                Some(Reason::CertificateDue { name, why })
            })?,
        };
        let was = host.observed.current.as_ref().and_then(|current| current.flags.peer_url());
        let certificates = MemberCertificates {
            path,
            group,
            member: host.member.name.clone(),
            leaving: was.map(|url| url.host).filter(|address| *address != host.member.address),
            sources: host.observed.addresses.iter().copied().map(Address::Ip).collect(),
            names,
        };
        Some((Action::Certificates(certificates), reason))
    }

    /// New certificates, under their old names, for a member that the inventory has dropped.
    pub fn former_step(
        &self,
        cluster: &Cluster,
        listed: &MemberRecord,
        host: &Host,
    ) -> Option<(Action, Reason)> {
        let expired = host
            .certificates
            .as_ref()
            .filter(|certificates| certificates.expiry() <= Some(host.clock))?;
        let certificates = MemberCertificates {
            path: cluster.config_dir().join("tls"),
            group: "etcd".into(),
            member: listed.name.clone(),
            names: expired.names.iter().filter_map(|name| name.parse().ok()).collect(),
            leaving: host.current.as_ref().and_then(|current| Some(current.flags.peer_url()?.host)),
            sources: host.addresses.iter().copied().map(Address::Ip).collect(),
        };
        let reason = Reason::ExpiredButNeeded;
        Some((Action::Certificates(certificates), reason))
    }

    /// A controller without the key is somebody else's, and needs no admin certificate.
    pub fn admin_step(&self, context: &PlanContext) -> Option<(Action, Reason)> {
        let why = match &context.seen.controller.admin {
            _ if self.key_missing.is_some() => return None,
            None => Due::New,
            Some(leaf) => self.due(context.cluster, leaf, context.run_inputs.now)?,
        };
        let admin = ClientCertificate {
            name: "admin".into(),
            common_name: "root".into(),
            sans: Vec::new(),
            server: false,
            valid_for: context.cluster.tls.valid_for,
        };
        Some((Action::IssueClient(admin), Reason::CertificateDue { name: "admin", why }))
    }

    pub fn publish_step(&self, context: &PlanContext) -> Option<(Action, Reason)> {
        let published = &context.seen.controller.published;
        let written = union(self.create.then_some(&self.signer).into_iter().chain(published));
        let tls = &context.cluster.tls;
        let is_the_users = tls.ca.as_ref().is_some_and(|own| own.cert == tls.dir.join("ca.pem"));
        if self.key_missing.is_some() || written == self.bundle || is_the_users {
            return None;
        }
        let pem = self.bundle.iter().map(|ca| ca.pem.as_str()).collect();
        Some((Action::PublishTrust { pem }, Reason::TrustPublished))
    }

    /// Why this controller cannot run the plan, if it cannot.
    pub fn refusal_to_run(&self, context: &PlanContext, plan: &Plan) -> Option<Refusal> {
        let dir = context.cluster.tls.dir.display().to_string();
        match self.key_missing.clone() {
            Some(cause) if plan.needs_ca_key() => Some(Refusal::CaKeyMissing { cause, dir }),
            _ => (self.create && context.run_inputs.ephemeral).then_some(Refusal::CaInCi),
        }
    }

    /// Judged by the clock of the machine that will check it.
    fn due(&self, cluster: &Cluster, leaf: &Leaf, now: i64) -> Option<Due> {
        let margin = i64::try_from(cluster.tls.renew_before.as_secs()).unwrap_or(i64::MAX);
        // A new one could not outlast its CA either.
        let extendable = leaf.not_after < self.signer.not_after;
        Some(match () {
            () if !self.signed(leaf) => Due::OtherCa,
            () if leaf.not_after <= now && extendable => Due::Expired,
            () if leaf.not_before > now => Due::NotYetValid,
            () if leaf.not_after.saturating_sub(now) < margin && extendable => Due::Expiring,
            () if self.renew => Due::Requested,
            () => return None,
        })
    }
}

fn objection(
    context: &PlanContext,
    cert_request: CertRequest,
    recorded: &[Authority],
) -> Option<Refusal> {
    let (cluster, rotates) = (context.cluster, cert_request.intent().is_some());
    let shared = context.record.and_then(|record| record.adopted.as_ref()?.kubernetes_ca.as_ref());
    let (message, hint) = match () {
        () if !cluster.tls.enabled && cert_request != CertRequest::Keep => {
            ("this cluster has no certificates", "set `tls.enabled: true` and apply")
        }
        () if rotates && cluster.tls.ca.is_some() => (
            "this cluster uses your own CA",
            "point tls.ca at the new CA, list the old one under tls.trust, and apply; take it off \
             that list when the clients have moved",
        ),
        () if rotates && recorded.iter().any(|ca| Some(&ca.fingerprint) == shared) => (
            "this cluster's CA also signs for Kubernetes, so it is not ours to rotate",
            "to give etcd a CA of its own, point tls.ca at it, list the present one under \
             tls.trust, and apply",
        ),
        () if rotates && recorded.is_empty() => return Some(Refusal::NoCluster),
        () => return None,
    };
    Some(Refusal::Unsupported { message: message.into(), hint })
}

/// Whether the host has all its certificates, and none has expired.
pub(crate) fn has_sound_certificates(host: &Host) -> bool {
    let valid =
        |leaf: &Result<Leaf, String>| leaf.as_ref().is_ok_and(|leaf| host.clock < leaf.not_after);
    host.certificates.as_ref().is_some_and(|all| all.leaves().iter().all(|(_, leaf)| valid(leaf)))
}

pub(crate) fn is_plain(host: &Host) -> bool {
    host.current.as_ref().is_some_and(|current| {
        current.flags.peer_url().is_some_and(|url| !url.tls)
            && current.flags.get("peer-cert-file").is_none()
    })
}

/// Each CA once, in the order of first mention.
pub fn union<'a>(all: impl IntoIterator<Item = &'a Authority>) -> Vec<Authority> {
    let mut seen = BTreeSet::new();
    all.into_iter().filter(|ca| seen.insert(&ca.fingerprint)).cloned().collect()
}

/// The names under which clients may reach a member.
pub fn names(cluster: &Cluster, member: &Member) -> BTreeSet<Address> {
    let loopback = [
        Address::Dns("localhost".into()),
        Address::Ip(std::net::Ipv4Addr::LOCALHOST.into()),
        Address::Ip(std::net::Ipv6Addr::LOCALHOST.into()),
    ];
    let own = cluster.tls.sans.iter().chain([&member.address]).cloned();
    own.chain(loopback).collect()
}

/// How the members talk, and whom they trust, when no change of trust is under way.
pub(crate) fn settled(trust: Option<&Trust>) -> TlsState {
    match trust {
        None => TlsState { transport: Transport::Plain, trust: Vec::new() },
        Some(trust) => TlsState { transport: Transport::Tls, trust: trust.bundle.clone() },
    }
}
