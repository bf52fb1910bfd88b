//! Brings a member's snapshot, or its database file, to the controller.

use std::path::Path;
use std::time::Duration;

use provision_inventory::{Cluster, HostPath};
use provision_plan::state::{ClusterId, Code, timestamp};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, BufWriter};

use super::{CHANGE_DEADLINE, Node, Script};
use crate::controller::backups::{MANIFEST_FORMAT, Manifest, Saved, commit};
use crate::controller::local;
use crate::controller::snapshot_file::{SnapshotFile, spool};
use crate::{Failure, Kind, Session, clock};

pub(crate) async fn stream(
    cluster: &Cluster,
    node: &Node,
    sink: impl AsyncWrite + Unpin + Send,
    progress: impl FnMut(u64, u64) + Send,
) -> Result<Manifest, Failure> {
    let status = node.client()?.status().await?;
    let client = node.client()?.with_deadline(Duration::from_secs(30));
    let info = client.snapshot(BufWriter::with_capacity(1 << 20, sink), progress).await?;
    Ok(Manifest {
        cluster_id: Some(ClusterId(status.cluster_id)),
        version: Some(status.version),
        revision: Some(status.revision),
        bare: false,
        ..bare_manifest(cluster, node, info.size, info.sha256)
    })
}

pub(crate) async fn save(
    cluster: &Cluster,
    node: &Node,
    path: &Path,
    progress: impl FnMut(u64, u64) + Send,
) -> Result<Saved, Failure> {
    let staged = local::stage(path)?;
    let manifest = stream(cluster, node, writer(&staged)?, progress).await?;
    commit(staged, path, manifest)
}

pub(crate) async fn copy_database(
    cluster: &Cluster,
    node: &Node,
    database: &HostPath,
    path: &Path,
) -> Result<Saved, Failure> {
    save_output(cluster, node, Script::reading(cluster, &[]).call("cat --", &[database]), path)
        .await
}

/// Saves the database file that a script prints.
pub(crate) async fn save_output(
    cluster: &Cluster,
    node: &Node,
    script: &Script,
    path: &Path,
) -> Result<Saved, Failure> {
    let staged = local::stage(path)?;
    receive(node, script, &staged).await?;
    let file = provision_etcd::database::checksum(staged.as_file())
        .map_err(|cause| Failure::local("read", path, &cause))?;
    commit(staged, path, bare_manifest(cluster, node, file.size, file.sha256))
}

pub(crate) async fn receive(
    node: &Node,
    script: &Script,
    file: &NamedTempFile,
) -> Result<(), Failure> {
    let mut sink = writer(file)?;
    node.succeeded(node.ssh.run_streaming(script.text(), &mut sink, Some(CHANGE_DEADLINE)).await)?;
    sink.sync_all().await.map_err(|cause| Failure::local("write", file.path(), &cause))
}

fn bare_manifest(cluster: &Cluster, node: &Node, size: u64, sha256: String) -> Manifest {
    Manifest {
        format: MANIFEST_FORMAT,
        cluster: cluster.name.to_string(),
        member: node.id.to_string(),
        cluster_id: None,
        version: None,
        revision: None,
        time: timestamp::rfc3339(clock::now()),
        size,
        sha256,
        bare: true,
    }
}

fn writer(staged: &NamedTempFile) -> Result<tokio::fs::File, Failure> {
    let file = staged.reopen().map_err(|cause| Failure::local("write", staged.path(), &cause))?;
    Ok(file.into())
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
    SnapshotFile::spooled(spool, &format!("{member}:{path}"), bare).await
}
