//! Waiting on the live cluster, always with a deadline.

use std::time::{Duration, Instant};

use provision_plan::safety::{problems, unhealthy_reason};
use provision_plan::state::{Code, Condition, HostId, Process, Statuses, live};

use super::schedule::Worker;
use super::{POLL, Task};
use crate::Failure;
use crate::service::journal::decisive_lines;

/// systemd starts a member again two seconds after it has exited.
const LONGEST_RESTART: Duration = Duration::from_secs(6);
const LONGEST_POLL: Duration = Duration::from_millis(500);
/// A member has to read its database, or be sent it, before it serves.
const SLOWEST_BYTES_PER_SECOND: u64 = 5 << 20;
const ASK_DOCTOR: &str = "run `doctor`; when the cause is gone, run the same command again";

/// What one look at the cluster came to.
pub(super) enum Poll<T> {
    Done(T),
    /// What is still wanting, and the members whose journals may say why.
    Waiting(String, Vec<HostId>),
    /// No member is at fault, so `doctor` would find nothing if time runs out.
    Unfinished {
        wanting: String,
        hint: &'static str,
    },
}

/// The processes of one member during a wait.
struct Processes {
    pid: Option<u32>,
    may_exit: bool,
    /// When the exit that it was allowed was noticed.
    exited: Duration,
    /// It is between that exit and systemd's next attempt.
    returning: bool,
}

impl Processes {
    fn new(started_by_us: bool) -> Self {
        Self { pid: None, may_exit: !started_by_us, exited: Duration::ZERO, returning: false }
    }

    fn has_ended(&mut self, pid: Option<u32>, now: Duration) -> bool {
        let before = std::mem::replace(&mut self.pid, pid);
        if self.returning {
            self.returning = pid.is_none();
            return self.returning && now > self.exited + LONGEST_RESTART;
        }
        if pid.is_some() && (before.is_none() || before == pid) {
            return false;
        }
        (self.exited, self.returning) = (now, pid.is_none());
        !std::mem::take(&mut self.may_exit)
    }
}

impl Task<'_> {
    pub(super) fn patience(self) -> Duration {
        let reports = self.run.session.seen.seen().filter_map(|(_, host)| host.status.report());
        let size = reports.map(|report| report.db_size).max().unwrap_or(0);
        self.run.settings.health_timeout + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND)
    }

    /// Looks again and again. It fails at once if one of the `vital` members exits. A process from
    /// before this run may do so once, as it has not read what the run has mended.
    pub(super) async fn wait<T>(
        self,
        vital: &[HostId],
        mut look: impl AsyncFnMut(&Statuses) -> Result<Poll<T>, Failure>,
    ) -> Result<T, Failure> {
        let began = Instant::now();
        let mut watched: Vec<_> =
            vital.iter().map(|id| (id, Processes::new(self.run.has_started(id)))).collect();
        loop {
            let now = self.run.statuses().await?;
            let mut ended = watched.iter_mut().filter_map(|(id, processes)| {
                let pid = match now.get(*id).map(|status| &status.process) {
                    Some(Process::Running { pid, .. }) => Some(*pid),
                    Some(Process::Stopped) | None => None,
                };
                processes.has_ended(pid, began.elapsed()).then_some(*id)
            });
            if let Some(id) = ended.next() {
                return Err(self
                    .member_failure(format!("etcd on {id} has exited"), std::slice::from_ref(id))
                    .await);
            }
            let (wanting, suspects, hint) = match look(&now).await? {
                Poll::Done(value) => return Ok(value),
                Poll::Waiting(wanting, suspects) => (wanting, suspects, ASK_DOCTOR),
                Poll::Unfinished { wanting, hint } => (wanting, Vec::new(), hint),
            };
            if began.elapsed() > self.patience() {
                let message = format!("after {} s, {wanting}", began.elapsed().as_secs());
                return Err(Failure {
                    hint: hint.into(),
                    ..self.member_failure(message, &suspects).await
                });
            }
            // A step that has taken a member down sees it back up before it heeds an interrupt.
            if !self.step.action.effects().rolling {
                self.run.require_locks()?;
            }
            self.progress(&wanting);
            // Each look costs every host a few processes, which a struggling one can ill afford.
            tokio::time::sleep((began.elapsed() / 10).clamp(POLL, LONGEST_POLL)).await;
        }
    }

    /// A failure with the members' own words.
    pub(super) async fn member_failure(self, message: String, suspects: &[HostId]) -> Failure {
        let mut failure = Failure::failed(Code::Unhealthy, message, ASK_DOCTOR);
        for (id, host) in self.run.session.seen.seen().filter(|(id, _)| suspects.contains(id)) {
            if let Ok(node) = self.run.node(id) {
                failure.evidence.extend(decisive_lines(self.cluster(), node, host.clock).await);
            }
        }
        failure
    }

    pub(super) async fn await_serving(self, members: &[HostId]) -> Result<(), Failure> {
        self.wait(members, async |now| {
            let unhealthy =
                members.iter().filter_map(|id| Some((id, unhealthy_reason(now.get(id))?)));
            let unhealthy: Vec<_> = unhealthy.collect();
            Ok(match unhealthy.first() {
                Some((id, why)) => Poll::Waiting(
                    format!("{id} {why}"),
                    unhealthy.iter().map(|member| member.0.clone()).collect(),
                ),
                None if live(now.values()).is_none() => {
                    Poll::Waiting("there is no quorum".into(), now.keys().cloned().collect())
                }
                None => Poll::Done(()),
            })
        })
        .await
    }

    pub(super) async fn verify(self, members: &[HostId], excused: usize) -> Result<(), Failure> {
        self.wait(members, async |now| {
            let problems = problems(members, excused, now);
            // An alarm stays until somebody disarms it.
            let alarm =
                problems.iter().find(|problem| matches!(problem.condition, Condition::Alarm(_)));
            if let Some(alarm) = alarm {
                return Err(self.member_failure(alarm.to_string(), &[]).await);
            }
            Ok(match problems.first() {
                None => match self.run.compare_keys(now).await? {
                    None => Poll::Done(()),
                    Some(cause) => {
                        Poll::Waiting(Condition::Uncompared(cause).to_string(), members.to_vec())
                    }
                },
                Some(first) => Poll::Waiting(
                    first.to_string(),
                    problems.iter().filter_map(|problem| problem.member.clone()).collect(),
                ),
            })
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the second at which a member with these processes is given up.
    fn given_up_at(started_by_us: bool, pids: &[u32]) -> Option<u64> {
        let mut processes = Processes::new(started_by_us);
        let pids = pids.iter().map(|pid| (*pid != 0).then_some(*pid));
        let mut looks = (0..).zip(pids);
        looks
            .find(|(second, pid)| processes.has_ended(*pid, Duration::from_secs(*second)))
            .map(|(second, _)| second)
    }

    #[test]
    fn only_a_process_from_before_the_run_may_exit_and_only_once() {
        assert_eq!(given_up_at(true, &[7, 7, 0]), Some(2));
        assert_eq!(given_up_at(true, &[7, 8]), Some(1));
        assert_eq!(given_up_at(true, &[0]), Some(0));
        assert_eq!(given_up_at(false, &[7, 0, 0, 8, 8]), None);
        assert_eq!(given_up_at(false, &[0, 0, 8, 8]), None);
        assert_eq!(given_up_at(false, &[7, 0, 8, 0]), Some(3));
        assert_eq!(given_up_at(false, &[7, 0, 0, 0, 0, 0, 0, 0, 0, 0]), Some(8));
    }
}
