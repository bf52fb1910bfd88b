//! References to secrets. An inventory says where a secret is and never holds one.

use std::env::VarError;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretRef {
    Env(String),
    File(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the secret in {secret}: {cause}")]
pub struct SecretError {
    pub secret: SecretRef,
    pub cause: String,
}

impl SecretRef {
    /// The secret itself. A file's byte order mark and last line ending are not part of it.
    pub fn read(&self) -> Result<String, SecretError> {
        let fail = |cause: &str| SecretError { secret: self.clone(), cause: cause.to_owned() };
        let secret = match self {
            Self::Env(name) => std::env::var(name).map_err(|error| match error {
                VarError::NotPresent => fail("it is not set"),
                VarError::NotUnicode(_) => fail("it is not UTF-8 text"),
            })?,
            Self::File(path) => {
                let text =
                    provision_files::read_text(path).map_err(|error| fail(&error.to_string()))?;
                let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
                text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned()
            }
        };
        if secret.is_empty() { Err(fail("it is empty")) } else { Ok(secret) }
    }
}

impl SecretError {
    pub fn hint(&self) -> String {
        match &self.secret {
            SecretRef::Env(name) => format!("export {name} with the secret as its value"),
            SecretRef::File(_) => {
                "put the secret in that file, or correct the inventory".to_owned()
            }
        }
    }
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}
