//! `backup --follow`. Three loops run side by side, so that none waits for another's trouble: one
//! records changes in a folder on this machine, one ships them, and one takes snapshots.

mod recording;
mod users;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use provision_inventory::Cluster;
use provision_plan::state::Code;
use provision_store::{AuthMark, Lineage, Mark, Store};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::backup::{Occasion, take_to_store};
use super::metrics::{Metric, Metrics};
use super::operator::Operator;
use crate::controller::backups;
use crate::{Failure, clock};

/// After how many intervals the store is listed, to see whether a snapshot is due.
const REVIEW: u32 = 30;

struct Follower<'a, O> {
    operator: &'a O,
    load: &'a dyn Fn() -> Result<Cluster, Failure>,
    log: &'a dyn Fn(&str, &str),
    metrics: &'a Metrics,
    interval: Duration,
    store: Store,
    outbox: Store,
    position: Cell<Option<Position>>,
    /// The leases whose lifetimes have yet to be asked for.
    unasked: RefCell<BTreeSet<i64>>,
    /// The last watch ended on a message that was too large.
    needs_fragments: Cell<bool>,
    /// The users as they were last seen, until a snapshot is known to have them.
    unsaved_auth: Cell<Option<AuthMark>>,
    snapshot_fault: RefCell<Option<String>>,
    recorded: Notify,
    begun: Notify,
}

#[derive(Clone, Copy)]
struct Position {
    lineage: Lineage,
    /// No revision after this one has been missed.
    since: i64,
    /// All up to here is in the outbox or the store.
    mark: Mark,
    /// The last time at which that was all that the cluster had.
    caught_up: Option<Mark>,
    /// The least that the cluster's [`provision_store::Progress::lead`] can be from here on.
    lead: i64,
}

/// `load` reads the inventory, and `log` is given each event's name and message.
pub async fn follow(
    operator: &impl Operator,
    load: &dyn Fn() -> Result<Cluster, Failure>,
    interval: Duration,
    log: &dyn Fn(&str, &str),
    metrics: &Metrics,
) -> Result<Infallible, Failure> {
    let cluster = load()?;
    let store = backups::store(&cluster)?;
    let follower = Follower {
        operator,
        load,
        log,
        metrics,
        interval: interval.max(Duration::from_secs(1)),
        outbox: backups::outbox(&store)?,
        store,
        position: Cell::default(),
        unasked: RefCell::default(),
        needs_fragments: Cell::default(),
        unsaved_auth: Cell::default(),
        snapshot_fault: RefCell::default(),
        recorded: Notify::new(),
        begun: Notify::new(),
    };
    for metric in [Metric::Stored, Metric::Snapshot, Metric::Gap, Metric::BackupFailures] {
        metrics.set(metric, 0);
    }
    tokio::select! {
        never = follower.keep_recording() => Ok(never),
        never = follower.keep_shipping() => Ok(never),
        never = follower.keep_taking_snapshots() => Ok(never),
        failure = follower.await_other_settings(&cluster) => Err(failure),
    }
}

impl<O: Operator> Follower<'_, O> {
    fn report(&self, event: &str, failure: &Failure) {
        self.metrics.count(Metric::BackupFailures);
        (self.log)(event, &format!("{failure}; {}", failure.hint));
    }

    /// Changes must not go on being written for a recipient who has been taken off the list.
    async fn await_other_settings(&self, begun: &Cluster) -> Failure {
        while (self.load)()
            .ok()
            .is_none_or(|now| (&now.name, &now.store) == (&begun.name, &begun.store))
        {
            sleep(self.interval).await;
        }
        Failure::failed(
            Code::Store,
            "the inventory's name or store settings have changed",
            "start the follower again; it goes on where it was",
        )
    }

    /// What a killed run has left is shipped too, even while no member answers.
    async fn keep_shipping(&self) -> Infallible {
        let (mut has_failed, mut last_told) = (false, None);
        loop {
            let _ = timeout(self.interval, self.recorded.notified()).await;
            let state = self.position.get().and_then(|position| {
                let fault = self.snapshot_fault.borrow().clone();
                Some((position.lineage, position.caught_up?, position.lead, fault))
            });
            let shipped = async {
                self.outbox.ship_to(&self.store).await?;
                // One that has lost its member must not write over the news of another follower.
                if let Some((lineage, mark, lead, fault)) =
                    state.clone().filter(|_| state != last_told)
                {
                    self.store.put_heartbeat(lineage, mark, lead, fault).await?;
                    self.metrics.set(Metric::Stored, mark.time / 1000);
                }
                Ok::<_, Failure>(())
            };
            match shipped.await {
                Ok(()) => {
                    last_told = state;
                    if std::mem::take(&mut has_failed) {
                        (self.log)("shipped", "the store has all that was waiting for it");
                    }
                }
                Err(failure) => {
                    has_failed = true;
                    self.report("store-failed", &failure);
                }
            }
        }
    }

    async fn keep_taking_snapshots(&self) -> Infallible {
        let usual = self.interval.saturating_mul(REVIEW).min(Duration::from_secs(300));
        let mut pause = usual;
        loop {
            let _ = timeout(pause, self.begun.notified()).await;
            let failure = self.take_snapshot_if_due().await.err();
            failure.iter().for_each(|failure| self.report("snapshot-failed", failure));
            // A snapshot that fails late is a load on the cluster, so each retry waits longer.
            pause = match self.snapshot_fault.replace(failure.as_ref().map(ToString::to_string)) {
                _ if failure.is_none() => usual,
                Some(_) => usual.min(2 * pause),
                None => self.interval,
            };
        }
    }

    async fn take_snapshot_if_due(&self) -> Result<(), Failure> {
        let Some(Position { lineage, since, .. }) = self.position.get() else { return Ok(()) };
        let outline = self.store.outline(lineage.cluster_id, false).await?;
        // Another run has found that the cluster has gone back.
        if outline.lineage(lineage.cluster_id, None) > lineage {
            self.position.set(None);
            return Ok(());
        }
        let mut history = self.store.history(lineage).await?;
        let is_due = history.needs_snapshot(since, clock::milliseconds());
        let auth = self.unsaved_auth.get();
        if is_due || !self.store.can_build_on(lineage, history.newest_snapshot(), auth).await? {
            let (url, _) =
                take_to_store(self.operator, &(self.load)()?, None, Occasion::Routine).await?;
            (self.log)("snapshot", &url);
            history = self.store.history(lineage).await?;
        }
        // They may have changed again while the snapshot was taken.
        self.unsaved_auth.set(self.unsaved_auth.get().filter(|now| Some(*now) != auth));
        self.metrics
            .set(Metric::Snapshot, history.newest_snapshot().map_or(0, |mark| mark.time / 1000));
        Ok(())
    }
}
