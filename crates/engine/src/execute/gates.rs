//! Waiting on the live cluster, always with a deadline.

use std::time::{Duration, Instant};

use provision_plan::health::{ailment, problems};
use provision_plan::ids::HostId;
use provision_plan::observed::{Process, Pulses, live};
use provision_plan::quorum::{Disruption, Gate, Permit};

use super::{POLL, Task};
use crate::failure::Failure;
use crate::journal::decisive_lines;

/// Long enough for an election, so that one is not mistaken for a missing vote.
const PERMIT_PATIENCE: Duration = Duration::from_secs(4);
const LONGEST_POLL: Duration = Duration::from_millis(500);
/// A member has to read its database, or be sent it, before it serves.
const SLOWEST_BYTES_PER_SECOND: u64 = 5 << 20;
const ASK_DOCTOR: &str = "run `doctor`; when the cause is gone, run the same command again";

/// What one look at the cluster came to.
pub(super) enum Look<T> {
    Done(T),
    /// What is still wanting, and the members whose journals may say why.
    Waiting(String, Vec<HostId>),
    /// No member is at fault, so `doctor` would find nothing if time runs out.
    Unfinished {
        wanting: String,
        hint: &'static str,
    },
}

impl Task<'_> {
    pub(super) fn patience(self) -> Duration {
        let reports = self.run.session.seen.seen().filter_map(|(_, host)| host.pulse.report());
        let size = reports.map(|report| report.db_size).max().unwrap_or(0);
        self.run.settings.health_timeout + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND)
    }

    /// Looks again and again. It fails at once if one of the `vital` members exits.
    pub(super) async fn wait<T>(
        self,
        vital: &[HostId],
        mut look: impl AsyncFnMut(&Pulses) -> Result<Look<T>, Failure>,
    ) -> Result<T, Failure> {
        let began = Instant::now();
        let mut first: Option<Pulses> = None;
        loop {
            let now = self.run.pulses().await?;
            let pid = |pulses: &Pulses, id| match pulses.get(id).map(|pulse| &pulse.process) {
                Some(Process::Running { pid, .. }) => Some(*pid),
                _ => None,
            };
            let first = first.get_or_insert_with(|| now.clone());
            if let Some(id) =
                vital.iter().find(|id| pid(&now, id).is_none() || pid(&now, id) != pid(first, id))
            {
                return Err(self
                    .unwell(format!("etcd on {id} has exited"), std::slice::from_ref(id))
                    .await);
            }
            let (wanting, suspects, hint) = match look(&now).await? {
                Look::Done(value) => return Ok(value),
                Look::Waiting(wanting, suspects) => (wanting, suspects, ASK_DOCTOR),
                Look::Unfinished { wanting, hint } => (wanting, Vec::new(), hint),
            };
            if began.elapsed() > self.patience() {
                let message = format!("after {} s, {wanting}", began.elapsed().as_secs());
                return Err(Failure { hint: hint.into(), ..self.unwell(message, &suspects).await });
            }
            // A step that has taken a member down sees it back up before it heeds an interrupt.
            if !self.step.action.takes_turns() {
                self.run.require_standing()?;
            }
            self.progress(&wanting);
            // Each look costs every host a few processes, which a struggling one can ill afford.
            tokio::time::sleep((began.elapsed() / 10).clamp(POLL, LONGEST_POLL)).await;
        }
    }

    /// A failure with the members' own words.
    pub(super) async fn unwell(self, message: String, suspects: &[HostId]) -> Failure {
        let mut failure = Failure::failed("unhealthy", message, ASK_DOCTOR);
        for (id, host) in self.run.session.seen.seen().filter(|(id, _)| suspects.contains(id)) {
            if let Ok(node) = self.run.node(id) {
                failure.evidence.extend(decisive_lines(self.cluster(), node, host.clock).await);
            }
        }
        failure
    }

    pub(super) async fn await_serving(self, members: &[HostId]) -> Result<(), Failure> {
        self.wait(members, async |now| {
            let ailing = members.iter().filter_map(|id| Some((id, ailment(now.get(id))?)));
            let ailing: Vec<_> = ailing.collect();
            Ok(match ailing.first() {
                Some((id, why)) => Look::Waiting(
                    format!("{id} {why}"),
                    ailing.iter().map(|it| it.0.clone()).collect(),
                ),
                None if live(now.values()).is_none() => {
                    Look::Waiting("there is no quorum".into(), now.keys().cloned().collect())
                }
                None => Look::Done(()),
            })
        })
        .await
    }

    pub(super) async fn verify(self, members: &[HostId], excused: usize) -> Result<(), Failure> {
        self.wait(members, async |now| {
            let problems = problems(members, excused, now);
            // An alarm stays until somebody disarms it.
            let alarm = problems
                .iter()
                .find(|it| matches!(it.condition, provision_plan::health::Condition::Alarm(_)));
            if let Some(alarm) = alarm {
                return Err(self.unwell(alarm.to_string(), &[]).await);
            }
            Ok(match problems.first() {
                None => Look::Done(()),
                Some(first) => Look::Waiting(
                    first.to_string(),
                    problems.iter().filter_map(|it| it.member.clone()).collect(),
                ),
            })
        })
        .await
    }

    /// Asks the gate on fresh pulses, which it returns with the permit.
    pub(super) async fn permit<'g>(
        self,
        gate: &'g mut Gate,
        want: Disruption,
    ) -> Result<(Permit<'g>, Pulses), Failure> {
        let deadline = Instant::now() + PERMIT_PATIENCE;
        let now = loop {
            let now = self.run.pulses().await?;
            match gate.check(&now, want.clone()) {
                Err(risk) if Instant::now() < deadline => self.progress(&risk.to_string()),
                _ => break now,
            }
            tokio::time::sleep(POLL).await;
        };
        let permit = gate
            .check(&now, want)
            .map_err(|risk| Failure::refused("quorum-risk", risk.to_string(), risk.hint()))?;
        Ok((permit, now))
    }
}
