//! Makes the database as it was at a point in the past, out of a snapshot and the changes after it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use provision_etcd::Event;
use provision_etcd::database::{self, Database, DatabaseError, Reader};
use provision_etcd::spool::Spool;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use crate::changes::Changes;
use crate::names::{ENCRYPTED, Object};
use crate::route::Route;
use crate::seal::{Identities, opens, read_identities, unseal};
use crate::store::PART;
use crate::{Catalog, Error, History, MANIFEST_FORMAT, Manifest, Mark, Store, Target};

const SMALL: u64 = 1 << 20;

pub struct Fetched {
    pub file: NamedTempFile,
    pub database: Database,
    /// Of the snapshot that it starts from, with the certificates that later ones list.
    pub manifest: Manifest,
    /// The revision, and the last time at which the cluster is known to have been at it.
    pub mark: Mark,
    /// The newest revision of the same cluster that the store knows of.
    pub newest_revision: i64,
    pub warnings: Vec<String>,
}

struct Fetch<'a> {
    store: &'a Store,
    target: Target,
    scratch: &'a dyn Fn() -> io::Result<NamedTempFile>,
    identities: OnceLock<Arc<Identities>>,
}

impl Store {
    /// A damaged object is passed over if others lead to the same point. `scratch` makes the files.
    pub async fn fetch(
        &self,
        target: Target,
        scratch: &dyn Fn() -> io::Result<NamedTempFile>,
    ) -> Result<Fetched, Error> {
        let fetch = Fetch { store: self, target, scratch, identities: OnceLock::new() };
        let (mut catalog, mut damage) = (self.catalog().await?, Vec::new());
        loop {
            let route = catalog.route(target).map_err(|miss| {
                let flaws = catalog.0.values().flat_map(History::flaws);
                let flaws =
                    flaws.map(|(object, flaw)| format!("{} {flaw}", self.url(&object.path)));
                Error::Missed { miss, damage: damage.iter().cloned().chain(flaws).collect() }
            })?;
            let fetched = match fetch.follow(&route, &catalog).await {
                Err(Error::WrongIdentity(object)) => {
                    Err(fetch.blame(object, catalog.0.get(&route.window.lineage)).await)
                }
                fetched => fetched,
            };
            match fetched {
                Err(Error::Damaged { object, fault }) => {
                    damage.push(format!("{} {fault}", self.url(&object)));
                    catalog.0.entry(route.window.lineage).or_default().damaged.push(object);
                }
                Err(error) => return Err(error),
                Ok(mut fetched) => {
                    fetched.warnings.extend(
                        damage
                            .iter()
                            .map(|fault| format!("{fault}; other objects lead to the same point")),
                    );
                    return Ok(fetched);
                }
            }
        }
    }
}

impl Fetch<'_> {
    async fn follow(&self, route: &Route, catalog: &Catalog) -> Result<Fetched, Error> {
        let lineage = route.window.lineage;
        // They are the smaller part, so a fault in them shows sooner.
        let (events, lifetimes, mark) = self.changes(route).await?;
        let (mut file, mut database, mut manifest) = self.snapshot(route).await?;
        if mark.revision > database.revision {
            let (snapshot, out) = (file, (self.scratch)()?);
            let replaying = spawn_blocking(move || {
                Reader::open(snapshot.path())?.replay(
                    &events,
                    &lifetimes,
                    mark.revision,
                    out.as_file(),
                )?;
                Ok((database::inspect(out.path())?, out))
            });
            (database, file) = replaying
                .await
                .map_err(io::Error::from)?
                .map_err(|fault| of_database(&route.snapshot, fault))?;
        }

        let mut warnings = Vec::new();
        // A revocation holds also for a point before it, and for a cluster that was rebuilt since.
        for (own, history) in &catalog.0 {
            let Some(newest) = history.newest_snapshot() else { continue };
            match self.store.document(&own.manifest(newest), MANIFEST_FORMAT).await {
                Ok(Manifest { certificates: Some(serials), .. }) => {
                    manifest.certificates.get_or_insert_default().merge(serials)
                }
                Ok(_) => {}
                Err(error) => {
                    warnings.push(format!("{error}, so what it lists as revoked is not known"))
                }
            }
        }
        if matches!(self.target, Target::Time(time) if time > mark.time) {
            warnings.push(format!("no follower was connected at that time, so this is {mark}; --revision reaches the later ones"));
        }
        let fault = catalog.0.get(&lineage).and_then(|history| history.heartbeat_fault.as_ref());
        warnings.extend(fault.map(|fault| {
            format!("{fault}, so it cannot be told whether the last changes are missing")
        }));
        let older = catalog
            .windows()
            .into_iter()
            .rfind(|window| window.lineage != lineage && window.last.time < mark.time);
        // A cluster that was restored has gone on from a later revision, and one built anew has not.
        let older = older.filter(|older| older.last.revision >= route.window.first.revision);
        if let Some(older) = older.filter(|_| self.target == Target::Latest) {
            warnings.push(format!("the cluster was built anew; the backups from before that end at {}, which --at reaches", older.last));
        }
        let marks = catalog.0.get(&lineage).into_iter().flat_map(|history| history.marks());
        let newest_revision = marks.map(|mark| mark.revision).fold(mark.revision, i64::max);
        Ok(Fetched { file, database, manifest, mark, newest_revision, warnings })
    }

    async fn snapshot(&self, route: &Route) -> Result<(NamedTempFile, Database, Manifest), Error> {
        let (lineage, object) = (route.window.lineage, &route.snapshot);
        let name = lineage.manifest(object.end);
        let manifest: Manifest = self.store.document(&name, MANIFEST_FORMAT).await?;
        if (manifest.cluster.as_str(), manifest.cluster_id, manifest.revision)
            != (self.store.cluster.as_str(), Some(lineage.cluster_id), Some(object.end.revision))
        {
            let other = if manifest.cluster != self.store.cluster.as_str() {
                format!("the cluster {:?}", manifest.cluster)
            } else if manifest.cluster_id != Some(lineage.cluster_id) {
                "another cluster ID".to_owned()
            } else {
                "another revision".to_owned()
            };
            let fault = format!("belongs elsewhere: it is of {other}");
            return Err(Error::Damaged { object: name, fault });
        }
        let file = self.open(object, (self.scratch)()?).await?;
        let path = file.path().to_owned();
        let inspected = spawn_blocking(move || database::inspect(Path::new(&path)))
            .await
            .map_err(io::Error::from)?;
        let database = inspected.map_err(|fault| of_database(object, fault))?;
        match (&database.file.sha256, database.revision) == (&manifest.sha256, object.end.revision)
        {
            true => Ok((file, database, manifest)),
            false => Err(Error::Damaged {
                object: object.path.clone(),
                fault: "is not the snapshot that its manifest describes".into(),
            }),
        }
    }

    /// The writes up to the target, the lifetimes of their leases, and where they end.
    async fn changes(
        &self,
        route: &Route,
    ) -> Result<(Spool<Event>, BTreeMap<i64, Option<i64>>, Mark), Error> {
        let (mut events, mut lifetimes) =
            (Spool::new((self.scratch)()?.into_file()), BTreeMap::new());
        // The mark's time is the last at which the follower is known to have kept up.
        let (mut mark, mut is_behind, mut was_away) = (route.snapshot.end, false, false);
        let ahead = if route.changes.iter().all(|object| object.size < SMALL) { 8 } else { 2 };
        let downloads = stream::iter(&route.changes)
            .map(|object| async move { Ok::<_, Error>((object, self.download(object).await?)) });
        let mut downloads = std::pin::pin!(downloads.buffered(ahead));
        while let Some((object, sealed)) = downloads.try_next().await? {
            let mut bytes = Vec::new();
            unseal(&object.path, sealed, &mut bytes, self.identities(object)?.as_deref())?;
            let changes = Changes::decode_as(
                bytes.into(),
                self.store.cluster.as_str(),
                route.window.lineage,
                object,
            )?;
            let had = mark.revision;
            if object.start.revision == had && !is_behind {
                mark.time = mark.time.max(object.start.time);
            }
            for write in changes.writes().filter(|write| write.event.entry.mod_revision > had) {
                let entry = &write.event.entry;
                let is_beyond = match self.target {
                    Target::Latest => false,
                    Target::Time(time) => write.time > time,
                    Target::Revision(revision) => entry.mod_revision > revision,
                };
                if is_beyond {
                    was_away = write.is_late;
                    break;
                }
                mark = Mark {
                    revision: entry.mod_revision,
                    time: if write.is_late { mark.time } else { write.time },
                };
                is_behind = write.is_late;
                if entry.lease != 0 {
                    lifetimes.entry(entry.lease).or_default();
                }
                events.push(&write.event)?;
            }
            for lease in changes.leases {
                lifetimes.entry(lease.id).and_modify(|seconds| *seconds = Some(lease.seconds));
            }
        }
        mark.time = match self.target {
            Target::Latest => route.window.last.time,
            Target::Time(time) if !was_away => time,
            Target::Time(_) | Target::Revision(_) => mark.time,
        };
        Ok((events.finished()?, lifetimes, mark))
    }

    async fn open<W: Write + Send + 'static>(
        &self,
        object: &Object,
        mut out: W,
    ) -> Result<W, Error> {
        let (identities, name) = (self.identities(object)?, object.path.clone());
        let sealed = self.download(object).await?;
        let opening = spawn_blocking(move || {
            unseal(&name, sealed, &mut out, identities.as_deref()).map(|()| out)
        });
        opening.await.map_err(io::Error::from)?
    }

    /// Into a file, so that a connection that breaks is never taken for damage.
    async fn download(&self, object: &Object) -> Result<File, Error> {
        let mut file = (self.scratch)()?.into_file();
        let parts = stream::iter((0..object.size).step_by(PART))
            .map(|start| self.part(object, start, PART));
        let mut parts = std::pin::pin!(parts.buffered(2));
        while let Some(part) = parts.try_next().await? {
            file.write_all(part.as_ref())?;
        }
        file.rewind()?;
        Ok(file)
    }

    async fn part(
        &self,
        object: &Object,
        start: u64,
        length: usize,
    ) -> Result<impl AsRef<[u8]>, Error> {
        let (path, end) = (object.path.as_str().into(), object.size.min(start + length as u64));
        self.store
            .objects
            .get_range(&path, start..end)
            .await
            .map_err(self.store.unread(&object.path))
    }

    /// Where the identity opens the objects around it, the fault is the object's own.
    async fn blame(&self, object: String, history: Option<&History>) -> Error {
        let lists = history.into_iter().flat_map(|history| [&history.changes, &history.snapshots]);
        let ends = lists.flat_map(|list| list.first().into_iter().chain(list.last()));
        for other in ends.filter(|other| other.path.ends_with(ENCRYPTED)) {
            let head = self.part(other, 0, 1 << 16).await;
            if head
                .ok()
                .zip(self.identities.get())
                .is_some_and(|(head, identities)| opens(head.as_ref(), identities))
            {
                return Error::Damaged {
                    object,
                    fault: "is altered, or was written for another key than the others".into(),
                };
            }
        }
        Error::WrongIdentity(self.store.url(&object))
    }

    fn identities(&self, object: &Object) -> Result<Option<Arc<Identities>>, Error> {
        if object.path.ends_with(ENCRYPTED) && self.identities.get().is_none() {
            let _ =
                self.identities.set(read_identities(self.store.settings.identity.as_ref())?.into());
        }
        Ok(self.identities.get().filter(|_| object.path.ends_with(ENCRYPTED)).cloned())
    }
}

fn of_database(object: &Object, fault: DatabaseError) -> Error {
    match fault {
        DatabaseError::Io(cause) => cause.into(),
        fault => Error::Damaged { object: object.path.clone(), fault: fault.to_string() },
    }
}
