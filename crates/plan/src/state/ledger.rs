//! The ledger: every certificate that was issued for the cluster, and which of them are revoked.
//!
//! Each host keeps a copy. Entries are only added and a revocation is never taken back, so any
//! copies merge, and one that is stale or lost does no harm while another is left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use provision_inventory::Name;
use serde::{Deserialize, Serialize};

use super::{ADMIN, CertRole, Client, ClientCertificate, Host, Leaf, Observation, timestamp};

pub const LEDGER_FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// By serial number, which is all that etcd goes by.
    pub certificates: BTreeMap<String, Issued>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issued {
    pub holder: Holder,
    /// Tells a holder's newest certificate. It is 0 for one that was found and not seen issued.
    pub number: u64,
    pub not_before: i64,
    pub not_after: i64,
    pub signer: Option<String>,
    pub standing: Standing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holder {
    /// `slot` is that of the record, and `name` what the member was called at the time.
    Member {
        slot: String,
        name: Name,
        role: CertRole,
    },
    Client(ClientCertificate),
    /// One that we know only as revoked.
    Other {
        common_name: String,
    },
    /// A member's, known from a backup alone. The cluster of that backup may live on elsewhere,
    /// so this revocation stays on the hosts that were restored.
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Valid,
    Revoked,
    /// Revoked, and every member has to have started since, which ends the holder's connections.
    Disconnected,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { format: LEDGER_FORMAT, certificates: BTreeMap::new() }
    }
}

impl FromIterator<(String, Issued)> for Ledger {
    fn from_iter<T: IntoIterator<Item = (String, Issued)>>(entries: T) -> Self {
        Self { certificates: entries.into_iter().collect(), ..Self::default() }
    }
}

impl Ledger {
    pub fn merge(&mut self, other: &Self) {
        for (serial, issued) in &other.certificates {
            let known = self.certificates.entry(serial.clone()).or_insert_with(|| issued.clone());
            let standing = known.standing.max(issued.standing);
            let says_more = matches!(known.holder, Holder::Other { .. }) && issued.not_before != 0;
            if issued.number > known.number || says_more {
                *known = issued.clone();
            }
            known.standing = standing;
        }
    }

    /// Enters a certificate that has just been issued.
    pub fn add(&mut self, leaf: &Leaf, holder: Holder) {
        let last = self.certificates.values().map(|issued| issued.number).max().unwrap_or(0);
        let issued = Issued { number: last.saturating_add(1), ..Issued::new(leaf, holder) };
        self.certificates.entry(leaf.serial.clone()).or_insert(issued);
    }

    /// The entries that stand at `standing`, or worse.
    pub fn at_least(&self, standing: Standing) -> Self {
        let entries = self.certificates.iter().filter(|(_, issued)| issued.standing >= standing);
        entries.map(|(serial, issued)| (serial.clone(), issued.clone())).collect()
    }

    pub fn of_clients(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut some = self.clone();
        some.certificates.retain(|_, issued| {
            issued.holder.client().is_some_and(|client| is_wanted(&client.name))
        });
        some
    }

    pub fn serials(&self, standing: Standing) -> BTreeSet<String> {
        self.at_least(standing).certificates.into_keys().collect()
    }

    pub fn is_revoked(&self, leaf: &Leaf) -> bool {
        self.certificates.get(&leaf.serial).is_some_and(|issued| issued.standing != Standing::Valid)
    }

    /// The newest certificate of each client, the admin among them.
    pub fn clients(&self) -> BTreeMap<&str, (&ClientCertificate, &Issued)> {
        let mut all = Vec::from_iter(self.certificates.values());
        all.sort_by_key(|issued| Reverse(issued.number));
        // Clocks differ, so dates decide only for one that was found and has no number.
        let rank = |issued: &Issued| (issued.not_before, Reverse(issued.standing));
        let mut clients = BTreeMap::new();
        for issued in all {
            let Some(client) = issued.holder.client() else { continue };
            let newest = clients.entry(client.name.as_str()).or_insert((client, issued));
            if issued.number == 0 && rank(issued) > rank(newest.1) {
                *newest = (client, issued);
            }
        }
        clients
    }
}

impl Issued {
    pub fn new(leaf: &Leaf, holder: Holder) -> Self {
        let (not_before, not_after, signer) =
            (leaf.not_before, leaf.not_after, leaf.signer.clone());
        Self { holder, number: 0, not_before, not_after, signer, standing: Standing::Valid }
    }

    /// One of which only the serial number is known, and perhaps the end.
    pub(super) fn revoked(not_after: i64) -> Self {
        let holder = Holder::Other { common_name: String::new() };
        Self {
            holder,
            number: 0,
            not_before: 0,
            not_after,
            signer: None,
            standing: Standing::Revoked,
        }
    }

    /// A line of a plan.
    pub fn describe(&self, serial: &str) -> String {
        let until = timestamp::date(self.not_after);
        format!("{} (serial {serial:.12}, valid until {until})", self.holder)
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member { name, role, .. } => write!(f, "the {role} certificate of {name}"),
            Self::Client(client) => write!(f, "the certificate of {}", client.name),
            Self::Other { common_name } if common_name.is_empty() => f.write_str("a certificate"),
            Self::Other { common_name } => write!(f, "a certificate for {common_name:?}"),
            Self::Lost => f.write_str("a member's certificate from the time of the backup"),
        }
    }
}

impl Observation {
    /// All copies as one, with what the hosts have that none lists yet, and less what has expired.
    pub fn ledger(&self, now: i64) -> Ledger {
        self.ledger_with(&self.controller.revoked, now)
    }

    /// The same without the revocations that only this machine knows, which take a consent.
    pub fn hosts_ledger(&self, now: i64) -> Ledger {
        self.ledger_with(&Ledger::default(), now)
    }

    fn ledger_with(&self, local: &Ledger, now: i64) -> Ledger {
        let mut ledger = Ledger::default();
        self.seen().for_each(|(_, host)| ledger.merge(&host.ledger));
        ledger.merge(local);
        for (_, host) in self.seen() {
            for (serial, found) in own_certificates(host) {
                let known = ledger.certificates.entry(serial).or_insert_with(|| found.clone());
                // A record that is rebuilt from nothing has new slots.
                if known.holder.slot() != found.holder.slot() {
                    known.holder = found.holder;
                }
            }
            // A damaged ledger must not take back what etcd's own list still says.
            for serial in host.revoked.iter().flatten() {
                let known = ledger.certificates.entry(serial.clone()).or_insert(Issued::revoked(0));
                known.standing = known.standing.max(Standing::Revoked);
            }
        }
        let now = self.seen().map(|(_, host)| host.clock).fold(now, i64::min);
        let newest: Vec<_> =
            ledger.clients().into_values().map(|(_, issued)| issued.clone()).collect();
        ledger.certificates.retain(|_, issued| {
            issued.not_after > now || issued.standing != Standing::Valid || newest.contains(issued)
        });
        ledger
    }

    /// The newest certificate from `certs issue` under each name, unless that is revoked.
    pub fn clients(&self, now: i64) -> BTreeMap<String, Client> {
        let mut clients = self.record().map(|record| record.clients.clone()).unwrap_or_default();
        for (name, (_, issued)) in self.ledger(now).clients() {
            clients.remove(name);
            if issued.standing == Standing::Valid && name != ADMIN {
                let (not_after, signer) = (issued.not_after, issued.signer.clone());
                clients.insert(
                    name.into(),
                    Client {
                        not_before: issued.not_before,
                        not_after,
                        signer: signer.unwrap_or_default(),
                    },
                );
            }
        }
        clients
    }
}

impl Holder {
    pub fn client(&self) -> Option<&ClientCertificate> {
        match self {
            Self::Client(client) => Some(client),
            Self::Member { .. } | Self::Other { .. } | Self::Lost => None,
        }
    }

    pub fn slot(&self) -> Option<&str> {
        match self {
            Self::Member { slot, .. } => Some(slot),
            Self::Client(_) | Self::Other { .. } | Self::Lost => None,
        }
    }
}

/// Copies of an old installation's are left out, as other hosts and clients may use the same.
fn own_certificates(host: &Host) -> impl Iterator<Item = (String, Issued)> {
    let listed = host.record.as_ref().and_then(|record| record.listed(&record.slot));
    let own = host.certificates.as_ref().filter(|all| !all.are_copies()).zip(listed);
    own.into_iter().flat_map(|(all, listed)| {
        let ours =
            all.usable().filter(|(role, leaf)| leaf.common_name.ends_with(&role.common_name("")));
        ours.map(|(role, leaf)| {
            let holder =
                Holder::Member { slot: listed.slot.clone(), name: listed.name.clone(), role };
            (leaf.serial.clone(), Issued::new(leaf, holder))
        })
    })
}
