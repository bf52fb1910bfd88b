//! Certificates: those that hosts and the controller have, and those that are asked for.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use provision_inventory::{Cluster, Tls};
use serde::{Deserialize, Serialize};

use super::{Authority, Ledger};

pub const ADMIN: &str = "admin";

/// Every CA that may sign `localhost` may sign what is below it, and no resolver answers for that.
const PEER_DOMAIN: &str = ".etcd-peer.localhost";

/// The three pairs of a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CertRole {
    Server,
    Peer,
    /// With which every command calls etcd.
    Root,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificates {
    /// The names that the inventory asked for when they were issued.
    pub names: BTreeSet<String>,
    /// A leaf is `Err`, with the reason, if its file or its key's is missing, unreadable to etcd,
    /// open to others, or does not match the other.
    pub server: Result<Leaf, String>,
    pub peer: Result<Leaf, String>,
    pub root: Result<Leaf, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Leaf {
    pub serial: String,
    pub common_name: String,
    pub sans: BTreeSet<String>,
    pub not_before: i64,
    pub not_after: i64,
    pub server_auth: bool,
    pub client_auth: bool,
    /// The fingerprint of the CA that signed it, if that is one we know.
    pub signer: Option<String>,
}

/// Whom a certificate is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// It may be empty.
    pub common_name: String,
    pub sans: BTreeSet<String>,
    pub server: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientCertificate {
    /// Its files are `<name>.pem` and `<name>-key.pem`.
    pub name: String,
    #[serde(flatten)]
    pub subject: Subject,
    /// `None` follows `tls.valid_for`.
    pub valid_for: Option<Duration>,
}

/// A request whose key waits on a member's host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Waiting {
    pub csr: String,
    pub subject: Subject,
    pub answer: Option<Leaf>,
}

/// The certificate files on the machine that runs us.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Controller {
    /// The CA of `tls.ca`, else the one in `tls.dir`.
    pub ca: Option<Authority>,
    /// Why we cannot have `ca` sign, if we cannot.
    pub key_missing: Option<String>,
    /// Every account may read `ca-key.pem` in `tls.dir`.
    pub key_exposed: bool,
    /// The CAs of `tls.trust`.
    pub also_trusted: Vec<Authority>,
    /// What `ca.pem` in `tls.dir` holds.
    pub published: Vec<Authority>,
    pub admin: Option<Leaf>,
    /// The client certificates of ours in `tls.dir`.
    pub clients: Ledger,
    /// What is to stay revoked even if every host is lost.
    pub revoked: Ledger,
}

/// The name that only the peer certificates of this cluster's members have.
pub fn peer_name(cluster: &Cluster) -> String {
    let label = cluster.name.as_str().replace(['.', '_'], "-").to_ascii_lowercase();
    format!("{}{PEER_DOMAIN}", label.trim_end_matches('-'))
}

/// Whether a certificate with this name might be taken for a member's, of any cluster.
pub fn is_peer_name(name: &str) -> bool {
    name.trim_end_matches('.').to_ascii_lowercase().ends_with(PEER_DOMAIN)
}

/// How many seconds before its end a certificate is due. A CA that we do not run may give less
/// time than we ask for, and the margin then shrinks by as much, or it would be due at once.
pub fn renewal_margin(tls: &Tls, not_before: i64, not_after: i64) -> i64 {
    let (margin, asked) = (u128::from(tls.renew_before.as_secs()), tls.valid_for.as_secs());
    let given = match tls.ca.is_some() && tls.ca_key().is_none() {
        true => not_after.abs_diff(not_before).min(asked),
        false => asked,
    };
    let margin = (margin * u128::from(given)).checked_div(asked.into()).unwrap_or(margin);
    i64::try_from(margin).unwrap_or(i64::MAX)
}

impl CertRole {
    pub const ALL: [Self; 3] = [Self::Server, Self::Peer, Self::Root];

    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Peer => "peer",
            Self::Root => "root",
        }
    }

    /// With authentication on, a common name is a user, so only the root pair may have a real one.
    pub fn common_name(self, member: &str) -> String {
        match self {
            Self::Server | Self::Peer => format!("{member} ({self})"),
            Self::Root => "root".into(),
        }
    }
}

impl fmt::Display for CertRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Certificates {
    pub fn leaves(&self) -> [(CertRole, &Result<Leaf, String>); 3] {
        [
            (CertRole::Server, &self.server),
            (CertRole::Peer, &self.peer),
            (CertRole::Root, &self.root),
        ]
    }

    /// Those whose files are sound.
    pub fn usable(&self) -> impl Iterator<Item = (CertRole, &Leaf)> {
        self.leaves().into_iter().filter_map(|(role, leaf)| Some((role, leaf.as_ref().ok()?)))
    }

    /// They are copies of an old installation's, made for want of the CA's key.
    pub fn are_copies(&self) -> bool {
        matches!((&self.root, &self.peer), (Ok(root), Ok(peer)) if root == peer)
    }

    /// When the first of the sound ones runs out.
    pub fn expiry(&self) -> Option<i64> {
        self.usable().map(|(_, leaf)| leaf.not_after).min()
    }
}

impl Controller {
    /// A rotation that was cut short before any host heard of it has left its CA before `signer`.
    pub fn has_begun_to_replace(&self, signer: &Authority) -> bool {
        self.key_missing.is_none() && self.published.iter().skip(1).any(|ca| ca == signer)
    }
}

impl Leaf {
    pub fn subject(&self) -> Subject {
        let (common_name, sans) = (self.common_name.clone(), self.sans.clone());
        Subject { common_name, sans, server: self.server_auth }
    }

    pub fn is_valid_at(&self, now: i64) -> bool {
        (self.not_before..self.not_after).contains(&now)
    }

    pub fn is_expiring(&self, tls: &Tls, now: i64) -> bool {
        self.not_after.saturating_sub(now) < renewal_margin(tls, self.not_before, self.not_after)
    }
}

impl ClientCertificate {
    /// With no option.
    pub fn plain(name: &str) -> Self {
        let common_name = if name == ADMIN { "root" } else { name }.to_owned();
        let subject = Subject { common_name, sans: BTreeSet::new(), server: false };
        Self { name: name.to_owned(), subject, valid_for: None }
    }

    /// The flags of `certs issue` that ask for it.
    pub fn options(&self) -> Vec<String> {
        let Subject { common_name, sans, server } = &self.subject;
        let switches = [(common_name.is_empty(), "--empty-cn"), (*server, "--server")];
        let switches = switches.into_iter().filter(|(is_set, _)| *is_set);
        let lifetime = self.valid_for.map(provision_inventory::duration::show);
        (switches.map(|(_, flag)| flag.to_owned()))
            .chain(sans.iter().map(|san| format!("--san {san}")))
            .chain(lifetime.map(|lifetime| format!("--valid-for {lifetime}")))
            .collect()
    }
}
