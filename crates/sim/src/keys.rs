//! The controller's CA and admin certificate, and what it signs for members.

use provision_inventory::Cluster;
use provision_plan::resources::trust::union;
use provision_plan::state::{Authority, Certificates, Controller, Holder, Leaf, Ledger, Subject};

use crate::Fault;

#[derive(Debug, Clone, Default)]
pub struct Keys {
    /// The CA whose key is in `tls.dir`.
    pub held: Option<Authority>,
    /// What `ca.pem` in `tls.dir` holds.
    pub published: Vec<Authority>,
    /// What `tls.ca` names. Its key is at hand.
    pub own: Option<Authority>,
    /// What `tls.trust` names.
    pub also_trusted: Vec<Authority>,
    pub(crate) admin: Option<Leaf>,
    /// What `revoked.json` holds.
    pub revoked: Ledger,
    /// What the run under way has issued.
    pub(crate) issued: Vec<(Leaf, Holder)>,
    serials: u64,
    /// Every CA that was ever in the folder or the inventory, by which PEM text is read back.
    known: Vec<Authority>,
}

impl Keys {
    pub(crate) fn facts(&self, cluster: &Cluster) -> Controller {
        if !cluster.tls.enabled {
            return Controller::default();
        }
        let signer = self.signer(cluster);
        let ca = signer.or(self.published.first()).cloned();
        let known = || ca.iter().chain(&self.published);
        Controller {
            key_missing: signer.is_none().then(|| "ca-key.pem is missing".to_owned()),
            key_exposed: false,
            also_trusted: self.also_trusted.clone(),
            published: self.published.clone(),
            admin: self.admin.as_ref().map(|admin| as_seen(admin, known())),
            clients: Ledger::default(),
            revoked: self.revoked.clone(),
            ca,
        }
    }

    pub(crate) fn signer(&self, cluster: &Cluster) -> Option<&Authority> {
        match cluster.tls.ca {
            Some(_) => self.own.as_ref(),
            None => self.held.as_ref().filter(|ca| self.published.contains(ca)),
        }
    }

    pub(crate) fn issue(
        &mut self,
        cluster: &Cluster,
        subject: Subject,
        holder: Holder,
        now: i64,
    ) -> Result<Leaf, Fault> {
        let valid_for =
            holder.client().and_then(|client| client.valid_for).unwrap_or(cluster.tls.valid_for);
        self.serials += 1;
        let signer =
            self.signer(cluster).ok_or_else(|| Fault::failed("the CA's key is not here"))?;
        let leaf = Leaf {
            serial: format!("{:08x}", self.serials),
            common_name: subject.common_name,
            sans: subject.sans,
            not_before: now,
            not_after: now.saturating_add_unsigned(valid_for.as_secs()).min(signer.not_after),
            server_auth: subject.server,
            client_auth: true,
            signer: Some(signer.fingerprint.clone()),
        };
        self.issued.push((leaf.clone(), holder));
        Ok(leaf)
    }

    /// Takes note of the CAs at hand, so that they are recognised when they are gone.
    pub(crate) fn learn<'a>(&mut self, further: impl IntoIterator<Item = &'a Authority>) {
        let at_hand = self.published.iter().chain(&self.own).chain(&self.also_trusted);
        let mut all = union(self.known.iter().chain(at_hand));
        all.extend(further.into_iter().cloned());
        self.known = union(&all);
    }

    /// The CAs in a bundle, in its order.
    pub(crate) fn read(&self, pem: &str) -> Vec<Authority> {
        let found = self.known.iter().filter_map(|ca| Some((pem.find(&ca.pem)?, ca)));
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|(place, _)| *place);
        found.into_iter().map(|(_, ca)| ca.clone()).collect()
    }
}

pub(crate) fn is_accepted(leaf: &Result<Leaf, String>, trust: &[Authority], now: i64) -> bool {
    leaf.as_ref()
        .is_ok_and(|leaf| now < leaf.not_after && as_seen(leaf, trust.iter()).signer.is_some())
}

/// A host's certificates, for somebody who knows only these CAs.
pub(crate) fn facts<'a>(
    all: &Certificates,
    known: impl Iterator<Item = &'a Authority> + Clone,
) -> Certificates {
    let [server, peer, root] =
        all.leaves().map(|(_, leaf)| leaf.clone().map(|leaf| as_seen(&leaf, known.clone())));
    Certificates { names: all.names.clone(), server, peer, root }
}

fn as_seen<'a>(leaf: &Leaf, mut known: impl Iterator<Item = &'a Authority>) -> Leaf {
    let signer = leaf.signer.clone().filter(|signer| known.any(|ca| ca.fingerprint == *signer));
    Leaf { signer, ..leaf.clone() }
}
