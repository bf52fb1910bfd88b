//! Values as they were typed, with their place.
//!
//! Every scalar is read as text and given its type afterwards. So YAML never turns `3.10` into
//! 3.1 or `0644` into 644, and a value that does not fit gets an explanation in our own words.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_saphyr::Spanned;

use super::yaml::span_of;
use super::{Document, Span, has_url_credentials, holds_private_key};
use crate::{Error, Name};

/// A type that is written as one YAML scalar.
pub trait Scalar: Sized {
    /// Completes the sentence "x is not …".
    const WHAT: &str;
    const HINT: &str;

    fn read(text: &str) -> Option<Self>;

    fn schema() -> Schema {
        json_schema!({"type": "string"})
    }
}

/// Text that is meant to be a `T`.
pub struct Field<T> {
    pub text: String,
    pub at: Span,
    meant: PhantomData<T>,
}

/// A field that may be left out. Unlike with `Option`, a key without a value is an error, for that
/// is what an unset variable leaves in a generated file.
pub struct Optional<T>(pub Option<Field<T>>);

/// A mapping whose keys are data.
pub struct Pairs<K, V>(pub Vec<(Field<K>, Field<V>)>);

impl Document {
    pub fn get<T: Scalar>(&self, field: &Field<T>) -> Result<T, Error> {
        self.convert(&field.text, &field.at)
    }

    pub fn optional<T: Scalar>(&self, field: &Optional<T>) -> Result<Option<T>, Error> {
        field.0.as_ref().map(|field| self.get(field)).transpose()
    }

    pub fn convert<T: Scalar>(&self, text: &str, at: &Span) -> Result<T, Error> {
        T::read(text).ok_or_else(|| {
            let is_secret = holds_private_key(text) || has_url_credentials(text);
            let value =
                if is_secret || text.len() > 80 { "this".to_owned() } else { format!("{text:?}") };
            self.error(at, format!("{value} is not {}", T::WHAT), T::HINT)
        })
    }
}

impl Scalar for String {
    const WHAT: &str = "text";
    const HINT: &str = "remove the NUL character";

    fn read(text: &str) -> Option<Self> {
        (!text.contains('\0')).then(|| text.to_owned())
    }
}

impl Scalar for bool {
    const WHAT: &str = "true or false";
    const HINT: &str = "write `true` or `false`";

    fn read(text: &str) -> Option<Self> {
        text.to_ascii_lowercase().parse().ok()
    }

    fn schema() -> Schema {
        json_schema!({"type": "boolean"})
    }
}

impl Scalar for Name {
    const WHAT: &str = "a valid name";
    const HINT: &str = "use a letter or digit, then up to 62 letters, digits, `.`, `_` or `-`";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"})
    }
}

impl<'de, T> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let found = Spanned::<String>::deserialize(source)?;
        Ok(Self::new(found.value, span_of(&found.referenced)))
    }
}

impl<T> Field<T> {
    pub fn new(text: String, at: Span) -> Self {
        Self { text, at, meant: PhantomData }
    }
}

impl<T> Default for Optional<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T> Deserialize<'de> for Optional<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Field::deserialize(source).map(|field| Self(Some(field)))
    }
}

impl<K, V> Default for Pairs<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, K, V> Deserialize<'de> for Pairs<K, V> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Self::default())
    }
}

impl<'de, K, V> Visitor<'de> for Pairs<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}

/// Reads a section whose every line is commented out as an empty one.
pub fn or_empty<'de, D, T>(source: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(source).map(Option::unwrap_or_default)
}

impl<T: Scalar> JsonSchema for Field<T> {
    fn schema_name() -> Cow<'static, str> {
        T::WHAT.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

impl<T: Scalar> JsonSchema for Optional<T> {
    fn schema_name() -> Cow<'static, str> {
        T::WHAT.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

impl<K: Scalar, V: Scalar> JsonSchema for Pairs<K, V> {
    fn schema_name() -> Cow<'static, str> {
        format!("{} to {}", K::WHAT, V::WHAT).into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "propertyNames": K::schema(),
            "additionalProperties": V::schema(),
        })
    }
}
