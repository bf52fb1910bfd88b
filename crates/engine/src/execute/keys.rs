//! Writes the keys of a prefix back into the running cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use provision_etcd::{Event, Lease};
use provision_plan::state::count;
use provision_plan::step::Tally;

use super::Task;
use super::schedule::Worker;
use super::upkeep::no_quorum;
use crate::controller::snapshot_file::spool_fault;
use crate::{Failure, Measurement};

/// Each key is a transaction of its own, so that one which is busy holds up no other.
const AT_ONCE: usize = 64;
const BYTES_AT_ONCE: usize = 4 << 20;

impl Task<'_> {
    pub(super) async fn restore_keys(self) -> Result<(), Failure> {
        let Some(edits) = &self.run.session.edits else { return Ok(()) };
        let client = self.voter(&self.run.statuses().await?, None).ok_or_else(no_quorum)?;
        let client = client.with_deadline(Duration::from_secs(30));
        let (mut events, mut written, mut skipped) =
            (edits.events.read().map_err(spool_fault)?, 0, Tally::default());
        loop {
            let mut bytes = 0;
            let fitting = events.by_ref().take(AT_ONCE).take_while_inclusive(|event| {
                bytes += event.as_ref().map_or(0, |event| event.entry.value.len());
                bytes < BYTES_AT_ONCE
            });
            let round: Vec<Event> = fitting.try_collect().map_err(spool_fault)?;
            if round.is_empty() {
                break;
            }
            self.run.require_locks()?;
            let leases = BTreeSet::from_iter(
                round.iter().map(|event| event.entry.lease).filter(|id| *id != 0),
            );
            let lease = |id| Lease {
                id,
                seconds: edits.lifetimes.get(&id).copied().unwrap_or(Lease::UNKNOWN_SECONDS),
            };
            let outcomes = async {
                try_join_all(leases.into_iter().map(|id| client.grant(lease(id)))).await?;
                try_join_all(round.iter().map(|event| client.edit(event.clone()))).await
            };
            let outcomes = outcomes.await.map_err(|error| Failure {
                hint: format!("{}; the same command then writes the rest", error.hint()),
                ..error.into()
            })?;
            for (event, was_written) in round.iter().zip(outcomes) {
                if was_written { written += 1 } else { skipped.add(&event.entry.key) }
            }
            self.progress(&count(written, "key"));
        }
        self.run.measure(Measurement::RestoredKeys { written, skipped });
        Ok(())
    }
}
