//! One cluster's objects in a folder or a bucket.

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::{ObjectStore, ObjectStoreExt};
use provision_inventory::{Location, Name};
use provision_plan::state::ClusterId;
use provision_plan::state::stored::{self, StoredError};
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio_util::io::SyncIoBridge;

use crate::AuthMark;
use crate::names::{CHANGES, ENCRYPTED, SNAPSHOTS};
use crate::{
    Batch, Catalog, Error, FORMAT, Heartbeat, History, Lineage, MANIFEST_FORMAT, Manifest, Mark,
    backend, seal,
};

/// No request carries more, so that none runs out of time on a slow link.
pub(crate) const PART: usize = 5 << 20;

const LARGEST_DOCUMENT: u64 = 1 << 20;
const MISSING: &str = "is missing";

#[derive(Clone)]
pub struct Store {
    pub(crate) objects: Arc<dyn ObjectStore>,
    pub(crate) settings: provision_inventory::Store,
    pub(crate) cluster: Name,
    /// Set once a folder has been there. `None` for one that may be made again.
    has_existed: Option<Arc<AtomicBool>>,
}

impl Store {
    /// It reaches for nothing yet.
    pub fn open(settings: &provision_inventory::Store, cluster: &Name) -> Result<Self, Error> {
        let objects = backend::open(&settings.location, cluster)
            .map_err(|cause| unusable("open", &settings.location, &cause))?;
        Ok(Self {
            objects,
            settings: settings.clone(),
            cluster: cluster.clone(),
            has_existed: Some(Arc::default()),
        })
    }

    /// With the same keys, in a cache folder.
    pub fn in_cache(&self, folder: PathBuf) -> Result<Self, Error> {
        let settings = provision_inventory::Store {
            location: Location::Folder(folder),
            ..self.settings.clone()
        };
        Ok(Self { has_existed: None, ..Self::open(&settings, &self.cluster)? })
    }

    /// An object as the provider's own tools name it.
    pub fn url(&self, object: &str) -> String {
        format!("{}/{}/{object}", self.settings.location, self.cluster)
    }

    pub(crate) fn cannot<E: std::error::Error>(&self, verb: &'static str) -> impl Fn(E) -> Error {
        move |cause| unusable(verb, &self.settings.location, &cause)
    }

    /// Everything, of every cluster that has had this name.
    pub async fn catalog(&self) -> Result<Catalog, Error> {
        let mut catalog = Catalog::default();
        for lineage in self.lineages().await? {
            catalog.0.insert(lineage, self.history(lineage).await?);
        }
        Ok(catalog)
    }

    /// Of the cluster's last lineage. Without its changes, this takes few requests however much it writes.
    pub async fn outline(
        &self,
        cluster_id: ClusterId,
        with_changes: bool,
    ) -> Result<Catalog, Error> {
        let mut catalog = Catalog::default();
        if let Some(lineage) = self
            .lineages()
            .await?
            .into_iter()
            .filter(|lineage| lineage.cluster_id == cluster_id)
            .max()
        {
            catalog.0.insert(
                lineage,
                self.list(lineage, if with_changes { "" } else { SNAPSHOTS }).await?,
            );
        }
        Ok(catalog)
    }

    async fn lineages(&self) -> Result<Vec<Lineage>, Error> {
        let listed = self.objects.list_with_delimiter(None).await.map_err(self.cannot("list"))?;
        Ok(listed
            .common_prefixes
            .iter()
            .filter_map(|folder| Lineage::parse(folder.as_ref()))
            .collect())
    }

    /// Of any cluster that has had this name.
    pub async fn last_heartbeat(&self) -> Result<Option<(Lineage, Heartbeat)>, Error> {
        let mut all: Vec<(_, Heartbeat)> = Vec::new();
        for lineage in self.lineages().await? {
            match self.document(&lineage.heartbeat(), FORMAT).await {
                Err(Error::Damaged { .. }) => {}
                read => all.push((lineage, read?)),
            }
        }
        Ok(all.into_iter().max_by_key(|(_, beat)| beat.mark.time))
    }

    pub async fn history(&self, lineage: Lineage) -> Result<History, Error> {
        self.list(lineage, "").await
    }

    async fn list(&self, lineage: Lineage, folder: &str) -> Result<History, Error> {
        // It is read first, so that all that it vouches for is in the listing.
        let mut history = History::default();
        match self.document(&lineage.heartbeat(), FORMAT).await {
            Err(Error::Damaged { fault, .. }) if fault == MISSING => {}
            Err(Error::Damaged { object, fault }) => {
                history.heartbeat_fault = Some(format!("{} {fault}", self.url(&object)))
            }
            read => history.heartbeat = Some(read?),
        }
        let mut listing = self.objects.list(Some(&format!("{lineage}/{folder}").into()));
        while let Some(object) = listing.try_next().await.map_err(self.cannot("list"))? {
            history.add(object.location.as_ref(), object.size);
        }
        history.sort();
        Ok(history)
    }

    pub(crate) fn unread(&self, object: &str) -> impl Fn(object_store::Error) -> Error {
        move |cause| match cause {
            object_store::Error::NotFound { .. } => {
                Error::Damaged { object: object.into(), fault: MISSING.into() }
            }
            cause => self.cannot("read from")(cause),
        }
    }

    async fn get(&self, object: &str) -> Result<object_store::GetResult, Error> {
        self.objects.get(&object.into()).await.map_err(self.unread(object))
    }

    pub(crate) async fn document<T: DeserializeOwned>(
        &self,
        object: &str,
        format: u32,
    ) -> Result<T, Error> {
        let (found, object) = (self.get(object).await?, object.to_owned());
        if found.meta.size > LARGEST_DOCUMENT {
            return Err(Error::Damaged { object, fault: "is too large to be ours".into() });
        }
        let bytes = found.bytes().await.map_err(self.cannot("read from"))?;
        stored::parse(&String::from_utf8_lossy(&bytes), format).map_err(|error| match error {
            StoredError::Newer { found, known, .. } => Error::Newer { object, found, known },
            StoredError::Damaged(_) => Error::Damaged { object, fault: error.to_string() },
        })
    }

    /// Returns the snapshot's URL. The manifest goes last, as it makes the snapshot count.
    pub async fn put_snapshot(
        &self,
        lineage: Lineage,
        at: Mark,
        file: File,
        manifest: &Manifest,
    ) -> Result<String, Error> {
        let object = self
            .put_sealed(lineage.snapshot(at), io::BufReader::with_capacity(1 << 20, file))
            .await?;
        self.put_document(
            &lineage.manifest(at),
            &Manifest { recipients: self.recipients(), ..manifest.clone() },
        )
        .await?;
        Ok(self.url(&object))
    }

    fn recipients(&self) -> Vec<String> {
        self.settings.recipients.iter().map(|recipient| recipient.as_str().into()).collect()
    }

    /// Whether changes can go on top of this snapshot. Those for a new key are of no use on one for
    /// an old key, and none carries users, so it needs those of `auth` if that is given.
    pub async fn can_build_on(
        &self,
        lineage: Lineage,
        snapshot: Option<Mark>,
        auth: Option<AuthMark>,
    ) -> Result<bool, Error> {
        let Some(at) = snapshot else { return Ok(false) };
        match self.document::<Manifest>(&lineage.manifest(at), MANIFEST_FORMAT).await {
            Err(Error::Damaged { .. }) => Ok(false),
            manifest => manifest.map(|manifest| {
                manifest.recipients == self.recipients()
                    && (auth.is_none() || manifest.auth == auth)
            }),
        }
    }

    pub async fn put_changes(&self, batch: Batch) -> Result<(), Error> {
        match batch.encode(self.cluster.as_str()) {
            Some((name, bytes)) => self.put_sealed(name, io::Cursor::new(bytes)).await.map(drop),
            None => Ok(()),
        }
    }

    pub async fn put_heartbeat(
        &self,
        lineage: Lineage,
        mark: Mark,
        lead: i64,
        fault: Option<String>,
    ) -> Result<(), Error> {
        self.put_document(
            &lineage.heartbeat(),
            &Heartbeat { format: FORMAT, mark, lead: Some(lead), fault },
        )
        .await
    }

    async fn put_document(
        &self,
        object: &str,
        document: &impl serde::Serialize,
    ) -> Result<(), Error> {
        self.make_folder(object)?;
        let text = serde_json::to_string_pretty(document).map_err(self.cannot("write to"))? + "\n";
        self.objects
            .put(&object.into(), text.into())
            .await
            .map(drop)
            .map_err(self.cannot("write to"))
    }

    async fn put_sealed(
        &self,
        mut object: String,
        plain: impl Read + Send + 'static,
    ) -> Result<String, Error> {
        self.make_folder(&object)?;
        let recipients = self.settings.recipients.clone();
        object += if recipients.is_empty() { "" } else { ENCRYPTED };
        let upload = BufWriter::with_capacity(self.objects.clone(), object.as_str().into(), PART);
        let mut upload = SyncIoBridge::new(upload.with_max_concurrency(3));
        let sealing = tokio::task::spawn_blocking(move || {
            (seal::seal(plain, &mut upload, &recipients), upload.into_inner())
        });
        let (sealed, mut upload) = sealing.await.map_err(io::Error::from)?;
        if sealed.is_err() {
            // The first error is the one to tell, and parts that stay are never listed.
            let _ = upload.abort().await;
        }
        sealed.map_err(self.cannot("write to"))?;
        upload.shutdown().await.map_err(self.cannot("write to"))?;
        Ok(object)
    }

    /// A snapshot holds every secret in etcd, so its lineage's folder is private and kept out of
    /// git. The one above may be older than the store, and neither.
    fn make_folder(&self, object: &str) -> Result<(), Error> {
        let Location::Folder(folder) = &self.settings.location else { return Ok(()) };
        let own = folder.join(self.cluster.as_str());
        let lineage = own.join(object.split('/').next().unwrap_or(object));
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&lineage)?;
            std::fs::write(lineage.join(".gitignore"), "*\n")
        };
        let has_existed = self.has_existed.clone().unwrap_or_default();
        match (own.exists(), has_existed.load(Relaxed)) {
            // A new one would lie under the mount point, and be hidden when the volume is back.
            (false, true) => {
                Err(io::Error::other("its folder has gone, as when a volume is unmounted"))
            }
            _ if lineage.join(".gitignore").exists() => Ok(()),
            _ => make(),
        }
        .map(|()| has_existed.store(true, Relaxed))
        .map_err(self.cannot("write to"))
    }

    /// Moves all changes to another store, the oldest first.
    pub async fn ship_to(&self, other: &Self) -> Result<(), Error> {
        let listing = self.objects.list(None).map_ok(|object| object.location);
        let mut waiting: Vec<_> = listing.try_collect().await.map_err(self.cannot("list"))?;
        waiting.retain(|path| path.parts().any(|part| part.as_ref() == CHANGES));
        waiting.sort();
        for path in waiting {
            // Another follower on this machine may have been quicker.
            let bytes = match self.get(path.as_ref()).await {
                Err(Error::Damaged { .. }) => continue,
                found => found?.bytes().await.map_err(self.cannot("read from"))?,
            };
            other.make_folder(path.as_ref())?;
            other.objects.put(&path, bytes.into()).await.map_err(other.cannot("write to"))?;
            self.delete(vec![path.to_string()]).await?;
        }
        Ok(())
    }

    /// Deletes what has aged out of one lineage, and returns how many objects that was.
    pub async fn prune(&self, lineage: Lineage, now: i64) -> Result<usize, Error> {
        let expired = self.history(lineage).await?.expired(lineage, self.settings.retain, now);
        let count = expired.len();
        self.delete(expired).await.map(|()| count)
    }

    async fn delete(&self, objects: Vec<String>) -> Result<(), Error> {
        let mut deleting = self
            .objects
            .delete_stream(stream::iter(objects).map(|object| Ok(object.into())).boxed());
        while let Some(outcome) = deleting.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(cause) => return Err(self.cannot("delete from")(cause)),
            }
        }
        Ok(())
    }
}

/// The library's own text has the request and the answer, and only the last cause says why there was none.
fn unusable(verb: &'static str, location: &Location, error: &dyn std::error::Error) -> Error {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    let cause = causes.last().map_or_else(|| error.to_string(), ToString::to_string);
    // After its message, a provider's XML may repeat the token that it was sent.
    let told = cause.split("</Message>").next().unwrap_or_default();
    let cause = told.split(['<', '>', '\n']).filter(|part| {
        !part.starts_with(['?', '/']) && !["", "Error", "Code", "Message"].contains(part)
    });
    let cause = Vec::from_iter(cause.map(str::trim)).join(" ");
    Error::Unusable {
        verb,
        store: location.to_string(),
        cause: provision_files::printable(&format!("{cause:.400}")),
    }
}

#[test]
fn an_error_repeats_no_more_of_an_answer_than_its_message() {
    let answer = "400: <?xml version=\"1.0\"?>\n<Error><Code>InvalidToken</Code><Message>It is malformed.</Message><Token-0>hunter2</Token-0></Error>";
    let error = unusable("list", &Location::Folder("b".into()), &io::Error::other(answer));
    assert_eq!(error.to_string(), "cannot list b: 400: InvalidToken It is malformed.");
}
