//! Snapshots on the controller, each with a manifest beside it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use provision_inventory::{Cluster, HostPath};
use provision_plan::state::ids::ClusterId;
use provision_plan::step::refusal::Refusal;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, BufWriter};

use crate::failure::Failure;
use crate::node::{CHANGE_DEADLINE, Node};
use crate::script::Script;
use crate::{Event, Session, clock, local};

pub const MANIFEST_FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub cluster: String,
    pub member: String,
    /// These three are unknown where etcd was not there to ask.
    pub cluster_id: Option<ClusterId>,
    pub version: Option<String>,
    /// The snapshot holds at least this revision.
    pub revision: Option<i64>,
    pub time: String,
    pub size: u64,
    pub sha256: String,
    /// A copy of the database file, which lacks a snapshot's closing hash.
    pub bare: bool,
}

#[derive(Debug, Clone)]
pub struct Saved {
    pub path: PathBuf,
    pub manifest: Manifest,
}

pub fn default_folder(cluster: &Cluster) -> PathBuf {
    cluster.folder.join("backups").join(cluster.name.as_str())
}

pub fn manifest_path(snapshot: &Path) -> PathBuf {
    let mut name = snapshot.as_os_str().to_owned();
    name.push(".json");
    name.into()
}

/// An unused name in `folder`, which is kept out of git: a snapshot holds every secret in etcd.
pub fn new_path(cluster: &Cluster, folder: &Path, occasion: &str) -> Result<PathBuf, Failure> {
    let ignore = folder.join(".gitignore");
    if !ignore.exists() {
        local::write(&ignore, b"*.db\n*.db.json\n.partial-*\n", 0o644)?;
    }
    let stem = format!("{}-{}-{occasion}", cluster.name, clock::compact(clock::now()));
    let mut path = folder.join(format!("{stem}.db"));
    for repeat in 2.. {
        if !path.exists() {
            break;
        }
        path = folder.join(format!("{stem}-{repeat}.db"));
    }
    Ok(path)
}

async fn stream(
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

pub fn read_manifest(snapshot: &Path) -> Result<Option<Manifest>, Failure> {
    let hint = "a manifest is optional: move it away to go on without";
    local::read_json(&manifest_path(snapshot), MANIFEST_FORMAT, hint)
}

/// Where `backup` writes.
pub enum Destination<'a> {
    File(&'a Path),
    Stdout,
}

impl Session {
    /// From the member that is named, or else from one that has just shown itself up to date: a
    /// follower if there is one, to spare the leader the work.
    pub async fn backup(
        &self,
        from: Option<&str>,
        to: Destination<'_>,
    ) -> Result<Manifest, Failure> {
        let pulses = self.seen.pulses();
        let serving = pulses.iter().filter_map(|(id, pulse)| Some((id, pulse.serving()?)));
        let best =
            serving.min_by_key(|(_, report)| report.is_leader()).map(|(id, _)| id.0.as_str());
        let name = from.or(best).ok_or_else(|| match self.seen.record() {
            None if self.nodes.len() == self.seen.hosts.len() => Refusal::NoCluster.into(),
            _ => {
                let hint = "run `status`; --from MEMBER saves what one running member has, which may be stale";
                Failure::refused("quorum-lost", "no member has a quorum behind it", hint)
            }
        })?;
        let (node, events) = (self.member_node(name)?, &self.access.events);
        if pulses.get(&node.id).and_then(|pulse| pulse.serving()).is_none() {
            events(Event::Note(&format!(
                "{name} has no quorum behind it, so its snapshot may be stale"
            )));
        }
        let what = format!("a snapshot from {name}");
        let progress =
            |done, total| events(Event::Download { what: &what, done, total: Some(total) });
        match to {
            Destination::File(path) => {
                Ok(save(&self.cluster, node, path, progress).await?.manifest)
            }
            Destination::Stdout => stream(&self.cluster, node, tokio::io::stdout(), progress).await,
        }
    }
}

fn bare_manifest(cluster: &Cluster, node: &Node, size: u64, sha256: String) -> Manifest {
    Manifest {
        format: MANIFEST_FORMAT,
        cluster: cluster.name.to_string(),
        member: node.id.to_string(),
        cluster_id: None,
        version: None,
        revision: None,
        time: clock::rfc3339(clock::now()),
        size,
        sha256,
        bare: true,
    }
}

fn writer(staged: &NamedTempFile) -> Result<tokio::fs::File, Failure> {
    let file = staged.reopen().map_err(|cause| Failure::local("write", staged.path(), &cause))?;
    Ok(file.into())
}

fn commit(staged: NamedTempFile, path: &Path, manifest: Manifest) -> Result<Saved, Failure> {
    local::commit(staged, path, 0o600)?;
    local::write_json(&manifest_path(path), &manifest, 0o600)?;
    Ok(Saved { path: path.to_owned(), manifest })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This text must open in every later release.
    const FORMAT_1: &str = r#"{"format": 1, "cluster": "prod", "member": "etcd2",
        "cluster_id": "c71cf915f194ed37", "version": "3.5.30", "revision": 42,
        "time": "2026-12-25T03:00:00Z", "size": 20512, "sha256": "00", "bare": false}"#;

    #[test]
    fn a_manifest_of_format_1_opens_and_a_newer_one_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = folder.path().join("a.db");
        assert_eq!(read_manifest(&snapshot), Ok(None));
        std::fs::write(manifest_path(&snapshot), FORMAT_1).unwrap();
        let manifest = read_manifest(&snapshot).unwrap().unwrap();
        assert_eq!(
            (manifest.cluster_id, manifest.revision),
            (Some(ClusterId(0xc71c_f915_f194_ed37)), Some(42))
        );
        std::fs::write(manifest_path(&snapshot), r#"{"format": 2}"#).unwrap();
        assert!(read_manifest(&snapshot).unwrap_err().message.contains("a.db.json has format 2"));
    }

    #[test]
    fn a_huge_manifest_is_bad_input() {
        let folder = tempfile::tempdir().unwrap();
        let snapshot = folder.path().join("a.db");
        std::fs::File::create(manifest_path(&snapshot)).unwrap().set_len(3 << 30).unwrap();
        let failure = read_manifest(&snapshot).unwrap_err();
        assert_eq!(failure.kind, crate::Kind::BadInput);
        assert!(failure.message.ends_with("a.db.json: the file is larger than 1 MiB"));
        assert_eq!(failure.hint, "a manifest is optional: move it away to go on without");
    }
}
