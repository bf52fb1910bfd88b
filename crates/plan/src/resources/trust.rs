//! Which CAs the cluster should trust, and which of them signs.

use std::collections::BTreeSet;

use crate::safety::PlanContext;
use crate::state::{
    ADMIN, Authority, Host, Intent, Leaf, Ledger, RESTRICTED_FORMAT, Restrictions, TlsState,
    Transport,
};
use crate::step::{Action, Plan, Reason, Refusal};

/// What a command asks of the certificates, beyond what the inventory does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CertRequest {
    #[default]
    Keep,
    Renew,
    /// A revocation must not wait for a CA, so what still works is not renewed.
    RepairOnly,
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
    pub ledger: Ledger,
    pub restrictions: Restrictions,
    /// Why the peer port goes on admitting clients, if it does.
    pub peer_port_stays_open: Option<String>,
    pub(super) renew: bool,
    pub repair_only: bool,
}

impl CertRequest {
    pub fn intent(self) -> Option<Intent> {
        match self {
            Self::Keep | Self::Renew | Self::RepairOnly => None,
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
        let mut trust = Self {
            signer,
            authorities,
            bundle,
            create,
            key_missing,
            renew,
            repair_only: cert_request == CertRequest::RepairOnly,
            ledger: context.seen.ledger(context.run_inputs.now),
            restrictions: Restrictions::default(),
            peer_port_stays_open: None,
        };
        if trust.admin_step(context).is_some() {
            // Its file is about to be replaced, and may be all that knows of it.
            trust.ledger.merge(&local.clients.of_clients(|name| name == ADMIN));
        }
        trust.restrict(context);
        Ok(Some(trust))
    }

    /// Whether the member would turn away a certificate from the signer.
    pub fn is_news_to(&self, host: &Host) -> bool {
        let Some(current) = &host.current else { return false };
        let own_is_new = host.peer_leaf().is_some_and(|leaf| self.signed(leaf));
        is_plain(host)
            || !(current.trust.is_empty() || current.trust.contains(&self.signer) || own_is_new)
    }

    pub(super) fn signed(&self, leaf: &Leaf) -> bool {
        leaf.signer.as_ref() == Some(&self.signer.fingerprint)
    }

    pub fn publish_step(&self, context: &PlanContext) -> Option<(Action, Reason)> {
        let published = &context.seen.controller.published;
        let written = union(self.create.then_some(&self.signer).into_iter().chain(published));
        // Whoever carries the tickets keeps `tls.dir`, and has the admin's certificate to show for it.
        let has_tickets =
            context.cluster.tls.is_by_ticket() && context.seen.controller.admin.is_some();
        let is_kept_here = self.key_missing.is_none() || has_tickets;
        if !is_kept_here || written == self.bundle || context.ca_pem_is_the_users() {
            return None;
        }
        let pem = self.bundle.iter().map(|ca| ca.pem.as_str()).collect();
        Some((Action::PublishTrust { pem }, Reason::TrustPublished))
    }

    /// Why this controller cannot run the plan, if it cannot.
    pub fn refusal_to_run(&self, context: &PlanContext, plan: &Plan) -> Option<Refusal> {
        match &self.key_missing {
            Some(cause) if plan.needs_ca_key() => {
                Some(Refusal::cannot_sign(&context.cluster.tls, cause))
            }
            _ => (self.create && context.run_inputs.ephemeral).then_some(Refusal::CaInCi),
        }
    }

    /// The format that a record needs, where it has had `format` so far.
    pub fn record_format(&self, format: u32) -> u32 {
        if self.restrictions.revocation_list { format.max(RESTRICTED_FORMAT) } else { format }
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
        () if hides_the_old_ca(context, recorded) => (
            "clients need the old CA while the members move to the new one, and it cannot be added \
             to ca.pem in tls.dir, as that file is your tls.ca.cert",
            "keep the new CA's certificate under another name, and point tls.ca.cert at that",
        ),
        () if rotates && recorded.is_empty() => return Some(Refusal::NoCluster),
        () => return None,
    };
    Some(Refusal::Unsupported { message: message.into(), hint })
}

/// Whether a change to another CA of the user's begins, and clients' `ca.pem` would lack the CA
/// whose certificates the members go on showing.
fn hides_the_old_ca(context: &PlanContext, recorded: &[Authority]) -> bool {
    let local = &context.seen.controller;
    let is_hidden = |old| local.also_trusted.contains(old) && !local.published.contains(old);
    context.cluster.tls.enabled
        && context.ca_pem_is_the_users()
        && recorded.first().is_some_and(is_hidden)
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

/// How the members talk, and whom they trust, when no change of trust is under way.
pub(crate) fn settled(trust: Option<&Trust>) -> TlsState {
    match trust {
        None => TlsState {
            transport: Transport::Plain,
            trust: Vec::new(),
            restrictions: Restrictions::default(),
        },
        Some(trust) => TlsState {
            transport: Transport::Tls,
            trust: trust.bundle.clone(),
            restrictions: trust.restrictions.clone(),
        },
    }
}
