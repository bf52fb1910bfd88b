//! What a member of 3.5 has stored and does not show, and what 3.6 would start from.
//!
//! 3.5 goes by the member list in its v2 store, and 3.6 by the one in its database. Releases up to
//! 3.5.19 left promotions out of the second. A later one rewrites the entry of a member whenever
//! that member starts, and drops the entries of removed members whenever it starts itself.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{EtcdMember, MemberId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store {
    pub members: StoredMembers,
    /// A file that holds keys of the v2 API.
    pub v2_keys: Option<String>,
}

/// The member list in a database, with whether each is a learner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct StoredMembers(pub BTreeMap<MemberId, bool>);

/// A wrong entry in a stored member list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StaleEntry {
    /// The member whose next start corrects it.
    pub cured_by: MemberId,
    /// What the database does, such as "lists etcd-2 as a learner".
    pub fault: String,
}

impl StoredMembers {
    /// Compares the list that `owner` has stored with the cluster's.
    pub fn stale_entries(&self, owner: MemberId, live: &[EtcdMember]) -> Vec<StaleEntry> {
        let voters = live.iter().filter(|member| !member.learner && member.started);
        let wrong = voters.filter_map(|voter| {
            let fault = match self.0.get(&voter.id) {
                Some(false) => return None,
                Some(true) => format!("lists {} as a learner", voter.label()),
                None => format!("lacks the member {}", voter.label()),
            };
            Some(StaleEntry { cured_by: voter.id, fault })
        });
        let removed = self.0.keys().filter(|id| live.iter().all(|member| member.id != **id));
        let removed = removed.map(|id| StaleEntry {
            cured_by: owner,
            fault: format!("lists the removed member {id}"),
        });
        wrong.chain(removed).collect()
    }
}
