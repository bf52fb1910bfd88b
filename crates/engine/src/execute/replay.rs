//! Keeps 3.7 from replaying raft entries of 3.5, on which it panics.
//!
//! 3.6 lets go of old entries only as new ones arrive, and has no call to ask for that, so a quiet
//! cluster can carry entries of 3.5 for months.

use futures::{StreamExt, TryStreamExt, stream};
use provision_plan::ids::HostId;
use provision_plan::observed::{Host, Pulses};
use provision_spec::Line;

use super::Task;
use super::gates::Look;
use super::membership::attempted;
use crate::failure::Failure;
use crate::script::Script;

const LIBRARY: &str = include_str!("replay.sh");
const ENTRIES_PER_LOOK: usize = 2000;
/// Entries that are proposed together share a write to the disk.
const IN_FLIGHT: usize = 64;
/// etcd's default for how many entries a leader keeps to send to followers.
const CATCH_UP_ENTRIES: u64 = 5000;
/// 3.6 trims those every hundred entries.
const TRIM_LAG: u64 = 200;
const OUT_OF_TIME: &str = "apply again, which goes on from here, or raise --health-timeout; if \
    `snapshot-count` is far above 10000, lower it and apply that on 3.6 first";

impl Task<'_> {
    /// A member starts from its newest raft snapshot, and replays the entries after it.
    pub(super) async fn spare_the_restarting_member(self) -> Result<(), Failure> {
        let node = self.node()?;
        let Some(host) = self.seen() else { return Ok(()) };
        let Some(data) = &host.data else { return Ok(()) };
        if !self.may_hold_entries_of_3_5(&node.id, host).await? {
            return Ok(());
        }
        let mut script = Script::reading(self.cluster(), &[LIBRARY]);
        script.call("see_raft_snapshots", &[&data.storage.snap()]);
        let wanting = format!("{} has yet to take the raft snapshot that 3.7 needs", node.id);
        self.lengthen_the_log(std::slice::from_ref(&node.id), &wanting, async |_| {
            let facts = node.read(&script).await?;
            let indexes = facts.all("raft-snapshot").filter_map(|[name]| snapshot_index(name));
            Ok(indexes.max().is_some_and(|newest| newest >= self.horizon()))
        })
        .await
    }

    /// A newcomer is sent the whole log, for as long as the leader has the first entry of it.
    pub(super) async fn spare_the_joining_member(self) -> Result<(), Failure> {
        let mut kept = None;
        for (id, host) in self.run.session.seen.seen() {
            let sends_old_entries = host.pulse.report().is_some()
                && host.version().is_some_and(|it| it.minor_line() == Line::V3_6)
                && self.may_hold_entries_of_3_5(id, host).await?;
            if sends_old_entries {
                kept = kept.max(Some(catch_up_entries(host)));
            }
        }
        let Some(kept) = kept else { return Ok(()) };
        let enough = self.horizon().saturating_add(kept).saturating_add(TRIM_LAG);
        let wanting = "the members of 3.6 may still send entries that 3.7 cannot read";
        self.lengthen_the_log(&[], wanting, async |now| {
            let indexes = now.values().filter_map(|pulse| Some(pulse.serving()?.raft_index));
            Ok(indexes.min().is_some_and(|least| least >= enough))
        })
        .await
    }

    async fn may_hold_entries_of_3_5(self, id: &HostId, host: &Host) -> Result<bool, Failure> {
        let Some(data) = &host.data else { return Ok(false) };
        let mut script = Script::reading(self.cluster(), &[LIBRARY]);
        script.call("see_v2_entries", &[&data.storage.wal]);
        Ok(self.run.node(id)?.read(&script).await?.one::<0>("v2-entries").is_some())
    }

    /// No entry of 3.5 is later than this, the end of the log when the plan was made.
    fn horizon(self) -> u64 {
        let reports = self.run.session.seen.seen().filter_map(|(_, host)| host.pulse.report());
        reports.map(|report| report.raft_index).max().unwrap_or(0)
    }

    /// Adds entries that change nothing, until the log is `long_enough`.
    async fn lengthen_the_log(
        self,
        vital: &[HostId],
        wanting: &str,
        long_enough: impl AsyncFn(&Pulses) -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        let lengthened = self.wait(vital, async |now| {
            self.run.require_standing()?;
            if long_enough(now).await? {
                return Ok(Look::Done(()));
            }
            let Some(client) = self.voter(now, None) else {
                return Ok(Look::Waiting("there is no quorum".into(), Vec::new()));
            };
            // Listing the alarms is the one read that goes through the log.
            let entries = stream::iter(0..ENTRIES_PER_LOOK).map(Ok);
            let sent = entries
                .try_for_each_concurrent(IN_FLIGHT, async |_| client.alarms().await.map(drop));
            match sent.await {
                Ok(()) => Ok(Look::Waiting(wanting.into(), Vec::new())),
                failed => attempted(failed, &[]),
            }
        });
        lengthened.await.map_err(|failure| match failure.message.ends_with(wanting) {
            true => Failure { hint: OUT_OF_TIME.into(), ..failure },
            false => failure,
        })
    }
}

fn catch_up_entries(host: &Host) -> u64 {
    let names = ["snapshot-catchup-entries", "experimental-snapshot-catchup-entries"];
    let set = names.iter().find_map(|name| host.current.as_ref()?.flags.get(name)?.parse().ok());
    set.unwrap_or(CATCH_UP_ENTRIES)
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
