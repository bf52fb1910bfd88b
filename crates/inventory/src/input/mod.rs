//! From files to YAML values that remember their place. Inventories and playbooks share all of it.

/// The methods of a visitor that is its own value, for scalars that YAML takes for numbers or the like.
macro_rules! visit_as_typed {
    () => {
        visit_as_typed!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_i128 i128, visit_u128 u128, visit_f64 f64);
    };
    ($($method:ident $type:ty),+) => {
        $(fn $method<E>(self, _: $type) -> Result<Self, E> {
            Ok(self)
        })+
    };
}

mod document;
mod excerpt;
mod field;
mod files;
mod secret;
mod tree;
mod yaml;

pub use document::{Document, Span};
pub use excerpt::{has_url_credentials, holds_private_key};
pub use field::{Field, Optional, Pairs, Scalar, or_empty};
pub use files::Access;
pub use files::{Files, LocalPath};
pub use secret::{KeySyntax, SecretSyntax, TextOrSecret};
pub use tree::{Shape, Tree};
pub use yaml::{INLINE_SECRET, span_of, suggest};
