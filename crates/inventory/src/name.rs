//! Names of clusters, members and services.

use std::fmt;
use std::str::FromStr;

use provision_spec::ParseError;

/// A word that needs no escaping in a file name, a unit name, a URL or `--initial-cluster`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

provision_spec::serde_as_string!(Name);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether `text` has only ASCII letters, digits and characters from `others`, and is not empty.
pub fn is_made_of(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

impl FromStr for Name {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && text.len() <= 63 && is_made_of(text, "._-") {
            return Ok(Self(text.to_owned()));
        }
        let expected = "a name: a letter or digit, then up to 62 letters, digits, '.', '_' or '-'";
        Err(ParseError::new(text, expected))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
