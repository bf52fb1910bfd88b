//! Adds up what fills a database.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use provision_plan::state::key_text;
use serde::Serialize;

const REGISTRY: &[u8] = b"/registry/";
/// Beyond these, keys are added to one group for the rest.
const MOST_GROUPS: usize = 50_000;
const LARGEST_KEYS: usize = 10;
/// What etcd stores with each key: its revisions, its lease, and its place in a page.
const OVERHEAD: u64 = 60;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Usage {
    /// Only keys under it count, and they are grouped by the next part of their names.
    prefix: Vec<u8>,
    /// The keys and bytes of each.
    groups: BTreeMap<Option<Vec<u8>>, (u64, u64)>,
    largest: Vec<(Reverse<u64>, Vec<u8>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Group {
    /// `None` for what is left once there are too many groups.
    pub prefix: Option<String>,
    pub keys: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LargeKey {
    pub key: String,
    pub bytes: u64,
}

impl Usage {
    pub fn under(prefix: &[u8]) -> Self {
        Self { prefix: prefix.into(), ..Self::default() }
    }

    pub fn add(&mut self, key: &[u8], value_size: usize) {
        if !key.starts_with(&self.prefix) {
            return;
        }
        let (group, bytes) = (Some(self.group(key).to_vec()), (key.len() + value_size) as u64);
        let has_room = self.groups.len() < MOST_GROUPS || self.groups.contains_key(&group);
        let sums = self.groups.entry(group.filter(|_| has_room)).or_default();
        *sums = (sums.0 + 1, sums.1 + bytes);
        if self.largest.get(LARGEST_KEYS - 1).is_none_or(|(Reverse(least), _)| bytes > *least) {
            self.largest.push((Reverse(bytes), key.into()));
            self.largest.sort();
            self.largest.truncate(LARGEST_KEYS);
        }
    }

    fn group<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        let part_after = |start: usize| {
            let slash = key.iter().skip(start + 1).position(|byte| *byte == b'/');
            key.get(..slash.map_or(start, |slash| start + slash + 2)).unwrap_or(key)
        };
        if !key.starts_with(REGISTRY) || self.prefix.len() > REGISTRY.len() {
            return part_after(self.prefix.len());
        }
        // A resource that is not built into Kubernetes comes after its API group, and endpoints
        // are kept beside the services.
        let first = part_after(REGISTRY.len());
        if first.contains(&b'.') || first == b"/registry/services/" {
            part_after(first.len())
        } else {
            first
        }
    }

    /// The largest first.
    pub fn groups(&self) -> Vec<Group> {
        let all = self.groups.iter().map(|(prefix, &(keys, bytes))| Group {
            prefix: prefix.as_deref().map(key_text),
            keys,
            bytes,
        });
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|group| Reverse(group.bytes));
        all
    }

    pub fn largest(&self) -> Vec<LargeKey> {
        self.largest
            .iter()
            .map(|(Reverse(bytes), key)| LargeKey { key: key_text(key), bytes: *bytes })
            .collect()
    }

    pub fn keys(&self) -> u64 {
        self.groups.values().map(|(keys, _)| keys).sum()
    }

    /// What the keys would take in a database without history or free space.
    pub fn live_bytes(&self) -> u64 {
        self.groups.values().map(|(keys, bytes)| keys * OVERHEAD + bytes).sum()
    }
}

impl Group {
    pub fn label(&self) -> &str {
        match self.prefix.as_deref() {
            None => "(others)",
            Some("") => "(no prefix)",
            Some(prefix) => prefix,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_grouped_by_their_next_part_and_kubernetes_by_resource() {
        for (prefix, key, group) in [
            ("", "/service/pg/leader", "/service/"),
            ("", "app/a/b", "app/"),
            ("", "flat", ""),
            ("", "/registry/pods/default/web", "/registry/pods/"),
            ("", "/registry/services/specs/default/web", "/registry/services/specs/"),
            (
                "/registry",
                "/registry/cert-manager.io/orders/a/b",
                "/registry/cert-manager.io/orders/",
            ),
            ("/registry/pods/", "/registry/pods/default/web", "/registry/pods/default/"),
            ("/service", "/service/pg/leader", "/service/pg/"),
            ("/service/pg/", "/service/pg/leader", "/service/pg/"),
        ] {
            assert_eq!(
                Usage::under(prefix.as_bytes()).group(key.as_bytes()),
                group.as_bytes(),
                "{key}"
            );
        }
    }

    #[test]
    fn memory_is_bounded_and_the_sums_are_not() {
        let mut usage = Usage::default();
        (0..MOST_GROUPS + 9)
            .for_each(|number| usage.add(format!("{number:06}/k").as_bytes(), number));
        assert_eq!((usage.groups().len(), usage.keys()), (MOST_GROUPS + 1, MOST_GROUPS as u64 + 9));
        assert_eq!(usage.groups()[0].label(), "(others)");
        assert_eq!(usage.largest()[9], LargeKey { key: "049999/k".into(), bytes: 49_999 + 8 });
    }
}
