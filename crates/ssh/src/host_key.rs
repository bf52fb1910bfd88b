//! Decides whether the key that a server presents is the host's.

use std::{io::ErrorKind, path::Path};

use russh::keys::{
    Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate,
    ssh_key::{Fingerprint, public::KeyData},
};

use crate::{
    ConnectError, HostKeys, Stage,
    config::Settings,
    known_hosts::{self, Known, LARGEST_LIST, Recorded},
    quote,
};

enum Pin {
    Key(KeyData),
    Fingerprint(Fingerprint),
}

pub(crate) struct Trust {
    /// The name that a host certificate must carry.
    host: String,
    /// The name in `known_hosts`, which has the port unless that is 22.
    name: String,
    known: Known,
    /// OpenSSH also accepts a key recorded for the host without its port.
    portless: Known,
    pin: Option<Pin>,
}

pub(crate) enum Accepted {
    Known,
    New(KeyData),
}

impl Trust {
    pub fn load(settings: &Settings) -> Result<Self, ConnectError> {
        let alias = settings.config.get("hostkeyalias");
        let host = alias.unwrap_or(&settings.hostname).to_lowercase();
        let name = match (alias, settings.port) {
            (Some(_), _) | (_, 22) => host.clone(),
            (None, port) => format!("[{host}]:{port}"),
        };
        let unreadable = |file: &Path, cause: String| {
            let message = format!("cannot read {}: {cause}", file.display());
            settings.error(
                Stage::HostKey,
                message,
                "correct the file, or the setting that names it",
            )
        };
        let (mut known, mut portless) = (Known::default(), Known::default());
        for file in settings.user_known_hosts.iter().chain(&settings.global_known_hosts) {
            let bytes = match provision_files::read(file, LARGEST_LIST) {
                Ok(bytes) => bytes,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => return Err(unreadable(file, error.to_string())),
            };
            let text = String::from_utf8_lossy(&bytes);
            known.add(&name, file, &text);
            if name != host {
                portless.add(&host, file, &text);
            }
        }
        known.revoked.append(&mut portless.revoked);
        known.authorities.append(&mut portless.authorities);
        if let Some(file) = &settings.revoked_keys {
            let bytes = provision_files::read(file, LARGEST_LIST)
                .map_err(|error| unreadable(file, error.to_string()))?;
            if bytes.starts_with(b"SSHKRL") {
                let cause = "RevokedHostKeys is supported as a list of public keys, not as a KRL";
                return Err(unreadable(file, cause.into()));
            }
            for (index, line) in String::from_utf8_lossy(&bytes).lines().enumerate() {
                if let Ok(key) = PublicKey::from_openssh(line.trim()) {
                    let key = key.key_data().clone();
                    known.revoked.push(Recorded { key, file: file.clone(), line: index + 1 });
                }
            }
        }
        let pin = settings.target.host_key.as_deref().map(|text| {
            let key =
                PublicKey::from_openssh(text.trim()).map(|key| Pin::Key(key.key_data().clone()));
            key.or_else(|_| text.trim().parse().map(Pin::Fingerprint)).map_err(|_| {
                settings.error(
                    Stage::HostKey,
                    "host_key is neither a public key nor a fingerprint",
                    "write it as `ssh-ed25519 AAAA…` or `SHA256:…`",
                )
            })
        });
        Ok(Self { host, name, known, portless, pin: pin.transpose()? })
    }

    /// Whether we could recognise a key of this type. A server has several and presents one.
    pub fn expects(&self, algorithm: &Algorithm) -> bool {
        let is_of_type = |key: &KeyData| same_type(&key.algorithm(), algorithm);
        match &self.pin {
            Some(Pin::Key(key)) => is_of_type(key),
            Some(Pin::Fingerprint(_)) => false,
            None if self.known.keys.is_empty() => {
                self.portless.keys.iter().any(|recorded| is_of_type(&recorded.key))
            }
            None => self.known.keys.iter().any(|recorded| is_of_type(&recorded.key)),
        }
    }

    pub fn expects_certificate(&self) -> bool {
        self.pin.is_none() && !self.known.authorities.is_empty()
    }

    /// A fingerprint does not say which of the server's keys it is of.
    pub fn may_mean_another_type(&self) -> bool {
        matches!(self.pin, Some(Pin::Fingerprint(_)))
    }

    pub fn check(
        &self,
        settings: &Settings,
        presented: &PublicKeyOrCertificate,
    ) -> Result<Accepted, ConnectError> {
        let (key, certificate) = match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(cert) => (cert.public_key(), Some(cert)),
        };
        let shown = describe(key);
        let refuse =
            |message: String, hint: &str| Err(settings.error(Stage::HostKey, message, hint));

        let signer = certificate.map(|certificate| certificate.signature_key());
        if let Some(at) = [key].into_iter().chain(signer).find_map(|k| self.known.revocation(k)) {
            return refuse(
                format!("the host key {shown} is revoked by {}:{}", at.file.display(), at.line),
                "give the host a new key, and record that one",
            );
        }
        if let Some(pin) = &self.pin {
            let pinned = match pin {
                Pin::Key(pinned) => pinned.fingerprint(HashAlg::Sha256),
                Pin::Fingerprint(pinned) => *pinned,
            };
            if key.fingerprint(pinned.algorithm()) == pinned {
                return Ok(Accepted::Known);
            }
            return refuse(
                format!("the host key {shown} is not the pinned {pinned}"),
                "if the host was reinstalled, confirm its new key and update host_key",
            );
        }
        let vouched = certificate.map(|cert| self.known.check_certificate(cert, &self.host));
        if vouched == Some(Ok(())) || self.known.has(key) {
            return Ok(Accepted::Known);
        }
        if let Some(old) = self.known.keys.first() {
            let file = old.file.to_string_lossy();
            return refuse(
                format!("the host key has changed: it is now {shown}, unlike {file}:{}", old.line),
                &format!(
                    "someone may be intercepting the connection; if the host was reinstalled, confirm the new key and run `ssh-keygen -R {} -f {}`",
                    quote(&self.name),
                    quote(&file),
                ),
            );
        }
        if self.portless.has(key) {
            return Ok(Accepted::Known);
        }
        match (vouched, settings.host_keys) {
            (Some(Err(reason)), _) => refuse(
                format!("the certificate of the host key {shown} {reason}"),
                "have the host key signed again, or record the key itself in known_hosts",
            ),
            (_, HostKeys::AcceptNew) => Ok(Accepted::New(key.clone())),
            (_, HostKeys::Strict) => refuse(
                format!("the host key {shown} is unknown"),
                "confirm the fingerprint, then log in once with ssh to record it in known_hosts, pin it with host_key, or set `host_keys: accept-new` under ssh",
            ),
        }
    }

    /// Writes a newly accepted key down if `write` allows, and returns a note for the user.
    pub fn remember(&self, settings: &Settings, key: &KeyData, write: bool) -> String {
        let accepted = format!("accepted the new host key {} of {}", describe(key), self.name);
        let Some(file) = settings.user_known_hosts.first().filter(|_| write) else {
            return format!("{accepted} without recording it");
        };
        match known_hosts::append(file, &self.name, key, settings.config.is_on("hashknownhosts")) {
            Ok(()) => format!("{accepted} and added it to {}", file.display()),
            Err(error) => format!("{accepted} but cannot add it to {}: {error}", file.display()),
        }
    }
}

/// One RSA key serves under several signature algorithms.
pub(crate) fn same_type(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

fn describe(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}
