//! What all labs on a machine share: packages, the image and the etcd releases.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::process::{PATH, Run, script};
use crate::{System, release};

/// What the lab runs on this machine, and the programs that tests compare the product with.
const PACKAGES: [&str; 10] = [
    "debian-archive-keyring",
    "golang-cfssl",
    "iproute2",
    "mmdebstrap",
    "mount",
    "nftables",
    "openssh-client",
    "openssl",
    "systemd-container",
    "util-linux",
];
const IMAGE_SCRIPT: &str = include_str!("scripts/image.sh");
const RELEASE_SCRIPT: &str = include_str!("scripts/release.sh");

/// Installs missing packages, builds the images that every run of the tests needs and fetches the etcd releases, unless that is done.
///
/// Any number of threads and processes may call this at once.
pub fn prepare() -> Result<()> {
    let cache = Cache::get()?;
    [System::Containers, System::Firewalls].into_iter().try_for_each(|it| cache.image(it).map(drop))
}

/// Installs whichever of these Debian packages this machine lacks.
pub fn install_packages(names: &[&str]) -> Result<()> {
    let result = isolated(include_str!("scripts/packages.sh")).args(names).run();
    result.map(drop).with_context(|| format!("cannot install the packages {}", names.join(", ")))
}

pub(crate) struct Cache {
    dir: PathBuf,
}

impl Cache {
    /// The cache, complete.
    pub fn get() -> Result<&'static Self> {
        static READY: OnceLock<Cache> = OnceLock::new();
        if let Some(cache) = READY.get() {
            return Ok(cache);
        }
        ensure!(
            rustix::process::geteuid().is_root(),
            "the lab needs root; `cargo xtask test` and `cargo xtask demo` ask for it"
        );
        let dir = std::env::var_os("PROVISION_LAB_CACHE")
            .unwrap_or_else(|| "/var/cache/etcdctl-provision-lab".into());
        let cache = Self { dir: std::path::absolute(dir)? };
        cache.fill()?;
        Ok(READY.get_or_init(|| cache))
    }

    /// Named after its recipe, so that a changed recipe is built beside the image in use.
    pub fn image(&self, system: System) -> Result<PathBuf> {
        let recipe = Sha256::digest(system.recipe().concat() + IMAGE_SCRIPT);
        let image = self.dir.join(format!("image-{}", hex::encode(&recipe[..4])));
        let mirror = std::env::var_os("PROVISION_LAB_MIRROR").unwrap_or_default();
        build_once(&image, &format!("the image {system:?}"), |out| {
            isolated(IMAGE_SCRIPT).arg(out).arg(mirror).args(system.recipe()).run()
        })?;
        Ok(image)
    }

    pub fn suite(&self, suite: &str) -> PathBuf {
        self.dir.join(format!("etcd-{suite}"))
    }

    pub fn labs(&self) -> PathBuf {
        self.dir.join("labs")
    }

    /// Fetched at its first use, as only the benchmark has one.
    pub fn python(&self) -> Result<PathBuf> {
        let (image, python) = (self.image(System::Debian12)?, self.dir.join("python"));
        build_once(&python, "Python for hosts", |out| {
            isolated(include_str!("scripts/python.sh")).arg(out).arg(image).run()
        })?;
        Ok(python)
    }

    fn fill(&self) -> Result<()> {
        fs::create_dir_all(self.labs())
            .with_context(|| format!("cannot create {}", self.labs().display()))?;
        lock(&self.dir).and_then(|_lock| install_packages(&PACKAGES))?;
        let image = self.image(System::Debian12)?;
        for suite in release::suites() {
            build_once(&self.suite(suite), &format!("etcd from Debian {suite}"), |out| {
                isolated(RELEASE_SCRIPT).arg(out).arg(suite).arg(&image).run()
            })?;
        }
        Ok(())
    }
}

/// Waits for the lock on a folder, which lasts as long as the returned file.
pub(crate) fn lock(dir: &Path) -> Result<File> {
    let file = File::open(dir).with_context(|| format!("cannot open {}", dir.display()))?;
    file.lock().with_context(|| format!("cannot lock {}", dir.display()))?;
    Ok(file)
}

/// A script with our environment, for its proxy settings, and with mounts of its own. An
/// interrupted build therefore leaves nothing mounted in a folder that the next one deletes.
fn isolated(text: &str) -> Command {
    let mut command = Command::new("unshare");
    command.env("PATH", PATH).arg("--mount").args(script(text));
    command
}

/// `target` appears by a rename, so it is complete if it exists.
fn build_once(
    target: &Path,
    what: &str,
    build: impl FnOnce(&Path) -> Result<Vec<u8>>,
) -> Result<()> {
    if target.exists() {
        return Ok(());
    }
    let _lock = lock(target.parent().context("the cache has no folder")?)?;
    // Another process may have built it while this one waited.
    if target.exists() {
        return Ok(());
    }
    eprintln!("lab: preparing {what}");
    let partial = target.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    build(&partial).with_context(|| format!("cannot prepare {what}"))?;
    Ok(fs::rename(&partial, target)?)
}
