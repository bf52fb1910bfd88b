//! Hosts and groups, with Ansible's rules for their order and precedence.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use petgraph::algo::toposort;
use petgraph::graph::DiGraph;
use provision_inventory::Error;

use super::pattern;
use crate::node::{Entries, Node, Shape};
use crate::source::Place;

pub(super) const ALL: &str = "all";

/// How many hosts the lines of a file may name in all, once their ranges are expanded.
const MAX_MENTIONS: usize = 100_000;

#[derive(Clone, Default)]
pub(super) struct Inventory {
    groups: IndexMap<String, Group>,
    /// The variables from each place that names a host, in the file's order.
    hosts: HashMap<String, Vec<Rc<Entries>>>,
    mentions: usize,
}

#[derive(Clone, Default)]
pub(super) struct Group {
    pub hosts: IndexSet<String>,
    /// Each with the place that makes it a child.
    pub children: IndexMap<String, Place>,
    pub vars: Entries,
    /// The length of the longest way here from a group without parents.
    depth: usize,
}

impl Inventory {
    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.to_owned()).or_default()
    }

    pub fn has_group(&self, name: &str) -> bool {
        name == ALL || name == "ungrouped" || self.groups.contains_key(name)
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// With underscores, or with the hyphens that were usual before Ansible frowned on them.
    pub fn has_either_spelling(&self, group: &str) -> bool {
        self.has_group(group) || self.has_group(&group.replace('_', "-"))
    }

    pub fn has_host(&self, name: &str) -> bool {
        self.hosts.contains_key(name)
    }

    pub fn add_hosts(
        &mut self,
        group: &str,
        pattern: &str,
        vars: &Rc<Entries>,
        at: &Place,
    ) -> Result<(), Error> {
        let (names, port) = pattern::expand(pattern, MAX_MENTIONS - self.mentions, at)?;
        self.mentions += names.len();
        let port = port.map(|port| {
            let node = Node { at: at.clone(), shape: Shape::Text(port.into()) };
            Rc::new(Entries::from([("ansible_port".to_owned(), node)]))
        });
        for name in names {
            // A port counts only where the host is first named.
            let layers =
                self.hosts.entry(name.clone()).or_insert_with(|| Vec::from_iter(port.clone()));
            layers.push(vars.clone());
            self.group(group).hosts.insert(name);
        }
        Ok(())
    }

    /// Works out how deep each group lies, once all are known.
    pub fn finish(mut self) -> Result<Self, Error> {
        let mut graph = DiGraph::<(), (), usize>::default();
        let nodes: Vec<_> = self.groups.keys().map(|_| graph.add_node(())).collect();
        for (parent, group) in nodes.iter().zip(self.groups.values()) {
            for (child, at) in &group.children {
                if child == ALL {
                    return Err(at.error("`all` cannot be a child of a group", "remove it here"));
                }
                graph.extend_with_edges(
                    self.groups.get_index_of(child).map(|index| (parent.index(), index)),
                );
            }
        }
        let order = toposort(&graph, None).unwrap_or_else(|cycle| vec![cycle.node_id()]);
        for parent in &order {
            let Some((name, group)) = self.groups.get_index(parent.index()) else { continue };
            let is_cycle = order.len() < nodes.len() || group.children.contains_key(name);
            if let Some(at) = group.children.values().next().filter(|_| is_cycle) {
                let hint = "follow the children from here, and remove the one that leads back";
                return Err(at.error("a group is among its own descendants", hint));
            }
            // Every group is below `all`, whether or not the file says so.
            let depth = if name == ALL { 0 } else { group.depth + 1 };
            for child in graph.neighbors(*parent) {
                if let Some((_, child)) = self.groups.get_index_mut(child.index()) {
                    child.depth = child.depth.max(depth);
                }
            }
        }
        Ok(self)
    }

    /// A group's own hosts, then its children's, then its grandchildren's.
    pub fn hosts_of(&self, group: &str) -> Vec<String> {
        let groups = closure([group], |name| {
            self.groups
                .get(name)
                .into_iter()
                .flat_map(|group| group.children.keys().map(String::as_str))
        });
        let hosts = groups
            .into_iter()
            .filter_map(|name| self.groups.get(name))
            .flat_map(|group| &group.hosts);
        hosts.collect::<IndexSet<_>>().into_iter().cloned().collect()
    }

    /// The groups that a host is in, the one whose variables win coming last.
    pub fn groups_of(&self, host: &str) -> Vec<&str> {
        let mut parents = HashMap::<&str, Vec<&str>>::new();
        for (name, group) in &self.groups {
            group.children.keys().for_each(|child| parents.entry(child).or_default().push(name));
        }
        let direct = self.groups.iter().filter(|(_, group)| group.hosts.contains(host));
        let direct = direct.map(|(name, _)| name.as_str()).filter(|name| *name != "ungrouped");
        let above = |name| parents.get(name).into_iter().flatten().copied();
        let mut names = Vec::from_iter(closure(direct.chain([ALL]), above));
        names.sort_by_cached_key(|name| {
            let group = self.groups.get(*name);
            let priority = group
                .and_then(|group| group.vars.get("ansible_group_priority")?.text()?.parse().ok());
            (*name != ALL, group.map_or(0, |group| group.depth), priority.unwrap_or(1_i64), *name)
        });
        names
    }

    pub fn group_vars(&self, group: &str) -> Option<&Entries> {
        self.groups.get(group).map(|group| &group.vars)
    }

    pub fn host_vars(&self, host: &str) -> impl Iterator<Item = &Entries> {
        self.hosts.get(host).into_iter().flatten().map(Rc::as_ref)
    }
}

/// All that can be reached from `start`, nearest first.
fn closure<'a, I: Iterator<Item = &'a str>>(
    start: impl IntoIterator<Item = &'a str>,
    next: impl Fn(&'a str) -> I,
) -> IndexSet<&'a str> {
    let (mut reached, mut index) = (IndexSet::<&str>::from_iter(start), 0);
    while let Some(&name) = reached.get_index(index) {
        reached.extend(next(name));
        index += 1;
    }
    reached
}
