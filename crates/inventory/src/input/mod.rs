//! From files to YAML values that remember their place. Inventories and playbooks share all of it.

mod document;
mod excerpt;
mod field;
mod files;
mod secret;
mod yaml;

pub use document::{Document, Span};
pub use excerpt::{has_url_credentials, holds_private_key};
pub use field::{Field, Optional, Pairs, Scalar, or_empty};
pub use files::Access;
pub use files::{Files, LocalPath};
pub use secret::{KeySyntax, SecretSyntax, TextOrSecret};
pub use yaml::{INLINE_SECRET, span_of, suggest};
