//! YAML of any shape, as far as it takes to lay one file over another.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::document::Origin;
use super::{Document, Span, span_of};
use crate::Error;

/// A value, and where it was written.
#[derive(Clone)]
pub struct Tree {
    pub(super) origin: Origin,
    pub shape: Shape,
}

#[derive(Clone)]
pub enum Shape {
    Null(Null),
    Scalar(String),
    List(Vec<Tree>),
    Mapping(Vec<Entry>),
}

#[derive(Clone, Copy)]
pub enum Null {
    /// Nothing follows the key.
    Blank,
    Typed,
    /// It is typed, and takes away what a base has set.
    Withdrawal,
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    origin: Origin,
    pub value: Tree,
}

enum Parsed {
    Null,
    Text(String),
    /// A scalar that YAML takes for a number or the like.
    AsTyped,
    List(Vec<Spanned<Parsed>>),
    Mapping(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl Tree {
    pub fn of(document: &Arc<Document>) -> Result<Self, Error> {
        Ok(Self::new(document, document.read(Value::default)?))
    }

    fn new(document: &Arc<Document>, parsed: Spanned<Parsed>) -> Self {
        let origin = |at: Span| Origin { document: document.clone(), at };
        let typed = document.text.get(span_of(&parsed.defined)).unwrap_or_default();
        let shape = match parsed.value {
            Parsed::Null if typed == "~" || typed.eq_ignore_ascii_case("null") => {
                Shape::Null(Null::Typed)
            }
            Parsed::Null => Shape::Null(Null::Blank),
            Parsed::Text(text) => Shape::Scalar(text),
            Parsed::AsTyped => Shape::Scalar(typed.into()),
            Parsed::List(items) => {
                Shape::List(items.into_iter().map(|item| Self::new(document, item)).collect())
            }
            Parsed::Mapping(pairs) => {
                Shape::Mapping(Vec::from_iter(pairs.into_iter().map(|(key, value)| Entry {
                    origin: origin(span_of(&key.referenced)),
                    key: key.value,
                    value: Self::new(document, value),
                })))
            }
        };
        Self { origin: origin(span_of(&parsed.referenced)), shape }
    }

    /// The file as the user would write it, and the line.
    pub fn place(&self) -> (&str, usize) {
        let Origin { document, at } = &self.origin;
        (&document.name, document.line_of(at))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().map(|entry| entry.key.as_str())
    }

    fn entries(&self) -> &[Entry] {
        if let Shape::Mapping(entries) = &self.shape { entries } else { &[] }
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<Self> {
        let Shape::Mapping(entries) = &mut self.shape else { return None };
        entries.extract_if(.., |entry| entry.key == key).next().map(|entry| entry.value)
    }

    pub(crate) fn error(&self, cause: &str, hint: &str) -> Error {
        self.origin.document.error(&self.origin.at, cause, hint)
    }

    pub(crate) fn at(&self) -> Span {
        self.origin.at.clone()
    }

    /// It says where a secret is, and so is one value.
    fn is_reference(&self) -> bool {
        matches!(self.entries(), [Entry { key, value: Self { shape: Shape::Scalar(_), .. }, .. }]
            if key == "env" || key == "file")
    }

    pub(crate) fn over(self, base: Self) -> Self {
        let is_reference = self.is_reference();
        match (self.shape, base.shape) {
            (Shape::Mapping(own), Shape::Mapping(mut merged)) if !is_reference => {
                for mut entry in own {
                    let Some(index) = merged.iter().position(|old| old.key == entry.key) else {
                        merged.push(entry);
                        continue;
                    };
                    let old = merged.remove(index);
                    entry.value = entry.value.over(old.value);
                    merged.insert(index, entry);
                }
                Self { shape: Shape::Mapping(merged), ..self }
            }
            // Commenting out every line of a section takes back only what those lines said.
            (Shape::Null(Null::Blank), shape @ (Shape::Mapping(_) | Shape::List(_))) => {
                Self { shape, ..base }
            }
            (Shape::Null(Null::Blank), shape @ Shape::Null(_)) => Self { shape, ..self },
            (Shape::Null(Null::Typed), _) => Self { shape: Shape::Null(Null::Withdrawal), ..self },
            (shape, _) => Self { shape, ..self },
        }
    }

    /// A `null` that takes nothing away stays, so that a misspelt key is found out.
    pub(crate) fn drop_withdrawn(&mut self) {
        if let Shape::Mapping(entries) = &mut self.shape {
            entries.retain(|entry| !matches!(entry.value.shape, Shape::Null(Null::Withdrawal)));
            entries.iter_mut().for_each(|entry| entry.value.drop_withdrawn());
        }
    }

    /// One document, whose errors point into the files that its values came from.
    pub(crate) fn to_document(&self) -> Document {
        let mut document = Document::empty(&self.origin.document.name);
        self.write(&mut document);
        document
    }

    fn write(&self, out: &mut Document) {
        let quoted = |text: &str| {
            let escape = |c: char| match c {
                ' '..='~' if c != '"' && c != '\\' => c.to_string(),
                _ => format!("\\U{:08x}", u32::from(c)),
            };
            format!("\"{}\"", text.chars().map(escape).collect::<String>())
        };
        match &self.shape {
            Shape::Null(_) => out.append("null", &self.origin),
            Shape::Scalar(text) => out.append(&quoted(text), &self.origin),
            Shape::List(items) => {
                out.append("[", &self.origin);
                for item in items {
                    item.write(out);
                    out.text.push(',');
                }
                out.append("]", &self.origin);
            }
            Shape::Mapping(entries) => {
                out.append("{", &self.origin);
                for Entry { key, origin, value } in entries {
                    out.append(&format!("{}: ", quoted(key)), origin);
                    value.write(out);
                    out.text.push(',');
                }
                out.append("}", &self.origin);
            }
        }
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self::AsTyped)
    }
}

impl<'de> Visitor<'de> for Parsed {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    visit_as_typed!();

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Self::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Self, A::Error> {
        let pairs = std::iter::from_fn(|| pairs.next_entry().transpose());
        pairs.collect::<Result<_, _>>().map(Self::Mapping)
    }
}
