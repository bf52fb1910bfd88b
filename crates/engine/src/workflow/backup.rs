//! `backup`: saves a snapshot, or lists those that there are.

use std::path::Path;

use provision_inventory::Cluster;
use provision_plan::safety::history;
use provision_plan::state::timestamp::rfc3339;
use provision_plan::state::{Api, Code, Condition, Content};
use provision_plan::step::Refusal;
use tokio::io::BufReader;

use super::operator::{Operator, look};
use crate::controller::backups::{Manifest, commit, new_path, read_manifest};
use crate::controller::snapshot_file::{SnapshotFile, spool_path};
use crate::observe::agreement::is_large;
use crate::observe::cluster::settle;
use crate::observe::scheduled::scheduled_backups;
use crate::session::{Node, snapshots};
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
    // Where it costs little, pages are looked at before any is hashed.
    session.overrides.thorough = from.is_none() && !is_large(&session.seen.statuses());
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

async fn take_from(
    session: &Session,
    from: Option<&str>,
    path: Option<&Path>,
) -> Result<Manifest, Failure> {
    let nodes = match from {
        Some(name) => vec![named_source(session, name)?],
        None => agreed_sources(session)?,
    };
    let progress = |node: &Node, done, total| {
        let what = &format!("a snapshot from {}", node.id);
        (session.access.events)(Event::Download { what, done, total: Some(total) });
    };
    let (staged, manifest) =
        snapshots::take(session, &nodes, path.unwrap_or(&spool_path()), progress).await?;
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
        session.note(&format!("{name} has no quorum behind it, so its snapshot may be stale"));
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
    let denial = seen.statuses().into_iter().find_map(|(host, status)| match status.api {
        Api::NeedsPassword(cause) => Some(Refusal::NeedsPassword { host, cause }),
        _ => None,
    });
    Err(match (agreement.fault(), denial) {
        _ if !agreement.contents.is_empty()
            && agreement
                .contents
                .values()
                .all(|content| matches!(content, Content::Damaged(_))) =>
        {
            snapshots::no_sound_snapshot(agreement.figures())
        }
        (Some(fault), _) => {
            Failure::refused(Code::Corrupt, fault, format!("run `doctor`; {by_hand}"))
                .with_evidence(agreement.figures())
        }
        (None, Some(denial)) => denial.into(),
        (None, None) if seen.record().is_none() && session.nodes.len() == seen.hosts.len() => {
            Refusal::NoCluster.into()
        }
        (None, None) => Failure::refused(
            Code::QuorumLost,
            "no member has a quorum behind it",
            format!("run `status`; {by_hand}, which may be stale"),
        ),
    })
}

/// `source` is MEMBER:PATH.
pub async fn fetch(
    operator: &impl Operator,
    cluster: &Cluster,
    source: &str,
    bare: bool,
) -> Result<SnapshotFile, Failure> {
    let session = look(operator, cluster).await?;
    let file = snapshots::fetch_snapshot(&session, source, bare).await;
    session.close().await;
    file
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
