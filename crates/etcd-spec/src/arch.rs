//! The processor architectures that etcd is released for.

use std::fmt;
use std::str::FromStr;

use crate::{Line, ParseError, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    Amd64,
    Arm64,
    Ppc64le,
    S390x,
}

crate::serde_as_string!(Arch);

impl Arch {
    pub const ALL: [Self; 4] = [Self::Amd64, Self::Arm64, Self::Ppc64le, Self::S390x];

    /// Go's name, which is the one in the names of releases.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
            Self::Ppc64le => "ppc64le",
            Self::S390x => "s390x",
        }
    }

    /// Reads the output of `uname -m`.
    pub fn from_uname(machine: &str) -> Option<Self> {
        match machine.trim() {
            "x86_64" => Some(Self::Amd64),
            "aarch64" => Some(Self::Arm64),
            other => other.parse().ok(),
        }
    }

    /// Reads the first 20 bytes of an executable.
    pub fn from_elf_header(header: &[u8]) -> Option<Self> {
        // After the magic number come the word size (2 is 64 bits) and the byte order (1 is little
        // endian). The last two bytes are `e_machine`, in that order.
        match header.get(..20)?.strip_prefix(b"\x7fELF\x02")? {
            [1, .., 62, 0] => Some(Self::Amd64),
            [1, .., 183, 0] => Some(Self::Arm64),
            [1, .., 21, 0] => Some(Self::Ppc64le),
            [2, .., 0, 22] => Some(Self::S390x),
            _ => None,
        }
    }

    /// Whether this version starts here only with `ETCD_UNSUPPORTED_ARCH` set.
    pub fn needs_unsupported_arch(self, version: Version) -> bool {
        version.minor_line() < Line::V3_5 && matches!(self, Self::Arm64 | Self::S390x)
    }
}

impl FromStr for Arch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let found = Self::ALL.into_iter().find(|arch| arch.name() == text);
        found.ok_or_else(|| ParseError::new(text, "one of amd64, arm64, ppc64le and s390x"))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(class: u8, order: u8, machine: [u8; 2]) -> Vec<u8> {
        [b"\x7fELF".as_slice(), &[class, order], &[0; 12], &machine, &[0; 44]].concat()
    }

    #[test]
    fn reads_elf_headers() {
        assert_eq!(Arch::from_elf_header(&header(2, 1, [62, 0])), Some(Arch::Amd64));
        assert_eq!(Arch::from_elf_header(&header(2, 1, [183, 0])), Some(Arch::Arm64));
        assert_eq!(Arch::from_elf_header(&header(2, 1, [21, 0])), Some(Arch::Ppc64le));
        assert_eq!(Arch::from_elf_header(&header(2, 2, [0, 22])), Some(Arch::S390x));
        assert_eq!(Arch::from_elf_header(&header(2, 2, [0, 21])), None, "big-endian ppc64");
        assert_eq!(Arch::from_elf_header(&header(1, 1, [62, 0])), None, "x32");
        assert_eq!(Arch::from_elf_header(b"\x7fELF"), None);
    }

    #[test]
    fn reads_uname() {
        assert_eq!(Arch::from_uname("aarch64\n"), Some(Arch::Arm64));
        assert_eq!(Arch::from_uname("s390x"), Some(Arch::S390x));
        assert_eq!(Arch::from_uname("riscv64"), None);
    }

    #[test]
    fn arm_is_supported_from_3_5() {
        assert!(Arch::Arm64.needs_unsupported_arch(Line::V3_4.patch(45)));
        assert!(!Arch::Arm64.needs_unsupported_arch(Line::V3_5.patch(0)));
        assert!(!Arch::Amd64.needs_unsupported_arch(Line::V3_4.patch(45)));
    }
}
