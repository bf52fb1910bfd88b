//! zstd inside age, as the stock tools read them.

use std::io::{self, BufReader, Read, Write};

use age::{DecryptError, Decryptor, Encryptor, Identity, IdentityFile, ssh};
use provision_inventory::{Recipient, SecretRef};

use crate::Error;

/// Higher levels gain little on a database, and take several times as long.
const LEVEL: i32 = 1;

pub(crate) type Identities = Vec<Box<dyn Identity + Send + Sync>>;

pub(crate) fn seal(plain: impl Read, out: impl Write, recipients: &[Recipient]) -> io::Result<()> {
    if recipients.is_empty() {
        return compress(plain, out).map(drop);
    }
    let keys = Vec::from_iter(recipients.iter().filter_map(Recipient::key));
    let encryptor =
        Encryptor::with_recipients(keys.iter().map(|key| &**key as _)).map_err(io::Error::other)?;
    compress(plain, encryptor.wrap_output(out)?)?.finish().map(drop)
}

fn compress<W: Write>(mut plain: impl Read, out: W) -> io::Result<W> {
    let mut encoder = zstd::Encoder::new(out, LEVEL)?;
    encoder.include_checksum(true)?;
    io::copy(&mut plain, &mut encoder)?;
    encoder.finish()
}

pub(crate) fn read_identities(secret: Option<&SecretRef>) -> Result<Identities, Error> {
    let secret = secret.ok_or(Error::NoIdentity)?;
    let text = secret.read()?;
    let text = text.lines().map(|line| format!("{}\n", line.trim())).collect::<String>();
    let identities: Option<Identities> =
        match ssh::Identity::from_buffer(text.trim_start().as_bytes(), None) {
            Ok(key @ ssh::Identity::Unencrypted(_)) => Some(vec![Box::new(key)]),
            Ok(_) => None,
            Err(_) => IdentityFile::from_buffer(text.as_bytes())
                .ok()
                .and_then(|file| file.into_identities().ok()),
        };
    identities.filter(|all| !all.is_empty()).ok_or_else(|| Error::BadIdentity(secret.to_string()))
}

pub(crate) fn opens(head: &[u8], identities: &Identities) -> bool {
    Decryptor::new_buffered(head)
        .and_then(|file| file.decrypt(identities.iter().map(|key| &**key as _)))
        .is_ok()
}

/// `identities` is `None` for an object that is not encrypted.
pub(crate) fn unseal(
    object: &str,
    sealed: impl Read,
    mut out: impl Write,
    identities: Option<&Identities>,
) -> Result<(), Error> {
    let damaged = |cause: &dyn std::fmt::Display| Error::Damaged {
        object: object.into(),
        fault: format!("is cut short or altered: {cause}"),
    };
    let sealed = BufReader::with_capacity(1 << 17, sealed);
    let compressed: Box<dyn Read> = match identities {
        None => Box::new(sealed),
        Some(all) => match Decryptor::new_buffered(sealed)
            .and_then(|file| file.decrypt(all.iter().map(|key| &**key as _)))
        {
            Ok(stream) => Box::new(stream),
            Err(DecryptError::NoMatchingKeys) => return Err(Error::WrongIdentity(object.into())),
            Err(cause) => return Err(damaged(&cause)),
        },
    };
    let (mut plain, mut chunk) = (zstd::Decoder::new(compressed)?, vec![0; 1 << 17]);
    loop {
        match plain.read(&mut chunk).map_err(|cause| damaged(&cause))? {
            0 => return Ok(out.flush()?),
            length => out.write_all(&chunk[..length])?,
        }
    }
}

#[cfg(test)]
mod tests {
    use age::secrecy::ExposeSecret;

    use super::*;

    #[test]
    #[expect(deprecated, reason = "this is the kind of key that age-keygen makes")]
    fn an_identity_is_read_however_its_file_was_saved() {
        let key = age::x25519::Identity::generate();
        let (sealed, secret) = (age::encrypt(&key.to_public(), b"").unwrap(), key.to_string());
        let read = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text.replace("KEY", secret.expose_secret())).unwrap();
            read_identities(Some(&SecretRef::File(file.path().into())))
        };
        for text in ["KEY", "\u{feff}# created: today\r\nKEY\r\n", "\n  KEY \n\n"] {
            assert!(opens(&sealed, &read(text).unwrap()), "{text:?}");
        }
        for text in ["# nothing", "KEYX", "age1public"] {
            assert!(matches!(read(text), Err(Error::BadIdentity(_))), "{text:?}");
        }
    }
}
