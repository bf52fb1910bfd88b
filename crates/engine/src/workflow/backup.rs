//! `backup`: saves a snapshot, or lists those that there are.

use std::path::Path;

use provision_inventory::Cluster;
use provision_plan::state::Code;
use provision_plan::state::timestamp::rfc3339;
use provision_plan::step::Refusal;

use super::operator::{Operator, look};
use crate::controller::backups::{Manifest, new_path, read_manifest};
use crate::observe::cluster::settle;
use crate::observe::scheduled::scheduled_backups;
use crate::session::snapshots::{save, stream};
use crate::{Event, Failure, Session};

#[derive(serde::Serialize)]
pub struct SnapshotRow {
    /// What to give `restore`.
    pub snapshot: String,
    pub time: String,
    pub size: u64,
    pub revision: Option<i64>,
}

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// Under a new name.
    Folder(&'a Path),
    File(&'a Path),
    Stdout,
}

/// Returns the file that it has written, if any.
pub async fn take(
    operator: &impl Operator,
    cluster: &Cluster,
    from: Option<&str>,
    to: Destination<'_>,
) -> Result<(Option<std::path::PathBuf>, Manifest), Failure> {
    let mut session = look(operator, cluster).await?;
    settle(&mut session).await;
    let path = match to {
        Destination::Folder(folder) => Some(new_path(cluster, folder, "manual")?),
        Destination::File(path) => Some(path.into()),
        Destination::Stdout => None,
    };
    let manifest = take_from(&session, from, path.as_deref()).await;
    session.close().await;
    Ok((path, manifest?))
}

/// From the member that is named, or else from one that has just shown itself up to date: a
/// follower if there is one, to spare the leader the work.
async fn take_from(
    session: &Session,
    from: Option<&str>,
    path: Option<&Path>,
) -> Result<Manifest, Failure> {
    let statuses = session.seen.statuses();
    let serving = statuses.iter().filter_map(|(id, status)| Some((id, status.serving()?)));
    let best = serving.min_by_key(|(_, report)| report.is_leader()).map(|(id, _)| id.0.as_str());
    let name = from.or(best).ok_or_else(|| match session.seen.record() {
        None if session.nodes.len() == session.seen.hosts.len() => Refusal::NoCluster.into(),
        _ => {
            let hint =
                "run `status`; --from MEMBER saves what one running member has, which may be stale";
            Failure::refused(Code::QuorumLost, "no member has a quorum behind it", hint)
        }
    })?;
    let (node, events) = (session.member_node(name)?, &session.access.events);
    if statuses.get(&node.id).and_then(|status| status.serving()).is_none() {
        events(Event::Note(&format!(
            "{name} has no quorum behind it, so its snapshot may be stale"
        )));
    }
    let what = format!("a snapshot from {name}");
    let progress = |done, total| events(Event::Download { what: &what, done, total: Some(total) });
    match path {
        Some(path) => Ok(save(&session.cluster, node, path, progress).await?.manifest),
        None => stream(&session.cluster, node, tokio::io::stdout(), progress).await,
    }
}

/// Those in `folder` and those on the members, the oldest first. `shorten` names a local file.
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
