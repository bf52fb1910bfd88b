//! `backup`: saves a snapshot, or lists those that there are.

use std::path::Path;

use provision_etcd::database;
use provision_inventory::Cluster;
use provision_plan::safety::history;
use provision_plan::state::timestamp::{precise, rfc3339};
use provision_plan::state::{ClusterId, Code, Condition, Content, count};
use provision_store::Window;
use tempfile::NamedTempFile;
use tokio::io::BufReader;

use super::operator::{Operator, look};
use crate::controller::backups::{self, Manifest, commit, new_path, read_manifest};
use crate::controller::local;
use crate::controller::snapshot_file::{SnapshotFile, Source, spool_path};
use crate::observe::agreement::is_large;
use crate::observe::backups::scheduled_backups;
use crate::observe::cluster::settle;
use crate::session::{Node, snapshots};
use crate::{Event, Failure, Session, clock};

#[derive(serde::Serialize)]
pub struct SnapshotRow {
    /// What to give `restore`.
    pub snapshot: String,
    pub time: String,
    pub size: u64,
    pub revision: Option<i64>,
}

#[derive(serde::Serialize)]
pub struct WindowRow {
    pub from: String,
    pub to: String,
    pub first_revision: i64,
    pub last_revision: i64,
    /// In the store. Each rebuild of the cluster starts another.
    pub folder: String,
}

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// Under a new name.
    Folder(&'a Path),
    File(&'a Path),
    Stdout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Asked,
    /// One of a follower's. It shows no progress, and does not hold up writes each hour to hash a
    /// large database.
    Routine,
}

/// Returns the file that it has written, if any.
pub async fn take(
    operator: &impl Operator,
    cluster: &Cluster,
    from: Option<&str>,
    to: Destination<'_>,
) -> Result<(Option<std::path::PathBuf>, Manifest), Failure> {
    if let Destination::File(path) = to {
        local::require_replaceable(path, "a snapshot", || database::looks_like_a_snapshot(path))?;
        let is_a_manifest = || read_manifest(path).is_ok();
        local::require_replaceable(&backups::manifest_path(path), "a manifest", is_a_manifest)?;
    }
    let session = prepare(operator, cluster, from, Occasion::Asked).await?;
    let path = match to {
        Destination::Folder(folder) => Some(new_path(cluster, folder, "manual")?),
        Destination::File(path) => Some(path.into()),
        Destination::Stdout => None,
    };
    let manifest = take_from(&session, from, path.as_deref()).await;
    if let (Destination::Folder(folder), Ok(_)) = (to, &manifest)
        && let Err(failure) = super::history::save(&session, folder).await
    {
        session.warn(&format!("{failure}, so the history of runs is not saved with the snapshot"));
    }
    session.close().await;
    Ok((path, manifest?))
}

async fn prepare(
    operator: &impl Operator,
    cluster: &Cluster,
    from: Option<&str>,
    occasion: Occasion,
) -> Result<Session, Failure> {
    let mut session = look(operator, cluster).await?;
    // Only a hash shows a value that differs. Where it costs little, pages are looked at first.
    session.overrides.thorough =
        from.is_none() && (occasion == Occasion::Asked || !is_large(&session.seen.statuses()));
    settle(&mut session).await;
    Ok(session)
}

/// Returns the snapshot's URL. What has aged out is deleted afterwards.
pub async fn take_to_store(
    operator: &impl Operator,
    cluster: &Cluster,
    from: Option<&str>,
    occasion: Occasion,
) -> Result<(String, Manifest), Failure> {
    let store = backups::store(cluster)?;
    let session = prepare(operator, cluster, from, occasion).await?;
    let shows_progress = occasion == Occasion::Asked;
    let taken = async {
        let nodes = choose(&session, from)?;
        let no_member = || snapshots::no_source(&session);
        let first = nodes.first().ok_or_else(no_member)?;
        if !session.seen.agreement.vouches_for(&first.id) {
            let message = format!(
                "no majority has the keys of {}, so a restore from the store must not start from them",
                first.id
            );
            return Err(Failure::refused(Code::Corrupt, message, "add --out FILE to save them"));
        }
        let client = first.client()?;
        let id = ClusterId(client.status().await?.cluster_id);
        // In this order, less progress than is listed shows that the cluster has gone back.
        let outline = store.outline(id, true).await?;
        let now = snapshots::progress(&client)
            .await
            .map(Some)
            .or_else(|error| from.map(|_| None).ok_or(error))?;
        let lineage = outline.lineage(id, now);
        let (staged, manifest) = receive(&session, &nodes, &spool_path(), shows_progress).await?;
        Ok::<_, Failure>((lineage, staged, manifest, clock::milliseconds()))
    };
    let (taken, events) = (taken.await, session.access.events.clone());
    session.close().await;
    let (lineage, staged, manifest, time) = taken?;
    let url = backups::put(&store, lineage, staged.path(), &manifest, time).await?;
    // A store may be meant to refuse deletions.
    match store.prune(lineage, clock::milliseconds()).await {
        Ok(0) => {}
        Ok(objects) => {
            events(Event::Note(&format!("deleted {} that had aged out", count(objects, "object"))))
        }
        Err(error) => {
            events(Event::Warning(&format!("the expired backups could not be deleted: {error}")))
        }
    }
    Ok((url, manifest))
}

fn choose<'a>(session: &'a Session, from: Option<&str>) -> Result<Vec<&'a Node>, Failure> {
    from.map_or_else(|| agreed_sources(session), |name| Ok(vec![named_source(session, name)?]))
}

async fn receive(
    session: &Session,
    nodes: &[&Node],
    path: &Path,
    shows_progress: bool,
) -> Result<(NamedTempFile, Manifest), Failure> {
    let show = |node: &Node, done, total| {
        if shows_progress {
            let what = &format!("a snapshot from {}", node.id);
            (session.access.events)(Event::Download { what, done, total: Some(total) });
        }
    };
    snapshots::take(session, nodes, path, show).await
}

async fn take_from(
    session: &Session,
    from: Option<&str>,
    path: Option<&Path>,
) -> Result<Manifest, Failure> {
    let (staged, manifest) =
        receive(session, &choose(session, from)?, path.unwrap_or(&spool_path()), true).await?;
    if let Some(path) = path {
        return Ok(commit(staged, path, manifest)?.manifest);
    }
    let sent = async {
        let mut file = BufReader::with_capacity(1 << 20, tokio::fs::File::from(staged.reopen()?));
        tokio::io::copy_buf(&mut file, &mut tokio::io::stdout()).await
    };
    sent.await.map_err(|cause| Failure::local("write to", "stdout".as_ref(), &cause))?;
    Ok(manifest)
}

fn named_source<'a>(session: &'a Session, name: &str) -> Result<&'a Node, Failure> {
    let node = session.member_node(name)?;
    if session.seen.statuses().get(&node.id).and_then(|status| status.serving()).is_none() {
        session.note(&format!("{name} is not part of a quorum, so its snapshot may be stale"));
    }
    session.seen.agreement.fault().inspect(|fault| session.warn(fault));
    Ok(node)
}

fn agreed_sources(session: &Session) -> Result<Vec<&Node>, Failure> {
    let (seen, sources) = (&session.seen, snapshots::sources(session));
    let agreement = &seen.agreement;
    let by_hand = "--from MEMBER saves what one running member has";
    if let Some(cause) = &agreement.failure {
        let message = Condition::Uncompared(cause.clone()).to_string();
        return Err(Failure::failed(Code::Etcd, message, format!("run `doctor`; {by_hand}")));
    }
    if !sources.is_empty() {
        for (id, surplus) in history::surpluses(seen) {
            session.warn(&format!(
                "{}, so the snapshot lacks that too; run `doctor`",
                surplus.describe(id)
            ));
        }
        agreement.fault().inspect(|fault| {
            session
                .warn(&format!("{fault}, so the snapshot comes from another member; run `doctor`"))
        });
        return Ok(sources);
    }
    let is_damaged = |content| matches!(content, &Content::Damaged(_));
    if !agreement.contents.is_empty() && agreement.contents.values().all(is_damaged) {
        return Err(snapshots::no_sound_snapshot(agreement.figures()));
    }
    let mut failure = snapshots::no_source(session);
    match failure.code {
        Code::Corrupt => failure.hint += &format!("; {by_hand}"),
        Code::QuorumLost => failure.hint += &format!("; {by_hand}, which may be stale"),
        _ => {}
    }
    Err(failure)
}

/// `load` reads the inventory, which a local file does not need.
pub async fn fetch(
    operator: &impl Operator,
    load: impl FnOnce() -> Result<Cluster, Failure>,
    source: &Source,
) -> Result<SnapshotFile, Failure> {
    let (name, bare) = match source {
        Source::Named { name, bare } => (name, *bare),
        Source::Store(target) => {
            let cluster = load()?;
            return SnapshotFile::from_store(
                &cluster,
                *target,
                &operator.access(&cluster, None).events,
            )
            .await;
        }
    };
    if let Some(file) = SnapshotFile::local(name, bare).await? {
        return Ok(file);
    }
    let session = look(operator, &load()?).await?;
    let file = snapshots::fetch_snapshot(&session, name, bare).await;
    session.close().await;
    file
}

/// What the store can restore, the newest last. It takes no host and no identity.
pub async fn windows(cluster: &Cluster) -> Result<Vec<WindowRow>, Failure> {
    let windows = backups::store(cluster)?.catalog().await?.windows().into_iter();
    let rows = windows.map(|Window { lineage, first, last }| WindowRow {
        from: precise(first.time),
        to: precise(last.time),
        first_revision: first.revision,
        last_revision: last.revision,
        folder: lineage.to_string(),
    });
    Ok(rows.collect())
}

/// The cluster's own, in `folder` and on the members, the oldest first. `shorten` names a local file.
pub async fn list(
    operator: &impl Operator,
    cluster: &Cluster,
    folder: &Path,
    shorten: impl Fn(&Path) -> String,
) -> Result<Vec<SnapshotRow>, Failure> {
    let session = look(operator, cluster).await?;
    let mut all = Vec::new();
    let warn = |failure: Failure| session.warn(&failure.message);
    let files = crate::controller::local::entries(folder).map_err(warn).unwrap_or_default();
    for path in
        files.into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "db"))
    {
        let file = path.metadata().map_err(|cause| warn(Failure::local("read", &path, &cause)));
        let Ok(file) = file else { continue };
        let manifest = read_manifest(&path).map_err(warn).unwrap_or_default();
        if manifest.as_ref().is_some_and(|manifest| manifest.cluster != cluster.name.as_str()) {
            continue;
        }
        let modified = rfc3339(std::os::unix::fs::MetadataExt::mtime(&file));
        let (time, revision) =
            manifest.map_or((modified, None), |manifest| (manifest.time, manifest.revision));
        all.push(SnapshotRow { snapshot: shorten(&path), time, size: file.len(), revision });
    }
    for host in scheduled_backups(&session).await {
        all.extend(host.snapshots.iter().map(|file| SnapshotRow {
            snapshot: format!("{}:{}", host.member, file.path),
            time: rfc3339(file.time),
            size: file.size,
            revision: None,
        }));
    }
    let unseen = session.seen.hosts.iter().filter(|(_, observed)| observed.host().is_none());
    for (id, _) in unseen.filter(|_| cluster.backup.is_some()) {
        session.warn(&format!("{id} cannot be reached, so its snapshots are not listed"));
    }
    session.close().await;
    all.sort_by(|one, other| (&one.time, &one.snapshot).cmp(&(&other.time, &other.snapshot)));
    Ok(all)
}
