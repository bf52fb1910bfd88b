//! What each kind of value in an inventory may be.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU16;
use std::time::Duration;

use provision_spec::{Arch, Version};
use schemars::{Schema, json_schema};

use crate::duration::DAY;
use crate::input::{LocalPath, Scalar, has_url_credentials};
use crate::name::is_made_of;
use crate::{Address, HostKeys, Ssh};

impl Scalar for Version {
    const WHAT: &str = "an exact etcd version from 3.4 to 3.7";
    const HINT: &str = "write all three numbers, as in 3.5.33";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok().filter(|version: &Self| version.minor_line().is_supported())
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": r"^v?3\.[4-7]\.[0-9]+$"})
    }
}

impl Scalar for Arch {
    const WHAT: &str = "an architecture";
    const HINT: &str = "write amd64, arm64, ppc64le or s390x";

    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn schema() -> Schema {
        json_schema!({"enum": Self::ALL})
    }
}

impl Scalar for NonZeroU16 {
    const WHAT: &str = "a port number";
    const HINT: &str = "write a whole number from 1 to 65535";

    fn read(text: &str) -> Option<Self> {
        // Some readers of YAML take a leading zero for octal.
        text.parse().ok().filter(|port: &Self| port.to_string() == text)
    }

    fn schema() -> Schema {
        json_schema!({"type": "integer", "minimum": 1, "maximum": 65535})
    }
}

impl Scalar for Address {
    const WHAT: &str = "an IP address or DNS name that can be dialled";
    const HINT: &str = "write one host's address alone, with no scheme, port or prefix length";

    fn read(text: &str) -> Option<Self> {
        match text.parse().ok()? {
            Self::Ip(ip) if ip.is_unspecified() || ip.is_multicast() => None,
            address => Some(address),
        }
    }
}

impl Scalar for IpAddr {
    const WHAT: &str = "an IP address";
    const HINT: &str = "write one of the host's addresses without a port, or 0.0.0.0 for all";

    fn read(text: &str) -> Option<Self> {
        match text.parse().ok()? {
            Address::Ip(ip) => Some(ip),
            Address::Dns(_) => None,
        }
    }
}

impl Scalar for Duration {
    const WHAT: &str = "a length of time between a second and 100 years";
    const HINT: &str = "write a whole number and one of the units s, m, h and d, as in 365d";

    fn read(text: &str) -> Option<Self> {
        crate::duration::parse(text)
            .filter(|duration| (1..=36_525 * DAY).contains(&duration.as_secs()))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9]+[smhd]$"})
    }
}

impl Scalar for HostKeys {
    const WHAT: &str = "a policy for host keys";
    const HINT: &str = "write `strict` or `accept-new`";

    fn read(text: &str) -> Option<Self> {
        match text {
            "strict" => Some(Self::Strict),
            "accept-new" => Some(Self::AcceptNew),
            _ => None,
        }
    }

    fn schema() -> Schema {
        json_schema!({"enum": [Self::Strict, Self::AcceptNew]})
    }
}

/// The value of `etcd.source`.
pub(super) enum Origin {
    Path(LocalPath),
    Url(String),
}

impl Scalar for Origin {
    const WHAT: &str = "a path, or an http or https URL without a user or password";
    const HINT: &str =
        "name a folder, a tarball or a URL; the only placeholders are {version} and {arch}";

    fn read(text: &str) -> Option<Self> {
        if text.replace("{version}", "").replace("{arch}", "").contains(['{', '}']) {
            return None;
        }
        let Some((scheme, rest)) = text.split_once("://") else {
            return LocalPath::read(text).map(Self::Path);
        };
        let is_plain = !rest.is_empty() && rest.chars().all(|c| c.is_ascii_graphic());
        (matches!(scheme, "http" | "https") && is_plain && !has_url_credentials(text))
            .then(|| Self::Url(text.to_owned()))
    }
}

pub(super) struct Checksum(pub String);

impl Scalar for Checksum {
    const WHAT: &str = "a SHA-256 checksum";
    const HINT: &str = "write the 64 hexadecimal digits that `sha256sum` prints";

    fn read(text: &str) -> Option<Self> {
        hex::decode(text).ok().filter(|bytes| bytes.len() == 32).map(|sum| Self(hex::encode(sum)))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9A-Fa-f]{64}$"})
    }
}

/// What fits depends on the flag, so the table of flags has the last word.
pub(super) struct SettingValue(pub String);

impl Scalar for SettingValue {
    const WHAT: &str = "a value for a flag";
    const HINT: &str = "write it on one line";

    fn read(text: &str) -> Option<Self> {
        (!text.contains(char::is_control)).then(|| Self(text.to_owned()))
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

/// These words are passed to `ssh -G`, which may in turn put them into a user's `Match exec`.
fn is_ssh_word(text: &str, others: &str) -> bool {
    !text.starts_with('-') && is_made_of(text, others)
}

pub(super) struct SshHost(pub String);

impl Scalar for SshHost {
    const WHAT: &str = "a host name, alias or IP address";
    const HINT: &str = "write the host alone; `user` and `port` have keys of their own";

    fn read(text: &str) -> Option<Self> {
        match text.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
            Ok(ip) => Some(Self(ip.to_string())),
            Err(_) => is_ssh_word(text, "._-").then(|| Self(text.to_owned())),
        }
    }
}

pub(super) struct Login(pub String);

impl Scalar for Login {
    const WHAT: &str = "a user name";
    const HINT: &str = "use letters, digits, `.`, `_`, `-`, `@` and `\\`, and no `-` at the start";

    fn read(text: &str) -> Option<Self> {
        is_ssh_word(text, "._-@\\").then(|| Self(text.to_owned()))
    }
}

pub(super) struct Jump(pub String);

impl Scalar for Jump {
    const WHAT: &str = "a jump host";
    const HINT: &str = "write `[user@]host[:port]`, with commas between several";

    fn read(text: &str) -> Option<Self> {
        let is_hop = |hop: &str| {
            let (user, place) = hop.rsplit_once('@').map_or((None, hop), |(u, p)| (Some(u), p));
            let (host, port) = match place.rsplit_once(':') {
                Some((host, port)) if !place.ends_with(']') => (host, Some(port)),
                _ => (place, None),
            };
            user.is_none_or(|user| Login::read(user).is_some())
                && host.contains(':') == host.starts_with('[')
                && SshHost::read(host).is_some()
                && port.is_none_or(|port| NonZeroU16::read(port).is_some())
        };
        text.split(',').all(is_hop).then(|| Self(text.to_owned()))
    }
}

impl Ssh {
    /// The first of the values for a login that an inventory could not have.
    pub fn invalid_key(&self) -> Option<&'static str> {
        fn fits<T: Scalar>(value: Option<&String>) -> bool {
            value.is_none_or(|text| T::read(text).is_some())
        }
        let keys = [
            ("host", fits::<SshHost>(self.host.as_ref())),
            ("user", fits::<Login>(self.user.as_ref())),
            ("jump", fits::<Jump>(self.jump.as_ref())),
        ];
        keys.into_iter().find(|(_, fits)| !fits).map(|(key, _)| key)
    }
}

pub(super) struct HostKey(pub String);

impl Scalar for HostKey {
    const WHAT: &str = "a public host key or its fingerprint";
    const HINT: &str = "write `ssh-ed25519 AAAA…` as in the host's .pub file, or `SHA256:…`";

    fn read(text: &str) -> Option<Self> {
        let words: Vec<&str> = text.split_whitespace().collect();
        match words[..] {
            [print] => (print.strip_prefix("SHA256:"))
                .filter(|digest| digest.len() == 43 && is_made_of(digest, "+/"))
                .map(|_| Self(print.to_owned())),
            [kind, key, ..] if is_ssh_word(kind, "-@.") && key.starts_with("AAAA") => {
                is_made_of(key, "+/=").then(|| Self(format!("{kind} {key}")))
            }
            _ => None,
        }
    }
}

impl Scalar for crate::Window {
    const WHAT: &str = "a window of time";
    const HINT: &str = "write `02:00-05:00` or `Mon-Fri 22:00-01:00`; times are in UTC, unless an \
                        offset such as `+01:00` follows";

    fn read(text: &str) -> Option<Self> {
        Self::parse(text)
    }
}
