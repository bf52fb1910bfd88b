//! What a backup keeps of the ledger, for a restore onto hosts that have lost theirs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Holder, Issued, Ledger, Observation, Standing};

/// By serial number, when each certificate ends.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serials {
    revoked: BTreeMap<String, i64>,
    /// Those of members, whose keys lie on their hosts' disks.
    members: BTreeMap<String, i64>,
}

impl Serials {
    pub fn of(ledger: &Ledger) -> Self {
        let mut serials = Self::default();
        for (serial, issued) in &ledger.certificates {
            let list = match (issued.standing, &issued.holder) {
                (Standing::Valid, Holder::Member { .. }) | (_, Holder::Lost) => {
                    &mut serials.members
                }
                (Standing::Valid, _) => continue,
                (Standing::Revoked | Standing::Disconnected, _) => &mut serials.revoked,
            };
            list.insert(serial.clone(), issued.not_after);
        }
        serials
    }

    pub fn merge(&mut self, other: Self) {
        self.revoked.extend(other.revoked);
        self.members.extend(other.members);
    }

    /// What was revoked, and what members had of whom no host knows any more.
    pub fn to_revoke(&self, seen: &Observation, now: i64) -> Ledger {
        let known = seen.ledger(now);
        let installed = seen.seen().flat_map(|(_, host)| &host.certificates);
        let installed = Vec::from_iter(installed.flat_map(|all| all.usable()));
        let lost = self.members.iter().filter(|(serial, not_after)| {
            **not_after > now
                && !known.certificates.contains_key(*serial)
                && installed.iter().all(|(_, leaf)| leaf.serial != **serial)
        });
        let lost = lost.map(|(serial, end)| {
            (serial, Issued { holder: Holder::Lost, ..Issued::revoked(*end) })
        });
        let revoked = self.revoked.iter().map(|(serial, end)| (serial, Issued::revoked(*end)));
        let all = lost.chain(revoked).filter(|(serial, _)| is_a_serial(serial));
        all.map(|(serial, issued)| (serial.clone(), issued)).collect()
    }
}

/// In the one form that reads back the same from etcd's list.
pub fn is_a_serial(text: &str) -> bool {
    hex::decode(text)
        .is_ok_and(|bytes| !matches!(bytes[..], [] | [0, _, ..]) && hex::encode(bytes) == text)
}
