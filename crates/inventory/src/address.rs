//! Addresses and URLs, normalised so that equal places are equal values.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use provision_spec::ParseError;

use crate::name::is_made_of;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    Ip(IpAddr),
    /// In lower case, without a final dot.
    Dns(String),
}

/// Where a member listens, as etcd writes it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Url {
    pub tls: bool,
    pub host: Address,
    pub port: u16,
}

provision_spec::serde_as_string!(Address, Url);

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let ip = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(bracketed) => bracketed.parse::<Ipv6Addr>().map(IpAddr::V6),
            None => text.parse(),
        };
        if let Ok(ip) = ip {
            return Ok(Self::Ip(ip.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if is_dns_name(&name) {
            Ok(Self::Dns(name))
        } else {
            Err(ParseError::new(text, "an IP address or a DNS name"))
        }
    }
}

fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        label.len() <= 63 && is_made_of(label, "-_") && label.trim_matches('-') == label
    };
    // A name that ends in a number is a mistyped IP address, which resolvers read in odd ways.
    let last = name.rsplit('.').next().unwrap_or(name);
    let ends_in_number = last.bytes().all(|byte| byte.is_ascii_digit());
    name.len() <= 253 && !ends_in_number && name.split('.').all(is_label)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Dns(name) => name.fmt(f),
        }
    }
}

impl Url {
    fn read(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let (host, port) = rest.strip_suffix('/').unwrap_or(rest).rsplit_once(':')?;
        if host.contains(':') != host.starts_with('[') || port.starts_with('+') {
            return None;
        }
        Some(Self { tls, host: host.parse().ok()?, port: port.parse().ok()? })
    }
}

impl FromStr for Url {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::read(text).ok_or_else(|| ParseError::new(text, "a URL such as https://host:2379"))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        f.pad(&match &self.host {
            Address::Ip(IpAddr::V6(ip)) => format!("{scheme}://[{ip}]:{}", self.port),
            host => format!("{scheme}://{host}:{}", self.port),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_address_are_equal() {
        for (text, normal) in [
            ("2001:DB8:0:0::1", "2001:db8::1"),
            ("[2001:db8::1]", "2001:db8::1"),
            ("::ffff:192.0.2.1", "192.0.2.1"),
            ("Etcd-1.Example.COM.", "etcd-1.example.com"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn near_misses_are_not_taken_for_names() {
        for text in ["", "192.0.2", "192.0.2.256", "192.0.2.011", "a:2379", "-a", "a..b", "a/24"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn urls_round_trip() {
        for text in ["https://[2001:db8::1]:2380", "http://192.0.2.1:2379", "https://a.example:1"] {
            assert_eq!(text.parse::<Url>().unwrap().to_string(), text);
        }
        for text in ["https://2001:db8::1:2380", "https://a", "unix://a:1", "http://a:1/b"] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
