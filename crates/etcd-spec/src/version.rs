//! Versions of etcd.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

/// One release, such as 3.5.30.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

/// All releases that share a major and a minor number, such as 3.5.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub major: u32,
    pub minor: u32,
}

crate::serde_as_string!(Version, Line);

impl Version {
    /// `fixed` holds the first release with the fix in each line that got it. Later lines began with it.
    pub(crate) fn has_fix(self, fixed: &[Self]) -> bool {
        fixed.iter().any(|first| first.minor_line() == self.minor_line() && *first <= self)
            || fixed.iter().all(|first| first.minor_line() < self.minor_line())
    }

    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    pub const fn minor_line(self) -> Line {
        Line { major: self.major, minor: self.minor }
    }
}

impl Line {
    pub const V3_4: Self = Self { major: 3, minor: 4 };
    pub const V3_5: Self = Self { major: 3, minor: 5 };
    pub const V3_6: Self = Self { major: 3, minor: 6 };
    pub const V3_7: Self = Self { major: 3, minor: 7 };
    /// The lines whose flags and upgrade rules we know, oldest first.
    pub const SUPPORTED: [Self; 4] = [Self::V3_4, Self::V3_5, Self::V3_6, Self::V3_7];

    pub fn is_supported(self) -> bool {
        Self::SUPPORTED.contains(&self)
    }

    pub const fn patch(self, patch: u32) -> Version {
        Version::new(self.major, self.minor, patch)
    }
}

/// Reads exactly `N` numbers joined by dots, after an optional `v`.
fn numbers<const N: usize>(text: &str) -> Option<[u32; N]> {
    let number = |part: &str| part.parse().ok().filter(|number: &u32| number.to_string() == part);
    let parts = text.strip_prefix(['v', 'V']).unwrap_or(text).split('.');
    parts.map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let [major, minor, patch] = numbers(text)
            .ok_or_else(|| ParseError::new(text, "an exact etcd version, such as 3.5.33"))?;
        Ok(Self { major, minor, patch })
    }
}

impl FromStr for Line {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let [major, minor] =
            numbers(text).ok_or_else(|| ParseError::new(text, "a minor version, such as 3.5"))?;
        Ok(Self { major, minor })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}.{}", self.major, self.minor, self.patch))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_exact_versions_only() {
        assert_eq!("v3.5.30".parse(), Ok(Version::new(3, 5, 30)));
        assert_eq!("3.10".parse::<Line>().unwrap().to_string(), "3.10");
        for text in ["", "3.5", "3.5.x", "3.5.+1", "3.05.1", "3.5.1.2", "3.7.0-rc.0", "latest"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn orders_by_number() {
        assert!(Version::new(3, 5, 9) < Version::new(3, 5, 10));
        assert!(Line::V3_5.patch(99) < Line::V3_6.patch(0));
    }
}
