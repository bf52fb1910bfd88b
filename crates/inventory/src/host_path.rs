//! Paths on hosts, which are Linux paths whatever the controller runs.

use std::fmt;
use std::str::FromStr;

use provision_spec::ParseError;

/// An absolute path without `.`, `..`, repeated slashes, a final slash or control characters.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPath(String);

provision_spec::serde_as_string!(HostPath);

impl HostPath {
    pub(crate) fn root() -> Self {
        Self("/".to_owned())
    }

    /// The folder that holds each cluster's configuration folder.
    pub(crate) fn config_root() -> Self {
        Self("/etc/etcdctl-provision".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A path below this one. It cannot lead out: `..` and control characters are left out.
    pub fn join(&self, relative: &str) -> Self {
        let mut path = self.0.clone();
        for part in relative.replace(char::is_control, "").split('/') {
            if !matches!(part, "" | "." | "..") {
                if path.len() > 1 {
                    path.push('/');
                }
                path.push_str(part);
            }
        }
        Self(path)
    }

    pub fn parent(&self) -> Option<Self> {
        match self.0.rsplit_once('/')? {
            (_, "") => None,
            ("", _) => Some(Self::root()),
            (parent, _) => Some(Self(parent.to_owned())),
        }
    }

    /// Whether this is `base` or lies below it. `/var/lib/etcd2` does not start with `/var/lib/etcd`.
    pub fn starts_with(&self, base: &Self) -> bool {
        let rest = self.0.strip_prefix(&base.0);
        base.0 == "/" || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for HostPath {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is_plain = text.split('/').all(|part| part != ".." && part.len() <= 255);
        if text.starts_with('/')
            && text.len() < 4096
            && is_plain
            && !text.contains(char::is_control)
        {
            Ok(Self::root().join(text))
        } else {
            Err(ParseError::new(text, "an absolute path without `..` or control characters"))
        }
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> HostPath {
        text.parse().unwrap()
    }

    #[test]
    fn is_normalised() {
        assert_eq!(path("//var/./lib//etcd/").as_str(), "/var/lib/etcd");
        assert_eq!(path("/a").join("../b/c").as_str(), "/a/b/c");
        for text in ["", "var", "/a/../b", "/a\nb"] {
            assert!(text.parse::<HostPath>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn compares_by_component() {
        assert!(path("/a/b").starts_with(&path("/a")));
        assert!(path("/a").starts_with(&path("/a")) && path("/a").starts_with(&path("/")));
        assert!(!path("/ab").starts_with(&path("/a")));
        assert_eq!(path("/a/b").parent(), Some(path("/a")));
        assert_eq!(path("/a").parent(), Some(path("/")));
        assert_eq!(path("/").parent(), None);
    }
}
