//! A user's surroundings, in which the manual's commands work as printed.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::PATH;
use crate::{Lab, Release};

/// OpenSSH finds its configuration through the password file, and pays no heed to `HOME`.
const SSH: &str = "#!/bin/sh\nexec /usr/bin/ssh -F \"$HOME/.ssh/config\" \"$@\"\n";

impl Lab {
    /// Has `ssh ADDRESS` log in to a host as `ops`, and links the release into [`Lab::dir`] as
    /// `etcd-release`. Returns a `PATH` for [`Lab::command`] that has `product` as `etcdctl-provision`.
    pub fn furnish(&self, product: &Path, release: &Release) -> Result<String> {
        let product = fs::canonicalize(product)
            .with_context(|| format!("cannot find {}", product.display()))?;
        let (bin, ssh) = (self.home().join("bin"), self.home().join(".ssh"));
        fs::create_dir_all(&bin)?;
        symlink(product, bin.join("etcdctl-provision"))?;
        symlink(&release.dir, self.dir().join("etcd-release"))?;
        fs::write(bin.join("ssh"), SSH)?;
        fs::set_permissions(bin.join("ssh"), fs::Permissions::from_mode(0o755))?;

        let (key, known_hosts) = (self.key().display(), self.known_hosts().display());
        let config =
            format!("User ops\nIdentityFile \"{key}\"\nUserKnownHostsFile \"{known_hosts}\"\n");
        fs::create_dir_all(&ssh)?;
        fs::write(ssh.join("config"), config)?;
        Ok(format!("{}:{PATH}", bin.display()))
    }
}
