//! etcd's users and roles, as an inventory declares them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::SecretRef;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Auth {
    /// Without one, only a certificate for `root` is root.
    pub root_password: Option<SecretRef>,
    pub roles: BTreeMap<String, BTreeMap<Keys, Permission>>,
    pub users: BTreeMap<String, User>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub roles: BTreeSet<String>,
    pub password: Option<SecretRef>,
}

/// A range of keys in etcd's terms: an empty `end` means the one key, and a zero byte no end.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keys {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Read,
    Write,
    ReadWrite,
}

impl Auth {
    /// The declared users, with root among them.
    pub fn accounts(&self) -> BTreeMap<String, User> {
        let root = User { roles: ["root".to_owned()].into(), password: self.root_password.clone() };
        self.users.clone().into_iter().chain([("root".to_owned(), root)]).collect()
    }
}

impl Keys {
    pub fn one(key: &[u8]) -> Self {
        Self { start: key.to_vec(), end: Vec::new() }
    }

    pub fn under(prefix: &[u8]) -> Self {
        let mut end = prefix.to_vec();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        match end.last_mut() {
            Some(last) => *last += 1,
            None => end.push(0),
        }
        Self { start: if prefix.is_empty() { vec![0] } else { prefix.to_vec() }, end }
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.start.escape_ascii();
        match () {
            () if self.end.is_empty() => write!(f, "the key {start}"),
            () if *self == Self::under(b"") => f.write_str("every key"),
            () if *self == Self::under(&self.start) => write!(f, "keys under {start}"),
            () => write!(f, "keys from {start} to {}", self.end.escape_ascii()),
        }
    }
}

impl Permission {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::ReadWrite];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::ReadWrite => "readwrite",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_where_its_last_byte_is_one_more() {
        assert_eq!(Keys::under(b"/app/").end, b"/app0");
        assert_eq!(Keys::under(b"a\xff").end, b"b");
        assert_eq!(Keys::under(b""), Keys { start: vec![0], end: vec![0] });
    }
}
