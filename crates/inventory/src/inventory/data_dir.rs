//! Which folders may be handed over to etcd, and which may hold its binaries.

use crate::HostPath;
use crate::input::Scalar;
use crate::name::is_made_of;

/// A folder that we may give to the `etcd` user, close to everyone else, and name in a unit file
/// without escaping.
pub(super) struct DataDir(pub HostPath);

impl Scalar for DataDir {
    const WHAT: &str = "a folder that etcd can have to itself";
    const HINT: &str = "write an absolute path such as /var/lib/etcd, made of letters, digits and \
                        `._+@-`, that is not a home or system folder";

    fn read(text: &str) -> Option<Self> {
        let path: HostPath = text.parse().ok()?;
        let is_ours = path.starts_with(&InstallDir::default().root());
        (is_made_of(text, "/._+@-") && !is_ours && !belongs_to_system(&path)).then_some(Self(path))
    }
}

/// A folder that may hold anything else. We keep to a folder of our own inside it.
pub(super) struct InstallDir(HostPath);

impl InstallDir {
    pub fn root(&self) -> HostPath {
        self.0.join("etcdctl-provision")
    }
}

impl Default for InstallDir {
    fn default() -> Self {
        Self(HostPath::root().join("opt"))
    }
}

impl Scalar for InstallDir {
    const WHAT: &str = "a folder that etcd can be run from";
    const HINT: &str = "write an absolute path such as /var/lib, made of letters, digits and `._+@-`, \
                        outside /etc, homes and temporary folders";

    fn read(text: &str) -> Option<Self> {
        let path: HostPath = text.parse().ok()?;
        // The unit hides the first four, and the rest are the system's or do not last.
        let unfit = ["home", "root", "tmp", "var/tmp", "dev", "etc", "proc", "run", "sys"];
        let is_unfit = unfit.iter().any(|folder| path.starts_with(&HostPath::root().join(folder)));
        (is_made_of(text, "/._+@-") && !is_unfit).then_some(Self(path))
    }
}

fn belongs_to_system(path: &HostPath) -> bool {
    let parts: Vec<&str> = path.as_str().split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        ["dev", "shm", _, ..] => false,
        ["usr", "local", name, ..] => {
            matches!(name, "bin" | "etc" | "include" | "lib" | "lib64" | "sbin" | "share" | "src")
        }
        [] | ["home", _] => true,
        ["bin" | "boot" | "dev" | "etc" | "lib" | "lib32" | "lib64", ..] => true,
        ["proc" | "sbin" | "sys" | "usr", ..] => true,
        ["home" | "media" | "mnt" | "opt" | "root" | "run" | "srv" | "tmp" | "var"] => true,
        ["var", "backups" | "cache" | "db" | "lib" | "local" | "lock" | "log" | "mail"] => true,
        ["var", "opt" | "run" | "spool" | "tmp"] => true,
        ["var", "lib", "apt" | "dpkg" | "rpm" | "systemd", ..] => true,
        _ => false,
    }
}
