use std::io;
use std::path::PathBuf;

use time::OffsetDateTime;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// No variant holds text from a PEM file, since any of it could be part of a key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the PEM data is damaged at line {line}: {problem}")]
    DamagedPem { line: usize, problem: &'static str },
    #[error("no PEM certificate was found")]
    NoCertificate,
    #[error("the certificate at line {line} is not valid X.509")]
    DamagedCertificate { line: usize },
    #[error("no PEM private key was found")]
    NoKey,
    #[error("there is more than one private key")]
    SeveralKeys,
    #[error("the private key is encrypted")]
    EncryptedKey,
    #[error("the private key is damaged or of an unsupported kind")]
    UnsupportedKey,
    #[error("the private key does not match the certificate {subject:?}")]
    KeyMismatch { subject: String },
    #[error("the certificate {subject:?} is not a CA: {reason}")]
    NotACa { subject: String, reason: &'static str },
    #[error("the certificate {subject:?} is not part of the CA's chain")]
    NotInChain { subject: String },
    #[error("the CA {subject:?} is not valid for {usage} authentication, which members need")]
    UsageForbidden { subject: String, usage: &'static str },
    #[error("the name constraints of the CA {subject:?} do not allow {name}")]
    NameForbidden { subject: String, name: String },
    #[error("the CA {subject:?} expired on {}", date(*.at))]
    CaExpired { subject: String, at: i64 },
    #[error("the CA {subject:?} is not valid before {}", date(*.at))]
    CaNotYetValid { subject: String, at: i64 },
    #[error("the certificate {0}")]
    Answer(String),
    #[error("the certificate expired on {}", date(*.0))]
    AnswerExpired(i64),
    #[error("the certificate is not valid before {}", date(*.0))]
    AnswerNotYetValid(i64),
    #[error("{0:?} cannot be a DNS name in a certificate")]
    BadDnsName(String),
    #[error("a certificate cannot hold the time {0}, in Unix seconds")]
    BadTime(i64),
    #[error("cannot make the certificate: {0}")]
    Signing(String),
    #[error("{0:?} cannot be the name of a certificate's files")]
    BadFileName(String),
    #[error("{} already exists, and a CA is never replaced", .0.display())]
    CaExists(PathBuf),
    #[error("{} is in format {found}, but this program reads only format {known}", .path.display())]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{} does not hold a format number", .0.display())]
    DamagedFormat(PathBuf),
    #[error("another run is still writing to {}", .0.display())]
    Busy(PathBuf),
    #[error("cannot {action} {}: {cause}", .path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl Error {
    /// What the operator can do about it.
    pub fn hint(&self) -> String {
        match self {
            Self::DamagedPem { .. } | Self::DamagedCertificate { .. } => {
                "copy the file again from its source, unchanged"
            }
            Self::NoCertificate => {
                "give a file with a BEGIN CERTIFICATE line; `openssl x509 -inform der -in FILE` \
                 converts a binary one"
            }
            Self::NoKey => {
                "give the key in PEM form, and check that the certificate and key are not swapped"
            }
            Self::SeveralKeys => "keep only the CA's own key in the file",
            Self::EncryptedKey => {
                "decrypt it with `openssl pkey -in FILE`; to keep it off the disk, pass it as \
                 `key: {env: NAME}`"
            }
            Self::UnsupportedKey => {
                "use RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519, as \
                 PKCS#1, SEC1 or PKCS#8"
            }
            Self::KeyMismatch { .. } => "give the key that was made with this certificate",
            Self::NotACa { .. } => {
                "give the certificate and key of the CA itself, not a pair that it signed"
            }
            Self::NotInChain { .. } => {
                "keep only the CA and those above it in this file, and list other CAs in \
                 `tls.trust`"
            }
            Self::UsageForbidden { .. } => {
                "use a CA that has both serverAuth and clientAuth, or no extended key usage"
            }
            Self::NameForbidden { .. } => "use a CA whose constraints cover this name",
            Self::CaExpired { .. } => {
                "check the clock; if it is right, set a new `tls.ca` or run `certs rotate-ca`"
            }
            Self::CaNotYetValid { .. } => "check the clocks here and where the CA was made",
            Self::Answer(_) => {
                "have the CA sign the request with its names and usages as they are, and send its \
                 intermediates along"
            }
            Self::AnswerExpired(_) | Self::AnswerNotYetValid(_) => {
                "check the clocks here, on the hosts and at the CA"
            }
            Self::BadDnsName(_) => {
                "use ASCII letters, digits and hyphens between dots, with `*.` only at the start"
            }
            Self::BadTime(_) => "check the clock",
            Self::Signing(_) => "report this as a bug, with the CA's certificate but not its key",
            Self::BadFileName(_) => {
                "start with a letter or digit and go on with those or `._-@:`; `ca` and names that \
                 end in `-key` are taken"
            }
            Self::CaExists(_) => {
                "run again to use that CA, restoring its ca.pem or ca-key.pem if one is missing; \
                 if no cluster uses it, move the folder away"
            }
            Self::NewerFormat { .. } => "use the newer etcdctl-provision that wrote this folder",
            Self::DamagedFormat(_) => "restore the file from version control or a backup",
            Self::Busy(_) => "let that run finish, then run again",
            Self::Io { .. } => "check the path, its permissions and the free space",
        }
        .to_owned()
    }
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Signing(error.to_string())
    }
}

fn date(at: i64) -> String {
    OffsetDateTime::from_unix_timestamp(at).map_or_else(
        |_| at.to_string(),
        |at| format!("{} at {:02}:{:02} UTC", at.date(), at.hour(), at.minute()),
    )
}
