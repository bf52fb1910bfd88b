//! From files to YAML values that remember their place. Inventories and playbooks share all of it.

mod document;
mod excerpt;
mod field;
mod files;
mod yaml;

pub(crate) use document::{Document, Span};
pub(crate) use excerpt::{has_url_credentials, holds_private_key};
pub(crate) use field::{Field, Optional, Pairs, Scalar, or_empty};
pub use files::Access;
pub(crate) use files::{Files, LocalPath};
pub(crate) use yaml::{INLINE_SECRET, span_of, suggest};
