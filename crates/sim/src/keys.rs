//! The controller's CA and admin certificate, and what it signs for members.

use std::collections::BTreeSet;
use std::time::Duration;

use provision_inventory::{Address, Cluster};
use provision_plan::resources::trust::union;
use provision_plan::state::{Authority, Certificates, Controller, Leaf};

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
    pub(crate) admin: Option<Credentials>,
    /// Every CA that was ever in the folder or the inventory, by which PEM text is read back.
    known: Vec<Authority>,
}

/// Certificates that were issued together.
#[derive(Debug, Clone)]
pub(crate) struct Credentials {
    pub names: BTreeSet<Address>,
    pub sans: BTreeSet<Address>,
    signer: String,
    not_before: i64,
    not_after: i64,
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
            admin: self.admin.as_ref().map(|admin| admin.leaf("root", known())),
            ca,
        }
    }

    pub(crate) fn signer(&self, cluster: &Cluster) -> Option<&Authority> {
        match cluster.tls.ca {
            Some(_) => self.own.as_ref(),
            None => self.held.as_ref().filter(|ca| self.published.contains(ca)),
        }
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

impl Credentials {
    pub fn issue(signer: &Authority, now: i64, valid_for: Duration) -> Self {
        let lifetime = i64::try_from(valid_for.as_secs()).unwrap_or(i64::MAX);
        Self {
            names: BTreeSet::new(),
            sans: BTreeSet::new(),
            signer: signer.fingerprint.clone(),
            not_before: now,
            not_after: now.saturating_add(lifetime).min(signer.not_after),
        }
    }

    pub fn is_accepted(&self, trust: &[Authority], now: i64) -> bool {
        now < self.not_after && trust.iter().any(|ca| ca.fingerprint == self.signer)
    }

    pub fn facts<'a>(&self, known: impl Iterator<Item = &'a Authority>) -> Certificates {
        let leaf = self.leaf("member", known);
        let root = Leaf { common_name: "root".into(), sans: BTreeSet::new(), ..leaf.clone() };
        Certificates {
            names: self.names.iter().map(ToString::to_string).collect(),
            server: Ok(leaf.clone()),
            peer: Ok(leaf),
            root: Ok(Leaf { server_auth: false, ..root }),
        }
    }

    fn leaf<'a>(&self, name: &str, mut known: impl Iterator<Item = &'a Authority>) -> Leaf {
        Leaf {
            serial: self.not_before.to_string(),
            common_name: name.to_owned(),
            sans: self.sans.iter().map(ToString::to_string).collect(),
            not_before: self.not_before,
            not_after: self.not_after,
            server_auth: !self.sans.is_empty(),
            client_auth: true,
            signer: known.any(|ca| ca.fingerprint == self.signer).then(|| self.signer.clone()),
        }
    }
}
