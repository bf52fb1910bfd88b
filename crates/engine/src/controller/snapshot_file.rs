//! The database that a restore starts from: where it comes from, and whether it is sound.

use std::path::{Path, PathBuf};

use provision_etcd::database;
use provision_etcd::database::{Database, DatabaseError};
use provision_plan::planners::rebuild::SnapshotFacts;
use provision_plan::state::{Code, LogPoint};
use tempfile::NamedTempFile;

use super::backups;
use super::backups::Manifest;
use crate::{Failure, Kind};

#[derive(Debug)]
pub struct SnapshotFile {
    pub(crate) path: PathBuf,
    pub(crate) database: Database,
    manifest: Option<Manifest>,
    /// The copy of one that came from stdin or a host, which goes with this value.
    _spool: Option<NamedTempFile>,
}

impl SnapshotFile {
    /// Reads the whole file, and compares it with its manifest if it has one.
    pub async fn open(path: PathBuf, bare: bool) -> Result<Self, Failure> {
        let label = path.display().to_string();
        Self::verify(path, &label, bare).await
    }

    /// `source` is a file, `-` for stdin, or MEMBER:PATH, which gives `None`.
    pub async fn local(source: &str, bare: bool) -> Result<Option<Self>, Failure> {
        let is_on_a_host = source.split_once(':').is_some_and(|(member, _)| !member.contains('/'));
        match source {
            "-" => Self::from_stdin(bare).await.map(Some),
            _ if is_on_a_host && !std::path::Path::new(source).exists() => Ok(None),
            _ => Self::open(source.into(), bare).await.map(Some),
        }
    }

    async fn from_stdin(bare: bool) -> Result<Self, Failure> {
        let spool = spool()?;
        let copied = async {
            let mut copy = tokio::fs::File::from(spool.reopen()?);
            tokio::io::copy(&mut tokio::io::stdin(), &mut copy).await?;
            copy.sync_all().await
        };
        copied.await.map_err(|cause| Failure::local("write", spool.path(), &cause))?;
        Self::spooled(spool, "the input", bare).await
    }

    pub(crate) async fn spooled(
        spool: NamedTempFile,
        label: &str,
        bare: bool,
    ) -> Result<Self, Failure> {
        let file = Self::verify(spool.path().to_owned(), label, bare).await?;
        Ok(Self { _spool: Some(spool), ..file })
    }

    async fn verify(path: PathBuf, label: &str, bare: bool) -> Result<Self, Failure> {
        let bad = |fault: String, hint: &str| {
            Failure::new(Kind::BadInput, Code::BadSnapshot, format!("{label} {fault}"), hint)
        };
        let another = "check the path, and unpack a file that is compressed; `backup --list` shows other snapshots";
        let database = inspect(&path).await.map_err(|fault| bad(fault.to_string(), another))?;
        if !database.sealed && !bare {
            let hint =
                "if it is a copy of a member's snap/db, pass --bare-db; if not, it was cut short";
            return Err(bad("does not end in a hash, as a snapshot does".into(), hint));
        }
        let manifest = backups::read_manifest(&path)?;
        if manifest.as_ref().is_some_and(|manifest| manifest.sha256 != database.file.sha256) {
            return Err(bad("is not the file that its manifest describes".into(), another));
        }
        Ok(Self { path, database, manifest, _spool: None })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn facts(&self) -> SnapshotFacts {
        let Database { file, revision, line, auth_enabled, applied, .. } = self.database.clone();
        let cluster = self.manifest.as_ref().map(|manifest| manifest.cluster.clone());
        let origin = self.manifest.as_ref().and_then(|manifest| manifest.cluster_id);
        SnapshotFacts {
            sha256: file.sha256,
            size: file.size,
            revision,
            line,
            auth_enabled,
            cluster,
            taken_at: origin.map(|cluster_id| LogPoint { cluster_id, index: applied }),
        }
    }
}

pub(crate) async fn inspect(path: &Path) -> Result<Database, DatabaseError> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || database::inspect(&path))
        .await
        .map_err(std::io::Error::from)?
}

/// In the cache, as the usual place for temporary files may be in memory.
pub(crate) fn spool_path() -> PathBuf {
    provision_etcd::release::default_cache().join("snapshot")
}

pub(crate) fn spool() -> Result<NamedTempFile, Failure> {
    crate::controller::local::stage(&spool_path())
}
