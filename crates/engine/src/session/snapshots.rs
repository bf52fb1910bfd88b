//! Brings a member's snapshot, or its database file, to the controller, and proves it there.

use std::path::Path;
use std::time::Duration;

use provision_etcd::database::{Database, DatabaseError};
use provision_etcd::{Client, ErrorKind};
use provision_inventory::{Cluster, HostPath};
use provision_plan::planners::rebuild::Age;
use provision_plan::state::{Api, ClusterId, Code, HostId, Serials, timestamp};
use provision_plan::step::Refusal;
use provision_store::{AuthMark, Progress};
use tempfile::NamedTempFile;
use tokio::io::BufWriter;

use super::{CHANGE_DEADLINE, Node, Script};
use crate::controller::backups::{MANIFEST_FORMAT, Manifest, Saved, commit};
use crate::controller::local;
use crate::controller::snapshot_file::{SnapshotFile, Source, inspect, spool};
use crate::{Failure, Kind, Session, clock};

const DEADLINE: Duration = Duration::from_secs(30);

/// What a file holds, or what is wrong with it.
type Verdict = Result<Database, String>;

async fn judge(file: &NamedTempFile) -> Result<Verdict, Failure> {
    match inspect(file.path()).await {
        Err(DatabaseError::Io(cause)) => Err(Failure::local("read", file.path(), &cause)),
        verdict => Ok(verdict.map_err(|fault| fault.to_string())),
    }
}

/// `witness` is the member whose count of keys the snapshot has to match.
async fn fetch(
    node: &Node,
    witness: &Node,
    file: &NamedTempFile,
    progress: impl FnMut(u64, u64) + Send,
) -> Result<Verdict, Failure> {
    let client = node.client()?.with_deadline(DEADLINE);
    client.snapshot(BufWriter::with_capacity(1 << 20, writer(file)?), progress).await?;
    let verdict = judge(file).await?;
    let Ok(Database { keys, revision, .. }) = verdict else { return Ok(verdict) };
    let client = witness.client()?.with_deadline(DEADLINE);
    if witness.id != node.id {
        // It then has all that the snapshot has.
        client.revision().await?;
    }
    Ok(match client.count_keys(revision).await {
        Ok(served) if served != keys => Err(format!(
            "has {keys} keys at revision {revision}, where {} serves {served}",
            witness.id
        )),
        Err(error) if error.kind != ErrorKind::Compacted => return Err(error.into()),
        Ok(_) | Err(_) => verdict,
    })
}

/// What is wrong with the database of a member that runs, if anything is.
pub(crate) async fn find_damage(node: &Node) -> Result<Option<String>, Failure> {
    Ok(fetch(node, node, &spool()?, |_, _| ()).await?.err())
}

pub(crate) async fn inspect_file(node: &Node, path: &HostPath) -> Result<Verdict, Failure> {
    let copy = spool()?;
    receive(node, Script::unbound(&[]).call("cat --", &[path]), &copy).await?;
    judge(&copy).await
}

/// A proven snapshot from the first of `nodes` that has one, in a file beside `path` that has no name yet.
pub(crate) async fn take(
    session: &Session,
    nodes: &[&Node],
    path: &Path,
    progress: impl Fn(&Node, u64, u64) + Sync,
) -> Result<(NamedTempFile, Manifest), Failure> {
    let mut faults = Vec::new();
    for node in nodes {
        faults.last().inspect(|fault| session.warn(&format!("{fault}; `doctor` says more")));
        let (staged, status) = (local::stage(path)?, node.client()?.status().await?);
        let witness = nodes.iter().find(|other| other.id != node.id).unwrap_or(node);
        match fetch(node, witness, &staged, |done, total| progress(node, done, total)).await? {
            Ok(database) => {
                let ledger = session.seen.hosts_ledger(clock::now());
                let manifest = Manifest {
                    certificates: session.cluster.tls.enabled.then(|| Serials::of(&ledger)),
                    cluster_id: Some(ClusterId(status.cluster_id)),
                    version: Some(status.version),
                    ..manifest(&session.cluster, node, database)
                };
                return Ok((staged, manifest));
            }
            Err(fault) => faults.push(format!("the snapshot from {} {fault}", node.id)),
        }
    }
    Err(no_sound_snapshot(faults))
}

pub(crate) fn no_sound_snapshot(faults: Vec<String>) -> Failure {
    let hint = "run `doctor`; `backup --list` shows the earlier snapshots";
    Failure::failed(Code::DataDamaged, "no member has a sound snapshot, so none was saved", hint)
        .with_evidence(faults)
}

/// The members that a snapshot may come from: those that serve the majority's keys, and of them
/// the leader last, to spare it the work.
pub(crate) fn sources(session: &Session) -> Vec<&Node> {
    let (statuses, agreement) = (session.seen.statuses(), &session.seen.agreement);
    let serving = statuses.iter().filter_map(|(id, status)| Some((id, status.serving()?)));
    let was_compared = |id| agreement.contents.is_empty() || agreement.contents.contains_key(id);
    let mut sound: Vec<_> =
        serving.filter(|(id, _)| was_compared(*id) && agreement.vouches_for(id)).collect();
    sound.sort_by_key(|(_, report)| report.is_leader());
    sound.into_iter().filter_map(|(id, _)| session.nodes.get(id)).collect()
}

/// The first of those, with time enough for large answers.
pub(crate) fn reader(session: &Session) -> Result<(&HostId, Client), Failure> {
    match sources(session).first() {
        Some(node) => Ok((&node.id, node.client()?.with_deadline(DEADLINE))),
        None => Err(no_source(session)),
    }
}

/// The log may grow between the two calls, so the lead is never too small.
pub(crate) async fn progress(client: &Client) -> Result<Progress, Failure> {
    let revision = client.revision().await?;
    Ok(Progress::new(revision, client.status().await?.raft_index))
}

pub(crate) fn no_source(session: &Session) -> Failure {
    let seen = &session.seen;
    let denial = seen.statuses().into_iter().find_map(|(host, status)| match status.api {
        Api::NeedsPassword(cause) => Some(Refusal::NeedsPassword { host, cause }),
        _ => None,
    });
    match (seen.agreement.fault(), denial) {
        (Some(fault), _) => Failure::refused(Code::Corrupt, fault, "run `doctor`")
            .with_evidence(seen.agreement.figures()),
        (None, Some(denial)) => denial.into(),
        (None, None) if seen.record().is_none() && session.nodes.len() == seen.hosts.len() => {
            Refusal::NoCluster.into()
        }
        (None, None) => {
            Failure::refused(Code::QuorumLost, "no member has a quorum behind it", "run `status`")
        }
    }
}

/// Saves the database file that a script prints, if it is sound.
pub(crate) async fn save_output(
    cluster: &Cluster,
    node: &Node,
    script: &Script,
    path: &Path,
) -> Result<Saved, Failure> {
    let staged = local::stage(path)?;
    receive(node, script, &staged).await?;
    let database = judge(&staged).await?.map_err(|fault| {
        Failure::failed(
            Code::DataDamaged,
            format!("the database of {} {fault}", node.id),
            "run `doctor`",
        )
    })?;
    commit(staged, path, manifest(cluster, node, database))
}

/// The last copy of a database file, and a phrase that says where it is. One that is damaged is
/// kept too, under a name that no snapshot has.
pub(crate) async fn copy_database(
    cluster: &Cluster,
    node: &Node,
    file: &HostPath,
    path: &Path,
) -> Result<String, Failure> {
    let staged = local::stage(path)?;
    receive(node, Script::unbound(&[]).call("cat --", &[file]), &staged).await?;
    match judge(&staged).await? {
        Ok(database) => Ok(format!(
            "is in {}",
            commit(staged, path, manifest(cluster, node, database))?.path.display()
        )),
        Err(fault) => {
            let path = path.with_extension("damaged");
            local::commit(staged, &path, 0o600)?;
            Ok(format!("{fault}, and is kept as it is in {}", path.display()))
        }
    }
}

pub(crate) async fn receive(
    node: &Node,
    script: &Script,
    file: &NamedTempFile,
) -> Result<(), Failure> {
    let mut sink = writer(file)?;
    node.succeeded(
        node.ssh().run_streaming(script.text(), &mut sink, Some(CHANGE_DEADLINE)).await,
    )?;
    sink.sync_all().await.map_err(|cause| Failure::local("write", file.path(), &cause))
}

fn manifest(cluster: &Cluster, node: &Node, database: Database) -> Manifest {
    Manifest {
        format: MANIFEST_FORMAT,
        cluster: cluster.name.to_string(),
        member: node.id.to_string(),
        cluster_id: None,
        version: None,
        revision: Some(database.revision),
        keys: Some(database.keys),
        time: timestamp::rfc3339(clock::now()),
        size: database.file.size,
        sha256: database.file.sha256,
        bare: database.seal.is_none(),
        recipients: Vec::new(),
        certificates: None,
        auth: database
            .auth_revision
            .map(|revision| AuthMark { enabled: database.auth_enabled, revision }),
    }
}

fn writer(staged: &NamedTempFile) -> Result<tokio::fs::File, Failure> {
    let file = staged.reopen().map_err(|cause| Failure::local("write", staged.path(), &cause))?;
    Ok(file.into())
}

/// A snapshot that is not a local file.
pub(crate) async fn obtain(session: &Session, source: &Source) -> Result<SnapshotFile, Failure> {
    match source {
        Source::Named { name, bare } => fetch_snapshot(session, name, *bare).await,
        Source::Store(target) => {
            SnapshotFile::from_store(&session.cluster, *target, &session.access.events).await
        }
    }
}

/// `source` is MEMBER:PATH.
pub async fn fetch_snapshot(
    session: &Session,
    source: &str,
    bare: bool,
) -> Result<SnapshotFile, Failure> {
    let (member, path) = source.split_once(':').unwrap_or_default();
    let hint = "write MEMBER:PATH as `backup --list` does";
    let path =
        &path.parse::<HostPath>().map_err(|error| Failure::bad_input(error.to_string(), hint))?;
    let node = session.member_node(member)?;
    let spool = spool()?;
    let fetched =
        receive(node, Script::reading(&session.cluster, &[]).call("cat --", &[path]), &spool).await;
    fetched.map_err(|failure| match failure.code {
        Code::HostCommand => Failure::new(
            Kind::BadInput,
            Code::BadSnapshot,
            failure.message,
            "`backup --list` shows the snapshots",
        ),
        _ => failure,
    })?;
    let mut file = SnapshotFile::spooled(spool, &format!("{member}:{path}"), bare).await?;
    let written = node.change(Script::unbound(&[]).call("stat -c %Y --", &[path])).await?;
    file.age = written.trim().parse().map_or(Age::Unknown, Age::Written);
    Ok(file)
}
