//! Failures, each with the next move.

use std::time::Duration;

use provision_files::printable;

/// How far a connection got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading the SSH settings and resolving the name.
    Name,
    /// Reaching an SSH server and agreeing on algorithms.
    Route,
    HostKey,
    /// Authenticating and getting past the login shell.
    Login,
    Sudo,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{hop}: {message}")]
pub struct ConnectError {
    pub stage: Stage,
    /// The target or the jump host at which it failed.
    pub hop: String,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    #[error("the SSH connection was lost")]
    Lost,
    #[error("the host did not finish within {0:?}")]
    Timeout(Duration),
    #[error("cannot read the data to send: {0}")]
    Input(String),
    #[error("cannot write the data received: {0}")]
    Sink(String),
    #[error("cannot take the lock: {0}")]
    Lock(String),
    #[error("cannot send {0}")]
    Unsendable(&'static str),
}

impl RunError {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Lost => "check the host and the network, then run the same command again",
            Self::Timeout(_) => {
                "the work may still be running there; check the host's load and disks, then run the same command again"
            }
            Self::Input(_) => "check that the local file is readable and is not being changed",
            Self::Sink(_) => "check the local destination's permissions and free space",
            Self::Lock(_) => "check that the host has flock (util-linux) and that /run is writable",
            Self::Unsendable(_) => "remove that character from the text it came from",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum TunnelError {
    #[error("the host cannot connect to {address}: {cause}")]
    Refused { address: String, cause: String },
    #[error("sshd forbids forwarding, and the relay through bash failed: {0}")]
    NoRelay(String),
    #[error("sshd allows no further session, and a second connection failed: {0}")]
    SecondConnection(ConnectError),
    #[error("the SSH connection was lost")]
    Lost,
}

impl TunnelError {
    pub fn hint(&self) -> &str {
        match self {
            Self::Refused { .. } => "check that the service is running and listens on that address",
            Self::NoRelay(_) => "install bash on the host, or set AllowTcpForwarding to local",
            Self::SecondConnection(error) => &error.hint,
            Self::Lost => RunError::Lost.hint(),
        }
    }
}

/// The last lines of what another program said, on one line and safe for a terminal.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut lines: Vec<_> =
        text.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(3).collect();
    lines.reverse();
    printable(&lines.join("; ")).chars().take(400).collect()
}
