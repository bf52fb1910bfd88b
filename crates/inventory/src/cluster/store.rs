//! Where backups go that leave the hosts.

use std::fmt;
use std::path::PathBuf;

use crate::SecretRef;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store {
    pub location: Location,
    /// With none, nothing is encrypted.
    pub recipients: Vec<Recipient>,
    pub identity: Option<SecretRef>,
    pub retain: Retention,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    Bucket { provider: Provider, name: String, prefix: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    S3,
    Google,
    Azure,
}

/// A public key that has been found to be one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recipient(pub(crate) String);

/// How many hours, days and weeks keep a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    pub hourly: u32,
    pub daily: u32,
    pub weekly: u32,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::S3, Self::Google, Self::Azure];

    pub fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Google => "gs",
            Self::Azure => "az",
        }
    }
}

impl Recipient {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[expect(deprecated, reason = "these are the kinds of key that most people have")]
    pub fn key(&self) -> Option<Box<dyn age::Recipient>> {
        self.read::<age::x25519::Recipient>().or_else(|| self.read::<age::ssh::Recipient>())
    }

    fn read<K: age::Recipient + std::str::FromStr + 'static>(
        &self,
    ) -> Option<Box<dyn age::Recipient>> {
        Some(Box::new(self.0.parse::<K>().ok()?))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Bucket { provider, name, prefix } => {
                let slash = if prefix.is_empty() { "" } else { "/" };
                write!(f, "{}://{name}{slash}{prefix}", provider.scheme())
            }
        }
    }
}
