//! The order of joins and removals. A cluster outlives any zone while none has half of its voters,
//! so each newcomer is from the smallest zone, and each leaver from the largest.

use std::collections::BTreeMap;

use provision_inventory::Name;

use super::Planner;
use super::membership::{Eviction, RemovalOrder, Role};
use crate::state::HostId;

impl Planner<'_> {
    pub(super) fn order_joiners(&self) -> Vec<HostId> {
        let stays = self.membership.roles.iter().filter(|(_, role)| role.votes());
        let stays = stays.map(|(host, _)| &host.id).chain(&self.membership.away);
        let mut voters = self.by_zone(stays.chain(self.leavers()));
        let mut waiting = Vec::from_iter(self.rollouts.iter().filter(|next| !next.role.votes()));
        let mut order = Vec::new();
        // etcd takes one learner at a time, so one that it has comes first.
        while let Some((index, _)) = waiting.iter().enumerate().min_by_key(|(_, next)| {
            let fellows = self.zone(&next.host.id).and_then(|zone| voters.get(zone));
            (matches!(next.role, Role::Outsider { .. }), fellows)
        }) {
            let id = &waiting.remove(index).host.id;
            self.zone(id).into_iter().for_each(|zone| *voters.entry(zone).or_default() += 1);
            order.push(id.clone());
        }
        order
    }

    pub(super) fn order_leavers<'e>(
        &self,
        all: &'e [Eviction],
        turn: RemovalOrder,
    ) -> Vec<&'e Eviction> {
        let mut waiting = Vec::from_iter(all.iter().filter(|eviction| eviction.turn == turn));
        let mut voters = self.by_zone(self.context.seen.hosts.keys().chain(self.leavers()));
        let zone = |eviction: &Eviction| self.zone(eviction.host.as_ref()?);
        let mut order = Vec::new();
        while let Some((index, _)) = waiting
            .iter()
            .enumerate()
            .min_by_key(|(_, next)| std::cmp::Reverse(zone(next).and_then(|zone| voters.get(zone))))
        {
            let next = waiting.remove(index);
            if let Some(count) = zone(next).and_then(|zone| voters.get_mut(zone)) {
                *count = count.saturating_sub(1);
            }
            order.push(next);
        }
        order
    }

    /// The hosts whose members vote until the newcomers are in.
    fn leavers(&self) -> impl Iterator<Item = &HostId> {
        let evictions = self.membership.evictions.iter();
        evictions.filter(|eviction| eviction.turn == RemovalOrder::Last).flat_map(|last| &last.host)
    }

    /// The record knows that of a member which the inventory has dropped.
    fn zone(&self, id: &HostId) -> Option<&Name> {
        match self.context.seen.former.get(id) {
            Some(former) => former.listed.zone.as_ref(),
            None => self.context.cluster.member(&id.0)?.zone.as_ref(),
        }
    }

    fn by_zone<'s>(&'s self, hosts: impl Iterator<Item = &'s HostId>) -> BTreeMap<&'s Name, usize> {
        let mut counts = BTreeMap::new();
        hosts.filter_map(|id| self.zone(id)).for_each(|zone| *counts.entry(zone).or_default() += 1);
        counts
    }
}
