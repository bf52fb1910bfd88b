//! How an inventory or playbook refers to a secret. No error here repeats what it found.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::yaml::NOT_A_REFERENCE;
use super::{Document, INLINE_SECRET, LocalPath, Scalar, Span, span_of};
use crate::SecretRef;
use crate::name::is_made_of;

/// `{env: NAME}` or `{file: PATH}`.
pub type SecretSyntax = Reference<false>;
/// The same, or a plain path.
pub type KeySyntax = Reference<true>;

#[derive(Default)]
pub enum Reference<const PLAIN_PATH: bool> {
    #[default]
    Absent,
    Env(String),
    File(LocalPath, Span),
}

/// One that does not know its place yet.
struct Unplaced<const PLAIN_PATH: bool>(Reference<PLAIN_PATH>);

impl<const PLAIN_PATH: bool> Reference<PLAIN_PATH> {
    pub fn resolve(&self, document: &Document) -> Option<SecretRef> {
        match self {
            Self::Absent => None,
            Self::Env(name) => Some(SecretRef::Env(name.clone())),
            Self::File(path, at) => Some(SecretRef::File(path.starting_at(document.folder(at)))),
        }
    }
}

impl<'de, const PLAIN_PATH: bool> Deserialize<'de> for Reference<PLAIN_PATH> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // The parser's own errors quote the value.
        let found = Spanned::deserialize(source).map_err(|_| de::Error::custom(INLINE_SECRET))?;
        Ok(match found.value {
            Unplaced(Self::File(path, _)) => Self::File(path, span_of(&found.referenced)),
            Unplaced(other) => other,
        })
    }
}

impl<'de, const PLAIN_PATH: bool> Deserialize<'de> for Unplaced<PLAIN_PATH> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Reference::Absent).map(Self)
    }
}

impl<'de, const PLAIN_PATH: bool> Visitor<'de> for Reference<PLAIN_PATH> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a reference to a secret")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let path = LocalPath::read(text).filter(|_| PLAIN_PATH);
        path.map(|path| Self::File(path, 0..0)).ok_or_else(|| E::custom(INLINE_SECRET))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let reference = match map.next_entry::<String, String>()? {
            Some((key, name)) if key == "env" && is_made_of(&name, "_") => Some(Self::Env(name)),
            Some((key, path)) if key == "file" => {
                LocalPath::read(&path).map(|path| Self::File(path, 0..0))
            }
            _ => None,
        };
        let is_alone = map.next_key::<String>()?.is_none();
        reference.filter(|_| is_alone).ok_or_else(|| de::Error::custom(INLINE_SECRET))
    }
}

impl<const PLAIN_PATH: bool> JsonSchema for Reference<PLAIN_PATH> {
    fn schema_name() -> Cow<'static, str> {
        if PLAIN_PATH { "key" } else { "secret" }.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let only = |key: &str| {
            json_schema!({
                "type": "object",
                "properties": {key: {"type": "string"}},
                "required": [key],
                "additionalProperties": false,
            })
        };
        let mut forms = vec![only("env"), only("file")];
        forms.extend(PLAIN_PATH.then(LocalPath::schema));
        json_schema!({"oneOf": forms})
    }
}

/// Text, or where to find a secret.
pub enum TextOrSecret {
    Text(String),
    /// A scalar that YAML takes for a number or the like. Its text is what stands in the file.
    AsTyped,
    Secret(SecretSyntax),
}

impl<'de> Deserialize<'de> for TextOrSecret {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self::AsTyped)
    }
}

impl<'de> Visitor<'de> for TextOrSecret {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, `{env: VARIABLE}` or `{file: PATH}`")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self::Text(text.to_owned()))
    }

    visit_as_typed!();

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        let secret = SecretSyntax::Absent.visit_map(map);
        secret.map(Self::Secret).map_err(|_| de::Error::custom(NOT_A_REFERENCE))
    }
}
