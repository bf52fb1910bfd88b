//! The operating systems that a lab's hosts can have.

/// The image of each is built when a lab first asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// What [`Lab::boot`](crate::Lab::boot) gives.
    Debian12,
    Debian13,
    /// Debian 14's systemd, with sudo-rs for sudo and uutils for coreutils, as Ubuntu has them.
    Newest,
    /// Debian 12 with Docker, containerd and runc, none of them started.
    Containers,
    /// Debian 12 with nftables and firewalld, neither of them started.
    Firewalls,
}

impl System {
    /// The Debian suite, and the packages that it has beyond those of every host.
    pub(crate) fn recipe(self) -> [&'static str; 2] {
        match self {
            Self::Debian12 => ["bookworm", "sudo"],
            Self::Debian13 => ["trixie", "sudo"],
            Self::Newest => ["forky", "sudo-rs,rust-coreutils"],
            Self::Containers => ["bookworm", "sudo,containerd,runc,docker.io"],
            Self::Firewalls => ["bookworm", "sudo,nftables,firewalld,netbase"],
        }
    }

    /// Otherwise its hosts have the control groups of this machine, which may be of version 1.
    pub(crate) fn needs_cgroup_v2(self) -> bool {
        matches!(self, Self::Newest | Self::Containers)
    }
}
