//! Values of no fixed shape, as they were typed, with their place.

use std::rc::Rc;

use indexmap::IndexMap;
use provision_inventory::Error;

use crate::source::Place;

pub(crate) type Entries = IndexMap<String, Node>;

#[derive(Clone)]
pub(crate) struct Node {
    pub at: Place,
    pub shape: Shape,
}

#[derive(Clone)]
pub(crate) enum Shape {
    Null,
    Text(Rc<str>),
    /// What only the other tool can evaluate, such as `!vault` text.
    Opaque(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<Entries>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_blank(&self) -> bool {
        match &self.shape {
            Shape::Null => true,
            Shape::Text(text) | Shape::Opaque(text) => text.is_empty(),
            Shape::List(items) => items.is_empty(),
            Shape::Map(entries) => entries.is_empty(),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    /// `what` names this node in an error.
    pub fn entries(&self, what: &str) -> Result<Rc<Entries>, Error> {
        match &self.shape {
            Shape::Map(entries) => Ok(entries.clone()),
            _ if self.is_blank() => Ok(Rc::default()),
            _ => Err(self.at.error(
                format!("{what} must be a mapping of keys to values"),
                "write `key: value` lines, with a space after the colon, and check the indentation",
            )),
        }
    }

    pub fn items(&self, what: &str) -> Result<Rc<[Self]>, Error> {
        match &self.shape {
            Shape::List(items) => Ok(items.clone()),
            _ if self.is_blank() => Ok(Rc::default()),
            _ => Err(self.at.error(
                format!("{what} must be a list"),
                "write `[a, b]`, or one `- item` on each line",
            )),
        }
    }
}

/// Entries that are taken out as they are understood. What remains is what we did not carry over.
#[derive(Clone, Default)]
pub(crate) struct Fields {
    /// The way to these entries, for messages: empty, or ending in a dot.
    path: String,
    entries: Entries,
}

/// A value that is not blank, with the name that messages give it.
pub(crate) struct NamedNode {
    pub name: String,
    pub node: Node,
}

impl Fields {
    pub fn of(node: &Node, what: &str) -> Result<Self, Error> {
        Ok(Self { path: String::new(), entries: Rc::unwrap_or_clone(node.entries(what)?) })
    }

    pub fn take(&mut self, key: &str) -> Option<NamedNode> {
        let node = self.entries.shift_remove(key).filter(|node| !node.is_blank())?;
        Some(NamedNode { name: format!("{}{key}", self.path), node })
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// Takes all spellings of one key. The last of `keys` that is set counts.
    pub fn take_any(&mut self, keys: &[&str]) -> Option<NamedNode> {
        keys.iter().fold(None, |found, key| self.take(key).or(found))
    }

    pub fn section(&mut self, key: &str) -> Result<Self, Error> {
        let Some(NamedNode { name, node }) = self.take(key) else { return Ok(Self::default()) };
        Ok(Self { path: format!("{name}."), ..Self::of(&node, &format!("`{name}`"))? })
    }

    pub fn list(&mut self, key: &str) -> Result<Rc<[Node]>, Error> {
        self.take(key)
            .map_or(Ok(Rc::default()), |entry| entry.node.items(&format!("`{}`", entry.name)))
    }

    pub fn rest(self) -> impl Iterator<Item = NamedNode> {
        // Between braces, `user:ops` is a key without a value.
        let set = self
            .entries
            .into_iter()
            .filter(|(key, node)| !node.is_blank() || key.contains([':', '=']));
        set.map(move |(key, node)| NamedNode { name: format!("{}{key}", self.path), node })
    }

    /// Lays `over` on top. Its values replace ours whole.
    pub fn replace(&mut self, over: &Entries) {
        self.entries.extend(over.clone());
    }

    /// Lays `over` on top, merging mappings key by key.
    pub fn merge(&mut self, over: &Entries) {
        merge(&mut self.entries, over);
    }
}

fn merge(base: &mut Entries, over: &Entries) {
    for (key, node) in over {
        match (base.get_mut(key).map(|old| &mut old.shape), &node.shape) {
            (Some(Shape::Map(old)), Shape::Map(new)) => merge(Rc::make_mut(old), new),
            (Some(_), Shape::Null) => {}
            _ => drop(base.insert(key.clone(), node.clone())),
        }
    }
}
