//! What can go wrong with a store.

use provision_inventory::SecretError;

use crate::Miss;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {store}: {cause}")]
    Unusable { verb: &'static str, store: String, cause: String },
    /// `fault` completes a sentence about the object.
    #[error("{object} {fault}")]
    Damaged { object: String, fault: String },
    #[error("{object} has format {found}, and this release reads formats up to {known}")]
    Newer { object: String, found: u32, known: u32 },
    #[error("the backup is encrypted, and the inventory has no `backup.identity`")]
    NoIdentity,
    #[error("{0} holds no age identity, and no SSH key without a passphrase")]
    BadIdentity(String),
    #[error("the key in `backup.identity` does not open {0}")]
    WrongIdentity(String),
    #[error(transparent)]
    Secret(#[from] SecretError),
    /// With what was found damaged on the way there.
    #[error("{miss}")]
    Missed { miss: Miss, damage: Vec<String> },
    #[error("cannot use a scratch file: {0}")]
    Scratch(#[from] std::io::Error),
}

impl Error {
    pub fn hint(&self) -> String {
        match self {
            Self::Unusable { store, .. } if store.starts_with('/') => {
                "check that folder, its permissions and its free space"
            }
            Self::Unusable { .. } => {
                "check `backup.store`, the network, and the provider's credentials and endpoint in \
                 the environment"
            }
            Self::Damaged { .. } => "`backup --list` shows what else can be restored",
            Self::Newer { .. } => "use the release that wrote it, or a later one",
            Self::NoIdentity | Self::BadIdentity(_) | Self::WrongIdentity(_) => {
                "set `backup.identity` to the private key of one of the recipients that it was \
                 written for"
            }
            Self::Secret(error) => return error.hint(),
            Self::Missed { miss, .. } => return miss.hint(),
            Self::Scratch(_) => "make room in this machine's cache folder, or set XDG_CACHE_HOME",
        }
        .into()
    }
}
