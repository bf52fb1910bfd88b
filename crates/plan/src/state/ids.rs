//! The names by which hosts, members and contents are told apart.

use std::fmt;

use provision_inventory::{Name, Url};
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

/// A host within one run: its member's name, or `name@address` for a former host whose name has
/// passed to another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HostId(pub String);

impl From<&Name> for HostId {
    fn from(name: &Name) -> Self {
        Self(name.to_string())
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

macro_rules! etcd_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:x}", self.0)
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = std::num::ParseIntError;

            fn try_from(hex: String) -> Result<Self, Self::Error> {
                u64::from_str_radix(&hex, 16).map(Self)
            }
        }
    };
}

etcd_id!(
    /// etcd's ID of a member, written in hexadecimal as etcd does.
    MemberId
);
etcd_id!(
    /// etcd's ID of a cluster.
    ClusterId
);

impl MemberId {
    /// The ID that etcd gives a founder.
    pub fn of_founder(peer_url: &Url, token: &str) -> Self {
        Self(leading_word(format!("{peer_url}{token}").as_bytes()))
    }
}

impl ClusterId {
    /// The ID that etcd gives a cluster with these founders.
    pub fn of_founders<'a>(peer_urls: impl IntoIterator<Item = &'a Url>, token: &str) -> Self {
        let mut ids: Vec<_> =
            peer_urls.into_iter().map(|url| MemberId::of_founder(url, token).0).collect();
        ids.sort_unstable();
        Self(leading_word(&ids.iter().flat_map(|id| id.to_be_bytes()).collect::<Vec<_>>()))
    }
}

fn leading_word(bytes: &[u8]) -> u64 {
    Sha1::digest(bytes).iter().take(8).fold(0, |word, byte| word << 8 | u64::from(*byte))
}

/// The SHA-256 of some content, as `sha256sum` prints it.
pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_the_ones_that_etcd_derives() {
        let urls: Vec<Url> =
            ["http://127.0.0.11:42103", "http://127.0.0.12:42105", "http://127.0.0.13:42107"]
                .map(|url| url.parse().unwrap())
                .into();
        assert_eq!(MemberId::of_founder(&urls[0], "t").to_string(), "68720ea39a80e655");
        assert_eq!(ClusterId::of_founders(&urls, "t").to_string(), "c71cf915f194ed37");
    }
}
