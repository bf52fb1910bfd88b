//! How an inventory refers to a secret. No error here repeats what it found.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::SecretRef;
use crate::input::{INLINE_SECRET, LocalPath, Scalar};
use crate::name::is_made_of;

/// `{env: NAME}` or `{file: PATH}`.
pub(super) type SecretSyntax = Reference<false>;
/// The same, or a plain path.
pub(super) type KeySyntax = Reference<true>;

#[derive(Default)]
pub(super) enum Reference<const PLAIN_PATH: bool> {
    #[default]
    Absent,
    Env(String),
    File(LocalPath),
}

impl<const PLAIN_PATH: bool> Reference<PLAIN_PATH> {
    pub fn resolve(&self, folder: &Path) -> Option<SecretRef> {
        match self {
            Self::Absent => None,
            Self::Env(name) => Some(SecretRef::Env(name.clone())),
            Self::File(path) => Some(SecretRef::File(path.starting_at(folder))),
        }
    }
}

impl<'de, const PLAIN_PATH: bool> Deserialize<'de> for Reference<PLAIN_PATH> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // The parser's own errors quote the value.
        source.deserialize_any(Self::Absent).map_err(|_| de::Error::custom(INLINE_SECRET))
    }
}

impl<'de, const PLAIN_PATH: bool> Visitor<'de> for Reference<PLAIN_PATH> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a reference to a secret")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let path = LocalPath::read(text).filter(|_| PLAIN_PATH);
        path.map(Self::File).ok_or_else(|| E::custom(INLINE_SECRET))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let reference = match map.next_entry::<String, String>()? {
            Some((key, name)) if key == "env" && is_made_of(&name, "_") => Some(Self::Env(name)),
            Some((key, path)) if key == "file" => LocalPath::read(&path).map(Self::File),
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
