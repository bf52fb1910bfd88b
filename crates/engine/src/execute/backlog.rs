//! Waits until a member can be removed without holding up the others.
//!
//! etcd writes to a peer that has lost its power until the socket is full, and then blocks for 10 s.
//! A removal waits for that write, and all of the cluster's writes wait for the removal.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use provision_plan::state::{HostId, MemberStatus};

use super::Task;
use super::schedule::Worker;
use crate::Failure;
use crate::service::status::STATUS_SCRIPT;
use crate::session::Script;

/// With Linux's defaults, a socket takes more than twice this before a write blocks.
const BACKED_UP: u64 = 16 << 10;
/// When one of a peer's two streams is dropped, the other is sent its load, and soon blocks too.
const CALM: Duration = Duration::from_secs(2);
/// Enough for both streams to block in turn.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Longer than a heartbeat, so that a stream which is not blocked has grown.
const PAUSE: Duration = Duration::from_millis(300);

/// The bytes that wait in each stream which is backed up, by its host and its far end.
type Backlog = BTreeMap<(HostId, String), u64>;

/// The far end and the queue in a line of `/proc/net/tcp`, if the queue is long and goes unanswered.
fn backed_up(line: &str) -> Option<(String, u64)> {
    let [_, _, remote, _, queues, _, timeouts, ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let queue = u64::from_str_radix(queues.split_once(':')?.0, 16).ok()?;
    (queue >= BACKED_UP && u64::from_str_radix(timeouts, 16).ok()? > 0)
        .then(|| (remote.into(), queue))
}

#[derive(Default)]
struct Watch {
    last: Backlog,
    /// When a stream last backed up or was dropped.
    changed: Option<Duration>,
}

impl Watch {
    /// A quiet cluster takes minutes to fill a socket, and one that still grows is not blocked.
    fn is_clear(&mut self, backlog: Backlog, now: Duration) -> bool {
        if !backlog.keys().eq(self.last.keys()) {
            self.changed = Some(now);
        }
        let all_grow = backlog.values().zip(self.last.values()).all(|(is, was)| is > was);
        self.last = backlog;
        all_grow && self.changed.is_none_or(|changed| now >= changed + CALM)
    }
}

impl Task<'_> {
    /// A stall is better than a cluster that stays a member short, so this gives up in the end.
    pub(super) async fn await_dead_streams(self) -> Result<(), Failure> {
        let statuses = self.run.statuses().await?;
        let (began, mut watch) = (Instant::now(), Watch::default());
        while began.elapsed() < LONGEST_WAIT {
            let looks = statuses.iter().map(|(id, status)| self.backlog(id, status));
            let backlog = try_join_all(looks).await?.into_iter().flatten().collect();
            if watch.is_clear(backlog, began.elapsed()) {
                break;
            }
            self.run.require_locks()?;
            self.progress("etcd has yet to drop its connections to the dead host");
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn backlog(self, id: &HostId, status: &MemberStatus) -> Result<Backlog, Failure> {
        let own_url = status.serving().and_then(|report| {
            report.members.iter().find(|member| member.id == report.member_id)?.peer_url.as_ref()
        });
        let Some(url) = own_url else { return Ok(Backlog::new()) };
        let mut script = Script::unbound(&[STATUS_SCRIPT]);
        let facts = self.run.node(id)?.read(script.call("see_streams", &[&url.port])).await?;
        let lines = facts.one("streams").into_iter().flat_map(|[text]| text.lines());
        Ok(lines
            .filter_map(backed_up)
            .map(|(remote, queue)| ((id.clone(), remote), queue))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the second at which the wait ends. A queue of 0 stands for one that is not backed up.
    fn clear_at(looks: &[[u64; 2]]) -> Option<u64> {
        let mut watch = Watch::default();
        let backlog = |queues: &[u64; 2]| {
            let streams = ["entries", "messages"].map(|name| (HostId("a".into()), name.into()));
            streams.into_iter().zip(*queues).filter(|(_, queue)| *queue > 0).collect()
        };
        let mut seconds = (0..).zip(looks);
        let clear = seconds
            .find(|(second, queues)| watch.is_clear(backlog(queues), Duration::from_secs(*second)));
        clear.map(|(second, _)| second)
    }

    #[test]
    fn the_wait_lasts_while_a_stream_is_blocked_or_about_to_be() {
        assert_eq!(clear_at(&[[0, 0]]), Some(0));
        assert_eq!(clear_at(&[[40, 0]; 9]), None);
        assert_eq!(clear_at(&[[0, 20], [0, 21], [0, 22]]), Some(2));
        let in_turn = [[40, 0], [0, 0], [0, 74], [0, 75], [0, 75], [0, 0], [0, 0], [0, 0]];
        assert_eq!(clear_at(&in_turn), Some(7));
    }

    #[test]
    fn only_a_long_queue_that_goes_unanswered_is_backed_up() {
        let line = |queue: u64, timeouts: u8| {
            backed_up(&format!(
                "  4: 0D0012C6:094C 0B0012C6:EC22 01 {queue:08X}:00000000 01:0000012C {timeouts:08X} 999 0 7"
            ))
        };
        assert_eq!(line(40174, 3), Some(("0B0012C6:EC22".into(), 40174)));
        assert_eq!(line(40174, 0), None);
        assert_eq!(line(996, 3), None);
    }
}
