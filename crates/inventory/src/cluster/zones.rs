//! Where the members stand, and which of them should lead.

use std::collections::BTreeSet;

use crate::{Cluster, Member, Name};

impl Cluster {
    pub fn zones(&self) -> BTreeSet<&Name> {
        self.members.iter().flat_map(|member| &member.zone).collect()
    }

    /// The members that are sure to outlive `zone`. One without a zone may be in any.
    pub fn outside<'a>(&'a self, zone: &'a Name) -> impl Iterator<Item = &'a Member> {
        self.members
            .iter()
            .filter(move |member| member.zone.as_ref().is_some_and(|own| own != zone))
    }

    /// The place in `leader.prefer` of the first entry that names this member or its zone. Those
    /// that none names come last.
    pub fn preference(&self, member: &str) -> usize {
        let zone = self.member(member).and_then(|member| member.zone.as_ref());
        let names = |entry: &Name| entry.as_str() == member || Some(entry) == zone;
        self.preferred_leaders.iter().position(names).unwrap_or(usize::MAX)
    }

    pub(super) fn zone_advisories(&self) -> Vec<String> {
        let (all, zones) = (self.members.len(), self.zones());
        let unplaced = self.members.iter().filter(|member| member.zone.is_none());
        let unplaced = unplaced.filter(|_| !zones.is_empty()).map(|member| {
            format!("{} has no `zone`, so it is counted as lost with any of them", member.name)
        });
        let vital = zones.iter().filter_map(|zone| {
            let left = self.outside(zone).count();
            (2 * left <= all).then(|| {
                format!(
                    "losing the zone {zone} loses the quorum: {left} of {all} members would be \
                     left; it takes three zones, each with fewer than half of the members"
                )
            })
        });
        unplaced.chain(vital).collect()
    }
}
