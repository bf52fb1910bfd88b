//! The one way to change a cluster.

use std::time::{Duration, Instant};

use provision_doctor::Finding;
use provision_doctor::audit::Purpose;
use provision_inventory::Cluster;
use provision_plan::planners::maintain::Maintain;
use provision_plan::planners::rebuild::SnapshotFacts;
use provision_plan::planners::reset::Reset;
use provision_plan::planners::{MOST_PLANS, Operation, purge};
use provision_plan::saved::{PlanDocument, SavedPlan};
use provision_plan::state::{Code, HostObservation, mention_the_store};
use provision_plan::step::{Action, ConfirmLevel, Plan};
use serde::Serialize;

use super::keys::KeysRequest;
use super::operator::{Operator, Options, open};
use super::{consent, keys, maintain, planning, preflight, run, saved};
use crate::controller::backups;
use crate::controller::releases::Binaries;
use crate::controller::snapshot_file::{SnapshotFile, Source, Target};
use crate::observe::accounts::read_others_access;
use crate::observe::agreement::is_large;
use crate::observe::audit::audit_for;
use crate::observe::cluster::{observe_again, settle};
use crate::service::status::describe_state;
use crate::session::Session;
use crate::session::snapshots::obtain;
use crate::{Executed, Failure, Measurement};

type Derive = dyn FnOnce(&Session) -> Result<Operation, Failure> + Send;

pub enum Request {
    Operation(Operation),
    /// The operation is made from what the snapshot turns out to hold.
    WithSnapshot {
        source: Source,
        operation: fn(SnapshotFacts) -> Operation,
    },
    Keys(KeysRequest),
    /// With the other clusters of the run, which may share its hosts.
    Maintain(Maintain, Vec<Cluster>),
    /// The operation is made from files that only the hosts can make sense of.
    Observed(Box<Derive>),
    /// It brings its own consents. It gets no second plan, as nobody has reviewed one.
    Saved(Box<SavedPlan>),
}

/// A plan, and what came of it.
#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub plan: PlanDocument,
    #[serde(flatten)]
    pub executed: Executed,
    /// The audit that ends a reset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<Finding>>,
    #[serde(skip)]
    pub hosts_seen: usize,
}

struct Change<'a, O> {
    operator: &'a O,
    session: &'a mut Session,
    options: &'a Options,
    snapshot: Option<SnapshotFile>,
}

pub async fn change(
    operator: &impl Operator,
    cluster: &Cluster,
    request: Request,
    mut options: Options,
) -> Result<Report, Failure> {
    let mut snapshot = None;
    match &request {
        Request::Operation(_) | Request::Observed(_) | Request::Maintain(..) => {}
        // The cluster's own history is looked at first.
        Request::Keys(KeysRequest { source: Source::Store(Target::Revision(_)), .. }) => {}
        // What needs no host is verified before any is asked for its lock.
        Request::WithSnapshot { source, .. } | Request::Keys(KeysRequest { source, .. }) => {
            snapshot = match source {
                Source::Named { name, bare } => SnapshotFile::local(name, *bare).await?,
                Source::Store(target) => Some(
                    SnapshotFile::from_store(
                        cluster,
                        *target,
                        &operator.access(cluster, None).events,
                    )
                    .await?,
                ),
            }
        }
        Request::Saved(saved) => {
            (options.allow, options.overrides) =
                (saved.consents().into(), saved.overrides(&options.overrides))
        }
    }
    let lock_timeout = (!options.dry_run).then_some(options.lock_timeout);
    let mut session = open(operator, cluster, &options.overrides, lock_timeout).await?;
    let mut report = Change { operator, session: &mut session, options: &options, snapshot }
        .fulfil(request)
        .await;
    if let Some(failure) =
        report.as_mut().err().filter(|failure| failure.changed && failure.state.is_none())
    {
        failure.state = Some(describe_state(&session).await);
    }
    session.close().await;
    report.map_err(|mut failure| {
        mention_the_store(cluster, &mut failure.hint);
        failure
    })
}

impl<O: Operator> Change<'_, O> {
    async fn fulfil(mut self, request: Request) -> Result<Report, Failure> {
        match request {
            Request::Operation(Operation::Reset(reset)) => self.reset(reset).await,
            Request::Operation(operation) => {
                if let Operation::Start(member) = &operation {
                    self.await_hosts(std::slice::from_ref(member)).await?;
                }
                self.converge(&operation).await
            }
            Request::Maintain(wish, others) => {
                self.await_hosts(&wish.members).await?;
                let plan = planning::plan(self.session, &Operation::Maintain(wish)).await?;
                let rest = (others.as_slice(), self.options);
                let plan = maintain::take_along(self.operator, self.session, plan, rest).await?;
                self.carry_out(plan, ConfirmLevel::Yes).await
            }
            Request::WithSnapshot { source, operation } => {
                let file = match self.snapshot.take() {
                    Some(file) => file,
                    None => obtain(self.session, &source).await?,
                };
                let operation = operation(self.snapshot.insert(file).facts());
                self.converge(&operation).await
            }
            Request::Keys(request) => {
                let (changes, edits) =
                    keys::compare(self.session, &request, self.snapshot.take()).await?;
                self.session.edits = Some(edits);
                self.converge(&Operation::RestoreKeys(Box::new(changes))).await
            }
            Request::Observed(derive) => self.converge(&derive(self.session)?).await,
            Request::Saved(saved) => {
                settle(self.session).await;
                if saved.takes_votes() {
                    read_others_access(self.session).await;
                }
                let plan = saved::replan(self.session, &saved).await?;
                let report = self.carry_out(plan, ConfirmLevel::Yes).await?;
                if saved.is_partial() && !self.options.dry_run {
                    self.session.warn(
                        "this plan was only the first part of the work; run `plan` for the rest",
                    );
                }
                Ok(report)
            }
        }
    }

    async fn await_hosts(&mut self, members: &[String]) -> Result<(), Failure> {
        let patience =
            if self.options.dry_run { Duration::ZERO } else { self.options.boot_timeout };
        maintain::await_hosts(self.session, members, patience).await
    }

    /// One plan, and further ones where the operation calls for that.
    async fn converge(&mut self, operation: &Operation) -> Result<Report, Failure> {
        let mut plan = planning::plan(self.session, operation).await?;
        let mut outcome = self.carry_out(plan.clone(), operation.confirm_level()).await;
        for round in 2..=MOST_PLANS {
            let ending = outcome.as_ref().map(drop).map_err(|failure| failure.code);
            if self.options.dry_run || !operation.plans_again(&plan, ending) {
                break;
            }
            // It may have taken a hash to show, which a large database gets only on request.
            self.session.overrides.thorough |= ending == Err(Code::Corrupt);
            let earlier = outcome
                .inspect_err(|failure| self.session.warn(&format!("{failure}; planning again")));
            let next = async {
                observe_again(self.session).await?;
                planning::plan(self.session, operation).await
            };
            plan = next.await.map_err(Failure::after_changes)?;
            if let Some(fault) = plan.fault_as_last().filter(|_| round == MOST_PLANS) {
                let failure = Failure::failed(Code::Unhealthy, fault, "run `doctor`");
                return Err(run::explain(self.session, failure.after_changes()).await);
            }
            outcome = match (earlier, self.carry_out(plan.clone(), operation.confirm_level()).await)
            {
                (Ok(earlier), Ok(next)) => Ok(earlier.followed_by(next)),
                (Err(_), Ok(next)) => Ok(next),
                (_, Err(failure)) => Err(failure.after_changes()),
            };
        }
        outcome
    }

    async fn reset(&mut self, reset: Reset) -> Result<Report, Failure> {
        let (Reset { data_only, no_backup, purge }, dry_run) = (reset, self.options.dry_run);
        let operation = Operation::Reset(reset);
        // One member's keys are about to be all that is left, so they have to be the majority's.
        self.session.overrides.thorough |= !no_backup && is_large(&self.session.seen.statuses());
        let mut plan = planning::plan(self.session, &operation).await?;
        let mut listed = None;
        if purge {
            let audit = audit_for(self.session, Purpose::Purging { no_backup }).await;
            plan = purge::append(&audit.cleanups, plan, no_backup);
            // With nothing to do, the closing audit says the same.
            if dry_run || !plan.steps.is_empty() {
                self.operator.show_leftovers(&audit.findings);
            }
            listed = dry_run.then_some(audit.findings);
        }
        let report = self.carry_out(plan, operation.confirm_level()).await?;
        let purpose = if data_only { Purpose::Staying } else { Purpose::Leaving };
        let findings = match listed {
            Some(findings) => findings,
            None => audit_for(self.session, purpose).await.findings,
        };
        Ok(Report { findings: Some(findings), ..report })
    }

    /// Preflight, consent and the run.
    async fn carry_out(
        &mut self,
        plan: Plan,
        confirm_level: ConfirmLevel,
    ) -> Result<Report, Failure> {
        let Self { operator, options, .. } = *self;
        let session = &mut *self.session;
        let checked = preflight::check(session, plan).await?;
        let plan = checked.plan();
        let mut report = Report {
            plan: PlanDocument::new(&session.cluster, plan),
            executed: Executed::default(),
            findings: None,
            hosts_seen: session.seen.hosts.values().filter_map(HostObservation::host).count(),
        };
        if let Some(bytes) = salvaged_bytes(session, plan) {
            backups::require_room(&options.backup_folder(&session.cluster), bytes)?;
        }
        if options.dry_run {
            planning::check_local_source(session, plan).await?;
            operator.show_plan(&report.plan);
            return Ok(report);
        }
        plan.blocked.clone().map_or(Ok(()), Err)?;
        operator.show_plan(&report.plan);
        let binaries = Binaries::for_plan(&session.cluster, plan, &session.access.events).await?;
        let approved =
            consent::obtain(operator, &session.cluster, &checked, options, confirm_level).await?;

        let began = Instant::now();
        report.executed =
            run::run(operator, session, approved, (binaries, self.snapshot.take()), options)
                .await?;
        if !plan.steps.is_empty() {
            let took = began.elapsed();
            // After a reset there is no cluster to speak of, and where none was touched, no news.
            let has_news = plan.effects().any(|effects| effects.awaits_health);
            let state = if has_news { Some(describe_state(session).await) } else { None };
            operator.show_done(&report.executed, took, state);
        }
        Ok(report)
    }
}

/// The size of the database that a recovery brings to this machine.
fn salvaged_bytes(session: &Session, plan: &Plan) -> Option<u64> {
    let step = plan.steps.iter().find(|step| matches!(step.action, Action::Salvage(_)))?;
    Some(session.seen.databases.get(step.member.as_ref()?)?.as_ref().ok()?.bytes)
}

impl Report {
    fn followed_by(mut self, mut next: Self) -> Self {
        let ids = self.plan.append(next.plan);
        self.executed.ran.extend(next.executed.ran.iter().filter_map(|id| ids.get(id).cloned()));
        self.executed.measurements.append(&mut next.executed.measurements);
        self
    }

    pub fn has_lost_writes(&self) -> bool {
        let mut measurements = self.executed.measurements.iter();
        measurements.any(|measured| matches!(measured, Measurement::Drill { lost_writes: 1.., .. }))
    }
}
