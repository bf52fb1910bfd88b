//! The one executor: runs a plan's steps as their order allows, and does nothing else.

mod access;
mod adopt;
mod backlog;
mod certificates;
mod copies;
mod data;
mod depot;
mod history;
mod hosts;
mod keys;
pub(crate) mod maintain;
mod membership;
mod process;
mod purge;
mod rebuild;
mod replay;
mod resources;
mod salvage;
mod schedule;
mod secrets;
mod snapshots;
pub mod stop;
mod tickets;
mod upkeep;
mod upload;
pub mod wait;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use provision_plan::safety::{Gate, disagreement};
use provision_plan::state::{
    Agreement, Code, Holder, Host, HostId, Leaf, Ledger, Record, Statuses,
};
use provision_plan::step::{Action, Plan, Scope, Step};

use crate::clock::POLL;
use crate::controller::releases::Binaries;
use crate::controller::snapshot_file::SnapshotFile;
use crate::controller::{last_seen, revoked};
use crate::observe::agreement::compare;
use crate::service::status::{live_statuses, statuses};
use crate::session::{Node, Script};
use crate::{Event, Executed, Failure, Kind, Measurement, Session, clock};
use schedule::Worker;
use secrets::Secrets;

#[derive(Debug, Clone)]
pub struct Settings {
    /// How long a member may take to serve. It is extended for a large database.
    pub health_timeout: Duration,
    pub boot_timeout: Duration,
    pub backup_dir: PathBuf,
    /// Once set, no further step starts.
    pub interrupted: Arc<AtomicBool>,
}

/// One execution of one plan.
pub(crate) struct Run<'a> {
    session: &'a Session,
    plan: &'a Plan,
    binaries: &'a Binaries,
    settings: &'a Settings,
    gate: tokio::sync::Mutex<Gate>,
    /// Members that have had their restart, and so make good leaders.
    restarted: tokio::sync::Mutex<BTreeSet<HostId>>,
    /// Members whose present process this run has started.
    started: Mutex<BTreeSet<HostId>>,
    changed: AtomicBool,
    /// Not before the first step on a host, so that a run which ends sooner has written on none.
    in_history: tokio::sync::OnceCell<()>,
    /// The database that a restore or a recovery unpacks.
    snapshot: std::sync::OnceLock<SnapshotFile>,
    executed: Mutex<Executed>,
    /// The certificates of this run, for the ledger.
    issued: Mutex<Vec<(Leaf, Holder)>>,
    signing: tokio::sync::Mutex<()>,
    secrets: Secrets,
    slow_link: tokio::sync::OnceCell<bool>,
    depot: depot::Depot,
    companions: Vec<Run<'a>>,
}

/// A step, with all that running it may use.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    run: &'a Run<'a>,
    step: &'a Step,
}

pub(crate) async fn execute(
    session: &Session,
    plan: &Plan,
    (binaries, snapshot): (&Binaries, Option<SnapshotFile>),
    settings: &Settings,
) -> Result<Executed, Failure> {
    access::require_passwords(&session.cluster, plan)?;
    let run = Run {
        snapshot: snapshot.map(Into::into).unwrap_or_default(),
        ..Run::new(session, plan, binaries, settings)?
    };
    let mut ledger = session.seen.ledger(clock::now());
    ledger.merge(&plan.revokes);
    keep_revocations(session, &ledger);
    // Before any host hears of it, or a killed run could leave a cluster that nothing leads to.
    if let Some(first) = records(plan).next() {
        remember(session, Some(first));
    }
    let (mut result, ()) = tokio::join!(schedule::run(&plan.steps, &run), run.try_the_link());
    // The end of the session would close it too.
    let _ = run.close_depot(None).await;
    let verifies = plan.steps.iter().any(|step| matches!(step.action, Action::Verify { .. }));
    if result.is_ok() && !verifies && plan.effects().any(|effects| effects.rolling) {
        result = run.compare_keys(&live_statuses(session).await).await.map(drop);
    }
    for other in run.companions.iter().filter(|_| result.is_ok()) {
        for step in other.plan.steps.iter().filter(|step| step.action == Action::MoveLeader) {
            let task = Task { run: other, step };
            task.move_leader()
                .await
                .map_or_else(|failure| other.session.warn(&failure.message), |()| task.note_done());
        }
    }
    for each in run.and_companions().filter(|_| run.in_history.initialized()) {
        let ran = each.executed.lock().unwrap_or_else(PoisonError::into_inner).ran.clone();
        history::end(each.session, &ran, result.as_ref().err()).await;
    }
    result.map_err(
        |failure| if run.changed.into_inner() { failure.after_changes() } else { failure },
    )?;
    let removes = |step: &Step| {
        let ours = step.member.as_ref().is_some_and(|id| session.seen.hosts.contains_key(id));
        ours && step.action.effects().uninstalls
    };
    let last = records(plan).next_back().or(session.seen.record());
    remember(session, last.filter(|_| !plan.steps.iter().any(removes)));
    Ok(run.executed.into_inner().unwrap_or_else(PoisonError::into_inner))
}

fn require_agreement(agreement: Agreement) -> Result<Option<String>, Failure> {
    match disagreement(&agreement) {
        Some(refusal) => Err(Failure { kind: Kind::Failed, ..refusal.into() }),
        None => Ok(agreement.failure),
    }
}

/// The last-seen note is a convenience, so a folder that cannot be written fails no run.
fn remember(session: &Session, record: Option<&Record>) {
    if let Err(failure) = last_seen::remember(&session.cluster, record.map(Into::into)) {
        session.note(&failure.message);
    }
}

/// The hosts have them, so a folder that cannot be written fails no run either.
fn keep_revocations(session: &Session, ledger: &Ledger) {
    match revoked::keep(&session.cluster, ledger) {
        Ok(false) => {}
        Ok(true) => session
            .note("commit revoked.json, which is beside the CA, so that a restore onto new hosts knows what is revoked"),
        Err(failure) => session.warn(&format!(
            "{failure}; a restore onto new hosts from here would not know what is revoked"
        )),
    }
}

/// It ends at the first command that fails, and does not know the member's unit.
fn script(cluster: &provision_inventory::Cluster) -> Script {
    let libraries = [
        include_str!("files.sh"),
        include_str!("resources.sh"),
        include_str!("member.sh"),
        include_str!("data.sh"),
    ];
    Script::new(cluster, &libraries)
}

fn records(plan: &Plan) -> impl DoubleEndedIterator<Item = &Record> {
    plan.steps.iter().filter_map(|step| match &step.action {
        Action::Record(record) => Some(&**record),
        _ => None,
    })
}

impl<'a> Worker<'a> for Run<'_> {
    async fn perform(&self, step: &'a Step) -> Result<(), Failure> {
        if step.action.effects().scope != Scope::Controller {
            let begin = async || {
                try_join_all(self.and_companions().map(|run| history::begin(run.session)))
                    .await
                    .map(drop)
            };
            self.in_history.get_or_try_init(begin).await?;
        }
        Task { run: self, step }.perform_and_tell().await
    }

    /// The lock on a host goes with its connection, and a run that has lost one may not go on.
    fn require_locks(&self) -> Result<(), Failure> {
        if self.settings.interrupted.load(Ordering::Relaxed) {
            return Err(Failure::failed(
                Code::Interrupted,
                "interrupted",
                "run the same command to finish",
            ));
        }
        match self.session.nodes.values().find(|node| !node.ssh().is_alive()) {
            Some(node) => node.succeeded(Err(provision_ssh::RunError::Lost)).map(drop),
            None => Ok(()),
        }
    }

    async fn statuses(&self) -> Result<Statuses, Failure> {
        let statuses = self.raw_statuses().await?.into_iter();
        Ok(statuses.map(|(id, status)| (id, status.within(self.plan.cluster_id))).collect())
    }
}

impl<'a> Run<'a> {
    fn new(
        session: &'a Session,
        plan: &'a Plan,
        binaries: &'a Binaries,
        settings: &'a Settings,
    ) -> Result<Self, Failure> {
        let companions = session.companions.iter();
        let companions = companions.map(|(other, plan)| Self::new(other, plan, binaries, settings));
        Ok(Self {
            session,
            plan,
            binaries,
            settings,
            gate: Gate::of(plan).into(),
            restarted: BTreeSet::new().into(),
            started: Mutex::default(),
            changed: false.into(),
            in_history: tokio::sync::OnceCell::new(),
            snapshot: std::sync::OnceLock::new(),
            executed: Mutex::default(),
            issued: Mutex::default(),
            signing: ().into(),
            secrets: Secrets::of(&session.cluster, plan)?,
            slow_link: tokio::sync::OnceCell::new(),
            depot: depot::Depot::default(),
            companions: companions.collect::<Result<_, _>>()?,
        })
    }

    fn and_companions(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.companions)
    }

    fn is_first_record(&self, step: &Step) -> bool {
        let mut own = self.plan.steps.iter().filter(|other| other.member == step.member);
        own.find(|other| matches!(other.action, Action::Record(_)))
            .is_some_and(|first| first.id == step.id)
    }

    /// With the members of other clusters, such as the one that a rebuild replaces.
    async fn raw_statuses(&self) -> Result<Statuses, Failure> {
        statuses(self.session).await.into_iter().map(|(id, status)| Ok((id, status?))).collect()
    }

    /// Fails if the members hold different keys. Returns why they could not be compared, if so.
    async fn compare_keys(&self, now: &Statuses) -> Result<Option<String>, Failure> {
        require_agreement(compare(self.session, now, self.session.overrides.thorough).await)
    }

    fn measure(&self, measurement: Measurement) {
        tracing::info!("{measurement:?}");
        self.executed.lock().unwrap_or_else(PoisonError::into_inner).measurements.push(measurement);
    }

    fn has_started(&self, id: &HostId) -> bool {
        self.started.lock().unwrap_or_else(PoisonError::into_inner).contains(id)
    }

    fn node(&self, id: &HostId) -> Result<&Node, Failure> {
        self.session.nodes.get(id).ok_or_else(|| {
            Failure::failed(
                Code::SshLost,
                format!("{id} cannot be reached"),
                "run the same command again",
            )
        })
    }
}

impl<'a> Task<'a> {
    async fn perform_and_tell(self) -> Result<(), Failure> {
        let (events, began) = (&self.run.session.access.events, Instant::now());
        events(Event::Started(self.step));
        let result = Box::pin(self.perform()).await;
        // The gate refuses before its step has done anything.
        let refused = result.as_ref().is_err_and(|failure| failure.kind == Kind::Refused);
        if self.step.action.effects().scope != Scope::Controller && !refused {
            self.run.changed.store(true, Ordering::Relaxed);
        }
        if result.is_ok() {
            self.note_done();
        }
        events(match result {
            Ok(()) => Event::Finished(self.step, began.elapsed()),
            Err(_) => Event::Failed(self.step, began.elapsed()),
        });
        result
            .map_err(|failure| Failure { message: self.step.failure(&failure.message), ..failure })
    }

    async fn perform(self) -> Result<(), Failure> {
        match &self.step.action {
            Action::CreateCa => self.create_ca(),
            Action::PublishTrust { pem } => Ok(self.run.session.keys.folder.write_trust(pem)?),
            Action::IssueClient(wanted) => self.issue_client(wanted).await,
            Action::RequestClient(wanted) => self.request_client(wanted),
            Action::Request { wanted, roles } => self.request(wanted, roles).await,
            Action::Import(answer) => self.import(answer).await,
            Action::Ledger(copy) => self.write_ledger(copy).await,
            Action::Certificates(wanted) => self.renew_member(wanted).await,
            Action::CopyCertificates(inheritance) => self.copy_certificates(inheritance).await,

            Action::Record(record) => self.write_record(record).await,
            Action::Configure(changes) => self.configure(changes).await,
            Action::Install(install) => self.install(install).await,
            Action::Stage(generations) => self.stage(generations).await,
            Action::Wipe(_) => self.wipe().await,
            Action::FinishMove(finish) => self.finish_move(finish).await,
            Action::Uninstall(resources) => self.uninstall(resources).await,
            Action::Withdraw(resources) => self.remove(self.script(), resources).await,
            Action::Purge(purge) => self.purge(purge).await,

            Action::Start { switch, first } => self.start(switch.as_ref(), first.as_ref()).await,
            Action::Restart { switch, readdress } => {
                self.restart(switch.as_ref(), readdress.as_ref()).await
            }
            Action::Adopt(cert_request) => self.adopt(cert_request).await,
            Action::Hold => self.hold().await,
            Action::Release => self.change(self.script().call("unmark hold", &[])).await,
            Action::Maintain(visit) => self.maintain(visit).await,
            Action::MoveLeader => self.move_leader().await,
            Action::Halt(_) => self.halt().await,
            Action::SetAside(places) => self.set_aside(places).await,
            Action::Await(members) => self.await_serving(members).await,
            Action::Verify { members, excused } => self.verify(members, *excused).await,

            Action::Readdress(readdress) => self.readdress(readdress.id, &readdress.to).await,
            Action::Evict { id, .. } => self.evict(*id).await,
            Action::AddLearner { peer_url } => self.add_learner(peer_url).await,
            Action::Promote { peer_url } => self.promote(peer_url).await,
            Action::Disarm(alarms) => self.disarm(alarms).await,
            Action::Access(changes) => self.change_access(changes).await,
            Action::Compact => self.compact().await,
            Action::RestoreKeys(_) => self.restore_keys().await,
            Action::Defragment => self.defragment().await,
            Action::KillLeader => self.kill_leader().await,
            Action::BeginDowngrade(line) => self.begin_downgrade(*line).await,
            Action::CancelDowngrade => self.cancel_downgrade().await,

            Action::Salvage(survivors) => self.salvage(survivors).await,
            Action::ConfirmLog { storage, last } => self.confirm_log(storage, *last).await,
            Action::Unpack(unpack) => self.unpack(unpack).await,
            Action::Swap(swap) => self.swap(swap).await,
            Action::PutBack(back) => self.undo_swap(back).await,
            Action::Rehearse { dir } => self.rehearse(dir).await,
            Action::Snapshot { occasion, keep } => self.snapshot(occasion, keep.as_ref()).await,
            Action::LastSnapshot { database } => self.last_snapshot(database).await,
        }
    }

    fn cluster(self) -> &'a provision_inventory::Cluster {
        &self.run.session.cluster
    }

    /// The host of the step.
    fn node(self) -> Result<&'a Node, Failure> {
        self.run.node(self.step.member.as_ref().unwrap_or(&HostId("the step's host".into())))
    }

    /// That host, as it was when the plan was made.
    fn seen(self) -> Option<&'a Host> {
        self.run.session.seen.host(self.step.member.as_ref()?)
    }

    fn script(self) -> Script {
        let mut script = script(self.cluster());
        self.run.secrets.all.iter().for_each(|secret| script.conceal(secret));
        script
    }

    async fn change(self, script: &Script) -> Result<(), Failure> {
        self.node()?.change(script).await.map(drop)
    }

    fn note_done(self) {
        self.run
            .executed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .ran
            .push(self.step.id.0.clone());
    }

    fn note_start(self) {
        let mut started = self.run.started.lock().unwrap_or_else(PoisonError::into_inner);
        started.extend(self.step.member.clone());
    }

    fn progress(self, text: &str) {
        (self.run.session.access.events)(Event::Progress(self.step, text));
    }

    fn note(self, text: &str) {
        self.run.session.note(text);
    }
}
