//! YAML as other tools read it: any shape, several documents, tags, and repeated keys.

use std::collections::HashMap;
use std::rc::Rc;

use provision_inventory::Error;
use provision_inventory::input::Document;
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use crate::node::{Entries, Node, Shape};
use crate::notes::{Notes, is_key_like};
use crate::source::Place;

/// Both count what aliases expand to, so that nothing that walks a tree needs a limit of its own.
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 200_000;

/// The documents of a file, without the empty ones.
pub(crate) fn load(document: &Rc<Document>, notes: &mut Notes) -> Result<Vec<Node>, Error> {
    let mut loader = Loader {
        document,
        notes,
        events: Parser::new_from_str(&document.text),
        anchors: HashMap::new(),
        nodes: 0,
    };
    let mut trees = Vec::new();
    while let Some(tree) = loader.node(0)? {
        trees.extend(Some(tree).filter(|tree| !tree.is_blank()));
    }
    Ok(trees)
}

pub(crate) fn only(trees: &[Node]) -> Result<Option<&Node>, Error> {
    match trees {
        [_, second, ..] => Err(second.at.error(
            "a second YAML document starts here, and Ansible reads only files with one",
            "remove the `---` above it",
        )),
        _ => Ok(trees.first()),
    }
}

struct Loader<'a> {
    document: &'a Rc<Document>,
    notes: &'a mut Notes,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    nodes: usize,
}

impl Loader<'_> {
    /// The next node, or `None` at the end of the list, mapping or file that holds it.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Error> {
        while let Some(next) = self.events.next() {
            let (event, span) = next.map_err(|error| {
                let mut at = self.place(error.marker());
                // A special space hides the colon before it, and the parser stumbles a line later.
                let above = self.document.text.get(..at.offset).unwrap_or_default();
                let near = above.rmatch_indices('\n').nth(1).map_or(0, |(start, _)| start);
                at.offset =
                    above.rfind(":\u{a0}").filter(|offset| *offset >= near).unwrap_or(at.offset);
                at.error(
                    format!("invalid YAML: {}", without_quotations(&error.info())),
                    "check the indentation (spaces, not tabs), brackets and quotes up to here",
                )
            })?;
            let (at, anchor) = (self.place(&span.start), event.anchor_id());
            let is_tagged = event.tag().is_some_and(|tag| tag.is_custom());
            self.count(&at, depth)?;
            let shape = match event {
                Event::Scalar { value, .. } if is_tagged => Shape::Opaque(value.into()),
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }
                    if matches!(&*value, "" | "~" | "null" | "Null" | "NULL") =>
                {
                    Shape::Null
                }
                Event::Scalar { value, .. } => Shape::Text(value.into()),
                Event::SequenceStart { .. } => {
                    let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                    Shape::List(items.collect::<Result<_, _>>()?)
                }
                Event::MappingStart { .. } => self.mapping(depth + 1)?,
                Event::Alias { anchor_id, .. } => {
                    let node = self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                        at.error("this alias is inside its own anchor", "write the value out")
                    })?;
                    self.count_all(&node, &at, depth)?;
                    return Ok(Some(node));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            };
            let node = Node { at, shape };
            self.anchors.extend(anchor.map(|id| (id, node.clone())));
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn mapping(&mut self, depth: usize) -> Result<Shape, Error> {
        let (mut own, mut merged) = (Entries::new(), Entries::new());
        let mut has_odd_key = false;
        while let Some(key) = self.node(depth)? {
            let Some(mut value) = self.node(depth)? else { break };
            // People look for the line of the key, where a block starts on the next.
            value.at = key.at.clone();
            match (key.text(), &value.shape) {
                (None, _) => has_odd_key = true,
                (Some("<<"), shape) => {
                    let sources = match shape {
                        Shape::List(sources) => sources,
                        _ => std::slice::from_ref(&value),
                    };
                    for source in sources {
                        for (name, node) in source.entries("what `<<` merges")?.iter() {
                            merged.entry(name.clone()).or_insert_with(|| node.clone());
                        }
                    }
                }
                (Some(name), _) => {
                    let old = own.insert(name.to_owned(), value);
                    if let Some(old) = old.filter(|old| !old.is_blank()) {
                        let name = if is_key_like(name) { name } else { "this key" };
                        self.notes.left_out(format!(
                            "{}: `{name}` is given again further down, and the last counts",
                            old.at
                        ));
                    }
                }
            }
        }
        merged.extend(own);
        // `{{ name }}` without quotes is a mapping whose key is a mapping.
        Ok(if has_odd_key { Shape::Opaque("{{".into()) } else { Shape::Map(merged.into()) })
    }

    fn count(&mut self, at: &Place, depth: usize) -> Result<(), Error> {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            let cause = match depth > MAX_DEPTH {
                true => "the YAML is nested too deeply",
                false => "the YAML expands to too many values",
            };
            return Err(at.error(cause, "write it with fewer levels and aliases"));
        }
        Ok(())
    }

    fn count_all(&mut self, node: &Node, at: &Place, depth: usize) -> Result<(), Error> {
        self.count(at, depth)?;
        let count = |child| self.count_all(child, at, depth + 1);
        match &node.shape {
            Shape::List(items) => items.iter().try_for_each(count),
            Shape::Map(entries) => entries.values().try_for_each(count),
            _ => Ok(()),
        }
    }

    fn place(&self, marker: &Marker) -> Place {
        let text = &self.document.text;
        let by_index = || text.char_indices().nth(marker.index()).map_or(text.len(), |(at, _)| at);
        Place {
            document: self.document.clone(),
            offset: marker.byte_offset().unwrap_or_else(by_index),
        }
    }
}

/// The parser names a character that it did not expect, which may be the first of a password.
fn without_quotations(complaint: &str) -> &str {
    complaint.split(": `").next().unwrap_or(complaint)
}
