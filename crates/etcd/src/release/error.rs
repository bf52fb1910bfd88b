use std::io;
use std::path::{Path, PathBuf};

use provision_spec::{Arch, Tool, Version};

use super::MIRROR_VARIABLE;

/// An `origin` is a path, or a URL without its credentials and query.
#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error("{0:?} is not a SHA-256")]
    BadPin(String),
    #[error("{} is a folder of binaries, which `etcd.sha256` cannot pin", .0.display())]
    PinnedFolder(PathBuf),
    #[error("{origin:?} is not a valid http or https URL")]
    BadUrl { origin: String },
    #[error("{variable} does not name a proxy")]
    BadProxy { variable: &'static str },
    #[error("cannot read {}: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the server answers {code} for {origin}")]
    Refused { origin: String, code: u16 },
    #[error("nothing vouches for {origin}: it has no pin, and {reason}")]
    Unverifiable { origin: String, arch: Arch, reason: String },
    #[error("{origin} has the SHA-256 {actual}, but {authority} says {expected}")]
    Checksum { origin: String, authority: &'static str, expected: String, actual: String },
    #[error("{origin} is not a release tarball: {problem}")]
    BadArchive { origin: String, problem: String },
    #[error("{origin} has no file named etcd")]
    NoEtcd { origin: String },
    #[error("{tool} in {origin} is not a Linux executable for {wanted}")]
    NotExecutable { origin: String, tool: Tool, wanted: Arch },
    #[error("{tool} in {origin} is built for {found}, but the host is {wanted}")]
    WrongArch { origin: String, tool: Tool, found: Arch, wanted: Arch },
    #[error("{tool} in {origin} is not version {wanted}")]
    WrongVersion { origin: String, tool: Tool, wanted: Version },
    #[error("cannot download {origin}: {cause}")]
    Network { origin: String, cause: String },
    #[error("cannot write to the cache at {}: {cause}", .path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error("another run has held {} for too long", .0.display())]
    Busy(PathBuf),
}

impl ReleaseError {
    /// Whether the request or its source must change, so that trying again is of no use.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Network { .. } | Self::Cache { .. } | Self::Busy(_))
    }

    /// What the operator can do about it.
    pub fn hint(&self) -> String {
        match self {
            Self::BadPin(_) => "give the 64 hex digits that `sha256sum` prints".into(),
            Self::PinnedFolder(_) => {
                "point `etcd.source` at the tarball, or remove `etcd.sha256`".into()
            }
            Self::BadUrl { .. } => {
                "write it as https://host/path, and percent-encode special characters".into()
            }
            Self::BadProxy { .. } => {
                "write it as http://host:port or socks5h://host:port, or unset it".into()
            }
            Self::Unreadable { .. } => {
                "check `etcd.source`; a relative path starts at the inventory's folder".into()
            }
            Self::Refused { code: 401 | 403, .. } => "check the URL and its credentials".into(),
            Self::Refused { .. } => {
                "check that `etcd.version` exists for this architecture, and the URL".into()
            }
            Self::Unverifiable { arch, .. } => format!(
                "pin it under `etcd` with `sha256: {{{arch}: HASH}}`, or publish a SHA256SUMS \
                 beside it"
            ),
            Self::Checksum { .. } => {
                "the file is damaged or is another one; compare both sums with the release's own \
                 SHA256SUMS before you change either"
                    .into()
            }
            Self::BadArchive { .. } | Self::NoEtcd { .. } | Self::NotExecutable { .. } => {
                "point `etcd.source` at a Linux release's .tar.gz, or at a folder of its binaries"
                    .into()
            }
            Self::WrongArch { wanted, .. } => {
                format!("use the {wanted} release; `etcd.source` may hold {{arch}}")
            }
            Self::WrongVersion { .. } => {
                "make `etcd.version` and `etcd.source` agree; the source may hold {version}".into()
            }
            Self::Network { .. } => format!(
                "check the network and HTTPS_PROXY; without internet access, set `etcd.source` or \
                 {MIRROR_VARIABLE}"
            ),
            Self::Cache { .. } => {
                "check its permissions and free space, or set XDG_CACHE_HOME".into()
            }
            Self::Busy(_) => "let that run finish its download or end it, then run again".into(),
        }
    }

    pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Unreadable { path: path.to_owned(), cause }
    }

    pub(super) fn cache(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Cache { path: path.to_owned(), cause }
    }
}
