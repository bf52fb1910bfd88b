//! References to secrets. An inventory says where a secret is and never holds one.

use std::collections::BTreeMap;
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
#[error("{secret} {cause}")]
pub struct SecretError {
    pub secret: SecretRef,
    /// As words that follow the secret's name: "is not set".
    pub cause: String,
}

impl SecretRef {
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::Env(_) => None,
            Self::File(path) => Some(path),
        }
    }

    /// The secret itself. A file's byte order mark and last line ending are not part of it.
    pub fn read(&self) -> Result<String, SecretError> {
        let text = self.read_whole()?;
        let line =
            text.strip_suffix("\r\n").or(text.strip_suffix('\n')).filter(|_| self.file().is_some());
        self.usable(line.unwrap_or(&text))
    }

    /// The same with a file's last line ending, for one that is copied to a host.
    pub fn read_whole(&self) -> Result<String, SecretError> {
        match self {
            Self::Env(name) => self.usable(&std::env::var(name).map_err(|error| match error {
                VarError::NotPresent => self.error("is not set"),
                VarError::NotUnicode(_) => self.error("is not UTF-8 text"),
            })?),
            Self::File(path) => {
                let text = provision_files::read_text(path)
                    .map_err(|error| self.error(&format!("cannot be read: {error}")))?;
                self.usable(text.strip_prefix('\u{feff}').unwrap_or(&text))
            }
        }
    }

    pub fn read_all(named: &BTreeMap<String, Self>) -> Result<Vec<(String, String)>, SecretError> {
        named.iter().map(|(name, secret)| Ok((name.clone(), secret.read()?))).collect()
    }

    fn usable(&self, secret: &str) -> Result<String, SecretError> {
        match secret {
            "" => Err(self.error("is empty")),
            _ if secret.contains('\0') => Err(self.error("is not text")),
            _ => Ok(secret.to_owned()),
        }
    }

    fn error(&self, cause: &str) -> SecretError {
        SecretError { secret: self.clone(), cause: cause.to_owned() }
    }
}

impl SecretError {
    pub fn hint(&self) -> String {
        match &self.secret {
            SecretRef::Env(name) => format!("export {name} with the secret as its value"),
            SecretRef::File(_) => "put the secret in that file, or correct its path".to_owned(),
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
