//! The programs in a release.

use std::fmt;
use std::str::FromStr;

use crate::{Line, ParseError, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tool {
    Etcd,
    Etcdctl,
    Etcdutl,
}

crate::serde_as_string!(Tool);

impl Tool {
    const ALL: [Self; 3] = [Self::Etcd, Self::Etcdctl, Self::Etcdutl];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::Etcdctl => "etcdctl",
            Self::Etcdutl => "etcdutl",
        }
    }

    /// The programs that this version comes with.
    pub fn of(version: Version) -> Vec<Self> {
        let shipped = |tool: &Self| *tool != Self::Etcdutl || version.minor_line() >= Line::V3_5;
        Self::ALL.into_iter().filter(shipped).collect()
    }
}

impl FromStr for Tool {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let found = Self::ALL.into_iter().find(|tool| tool.name() == text);
        found.ok_or_else(|| ParseError::new(text, "one of etcd, etcdctl and etcdutl"))
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
