//! SHA-256 for binaries and snapshots. On a processor without instructions for it, aws-lc's is
//! about three times as fast as that of the sha2 crate.

use aws_lc_rs::digest::{Context, SHA256, digest};

#[derive(Clone)]
pub(crate) struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Of all bytes so far.
    pub fn hex(&self) -> String {
        hex::encode(self.0.clone().finish())
    }
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    let mut hasher = Hasher::default();
    hasher.update(bytes.as_ref());
    hasher.hex()
}

/// Stands for a key where millions have to be kept in memory. Two of a billion share one less
/// than once in a hundred billion times.
pub type Fingerprint = [u8; 12];

pub fn fingerprint(bytes: &[u8]) -> Fingerprint {
    digest(&SHA256, bytes).as_ref().first_chunk().copied().unwrap_or_default()
}
