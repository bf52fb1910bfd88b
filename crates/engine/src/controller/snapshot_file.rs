//! The database that a restore starts from: where it comes from, and whether it is sound.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use provision_etcd::KeyValue;
use provision_etcd::database;
use provision_etcd::database::{Database, DatabaseError, Reader};
use provision_inventory::Cluster;
use provision_plan::planners::rebuild::{Age, SnapshotFacts};
use provision_plan::state::{Code, LogPoint, timestamp};
use provision_store::Fetched;
use tempfile::NamedTempFile;

use super::backups;
use super::backups::Manifest;
use crate::{Event, Events, Failure, Kind, clock};

pub use provision_store::Target;

/// Where a command is to get its snapshot.
#[derive(Debug, Clone)]
pub enum Source {
    /// A file, `-` for stdin, or MEMBER:PATH.
    Named {
        name: String,
        bare: bool,
    },
    Store(Target),
}

impl Source {
    /// A file that is called `latest` is that file.
    pub fn named(name: &str, bare: bool) -> Self {
        match name {
            "latest" if !Path::new(name).is_file() => Self::Store(Target::Latest),
            _ => Self::Named { name: name.into(), bare },
        }
    }
}

#[derive(Debug)]
pub struct SnapshotFile {
    pub(crate) path: PathBuf,
    pub(crate) database: Database,
    manifest: Option<Manifest>,
    pub(crate) age: Age,
    newest_revision: Option<i64>,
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

    pub async fn from_store(
        cluster: &Cluster,
        target: Target,
        events: &Events,
    ) -> Result<Self, Failure> {
        let scratch = || spool().map_err(|failure| std::io::Error::other(failure.message));
        let store = backups::store(cluster)?;
        if let Err(error) = backups::outbox(&store)?.ship_to(&store).await {
            events(Event::Warning(&format!(
                "changes that a follower has left on this machine are not in the store: {error}"
            )));
        }
        let Fetched { file, database, manifest, mark, newest_revision, mut warnings } =
            store.fetch(target, &scratch).await?;
        if mark.time / 1000 > clock::now() + 120 {
            warnings.push(format!(
                "{mark} is dated ahead, so others may be newer; `backup --list` shows them"
            ));
        }
        warnings.iter().for_each(|warning| events(Event::Warning(warning)));
        if let Target::Time(time) = target {
            events(Event::Note(&format!(
                "to repeat this with the same point, pass --at {}",
                timestamp::precise(time)
            )));
        }
        Ok(Self {
            path: file.path().into(),
            database,
            manifest: Some(manifest),
            age: Age::Taken(mark.time / 1000),
            newest_revision: Some(newest_revision),
            _spool: Some(file),
        })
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
        Ok(Self { _spool: Some(spool), age: Age::Unknown, ..file })
    }

    async fn verify(path: PathBuf, label: &str, bare: bool) -> Result<Self, Failure> {
        let bad = |fault: String, hint: &str| {
            Failure::new(Kind::BadInput, Code::BadSnapshot, format!("{label} {fault}"), hint)
        };
        let another = match label.ends_with(".db.zst") || label.ends_with(".db.zst.age") {
            true => {
                "an object of the store is reached through the inventory: name `latest`, or give `restore` its --revision"
            }
            false => {
                "check the path, and unpack a file that is compressed; `backup --list` shows other snapshots"
            }
        };
        let database = inspect(&path).await.map_err(|fault| bad(fault.to_string(), another))?;
        if database.seal.is_none() && !bare {
            let hint =
                "if it is a copy of a member's snap/db, pass --bare-db; if not, it was cut short";
            return Err(bad("does not end in a hash, as a snapshot does".into(), hint));
        }
        let manifest = backups::read_manifest(&path)?;
        if manifest.as_ref().is_some_and(|manifest| manifest.sha256 != database.file.sha256) {
            return Err(bad("is not the file that its manifest describes".into(), another));
        }
        let taken = manifest
            .as_ref()
            .and_then(|manifest| timestamp::parse(&manifest.time))
            .map(|time| time / 1000);
        let written = || path.metadata().map_or(Age::Unknown, |file| Age::Written(file.mtime()));
        let age = taken.map_or_else(written, Age::Taken);
        Ok(Self { path, database, manifest, age, newest_revision: None, _spool: None })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// The keys that exist in it.
    pub(crate) fn each_key(
        &self,
        visit: impl FnMut(KeyValue) -> std::io::Result<()>,
    ) -> Result<(), Failure> {
        self.read(|reader| reader.each_key(visit))
    }

    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(Reader) -> Result<T, DatabaseError>,
    ) -> Result<T, Failure> {
        let result = tokio::task::block_in_place(|| work(Reader::open(&self.path)?));
        result.map_err(|fault| {
            Failure::local("go through", &self.path, &std::io::Error::other(fault))
        })
    }

    pub fn facts(&self) -> SnapshotFacts {
        let Database { file, revision, keys, line, auth_enabled, applied, .. } =
            self.database.clone();
        let cluster = self.manifest.as_ref().map(|manifest| manifest.cluster.clone());
        let origin = self.manifest.as_ref().and_then(|manifest| manifest.cluster_id);
        SnapshotFacts {
            sha256: file.sha256,
            size: file.size,
            revision,
            keys,
            line,
            auth_enabled,
            cluster,
            age: self.age,
            newest_revision: self.newest_revision,
            certificates: self.manifest.as_ref().and_then(|manifest| manifest.certificates.clone()),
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

pub(crate) fn spool_fault(cause: std::io::Error) -> Failure {
    Failure::local("use a file beside", &spool_path(), &cause)
}

pub(crate) fn spool() -> Result<NamedTempFile, Failure> {
    crate::controller::local::stage(&spool_path())
}
