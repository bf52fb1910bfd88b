//! Watches one member after another, and puts what it hears in the outbox.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use provision_etcd::{Client, ErrorKind, Watch};
use provision_plan::state::{ClusterId, Code};
use provision_store::{Batch, Lineage, Mark, Progress};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Follower, Position};
use crate::observe::data::compare_members;
use crate::session::snapshots::{progress, reader};
use crate::workflow::metrics::Metric;
use crate::workflow::operator::{Operator, look};
use crate::{Failure, Session, clock};

const LARGEST_BATCH: usize = 4 << 20;
/// For each thousand revisions that a watch is behind, etcd reads them all and holds up writes.
const LONGEST_CATCH_UP: i64 = 200_000;
const RETRY: Duration = Duration::from_secs(1);
const LEASE_PACE: Duration = Duration::from_millis(200);
/// A member that takes longer to answer, or to send what it has, is left for another.
const PATIENCE: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(120);

/// One connection to one member.
struct Recording {
    client: Client,
    watch: Watch,
    /// The revision that the cluster had at the start.
    found: i64,
    /// Where the cluster was when it was last asked, until the watch has got there.
    goal: Option<Mark>,
    /// As of that time.
    lead: i64,
}

/// With the cluster's lead. The index is read before the revision, so that is never too large.
async fn ask(client: &Client) -> Result<(Mark, i64), Failure> {
    let raft_index = client.status().await?.raft_index;
    let mark = Mark { time: clock::milliseconds(), revision: client.revision().await? };
    Ok((mark, Progress::new(mark.revision, raft_index).lead))
}

impl<O: Operator> Follower<'_, O> {
    pub(super) async fn keep_recording(&self) -> Infallible {
        let mut pause = RETRY;
        loop {
            let began = Instant::now();
            let recorded = async {
                let mut session = look(self.operator, &(self.load)()?).await?;
                compare_members(&mut session).await;
                let ended = tokio::select! {
                    ended = self.record(&session) => ended,
                    never = self.keep_noticing_users(&session) => Ok(never),
                };
                session.close().await;
                ended
            };
            let Err(failure) = recorded.await;
            self.report("interrupted", &failure);
            pause = if began.elapsed() > 2 * self.interval {
                RETRY
            } else {
                self.interval.min(2 * pause)
            };
            sleep(pause).await;
        }
    }

    async fn record(&self, session: &Session) -> Result<Infallible, Failure> {
        let (member, client) = reader(session)?;
        let named = |failure: Failure| Failure {
            message: format!("{member}: {failure}"),
            hint: "it tries the members again".into(),
            ..failure
        };
        let (mut position, mut recording) =
            self.resume(client.with_deadline(PATIENCE)).await.map_err(named)?;
        (self.log)("following", &format!("{member}, after revision {}", position.mark.revision));
        loop {
            let mut batch = Batch::new(position.lineage, position.mark);
            let filled = self.fill(&mut batch, &mut recording).await;
            // Whatever has ended the watch, what came before is stored.
            position.mark = batch.end;
            position.lead = position.lead.max(recording.lead);
            position.caught_up = filled.clone().ok().flatten().or(position.caught_up);
            self.outbox.put_changes(batch).await?;
            self.outbox.put_heartbeat(position.lineage, position.mark, position.lead, None).await?;
            if self.position.get().is_none() {
                return Err(Failure::failed(
                    Code::Store,
                    "the cluster has been taken back",
                    "its new history goes to a new folder",
                ));
            }
            self.position.set(Some(position));
            self.recorded.notify_one();
            filled.map_err(named)?;
        }
    }

    /// How far the store has got or, while that is down, how far the last run on this machine did.
    async fn recall(
        &self,
        id: ClusterId,
        client: &Client,
    ) -> Result<(Lineage, Option<Mark>), Failure> {
        let stored = async {
            self.outbox.ship_to(&self.store).await?;
            self.store.outline(id, true).await
        };
        let outline = match stored.await {
            Ok(outline) => outline,
            Err(error) => {
                self.report("store-failed", &error.into());
                self.outbox.outline(id, true).await?
            }
        };
        let lineage = outline.lineage(id, Some(progress(client).await?));
        if lineage != outline.lineage(id, None) {
            self.tell_of_new_history();
        }
        Ok((lineage, outline.0.get(&lineage).and_then(|history| history.position())))
    }

    /// Whether another follower has got further. What this one caught up on would lack its times.
    async fn is_overtaken(
        &self,
        Position { lineage, mark, .. }: Position,
    ) -> Result<bool, Failure> {
        let mut outline = self.store.outline(lineage.cluster_id, false).await?;
        Ok(outline.0.pop_last().is_some_and(|(newest, history)| {
            let reached = history.heartbeat.map(|beat| beat.mark.revision);
            (newest, reached) > (lineage, Some(mark.revision))
        }))
    }

    /// Most gaps are found at the start. A counter would be 1 in its first sample, and never rise.
    fn tell_of_gap(&self, message: &str) {
        self.metrics.set(Metric::Gap, clock::milliseconds() / 1000);
        (self.log)("gap", message);
    }

    fn tell_of_new_history(&self) {
        self.tell_of_gap("the cluster has been taken back, so a new snapshot starts a new folder");
    }

    /// Goes on where this run or an earlier one has got to, if the cluster still has what came after.
    async fn resume(&self, client: Client) -> Result<(Position, Recording), Failure> {
        let id = ClusterId(client.status().await?.cluster_id);
        let mut own = self.position.get().filter(|position| position.lineage.cluster_id == id);
        if let Some(position) = own
            && timeout(PATIENCE, self.is_overtaken(position)).await == Ok(Ok(true))
        {
            own = None;
        }
        let (lineage, mark) = match (own, progress(&client).await?) {
            (Some(Position { lineage, mark, lead, .. }), now)
                if mark.revision > now.revision || lead > now.lead =>
            {
                self.tell_of_new_history();
                (Lineage { epoch: lineage.epoch + 1, ..lineage }, None)
            }
            (Some(position), _) => (position.lineage, Some(position.mark)),
            (None, _) => self.recall(id, &client).await?,
        };
        let ((now, lead), fragments) = (ask(&client).await?, self.needs_fragments.take());
        let gap = |why: &str, mark: Mark| {
            let lost = format!(
                "the changes of revisions {} to {} are not stored",
                mark.revision + 1,
                now.revision
            );
            self.tell_of_gap(&format!("{why}, so {lost}; a new snapshot starts a new window"));
        };
        let mut resumed = None;
        match mark {
            Some(mark) if now.revision - mark.revision > LONGEST_CATCH_UP => {
                gap("catching up would slow down the cluster's writes", mark)
            }
            Some(mark) => match client.watch(id.0, mark.revision, fragments).await {
                Ok(watch) => resumed = Some((mark, watch)),
                Err(error) if error.kind == ErrorKind::Compacted => {
                    gap("etcd has compacted its history", mark)
                }
                Err(error) => return Err(error.into()),
            },
            None => {}
        }
        let own = own.filter(|_| resumed.is_some());
        let (mark, watch) = match resumed {
            Some(resumed) => resumed,
            None => (now, client.watch(id.0, now.revision, false).await?),
        };
        let position =
            own.unwrap_or(Position { lineage, since: mark.revision, mark, caught_up: None, lead });
        self.position.set(Some(position));
        if own.is_none() {
            self.begun.notify_one();
        }
        Ok((position, Recording { client, watch, found: now.revision, goal: None, lead }))
    }

    /// Until the batch is full, or has all that the cluster had at the end of the interval. Returns
    /// the time up to which nothing is missing, if that has moved.
    async fn fill(
        &self,
        batch: &mut Batch,
        recording: &mut Recording,
    ) -> Result<Option<Mark>, Failure> {
        let end = Instant::now() + self.interval;
        while Instant::now() < end && batch.size() < LARGEST_BATCH {
            let pause = end.min(Instant::now() + LEASE_PACE);
            while Instant::now() < pause
                && batch.size() < LARGEST_BATCH
                && self.listen(batch, recording, pause).await?
            {}
            self.ask_lifetimes(batch, &recording.client).await;
        }
        let goal = match recording.goal {
            Some(goal) => goal,
            None => {
                let (goal, lead) = ask(&recording.client).await?;
                recording.lead = lead;
                *recording.goal.insert(goal)
            }
        };
        while batch.end.revision < goal.revision && batch.size() < LARGEST_BATCH {
            if !self.listen(batch, recording, Instant::now() + SILENCE).await? {
                return Err(Failure::failed(
                    Code::Etcd,
                    "the member has changes, and does not send them",
                    "run `doctor`",
                ));
            }
        }
        self.ask_lifetimes(batch, &recording.client).await;
        if batch.end.revision == goal.revision {
            batch.add([], goal.time, recording.found);
        }
        let reached = recording.goal.take_if(|goal| goal.revision <= batch.end.revision);
        Ok(reached.map(|goal| Mark { revision: batch.end.revision, time: goal.time }))
    }

    /// Returns whether the member has said anything in time.
    async fn listen(
        &self,
        batch: &mut Batch,
        recording: &mut Recording,
        until: Instant,
    ) -> Result<bool, Failure> {
        let Ok(heard) = timeout_at(until, recording.watch.next()).await else { return Ok(false) };
        let events = heard
            .inspect_err(|error| self.needs_fragments.set(error.kind == ErrorKind::TooLarge))?;
        let mut leases = BTreeSet::new();
        let mut events = events.inspect(|event| _ = leases.insert(event.entry.lease)).peekable();
        if events.peek().is_some() {
            batch.add(&mut events, clock::milliseconds(), recording.found);
        }
        drop(events);
        leases.retain(|id| *id != 0 && !batch.leases.contains_key(id));
        self.unasked.borrow_mut().extend(leases);
        Ok(true)
    }

    /// A write names its lease, and only etcd knows how long that lasts. What cannot be asked now
    /// goes with later changes.
    async fn ask_lifetimes(&self, batch: &mut Batch, client: &Client) {
        let mut unasked = self.unasked.take();
        if batch.start != batch.end {
            let asking = stream::iter(unasked.clone())
                .map(|id| async move { (id, client.lifetime(id).await) });
            let mut answers = asking.buffer_unordered(32);
            while let Some((id, Ok(seconds))) = answers.next().await {
                batch.leases.insert(id, seconds);
                unasked.remove(&id);
            }
        }
        self.unasked.replace(unasked);
    }
}
