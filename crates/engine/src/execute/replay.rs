//! Keeps a later release from starting on what 3.5 has left: 3.6 on a stale member list, and 3.7 on
//! its raft entries.
//!
//! 3.6 lets go of old entries only as new ones arrive, and has no call to ask for that, so a quiet
//! cluster can carry entries of 3.5 for months.

use futures::{StreamExt, TryStreamExt, stream};
use provision_plan::state::{HostId, MemberStatus, Statuses, live};
use provision_spec::Line;

use super::Task;
use super::membership::attempted;
use super::schedule::Worker;
use super::wait::Poll;
use crate::Failure;
use crate::observe::store::{data_of_3_5, read_members, snapshot_index};
use crate::session::Script;

const LIBRARY: &str = include_str!("replay.sh");
const ENTRIES_PER_LOOK: usize = 2000;
/// Entries that are proposed together share a write to the disk.
const IN_FLIGHT: usize = 64;
/// 3.6 first trims the log in its memory once it has applied a hundred entries.
const TRIMMED: u64 = 200;

impl Task<'_> {
    /// The restarts that correct a stored member list take effect a moment after they end.
    pub(super) async fn await_a_sound_member_list(self) -> Result<(), Failure> {
        let (node, Some(data)) = (self.node()?, self.seen().and_then(data_of_3_5)) else {
            return Ok(());
        };
        self.wait(&[], async |now| {
            self.run.require_locks()?;
            let Some(live) = live(now.values()) else {
                return Ok(Poll::Waiting("there is no quorum".into(), Vec::new()));
            };
            let stale =
                read_members(node, data).await?.stale_entries(data.member_id, &live.members);
            Ok(stale.first().map_or(Poll::Done(()), |entry| Poll::Unfinished {
                wanting: format!("the database of {} {}", node.id, entry.fault),
                hint: "apply again, which corrects that before it upgrades",
            }))
        })
        .await
    }

    /// A member starts from its newest raft snapshot, and replays the entries after it.
    pub(super) async fn spare_the_restarting_member(self) -> Result<(), Failure> {
        let node = self.node()?;
        let Some(data) = self.seen().and_then(|host| host.data.present()) else { return Ok(()) };
        let script = || Script::reading(self.cluster(), &[LIBRARY]);
        let wal = node.read(script().call("see_v2_entries", &[&data.storage.wal])).await?;
        if wal.one::<0>("v2-entries").is_none() {
            return Ok(());
        }

        // No entry of 3.5 is later than the end of the log when the plan was made.
        let seen = self.run.session.seen.statuses();
        let horizon =
            seen.values().filter_map(MemberStatus::report).map(|report| report.raft_index).max();
        let wanting = format!("{} has yet to take the raft snapshot that 3.7 needs", node.id);
        let hint = "apply again, which goes on from here, or raise --health-timeout; if \
                    `snapshot-count` is far above 10000, lower it and apply that on 3.6 first";
        self.lengthen_the_log(std::slice::from_ref(&node.id), &wanting, hint, async |_| {
            let snap = data.storage.snap();
            let facts = node.read(script().call("see_raft_snapshots", &[&snap])).await?;
            let indexes = facts.all("raft-snapshot").filter_map(|[name]| snapshot_index(name));
            Ok(indexes.max().is_some_and(|newest| newest >= horizon.unwrap_or(0)))
        })
        .await
    }

    /// A newcomer is sent the whole log while the leader has its first entry, and else a snapshot.
    pub(super) async fn spare_the_joining_member(self) -> Result<(), Failure> {
        let wanting = "a member of 3.6 may still send entries that 3.7 cannot read";
        let hint = "apply again, which goes on from here, or raise --health-timeout";
        self.lengthen_the_log(&[], wanting, hint, async |now| {
            let serving = now.values().filter_map(MemberStatus::serving);
            let mut of_3_6 = serving.filter(|report| {
                report.version.is_some_and(|version| version.minor_line() == Line::V3_6)
            });
            Ok(of_3_6.all(|report| report.raft_index >= TRIMMED))
        })
        .await
    }

    /// Adds entries that change nothing, until the log is `long_enough`.
    async fn lengthen_the_log(
        self,
        vital: &[HostId],
        wanting: &str,
        hint: &'static str,
        long_enough: impl AsyncFn(&Statuses) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        self.wait(vital, async |now| {
            self.run.require_locks()?;
            if long_enough(now).await? {
                return Ok(Poll::Done(()));
            }
            let Some(client) = self.voter(now, None) else {
                return Ok(Poll::Waiting("there is no quorum".into(), Vec::new()));
            };
            // Listing the alarms is the one read that goes through the log.
            let entries = stream::iter(0..ENTRIES_PER_LOOK).map(Ok);
            let sent = entries
                .try_for_each_concurrent(IN_FLIGHT, async |_| client.alarms().await.map(drop));
            match sent.await {
                Ok(()) => Ok(Poll::Unfinished { wanting: wanting.into(), hint }),
                failed => attempted(failed, &[]),
            }
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Facts;

    fn facts(call: &'static str, files: &[(&str, &[u8])]) -> Facts {
        let folder = tempfile::tempdir().unwrap();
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
        let taken = "0000000000000002-0000000000002711.snap";
        assert_eq!(indexes(&[(taken, b""), ("db", b"")]), [10001]);
        assert_eq!(indexes(&[]), [0; 0]);
    }
}
