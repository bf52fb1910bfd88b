//! What `maintain` and `start` need around their plans: hosts that are booting, and the other
//! clusters that share one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::state::{Code, HostId, HostObservation, Job, Overrides, Stage, list};
use provision_plan::step::{Action, Builder, Plan};

use super::operator::{Operator, Options, open};
use super::{planning, preflight};
use crate::execute::maintain::forget_progress;
use crate::observe::cluster::observe_again;
use crate::session::{BOOT_POLL, Session, targets};
use crate::{Event, Failure};

/// Waits for those of these members' hosts that may be booting. With no names, that is any.
pub(super) async fn await_hosts(
    session: &mut Session,
    members: &[String],
    patience: Duration,
) -> Result<(), Failure> {
    // Until it has booted, a host lets only root in. Elsewhere, our login is seen to be a good one.
    let login_works = session.seen.seen().next().is_some();
    let mut awaited = targets(&session.cluster)?;
    awaited.retain(|id, _| {
        let may_be_booting = matches!(session.seen.hosts.get(id), Some(HostObservation::Unseen(why))
            if why.stage == Stage::Route || (why.stage == Stage::Login && login_works));
        may_be_booting
            && (members.is_empty() || members.contains(&id.0))
            && !session.overrides.gives_up(id)
    });
    let Some(names) = list(awaited.keys()).filter(|_| !patience.is_zero()) else { return Ok(()) };
    let limit = provision_inventory::duration::show(patience);
    session.note(&format!(
        "waiting up to {limit} for {names}, in case it is booting (--boot-timeout)"
    ));
    let began = Instant::now();
    while began.elapsed() < patience {
        tokio::time::sleep(BOOT_POLL).await;
        if session.log_in(&awaited).await.iter().all(|(_, why)| why.stage == Stage::HostKey) {
            break;
        }
    }
    observe_again(session).await
}

/// Opens and plans for each other cluster that `plan` holds a member of, and adds its consents.
pub(super) async fn take_along(
    operator: &impl Operator,
    session: &mut Session,
    plan: Plan,
    (others, options): (&[Cluster], &Options),
) -> Result<Plan, Failure> {
    let mut machines = BTreeMap::<&String, BTreeSet<String>>::new();
    for step in &plan.steps {
        let host = step.member.as_ref().and_then(|id| session.seen.host(id));
        if let (Action::Maintain(visit), Some(host)) = (&step.action, host) {
            visit.also.iter().for_each(|name| {
                _ = machines.entry(name).or_default().insert(host.machine.clone())
            });
        }
    }
    let mut builder = Builder::continuing(plan.clone());
    for (other, machines) in
        others.iter().filter_map(|other| Some((other, machines.get(&other.name.to_string())?)))
    {
        let named = |failure: Failure| Failure {
            message: format!("in {}, {failure}", other.name),
            ..failure
        };
        let lock_timeout = (!options.dry_run).then_some(options.lock_timeout);
        let mut companion =
            open(operator, other, &options.overrides, lock_timeout).await.map_err(named)?;
        let planned = plan_for(&mut companion, machines).await;
        let theirs = planned.as_ref().cloned().unwrap_or_default();
        for (consent, reasons) in theirs.consents() {
            reasons
                .iter()
                .for_each(|why| builder.consent(consent, format!("in {}, {why}", other.name)));
        }
        session.companions.push((companion, theirs));
        planned.map_err(named)?;
    }
    Ok(builder.plan)
}

async fn plan_for(session: &mut Session, machines: &BTreeSet<String>) -> Result<Plan, Failure> {
    let is_shared = |(_, observed): &(&HostId, &HostObservation)| {
        observed.host().is_some_and(|host| machines.contains(&host.machine))
    };
    let members =
        Vec::from_iter(session.seen.hosts.iter().filter(is_shared).map(|(id, _)| id.0.clone()));
    if members.len() != machines.len() {
        let message =
            "a host has a member of that name's cluster, and its inventory does not lead there";
        return Err(Failure::refused(
            Code::OtherCluster,
            message,
            "run `status` with that inventory",
        ));
    }
    let plan = planning::plan(session, &Operation::Accompany(members)).await?;
    Ok(preflight::check(session, plan).await?.plan().clone())
}

/// Once every cluster is through, has the hosts forget the job. All are connected to first, so that
/// a kill leaves no moment in which only some have.
pub async fn conclude<O: Operator>(clusters: &[(&O, Cluster)], job: &Job) {
    let sessions = join_all(clusters.iter().map(async |(operator, cluster)| {
        let access = operator.access(cluster, None);
        let events = access.events.clone();
        let warn = move |failure: &Failure| {
            events(Event::Warning(&format!(
                "{failure}; for a day, the same job may leave out this host"
            )))
        };
        let connected = async {
            let mut session = Session::connect(cluster, access, Overrides::default()).await?;
            // One that was given up has nothing to forget.
            session.log_in(&targets(cluster)?).await;
            Ok(session)
        };
        Some((connected.await.inspect_err(&warn).ok()?, warn))
    }));
    join_all(sessions.await.into_iter().flatten().map(async |(session, warn)| {
        forget_progress(&session, job).await.iter().for_each(warn);
        session.close().await;
    }))
    .await;
}
