//! Reads the JSON documents that outlive a release.

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoredError {
    /// `what` is the format, or the edition.
    #[error("has {what} {found}, and this release reads {what}s up to {known}")]
    Newer { what: &'static str, found: u32, known: u32 },
    #[error("is damaged: {0}")]
    Damaged(String),
}

/// Reads the format first, so that a newer document is refused as newer and not as damaged.
pub fn parse<T: DeserializeOwned>(text: &str, known: u32) -> Result<T, StoredError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error: serde_json::Error| StoredError::Damaged(error.to_string());
    match serde_json::from_str::<Header>(text).map_err(damaged)?.format {
        found if found > known => Err(StoredError::Newer { what: "format", found, known }),
        _ => serde_json::from_str(text).map_err(damaged),
    }
}
