//! Where upstream publishes releases, and under which names.

use crate::{Arch, Version};

/// A release's files are at `<base>/v<version>/`: its tarballs and their `SHA256SUMS`.
pub const DEFAULT_BASE: &str = "https://github.com/etcd-io/etcd/releases/download";

pub fn tarball_name(version: Version, arch: Arch) -> String {
    format!("etcd-v{version}-linux-{arch}.tar.gz")
}
