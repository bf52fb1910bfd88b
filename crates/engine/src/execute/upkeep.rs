//! Steps that compact, defragment and move the leader, and the drill.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use provision_etcd::Client;
use provision_inventory::Keys;
use provision_plan::planners::leadership::{self, Transfer};
use provision_plan::state::{Code, live};

use super::Task;
use super::schedule::Worker;
use super::wait::Poll;
use crate::service::control::Stop;
use crate::{Failure, Measurement};

const PROBE_PREFIX: &[u8] = b"/etcdctl-provision/drill/";
/// Short, so that a write that is stuck with the dead leader does not hide the new one.
const PROBE_DEADLINE: Duration = Duration::from_millis(200);
const PROBE_PACE: Duration = Duration::from_millis(10);

impl Task<'_> {
    pub(super) async fn compact(self) -> Result<(), Failure> {
        let now = self.run.statuses().await?;
        let (Some(client), Some(live)) = (self.voter(&now, None), live(now.values())) else {
            return Err(no_quorum());
        };
        Ok(client.with_deadline(self.patience() * 10).compact(live.revision).await?)
    }

    pub(super) async fn defragment(self) -> Result<(), Failure> {
        let node = self.node()?;
        let mut gate = self.run.gate.lock().await;
        let _permit = self.permit(&mut gate, self.disruption(Some(&node.id))?, true).await?;
        let client = node.client()?;
        let before = client.status().await?.db_size;
        client.with_deadline(self.patience() * 10).defragment().await?;
        self.await_serving(std::slice::from_ref(&node.id)).await?;
        self.run.restarted.lock().await.insert(node.id.clone());
        let after = client.status().await?.db_size;
        self.run.measure(Measurement::Defragmented { member: node.id.to_string(), before, after });
        Ok(())
    }

    pub(super) async fn move_leader(self) -> Result<(), Failure> {
        // Writes wait while a transfer is tried. One may fail for an election, and a second for a weak heir.
        let mut has_failed = false;
        self.wait(&[], async |now| {
            let Some(Transfer { from, to, heir }) = leadership::due(self.cluster(), now) else {
                return Ok(Poll::Done(()));
            };
            let wanting = |why: &str| format!("{to} has not taken the lead: {why}");
            // A leader hands its keys on to others, so it must have the right ones.
            if let Some(cause) = self.run.compare_keys(now).await? {
                return Ok(Poll::Waiting(wanting(&cause), vec![to.clone()]));
            }
            match self.run.node(from)?.client()?.move_leader(heir.0).await {
                Ok(()) => Ok(Poll::Done(())),
                Err(error) if std::mem::replace(&mut has_failed, true) => Err(self
                    .member_failure(wanting(&error.message), std::slice::from_ref(to))
                    .await),
                Err(error) => Ok(Poll::Waiting(wanting(&error.message), vec![to.clone()])),
            }
        })
        .await
    }

    pub(super) async fn kill_leader(self) -> Result<(), Failure> {
        let now = self.run.statuses().await?;
        let serving = || now.iter().filter_map(|(id, status)| Some((id, status.serving()?)));
        let (victim, old) =
            serving().find(|(_, report)| report.is_leader()).ok_or_else(no_quorum)?;
        let (witness, _) = serving().find(|(id, _)| *id != victim).ok_or_else(no_quorum)?;
        let (witness, probes) = (self.run.node(witness)?.client()?, Keys::under(PROBE_PREFIX));

        witness.delete(&probes.start, &probes.end).await?;

        let over = AtomicBool::new(false);
        let trial = async {
            let outcome = async {
                let (node, mut began) = (self.run.node(victim)?, Instant::now());
                let kill = self
                    .stop_with_permit(node, self.script(), Stop::Kill, |_| began = Instant::now());
                kill.await?.1?;
                let replaced = async || {
                    witness
                        .status()
                        .await
                        .is_ok_and(|status| status.leader != 0 && status.leader != old.member_id.0)
                };
                while !replaced().await && began.elapsed() < self.patience() {
                    tokio::time::sleep(PROBE_PACE).await;
                }
                let election = began.elapsed();
                self.wait(&[], async |now| {
                    Ok(match now.get(victim).and_then(|status| status.serving()) {
                        Some(_) => Poll::Done(()),
                        None => {
                            Poll::Waiting(format!("{victim} is not back"), vec![victim.clone()])
                        }
                    })
                })
                .await?;
                Ok::<_, Failure>((election, began.elapsed()))
            };
            let outcome = outcome.await;
            over.store(true, Ordering::Relaxed);
            outcome
        };
        let ((written, stall), times) = tokio::join!(probe(&witness, &over), trial);

        let kept = witness.keys(&probes.start, &probes.end).await;
        witness.delete(&probes.start, &probes.end).await?;
        let ((election, back), kept) = (times?, BTreeSet::from_iter(kept?));
        self.run.measure(Measurement::Drill {
            member: victim.to_string(),
            new_leader_ms: election.as_millis(),
            longest_stall_ms: stall.as_millis(),
            member_back_ms: back.as_millis(),
            writes: written.len(),
            lost_writes: written.iter().filter(|key| !kept.contains(*key)).count(),
        });
        Ok(())
    }
}

/// Writes until told to stop, and returns the keys that were acknowledged and the longest gap.
async fn probe(client: &Client, over: &AtomicBool) -> (Vec<Vec<u8>>, Duration) {
    let client = client.with_deadline(PROBE_DEADLINE);
    let (mut written, mut longest, mut last) = (Vec::new(), Duration::ZERO, Instant::now());
    for number in (0_u64..).take_while(|_| !over.load(Ordering::Relaxed)) {
        let key = [PROBE_PREFIX, number.to_string().as_bytes()].concat();
        if client.touch(&key).await.is_ok() {
            longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
            written.push(key);
        }
        tokio::time::sleep(PROBE_PACE).await;
    }
    (written, longest.max(last.elapsed()))
}

pub(super) fn no_quorum() -> Failure {
    Failure::refused(Code::QuorumLost, "the cluster has no quorum", "run `doctor`")
}
