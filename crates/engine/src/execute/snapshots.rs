//! Steps that save a snapshot before something that cannot be taken back.

use provision_inventory::HostPath;
use provision_plan::state::{ClusterId, Code, Condition};

use super::upload::Upload;
use super::{Task, require_agreement};
use crate::controller::backups;
use crate::controller::backups::Saved;
use crate::observe::agreement::{compare, is_large};
use crate::service::status::live_statuses;
use crate::session::Script;
use crate::session::snapshots::{copy_database, progress, sources, take};
use crate::{Failure, clock};

impl Task<'_> {
    /// From the step's host or, if its snapshot is not sound, from a member with the same keys.
    async fn save(self, occasion: &str) -> Result<Saved, Failure> {
        let (session, own) = (self.run.session, self.node()?);
        let path = backups::new_path(self.cluster(), &self.run.settings.backup_dir, occasion)?;
        let mut others = sources(session);
        let is_source = others.extract_if(.., |node| node.id == own.id).count() > 0;
        let nodes: Vec<_> =
            [own].into_iter().chain(others.into_iter().filter(|_| is_source)).collect();
        let show = |_: &_, done: u64, total: u64| {
            self.progress(&format!("{} of {} MiB", done >> 20, total >> 20))
        };
        let (staged, manifest) = take(session, &nodes, &path, show).await?;
        backups::commit(staged, &path, manifest)
    }

    /// One member's copy is to stand for all. A mere `plan` holds up no writes to hash a large
    /// database, so that is made up for here. What the plan knew to be wrong is left to the plan.
    async fn hash_unless_done(self) -> Result<(), Failure> {
        let session = self.run.session;
        let was_hashed = session.overrides.thorough || !is_large(&session.seen.statuses());
        let known = &session.seen.agreement;
        if was_hashed || known.fault().is_some() || known.failure.is_some() {
            return Ok(());
        }
        let agreement = compare(session, &live_statuses(session).await, true).await;
        require_agreement(agreement)?.map_or(Ok(()), |cause| {
            let message = Condition::Uncompared(cause).to_string();
            Err(Failure::failed(Code::Etcd, message, "run `doctor`, and then this again"))
        })
    }

    pub(super) async fn snapshot(
        self,
        occasion: &str,
        keep: Option<&HostPath>,
    ) -> Result<(), Failure> {
        let node = self.node()?;
        self.await_serving(std::slice::from_ref(&node.id)).await?;
        self.hash_unless_done().await?;
        let saved = self.save(occasion).await?;
        // The folder may be that of a CI job, and go with it.
        let stored = self.also_store(&saved, self.run.plan.cluster_id).await;
        let Saved { path, manifest } = saved;
        let mut places = format!("{}{stored}", path.display());
        if let Some(keep) = keep {
            let mut calls = Script::default();
            calls.call("receive", &[keep, &manifest.sha256, &manifest.size]);
            calls.call("commit", &[keep, &"root:root", &"600"]);
            self.upload(Upload::snapshot(&path, &manifest.sha256, manifest.size), &calls).await?;
            places = format!("{places}, and in {keep} on {}", node.id);
        }
        self.note(&format!("a snapshot is in {places}"));
        Ok(())
    }

    pub(super) async fn last_snapshot(self, database: &HostPath) -> Result<(), Failure> {
        let saved = match self.save("before-reset").await {
            Ok(saved) => {
                let own = self.run.session.seen.record().and_then(|record| record.cluster_id);
                let stored = self.also_store(&saved, own).await;
                Ok(format!("a last snapshot is in {}{stored}", saved.path.display()))
            }
            Err(failure) if [Code::Etcd, Code::MemberDown].contains(&failure.code) => {
                tracing::info!("no snapshot, so the database file is copied: {failure}");
                self.copy_database(database).await
            }
            Err(failure) => Err(failure),
        };
        let note = saved.map_err(|failure| Failure {
            hint: format!("{}; or pass --no-backup", failure.hint),
            ..failure
        })?;
        self.note(&note);
        let id = &self.node()?.id;
        let host = self.run.session.seen.seen().find(|(other, _)| *other == id);
        match host.and_then(|(_, host)| host.data.present()) {
            Some(data) => self.save_v2_keys(&data.storage, &format!("before-reset-{id}")).await,
            None => Ok(()),
        }
    }

    /// Returns the words that name the copy, if one was made. A store that is down stops no run.
    async fn also_store(self, saved: &Saved, own: Option<ClusterId>) -> String {
        let stored = self.copy_to_the_store(saved, own).await.unwrap_or_else(|failure| {
            let file = saved.path.display();
            self.run
                .session
                .warn(&format!("{failure}, so `restore latest` may lack what {file} has"));
            None
        });
        stored.map(|url| format!(", and in {url}")).unwrap_or_default()
    }

    /// Or `restore latest` would leave out all that came after the last backup. Returns its URL.
    async fn copy_to_the_store(
        self,
        saved: &Saved,
        own: Option<ClusterId>,
    ) -> Result<Option<String>, Failure> {
        let (session, node) = (self.run.session, self.node()?);
        if self.cluster().store.is_none() {
            return Ok(None);
        }
        let is_agreed = sources(session).iter().any(|source| source.id == node.id);
        let Some(id) = saved.manifest.cluster_id.filter(|id| is_agreed && own == Some(*id)) else {
            let message = format!("no majority stands behind the keys of {}", node.id);
            return Err(Failure::failed(Code::QuorumLost, message, "restore from the file"));
        };
        let store = backups::store(self.cluster())?;
        let outline = store.outline(id, true).await?;
        let lineage = outline.lineage(id, Some(progress(&node.client()?).await?));
        backups::put(&store, lineage, &saved.path, &saved.manifest, clock::milliseconds())
            .await
            .map(Some)
    }

    async fn copy_database(self, database: &HostPath) -> Result<String, Failure> {
        let (node, folder) = (self.node()?, &self.run.settings.backup_dir);
        let path =
            backups::new_path(self.cluster(), folder, &format!("before-reset-{}-bare", node.id))?;
        let place = copy_database(self.cluster(), node, database, &path).await?;
        Ok(format!("etcd served no snapshot; its database file {place}"))
    }
}
