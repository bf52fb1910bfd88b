//! Keeps 3.7 from replaying raft entries of 3.5, on which it panics.
//!
//! A member starts from its newest raft snapshot and replays the entries after it. 3.6 takes such a
//! snapshot every `snapshot-count` entries and has no call to ask for one, so a quiet cluster can
//! carry entries of 3.5 for months.

use futures::{StreamExt, TryStreamExt, stream};

use super::Task;
use super::gates::Look;
use super::membership::attempted;
use crate::failure::Failure;
use crate::script::Script;

const LIBRARY: &str = include_str!("replay.sh");
const ENTRIES_PER_LOOK: usize = 2000;
/// Entries that are proposed together share a write to the disk.
const IN_FLIGHT: usize = 64;

impl Task<'_> {
    /// Lengthens the log with entries that change nothing, until the member has taken a snapshot
    /// past all that the log held when this run began.
    pub(super) async fn outgrow_entries_of_3_5(self) -> Result<(), Failure> {
        let node = self.node()?;
        // A member that does not serve takes no snapshot, and has no service to lose.
        let serving = self.seen().filter(|host| host.pulse.serving().is_some());
        let Some(data) = serving.and_then(|host| host.data.as_ref()) else { return Ok(()) };
        let script = || Script::reading(self.cluster(), &[LIBRARY]);
        let wal = node.read(script().call("see_v2_entries", &[&data.storage.wal])).await?;
        if wal.one::<0>("v2-entries").is_none() {
            return Ok(());
        }

        let reports = self.run.session.seen.seen().filter_map(|(_, host)| host.pulse.report());
        let horizon = reports.map(|report| report.raft_index).max().unwrap_or(0);
        let outgrown = self.wait(&[], async |_| {
            self.run.require_standing()?;
            let member = data.storage.member();
            let facts = node.read(script().call("see_raft_snapshots", &[&member])).await?;
            let indexes = facts.all("raft-snapshot").filter_map(|[name]| snapshot_index(name));
            if indexes.max().is_some_and(|newest| newest >= horizon) {
                return Ok(Look::Done(()));
            }
            // Listing the alarms is the one read that goes through the log.
            let client = node.client()?;
            let entries = stream::iter(0..ENTRIES_PER_LOOK).map(Ok);
            let sent = entries
                .try_for_each_concurrent(IN_FLIGHT, async |_| client.alarms().await.map(drop));
            if let Err(error) = sent.await {
                return attempted(Err(error), &[]);
            }
            let wanting = format!("{} has no raft snapshot past the entries of 3.5", node.id);
            Ok(Look::Waiting(wanting, Vec::new()))
        });
        outgrown.await.map_err(|failure| match failure.code {
            "unhealthy" => Failure {
                hint: "3.7 cannot read them: stay on 3.6, lower `snapshot-count` to 10000 and \
                       apply; then upgrade"
                    .into(),
                ..failure
            },
            _ => failure,
        })
    }
}

/// etcd names a raft snapshot `TERM-INDEX.snap`, in hexadecimal.
fn snapshot_index(name: &str) -> Option<u64> {
    let (_, index) = name.strip_suffix(".snap")?.split_once('-')?;
    u64::from_str_radix(index, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Facts;

    fn facts(call: &'static str, files: &[(&str, &[u8])]) -> Facts {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("snap")).unwrap();
        for (name, bytes) in files {
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        let mut script = Script::unbound(&[LIBRARY]);
        script.call(call, &[&folder.path().display()]);
        let output = std::process::Command::new("sh").args(["-c", script.text()]).output().unwrap();
        Facts::parse(&output.stdout).unwrap()
    }

    #[test]
    fn only_a_wal_that_was_searched_in_vain_is_free_of_v2_entries() {
        let found = |files| facts("see_v2_entries", files).one::<0>("v2-entries").is_some();
        let new: (&str, &[u8]) = ("1.wal", b"\0\x12/registry/pods\0\0");
        let old: (&str, &[u8]) = ("0.wal", b"\0\xff\x12\x03PUT\x1a&/0/members/8e9e/attributes\0");
        let (without, with) = ([new], [old, new]);
        assert_eq!([found(&without), found(&with), found(&[])], [false, true, true]);
    }

    #[test]
    fn a_snapshot_is_known_by_its_index_and_a_bare_folder_has_none() {
        let indexes = |files: &[(&str, &[u8])]| {
            let facts = facts("see_raft_snapshots", files);
            Vec::from_iter(facts.all("raft-snapshot").filter_map(|[name]| snapshot_index(name)))
        };
        let taken = "snap/0000000000000002-0000000000002711.snap";
        assert_eq!(indexes(&[(taken, b""), ("snap/db", b"")]), [10001]);
        assert_eq!(indexes(&[]), [0; 0]);
    }
}
