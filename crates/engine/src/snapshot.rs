//! The database that a restore starts from: where it comes from, and whether it is sound.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::future::join_all;
use provision_etcd::database::{self, Database, Excerpt};
use provision_inventory::HostPath;
use provision_plan::planners::rebuild::{LogPosition, SnapshotFacts};
use provision_plan::state::flags::Storage;
use provision_plan::state::ids::HostId;
use tempfile::NamedTempFile;

use crate::Session;
use crate::backups::{self, Manifest};
use crate::failure::{Failure, Kind};
use crate::log::{LOGS, read_segment};
use crate::node::Node;
use crate::script::Script;
use crate::store::look_up;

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

    /// For input that can be read only once.
    pub async fn from_stdin(bare: bool) -> Result<Self, Failure> {
        let spool = spool()?;
        let copied = async {
            let mut copy = tokio::fs::File::from(spool.reopen()?);
            tokio::io::copy(&mut tokio::io::stdin(), &mut copy).await?;
            copy.sync_all().await
        };
        copied.await.map_err(|cause| Failure::local("write", spool.path(), &cause))?;
        Self::spooled(spool, "the input", bare).await
    }

    async fn spooled(spool: NamedTempFile, label: &str, bare: bool) -> Result<Self, Failure> {
        let file = Self::verify(spool.path().to_owned(), label, bare).await?;
        Ok(Self { _spool: Some(spool), ..file })
    }

    async fn verify(path: PathBuf, label: &str, bare: bool) -> Result<Self, Failure> {
        let bad = |fault: String, hint: &str| {
            Failure::new(Kind::BadInput, "bad-snapshot", format!("{label} {fault}"), hint)
        };
        let another = "check the path, or take another snapshot; `backup --list` shows them";
        let inspected = tokio::task::spawn_blocking({
            let path = path.clone();
            move || database::inspect(&path).map_err(|error| error.to_string())
        });
        let database = inspected
            .await
            .unwrap_or_else(|cause| Err(cause.to_string()))
            .map_err(|fault| bad(fault, another))?;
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

    pub fn facts(&self) -> SnapshotFacts {
        let Database { file, revision, line, auth_enabled, .. } = self.database.clone();
        let cluster = self.manifest.as_ref().map(|manifest| manifest.cluster.clone());
        SnapshotFacts {
            sha256: file.sha256,
            size: file.size,
            revision,
            line,
            auth_enabled,
            cluster,
        }
    }
}

/// In the cache, as the usual place for temporary files may be in memory.
fn spool() -> Result<NamedTempFile, Failure> {
    crate::local::stage(&provision_etcd::release::default_cache().join("snapshot"))
}

impl Session {
    /// Makes `file` the one that steps unpack.
    pub fn use_snapshot(&mut self, file: SnapshotFile) {
        self.snapshot = file.into();
    }

    pub async fn fetch_snapshot(
        &self,
        member: &str,
        path: &HostPath,
        bare: bool,
    ) -> Result<SnapshotFile, Failure> {
        let node = self.member_node(member)?;
        let spool = spool()?;
        let fetched = backups::receive(
            node,
            Script::reading(&self.cluster, &[]).call("cat --", &[path]),
            &spool,
        )
        .await;
        fetched.map_err(|failure| match failure.code {
            "host-command" => Failure::new(
                Kind::BadInput,
                "bad-snapshot",
                failure.message,
                "`backup --list` shows the snapshots",
            ),
            _ => failure,
        })?;
        SnapshotFile::spooled(spool, &format!("{member}:{path}"), bare).await
    }

    /// How far each host's log has come. Without a quorum a member may answer nothing, so this is
    /// read from the files.
    pub async fn log_positions(&self) -> BTreeMap<HostId, Result<LogPosition, String>> {
        let holders = self
            .seen
            .seen()
            .filter_map(|(id, host)| Some((self.nodes.get(id)?, host, host.data.present()?)));
        let reads = holders.map(|(node, host, data)| async move {
            let read = self.log_position(node, &data.storage).await;
            // A running member knows of commits that it has not yet written down.
            let known = host.pulse.report().map_or(0, |report| report.raft_index);
            let log = read.map(|log| LogPosition { committed: log.committed.max(known), ..log });
            (node.id.clone(), log)
        });
        join_all(reads).await.into_iter().collect()
    }

    async fn log_position(&self, node: &Node, storage: &Storage) -> Result<LogPosition, String> {
        let mut script = Script::unbound(&[LOGS]);
        let database = storage.snap().join("db");
        script.call("see_log", &[&storage.wal, &database]);
        // It is read first, as the log of a member that runs can only get further ahead of it.
        let applied = look_up(node, database.as_str(), Excerpt::applied).await;
        let applied = applied.map_err(|failure| failure.message)?;
        let facts = node.read(&script).await.map_err(|failure| failure.message)?;
        let found =
            facts.one("log").and_then(|[segment, size]| Some((segment, size.parse().ok()?)));
        let (segment, database_bytes) = found.ok_or("the size of its database cannot be read")?;
        let position = read_segment(node, segment).await.map_err(|failure| failure.message)?;
        if !position.is_a_log() || position.has_hole {
            return Err(format!("{segment} is damaged after the entry {}", position.last));
        }
        // Zeros at the end of a log look like room that it has yet to fill.
        if let Some(applied) = applied.filter(|applied| *applied > position.last) {
            return Err(format!(
                "{segment} ends at the entry {}, and the database has applied {applied}; \
                 `restore --bare-db {}:{database}` takes that database",
                position.last, node.id
            ));
        }
        Ok(LogPosition { committed: position.committed, last: position.last, database_bytes })
    }
}
