//! What a caller says about a host and about how to reach it.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use crate::Prompter;

/// A password or passphrase, which `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What to do about a host with no key on record. A changed key is refused either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKeys {
    Strict,
    AcceptNew,
}

/// A host. What is `None` comes from `~/.ssh/config`, the agent and OpenSSH's defaults.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub key: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub host_keys: Option<HostKeys>,
    /// The only key to accept: `ssh-ed25519 AAAA…` or `SHA256:…`.
    pub host_key: Option<String>,
    /// `[user@]host[:port]`, several separated by commas, or `none`.
    pub jump: Option<String>,
    pub password: Option<Secret>,
    pub sudo_password: Option<Secret>,
}

#[derive(Clone)]
pub struct Options {
    pub prompter: Option<Arc<dyn Prompter>>,
    /// The time allowed for each hop to answer and exchange keys. Time at a prompt does not count.
    pub connect_timeout: Duration,
    /// When false, `accept-new` accepts a key without writing it down.
    pub remember_new_keys: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { prompter: None, connect_timeout: Duration::from_secs(8), remember_new_keys: true }
    }
}
