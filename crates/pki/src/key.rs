use std::fmt;

use rcgen::KeyPair;

use crate::certificate::Cert;
use crate::{Error, Result, armor};

/// A private key in PEM form, kept out of `Debug` output.
#[derive(Clone)]
pub struct KeyPem(String);

impl KeyPem {
    pub fn new(pem: impl Into<String>) -> Self {
        Self(pem.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for KeyPem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyPem(<redacted>)")
    }
}

/// Whether the key belongs to the first certificate. Text that cannot be read matches nothing.
pub fn key_matches(cert_pem: &str, key_pem: &str) -> bool {
    let (Ok(certs), Ok((key, _))) = (Cert::read_all(cert_pem), read(key_pem)) else {
        return false;
    };
    certs.first().is_some_and(|cert| cert.belongs_to(&key))
}

/// Picks the one key out of the text, where `openssl ecparam` also leaves an EC PARAMETERS block.
pub(crate) fn read(pem: &str) -> Result<(KeyPair, KeyPem)> {
    let mut keys = armor::blocks(pem)?.into_iter().filter(|b| b.label.ends_with("PRIVATE KEY"));
    let block = keys.next().ok_or(Error::NoKey)?;
    if keys.next().is_some() {
        return Err(Error::SeveralKeys);
    }
    if block.encrypted || block.label == "ENCRYPTED PRIVATE KEY" {
        return Err(Error::EncryptedKey);
    }
    let key = KeyPair::try_from(block.der.as_slice()).map_err(|_| Error::UnsupportedKey)?;
    Ok((key, KeyPem(armor::encode(block.label, &block.der))))
}
