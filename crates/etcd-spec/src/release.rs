//! Where upstream publishes releases, and under which names.

use crate::{Arch, Version};

/// A release's files are at `<base>/v<version>/`: its tarballs and their `SHA256SUMS`.
pub const DEFAULT_BASE: &str = "https://github.com/etcd-io/etcd/releases/download";

pub fn tarball_name(version: Version, arch: Arch) -> String {
    format!("etcd-v{version}-linux-{arch}.tar.gz")
}

/// The SHA-256 of upstream's tarball, where others than its server vouch for one.
pub fn known_checksum(version: Version, arch: Arch) -> Option<&'static str> {
    let start = format!("{version}\t{arch}\t");
    let mut rows = include_str!("checksums.tsv").lines();
    rows.find_map(|row| row.strip_prefix(&start))?.split('\t').next()
}
