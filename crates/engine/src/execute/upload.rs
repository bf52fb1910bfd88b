//! Gets a large file of the controller's to a script on a host, by the quickest way that works.
//!
//! On a quick link it goes as it is. On a slow one it is compressed and, where several hosts want
//! it, sent only to [the depot](super::depot). The script checks what arrives, whichever way.

use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use provision_etcd::release::Binary;
use provision_plan::state::HostId;
use provision_plan::step::Action;
use provision_ssh::{InputPace, Output, RunError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::depot::Arrival;
use super::{Run, Task};
use crate::Failure;
use crate::controller::releases::installs;
use crate::session::{CHANGE_DEADLINE, Node, Script};

/// How `files.sh` ends a script whose file did not arrive whole.
const NOT_ARRIVED: i32 = 75;
/// It keeps ahead of the quickest link that is taken for slow. Higher levels save a twentieth.
const LEVEL: Compression = Compression::new(3);
const PIECE: usize = 128 << 10;

pub(super) struct Upload<'a> {
    pub sha256: &'a str,
    pub size: u64,
    source: Source<'a>,
}

enum Source<'a> {
    Binary(&'a Binary),
    Snapshot(&'a Path),
}

impl<'a> Upload<'a> {
    pub fn binary(binary: &'a Binary) -> Self {
        Self { sha256: &binary.sha256, size: binary.size, source: Source::Binary(binary) }
    }

    pub fn snapshot(path: &'a Path, sha256: &'a str, size: u64) -> Self {
        Self { sha256, size, source: Source::Snapshot(path) }
    }

    pub fn is_a_binary(&self) -> bool {
        matches!(self.source, Source::Binary(_))
    }

    fn unreadable(&self, cause: &io::Error) -> Failure {
        let path = match self.source {
            Source::Binary(binary) => &binary.path,
            Source::Snapshot(path) => path,
        };
        Failure::local("read", path, cause)
    }

    async fn open(&self) -> Result<Box<dyn AsyncRead + Unpin + Send>, Failure> {
        let file: io::Result<Box<dyn AsyncRead + Unpin + Send>> = match self.source {
            Source::Binary(binary) => binary.open().map(|file| Box::new(file) as _),
            Source::Snapshot(path) => {
                tokio::fs::File::open(path).await.map(|file| Box::new(file) as _)
            }
        };
        file.map_err(|cause| self.unreadable(&cause))
    }
}

impl Run<'_> {
    /// The first host to be asked about stands for all, as what they share is our end of the link.
    async fn link_is_slow(&self, node: &Node) -> bool {
        *self.slow_link.get_or_init(async || node.ssh().is_slow_to_reach().await).await
    }

    /// The host of each step that is sent a file which other hosts may want too.
    pub(super) fn takers(&self) -> impl DoubleEndedIterator<Item = &HostId> {
        let steps = self.plan.steps.iter();
        let uploads =
            steps.filter(|step| matches!(step.action, Action::Install(_) | Action::Unpack(_)));
        uploads.filter_map(|step| step.member.as_ref())
    }

    /// Ahead of the first upload, while the link is idle.
    pub(super) async fn try_the_link(&self) {
        if let Some(node) = self.takers().find_map(|id| self.session.nodes.get(id)) {
            self.link_is_slow(node).await;
        }
    }

    /// Those that the plan installs more than once, in its order.
    pub(super) fn shared_binaries(&self) -> Vec<Binary> {
        let all = installs(self.plan).filter_map(|install| self.binaries.find(install).ok());
        all.duplicates_by(|binary| binary.sha256.clone()).collect()
    }

    fn is_shared(&self, upload: &Upload) -> bool {
        let unpacks =
            self.plan.steps.iter().filter(|step| matches!(step.action, Action::Unpack(_)));
        match upload.source {
            Source::Binary(_) => {
                self.shared_binaries().iter().any(|binary| binary.sha256 == upload.sha256)
            }
            Source::Snapshot(_) => unpacks.count() > 1,
        }
    }
}

impl Task<'_> {
    /// `calls` follow [`Self::script`]'s libraries. They run again if the file does not arrive, so
    /// what they do before they receive it must bear repeating.
    pub(super) async fn upload(self, upload: Upload<'_>, calls: &Script) -> Result<(), Failure> {
        let (run, node) = (self.run, self.node()?);
        let is_missing = |outcome: &Result<Output, RunError>| {
            outcome.as_ref().is_ok_and(|output| output.status == NOT_ARRIVED)
        };
        if run.link_is_slow(node).await {
            let pickup =
                if run.is_shared(&upload) { run.pick_up(&upload, &node.id).await } else { None };
            if let Some(mut pickup) = pickup {
                pickup.script.include(calls.text());
                let outcome = node.ssh().run(pickup.script.text(), CHANGE_DEADLINE).await;
                let try_again = is_missing(&outcome);
                match node.succeeded(outcome) {
                    Err(failure) if try_again => run.could_not_pick_up(&node.id, &failure).await,
                    result => return result.map(drop),
                }
            }
            let mut script = run.arriving(Arrival::Zipped);
            script.include(calls.text());
            let outcome = send_zipped(node, &script, &upload).await?;
            if !is_missing(&outcome) {
                return node.succeeded(outcome).map(drop);
            }
        }
        let mut script = self.script();
        script.include(calls.text());
        self.feed(&script, upload.open().await?, upload.size).await
    }

    pub(super) async fn feed(
        self,
        script: &Script,
        input: impl AsyncRead + Unpin + Send,
        size: u64,
    ) -> Result<(), Failure> {
        let node = self.node()?;
        let fed = node
            .ssh()
            .run_with_input(script.text(), InputPace::Steady, input, size, CHANGE_DEADLINE)
            .await;
        node.succeeded(fed).map(drop)
    }
}

/// The outer failure is the controller's, and the inner one the host's.
pub(super) async fn send_zipped(
    node: &Node,
    script: &Script,
    upload: &Upload<'_>,
) -> Result<Result<Output, RunError>, Failure> {
    let (file, ssh) = (upload.open().await?, node.ssh());
    let (sink, zipped) = tokio::io::duplex(4 * PIECE);
    // A task of its own, so that other steps go on. It ends when nobody reads any more.
    let zipping = tokio::spawn(zip(file, sink));
    // A chunk may unzip to hundreds of times its size, which a slow disk takes its time over.
    let outcome =
        ssh.run_with_input(script.text(), InputPace::Uneven, zipped, None, CHANGE_DEADLINE).await;
    match zipping.await.map_err(io::Error::from).flatten() {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(upload.unreadable(&cause)),
        _ => Ok(outcome),
    }
}

async fn zip(
    mut file: impl AsyncRead + Unpin,
    mut sink: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (mut encoder, mut piece) = (GzEncoder::new(Vec::new(), LEVEL), vec![0; PIECE]);
    while let count @ 1.. = file.read(&mut piece).await? {
        encoder.write_all(&piece[..count])?;
        sink.write_all(&std::mem::take(encoder.get_mut())).await?;
    }
    sink.write_all(&encoder.finish()?).await
}

#[cfg(test)]
mod tests {
    use provision_plan::state::sha256;

    use super::*;

    /// The status of `calls` when `arrival` delivers the text `sound`, whose CRC is in `$crc`.
    fn status(arrival: &str, calls: &str) -> Option<i32> {
        let folder = tempfile::tempdir().unwrap();
        let (files, rebuild) = (include_str!("files.sh"), include_str!("rebuild.sh"));
        let script = format!(
            "config=/none install=/none\n{files}{rebuild}{arrival}() {{ printf sound; }}; \
             arrival={arrival} crc=$(printf sound | cksum | cut -d ' ' -f 1); {calls}"
        );
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &script]).current_dir(&folder).output().unwrap().status.code()
    }

    #[test]
    fn only_the_sha256_vouches_for_what_has_been_on_another_host() {
        for quick in ["receive_quickly ./file {} 5 $crc", "receive_sealed ./file {} 5 736f756e64"] {
            let claiming = |text| quick.replace("{}", &sha256(text));
            assert_eq!(status("unzipped", &claiming("other")), Some(0));
            for relayed in ["from_depot", "from_own_depot"] {
                assert_eq!(status(relayed, &claiming("other")), Some(NOT_ARRIVED));
                assert_eq!(status(relayed, &claiming("sound")), Some(0));
            }
        }
    }

    #[test]
    fn what_the_controller_sends_has_to_have_its_size_and_its_crc_or_closing_hash() {
        for wrong in [
            "receive_quickly ./file - 5 1",
            "receive_quickly ./file - 6 $crc",
            "receive_sealed ./file - 5 666f756e64",
            "receive_sealed ./file - 6 736f756e64",
        ] {
            assert_eq!(status("unzipped", wrong), Some(NOT_ARRIVED), "{wrong}");
        }
    }
}
