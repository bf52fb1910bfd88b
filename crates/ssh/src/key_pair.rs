//! A throw-away key, with which one host calls another.

use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;

/// Both halves as OpenSSH reads them. It holds a secret, and so has no `Debug`.
pub struct KeyPair {
    pub private: String,
    pub public: String,
}

impl KeyPair {
    /// `seed` has to be random.
    pub fn from_seed(seed: &[u8; 32]) -> Option<Self> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(seed));
        let private = key.to_openssh(LineEnding::LF).ok()?.to_string();
        Some(Self { private, public: key.public_key().to_openssh().ok()? })
    }
}
