//! Real etcd releases, as folders of binaries.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cache::Cache;
use crate::process::Run;

/// An etcd release on this machine.
#[derive(Clone, Debug)]
pub struct Release {
    /// As in an inventory: `3.5.16`.
    pub version: String,
    /// Holds `etcd`, `etcdctl` and, where the release has one, `etcdutl`.
    pub dir: PathBuf,
}

struct Source {
    series: &'static str,
    suite: &'static str,
    /// Names a folder to use in place of the suite's packages.
    variable: &'static str,
}

const V3_4: Source =
    Source { series: "3.4", suite: "bookworm", variable: "PROVISION_LAB_ETCD_3_4" };
const V3_5_OLD: Source =
    Source { series: "3.5", suite: "trixie", variable: "PROVISION_LAB_ETCD_3_5_OLD" };
const V3_5: Source = Source { series: "3.5", suite: "forky", variable: "PROVISION_LAB_ETCD_3_5" };

/// The suites to fetch. The image's own is always among them, for its packages.
pub(crate) fn suites() -> impl Iterator<Item = &'static str> {
    let wanted = [V3_5_OLD, V3_5].into_iter().filter(|source| !source.is_replaced());
    std::iter::once(V3_4).chain(wanted).map(|source| source.suite)
}

impl Release {
    /// The 3.4 of Debian 12.
    pub fn v3_4() -> Result<Self> {
        V3_4.release()
    }

    /// The 3.5 of Debian 13, which is older than [`Release::v3_5`].
    pub fn v3_5_old() -> Result<Self> {
        V3_5_OLD.release()
    }

    /// The 3.5 of Debian 14.
    pub fn v3_5() -> Result<Self> {
        V3_5.release()
    }

    /// A 3.6 that the caller brings, as Debian has none.
    pub fn v3_6() -> Result<Self> {
        Self::named_by("PROVISION_LAB_ETCD_3_6")
    }

    /// The same for 3.7.
    pub fn v3_7() -> Result<Self> {
        Self::named_by("PROVISION_LAB_ETCD_3_7")
    }

    fn named_by(variable: &str) -> Result<Self> {
        let wanted = || format!("{variable} must name a folder of etcd binaries");
        Self::at(std::env::var_os(variable).with_context(wanted)?).with_context(wanted)
    }

    /// The release whose binaries are in `dir`.
    pub fn at(dir: impl Into<PathBuf>) -> Result<Self> {
        let dir = std::path::absolute(dir.into())?;
        let etcd = dir.join("etcd");
        let banner = String::from_utf8(Command::new(&etcd).env_clear().arg("--version").run()?)?;
        let version = banner
            .lines()
            .find_map(|line| line.strip_prefix("etcd Version: "))
            .with_context(|| format!("{} --version names no version", etcd.display()))?;
        Ok(Self { version: version.to_owned(), dir })
    }

    /// Debian's `etcd-client` and `etcd-server` packages, which `dpkg -i` installs on a host.
    pub fn debian_packages() -> Result<Vec<PathBuf>> {
        let mut packages = fs::read_dir(Cache::get()?.suite(V3_4.suite).join("debs"))?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        packages.sort();
        Ok(packages)
    }
}

impl Source {
    fn is_replaced(&self) -> bool {
        std::env::var_os(self.variable).is_some()
    }

    fn release(&self) -> Result<Release> {
        let Self { series, suite, variable } = self;
        if self.is_replaced() {
            return Release::named_by(variable);
        }
        let hint = format!("set {variable} to a folder of etcd {series} binaries");
        let release = Release::at(Cache::get()?.suite(suite).join("bin"))
            .with_context(|| format!("the etcd of Debian {suite} does not run here; {hint}"))?;
        ensure!(
            release.version.starts_with(&format!("{series}.")),
            "Debian {suite} has moved on to etcd {}; {hint}",
            release.version
        );
        Ok(release)
    }
}
