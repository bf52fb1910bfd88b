//! What is known about a cluster that something else built.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};

use provision_inventory::{Address, HostPath, Name, SecretRef};
use provision_spec::Version;
use serde::Serialize;

/// It has no `Debug`, because `settings` are unchecked text until it is written.
#[derive(Clone, Default)]
pub struct Draft {
    /// Completes the sentence "Imported from …".
    pub origin: String,
    pub name: Value<Name>,
    pub version: Value<Version>,
    pub service: Value<Name>,
    pub ports: Ports,
    pub tls: Tls,
    pub backup: Option<Backup>,
    /// Each has all of its own values. What they share is written once, for the cluster.
    pub members: Vec<Member>,
    /// Nothing is known of the settings, not even that they are etcd's defaults.
    pub lacks_settings: bool,
    pub remarks: Vec<Remark>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Value<T> {
    /// The source does not set it, so it is left out, unless an inventory requires it.
    #[default]
    Unset,
    Known(T),
    /// It is set, but we cannot tell to what. Its line is left empty, which `validate` refuses.
    Unknown,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Ports {
    pub client: Value<NonZeroU16>,
    pub peer: Value<NonZeroU16>,
    pub metrics: Value<NonZeroU16>,
}

#[derive(Debug, Clone, Default)]
pub struct Tls {
    pub enabled: Value<bool>,
    pub allow_plain_clients: Value<bool>,
    pub ca: Option<Ca>,
    pub sans: Vec<Address>,
}

/// Paths on the controller.
#[derive(Debug, Clone)]
pub struct Ca {
    pub cert: String,
    pub key: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Backup {
    pub schedule: Value<String>,
    pub keep: Value<NonZeroU32>,
    pub dir: Value<HostPath>,
}

#[derive(Clone, Default)]
pub struct Member {
    pub name: Value<Name>,
    pub address: Value<Address>,
    pub listen: Value<IpAddr>,
    pub ssh: Ssh,
    pub data_dir: Value<HostPath>,
    pub wal_dir: Value<HostPath>,
    /// The flags that etcd runs with, without their dashes. One that is missing here has etcd's
    /// default, not ours. Those that an inventory cannot set turn into remarks.
    pub settings: BTreeMap<String, Value<String>>,
}

#[derive(Debug, Clone, Default)]
pub struct Ssh {
    pub host: Value<String>,
    pub user: Value<String>,
    pub port: Value<NonZeroU16>,
    pub key: Value<String>,
    pub jump: Value<String>,
    pub password: Option<SecretRef>,
    pub sudo_password: Option<SecretRef>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Remark {
    pub kind: RemarkKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RemarkKind {
    /// The inventory does not work until the user has done this.
    ToDo,
    LeftOut,
    /// It follows from the other tool's rules, and only the hosts can confirm it.
    Predicted,
}

impl Ssh {
    /// As `ssh.jump` and `--host` take it.
    pub(crate) fn destination(&self) -> Value<String> {
        if self.user == Value::Unknown || self.port == Value::Unknown {
            return Value::Unknown;
        }
        let user = self.user.known().map_or(String::new(), |user| format!("{user}@"));
        let port = self.port.known().map_or(String::new(), |port| format!(":{port}"));
        self.host.clone().map(|host| match host.contains(':') {
            true => format!("{user}[{host}]{port}"),
            false => format!("{user}{host}{port}"),
        })
    }
}

impl RemarkKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::ToDo => "to do",
            Self::LeftOut => "left out",
            Self::Predicted => "predicted",
        }
    }
}

impl<T> Value<T> {
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Unset | Self::Unknown => None,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Value<U> {
        match self {
            Self::Unset => Value::Unset,
            Self::Known(value) => Value::Known(change(value)),
            Self::Unknown => Value::Unknown,
        }
    }

    /// Falls back only if this is unset: a default never stands in for what could not be read.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        match self {
            Self::Unset => fallback,
            set => set,
        }
    }

    pub(crate) fn is_unset(&self) -> bool {
        matches!(self, Self::Unset)
    }
}

impl<T> From<Option<T>> for Value<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unset, Self::Known)
    }
}
