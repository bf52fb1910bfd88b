//! Takes the cluster's lock on hosts, and asks them a question in the same round trip.

use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_inventory::Cluster;
use provision_plan::state::Code;
use provision_plan::state::layout::lock_file;
use provision_ssh::{LockBusy, LockRequest};

use super::{Facts, Node, READ_DEADLINE, Script};
use crate::{Event, Events, Failure};

#[derive(Debug, Clone)]
pub struct Lock {
    /// Who we are, for whoever finds the lock busy. No other run may have the same text.
    pub holder: String,
    pub timeout: Duration,
}

pub(super) type Answer = Result<Facts, Failure>;

impl Lock {
    /// All at once while nobody is in the way. Otherwise one by one, in an order that every run
    /// shares, so that two runs cannot each hold a part.
    pub(crate) async fn take_and_ask(
        &self,
        cluster: &Cluster,
        asked: &[(&Node, Script)],
        events: &Events,
    ) -> Result<Vec<Answer>, Failure> {
        let at_once =
            asked.iter().map(|(node, script)| self.attempt(cluster, node, script, Duration::ZERO));
        if let Ok(answers) = join_all(at_once).await.into_iter().collect() {
            return Ok(answers);
        }
        join_all(asked.iter().map(async |(node, _)| node.ssh().unlock().await)).await;

        let deadline = Instant::now() + self.timeout;
        let nothing = Script::reading(cluster, &[]);
        let mut told = false;
        for (node, _) in asked {
            let Err(busy) = self.attempt(cluster, node, &nothing, Duration::ZERO).await else {
                continue;
            };
            if !std::mem::replace(&mut told, true) && !self.timeout.is_zero() {
                events(Event::Note(&format!(
                    "waiting for the lock, held by {}",
                    busy.holder.trim()
                )));
            }
            let wait = deadline.saturating_duration_since(Instant::now());
            if let Err(busy) = self.attempt(cluster, node, &nothing, wait).await {
                let message = format!("the lock on {} is held by {}", node.id, busy.holder.trim());
                let hint = "wait for that run to end, or pass a longer --lock-timeout";
                return Err(Failure::refused(Code::Locked, message, hint));
            }
        }
        // Only now, as the other run may have changed one host while we waited for the next.
        Ok(join_all(asked.iter().map(|(node, script)| node.read_partly(script))).await)
    }

    async fn attempt(
        &self,
        cluster: &Cluster,
        node: &Node,
        script: &Script,
        wait: Duration,
    ) -> Result<Answer, LockBusy> {
        let path = lock_file(cluster);
        let request = LockRequest { path, holder: self.holder.clone(), wait };
        match node.ssh().run_locked(&request, script.text(), READ_DEADLINE).await {
            // We have reached one machine twice, which is for the planner to judge.
            Ok(Err(busy)) if busy.holder.trim() == self.holder => {
                Ok(node.read_partly(script).await)
            }
            Ok(Err(busy)) => Err(busy),
            Ok(Ok(output)) => Ok(node.facts(Ok(output))),
            Err(error) => Ok(node.facts(Err(error))),
        }
    }
}
