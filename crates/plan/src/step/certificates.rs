//! What the steps that deal in certificates are given.

use std::collections::BTreeSet;
use std::net::IpAddr;

use provision_inventory::{Address, HostPath, Name};

use crate::state::{CertRole, ClientCertificate, Holder, HostId, Leaf, Ledger, PairFiles, Subject};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberCertificates {
    pub path: HostPath,
    pub group: String,
    pub member: Name,
    pub slot: String,
    /// What the inventory asks for.
    pub names: BTreeSet<Address>,
    /// The address that the member is moving away from.
    pub leaving: Option<Address>,
    /// Addresses that its calls may come from, which peers look for in its certificate.
    pub sources: BTreeSet<Address>,
    /// What admits it to its peers.
    pub peer_name: String,
    pub server: ServerPair,
    /// The CA's answers wait on the host, and nothing has to be signed.
    pub answered: bool,
}

/// What becomes of the certificate that a member shows to clients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerPair {
    Renewed,
    /// It is from an older CA, and clients may know no other.
    Kept,
    /// The new one is of no use to such clients.
    MovesToNewCa,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExistingCertificates {
    pub wanted: MemberCertificates,
    pub server: PairFiles,
    /// It also stands in for the root pair.
    pub peer: PairFiles,
}

/// A host's copy of the ledger, to which the run adds what it has issued so far.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LedgerCopy {
    pub ledger: Ledger,
    /// The entries that this member has let in until now.
    pub revokes: Ledger,
}

/// A certificate from a CA that answers by ticket, checked against its request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub to: Recipient,
    pub leaf: Leaf,
    /// The leaf, then any intermediates.
    pub pem: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Recipient {
    Member(HostId, CertRole),
    Client(ClientCertificate),
}

impl MemberCertificates {
    /// The pairs that are new.
    pub fn roles(&self) -> impl Iterator<Item = CertRole> + use<> {
        let is_kept = self.server == ServerPair::Kept;
        CertRole::ALL.into_iter().filter(move |role| !(is_kept && *role == CertRole::Server))
    }

    pub fn subject(&self, role: CertRole) -> Subject {
        let mut sans = self.required_names(role);
        sans.extend(
            self.sources.iter().filter(|_| role == CertRole::Peer).map(ToString::to_string),
        );
        let common_name = role.common_name(self.member.as_str());
        Subject { common_name, sans, server: role != CertRole::Root }
    }

    pub fn holder(&self, role: CertRole) -> Holder {
        Holder::Member { slot: self.slot.clone(), name: self.member.clone(), role }
    }

    /// Whether an earlier request will do. A ticket takes days, in which a host's further addresses
    /// may come and go.
    pub fn is_met_by(&self, role: CertRole, asked: &Subject) -> bool {
        let required = self.required_names(role);
        let is_source = |name: &String| role == CertRole::Peer && name.parse::<IpAddr>().is_ok();
        asked.common_name == role.common_name(self.member.as_str())
            && required.is_subset(&asked.sans)
            && asked.sans.difference(&required).all(is_source)
    }

    fn required_names(&self, role: CertRole) -> BTreeSet<String> {
        let served = self.names.iter().chain(&self.leaving).map(ToString::to_string);
        match role {
            CertRole::Server => served.collect(),
            CertRole::Peer => served.chain([self.peer_name.clone()]).collect(),
            CertRole::Root => BTreeSet::new(),
        }
    }
}
