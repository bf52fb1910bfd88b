//! `apply --watch`: looks without the lock, and takes it only to heal.

use std::time::Duration;

use itertools::Itertools;
use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::planners::watch::{Idle, Watcher};
use provision_plan::state::{count, inventory_digest};
use provision_plan::step::{ConfirmLevel, Scope};

use super::metrics::{Metric, Metrics};
use super::operator::{Operator, Options, open};
use super::preflight::Checked;
use super::{consent, planning, preflight, run};
use crate::controller::releases::Binaries;
use crate::observe::backups::backups;
use crate::observe::cluster::observe_again;
use crate::session::Session;
use crate::{Failure, clock};

const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

struct Watch<'a, O, L> {
    operator: &'a O,
    options: &'a Options,
    log: L,
    metrics: &'a Metrics,
    watcher: Watcher,
    /// Kept between looks, so that each is not a login.
    session: Option<Session>,
}

/// `load` reads the inventory, and `log` is given each event's name and message.
pub async fn watch(
    operator: &impl Operator,
    options: &Options,
    interval: Duration,
    load: impl Fn() -> Result<Cluster, Failure>,
    log: impl FnMut(&str, &str),
    metrics: &Metrics,
) {
    let interval = interval.max(Duration::from_secs(1));
    let mut watch =
        Watch { operator, options, log, metrics, watcher: Watcher::default(), session: None };
    let mut pause = interval;
    metrics.set(Metric::WatchFailures, 0);
    while !operator.is_interrupted() {
        pause = match watch.round(load()).await {
            Ok(()) => interval,
            Err(failure) => {
                metrics.count(Metric::WatchFailures);
                metrics.set(Metric::Converged, 0);
                let pause = pause.saturating_mul(2).min(LONGEST_PAUSE.max(interval));
                (watch.log)("failed", &format!("{failure}; next try in {} s", pause.as_secs()));
                pause
            }
        };
        metrics.set(Metric::Looked, clock::now());
        if !operator.is_interrupted() {
            tokio::time::sleep(pause).await;
        }
    }
}

impl<O: Operator, L: FnMut(&str, &str)> Watch<'_, O, L> {
    /// An error means that healing was tried and failed.
    async fn round(&mut self, cluster: Result<Cluster, Failure>) -> Result<(), Failure> {
        let looked = async { self.look(cluster?).await };
        let idle =
            match looked.await.unwrap_or_else(|failure| Err(Idle::CannotHeal(failure.message))) {
                Err(idle) => Some(idle),
                Ok(cluster) => {
                    let Options { overrides, lock_timeout, .. } = self.options;
                    let mut session =
                        open(self.operator, &cluster, overrides, Some(*lock_timeout)).await?;
                    let healed = self.heal(&mut session).await;
                    session.close().await;
                    healed?.err()
                }
            };
        self.metrics.set(
            Metric::Converged,
            matches!(idle, None | Some(Idle::Converged | Idle::Waiting(_))).into(),
        );
        idle.inspect(|idle| (self.log)(idle.event(), &idle.to_string()));
        Ok(())
    }

    /// Returns the cluster if it needs healing.
    async fn look(&mut self, cluster: Cluster) -> Result<Result<Cluster, Idle>, Failure> {
        let mut session = match self.session.take() {
            Some(mut session) if session.cluster == cluster => {
                observe_again(&mut session).await?;
                session
            }
            outdated => {
                if let Some(session) = outdated {
                    session.close().await;
                }
                open(self.operator, &cluster, &self.options.overrides, None).await?
            }
        };
        if self.metrics.are_served {
            self.metrics.set(
                Metric::BackupProblems,
                backups(&session).await.findings(&cluster).len() as i64,
            );
            let ends =
                session.seen.seen().filter_map(|(_, host)| host.certificates.as_ref()?.expiry());
            ends.min().inspect(|end| self.metrics.set(Metric::CertificateExpiry, *end));
        }
        let judged = self.judge(&mut session).await;
        self.session = Some(session);
        Ok(judged?.map(|_| cluster))
    }

    /// Judges again under the lock, as what was seen may have been another run at work.
    async fn heal(&mut self, session: &mut Session) -> Result<Result<(), Idle>, Failure> {
        let checked = match self.judge(session).await? {
            Ok(checked) => checked,
            Err(idle) => return Ok(Err(idle)),
        };
        let Self { operator, options, .. } = *self;
        let plan = checked.plan();
        self.watcher.note_plan(plan);
        let work = plan.steps.iter().filter(|step| step.action.effects().scope != Scope::Record);
        (self.log)(
            "healing",
            &work.map(|step| format!("{} ({})", step.id, step.reason)).join(", "),
        );
        let binaries = Binaries::for_plan(&session.cluster, plan, &session.access.events).await?;
        let approved =
            consent::obtain(operator, &session.cluster, &checked, options, ConfirmLevel::Yes)
                .await?;
        let executed = run::run(operator, session, approved, (binaries, None), options).await?;
        (self.log)("healed", &count(executed.ran.len(), "step"));
        Ok(Ok(()))
    }

    async fn judge(&mut self, session: &mut Session) -> Result<Result<Checked, Idle>, Failure> {
        let digest = inventory_digest(&session.cluster)?;
        if let Err(idle) = self.watcher.require_own_cluster(&session.seen, &digest) {
            return Ok(Err(idle));
        }
        let healing = planning::plan(session, &Operation::Apply).await?;
        if session.access.lock.is_none() {
            self.watcher.note_leader(session.inputs());
        }
        let plan = match self.watcher.choose(session.inputs(), healing) {
            Ok(plan) => plan,
            Err(idle) => return Ok(Err(idle)),
        };
        let checked = preflight::check(session, plan).await?;
        let blocked = checked.plan().blocked.as_ref().map(ToString::to_string);
        Ok(blocked.map_or(Ok(checked), |refusal| Err(Idle::CannotHeal(refusal))))
    }
}
