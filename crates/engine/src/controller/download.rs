//! Gathers release tarballs into a folder that serves as `etcd.source`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fs, io};

use provision_etcd::release;
use provision_etcd::release::{ReleaseError, Request, Source};
use provision_inventory::Cluster;
use provision_plan::state::Code;
use provision_spec::release::tarball_name;
use provision_spec::{Arch, Version};
use serde::Serialize;

use super::{local, releases};
use crate::{Event, Events, Failure};

const SUMS: &str = "SHA256SUMS";

/// One tarball to get.
#[derive(Debug)]
pub struct Wanted(Request);

#[derive(Debug, Serialize)]
pub struct Gathered {
    pub version: Version,
    pub arch: Arch,
    pub file: String,
    pub sha256: String,
    /// False if the folder had it already.
    pub downloaded: bool,
}

impl Wanted {
    /// The inventory's version, under its pin, from its URL if it names one.
    pub fn by(cluster: &Cluster, arch: Arch) -> Self {
        Self(releases::request(cluster, arch))
    }

    pub fn upstream(version: Version, arch: Arch) -> Self {
        let cache = release::default_cache();
        Self(Request { source: Source::Upstream, version, arch, sha256: None, cache })
    }

    pub async fn gather(self, dir: PathBuf, events: Events) -> Result<Gathered, Failure> {
        let work = tokio::task::spawn_blocking(move || self.gather_blocking(&dir, &events));
        work.await
            .map_err(|cause| Failure::failed(Code::Download, cause.to_string(), "try again"))?
    }

    fn gather_blocking(&self, dir: &Path, events: &Events) -> Result<Gathered, Failure> {
        let Request { version, arch, .. } = self.0;
        let file = tarball_name(version, arch);
        let path = dir.join(&file);
        fs::create_dir_all(dir).map_err(|cause| Failure::local("create", dir, &cause))?;
        // Two runs on one folder would each drop the other's line from the list of sums.
        let _lock = File::open(dir)
            .and_then(|folder| folder.lock().map(|()| folder))
            .inspect_err(|cause| tracing::debug!("cannot lock {}: {cause}", dir.display()));
        let mut sums = read_sums(dir)?;

        let known = self.0.sha256.as_ref().or(sums.get(&file));
        let intact = known.filter(|sum| self.examine(&path, sum).is_ok()).cloned();
        let downloaded = intact.is_none();
        let sha256 = match intact {
            Some(sum) => sum,
            None => self.download(dir, &path, events)?,
        };
        if sums.insert(file.clone(), sha256.clone()).as_ref() != Some(&sha256) {
            let text: String = sums.iter().map(|(name, sum)| format!("{sum}  {name}\n")).collect();
            local::write(&dir.join(SUMS), text.as_bytes(), 0o644)?;
        }
        Ok(Gathered { version, arch, file, sha256, downloaded })
    }

    fn download(&self, dir: &Path, path: &Path, events: &Events) -> Result<String, Failure> {
        let what = format!("etcd {} for {}", self.0.version, self.0.arch);
        let progress = |done, total| events(Event::Download { what: &what, done, total });
        let (mut tarball, sum) =
            release::download(&self.0, dir, &progress).map_err(releases::failure)?;
        let mut staged = local::stage(path)?;
        io::copy(&mut tarball, &mut staged)
            .map_err(|error| Failure::local("write", path, &error))?;
        self.examine(staged.path(), &sum).map_err(|error| {
            let failure = releases::failure(error);
            let staged = staged.path().display().to_string();
            let message = failure.message.replace(&staged, &format!("the download of {what}"));
            Failure { message, ..failure }
        })?;
        local::commit(staged, path, 0o644)?;
        Ok(sum)
    }

    /// Reads it as `apply` will, so that a wrong tarball is found on this side of the air gap.
    fn examine(&self, tarball: &Path, sum: &str) -> Result<(), ReleaseError> {
        let (source, sha256) = (Source::Path(tarball.to_owned()), Some(sum.to_owned()));
        release::fetch(&Request { source, sha256, ..self.0.clone() }, &|_, _| {}).map(drop)
    }
}

/// By file name.
fn read_sums(dir: &Path) -> Result<BTreeMap<String, String>, Failure> {
    let text = local::read_if_present(&dir.join(SUMS))?.unwrap_or_default();
    let lines = text.lines().filter_map(|line| line.split_once(' '));
    Ok(lines.map(|(sum, name)| (name.trim_start_matches([' ', '*']).into(), sum.into())).collect())
}
