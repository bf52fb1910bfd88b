//! What `maintain` and `start` need around their plans: hosts that are booting, and the other
//! clusters that share one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::state::{Code, HostId, HostObservation, Job, Stage, list};
use provision_plan::step::{Action, Builder, Plan};

use super::operator::{Operator, Options, open};
use super::{planning, preflight};
use crate::execute::maintain::forget_progress;
use crate::observe::cluster::observe_again;
use crate::observe::maintenance::{MAINTENANCE_SCRIPT, read_maintenance};
use crate::session::{BOOT_POLL, Script, Session, targets};
use crate::{Event, Events, Failure};

/// Waits for those of these members' hosts that may be booting. With no names, that is any.
pub(super) async fn await_hosts(
    session: &mut Session,
    members: &[String],
    patience: Duration,
) -> Result<(), Failure> {
    let (began, overrides) = (Instant::now(), session.overrides.clone());
    let is_chosen =
        |id: &HostId| (members.is_empty() || members.contains(&id.0)) && !overrides.gives_up(id);
    while began.elapsed() < patience && is_any_going_down(session, is_chosen).await {
        tokio::time::sleep(BOOT_POLL).await;
        observe_again(session).await?;
    }
    // Until it has booted, a host lets only root in. Elsewhere, our login is seen to be a good one.
    let login_works = session.seen.seen().next().is_some();
    let mut awaited = targets(&session.cluster)?;
    awaited.retain(|id, _| {
        let may_be_booting = matches!(session.seen.hosts.get(id), Some(HostObservation::Unseen(why))
            if why.stage == Stage::Route || (why.stage == Stage::Login && login_works));
        may_be_booting && is_chosen(id)
    });
    let Some(names) = list(awaited.keys()).filter(|_| !patience.is_zero()) else { return Ok(()) };
    let limit = provision_inventory::duration::show(patience);
    session.note(&format!(
        "waiting up to {limit} for {names}, in case it is booting (--boot-timeout)"
    ));
    while began.elapsed() < patience {
        tokio::time::sleep(BOOT_POLL).await;
        if session.log_in(&awaited).await.iter().all(|(_, why)| why.stage == Stage::HostKey) {
            break;
        }
    }
    observe_again(session).await
}

/// It still lets us in then, and would start nothing.
async fn is_any_going_down(session: &Session, is_chosen: impl Fn(&HostId) -> bool) -> bool {
    let mut script = Script::reading(&session.cluster, &[MAINTENANCE_SCRIPT]);
    script.call("see_shutdown", &[]);
    let asked = session.nodes.values().filter(|node| is_chosen(&node.id)).map(async |node| {
        node.read(&script)
            .await
            .map_or_else(|_| !node.ssh().is_alive(), |facts| facts.one::<0>("shutdown").is_some())
    });
    join_all(asked).await.contains(&true)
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
    // A job that a killed run has left running holds only the lock of the cluster that began it.
    if !session.companions.is_empty() {
        let before = session.seen.maintenance.clone();
        read_maintenance(session).await?;
        if session.seen.maintenance != before {
            let message = "another run changed the hosts while this one waited for a lock";
            return Err(Failure::refused(Code::StalePlan, message, "run the same command again"));
        }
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
        let message = "a host runs a member of that cluster, but that cluster's inventory does not list the host";
        return Err(Failure::refused(
            Code::OtherCluster,
            message,
            "run `status` with that inventory",
        ));
    }
    let plan = planning::plan(session, &Operation::Accompany(members)).await?;
    Ok(preflight::check(session, plan).await?.plan().clone())
}

/// Once every cluster is through, has the hosts forget the job. All are locked first, so that
/// neither a kill nor another run finds that only some have.
pub async fn conclude<O: Operator>(
    clusters: &[(&O, Cluster)],
    job: &Job,
    members: &[String],
    options: &Options,
) {
    let warn = |events: &Events, cause: &str| {
        events(Event::Warning(&format!(
            "{cause}; for a day, a run of the same job may skip hosts as already done"
        )));
    };
    let sessions = join_all(clusters.iter().map(async |(operator, cluster)| {
        let opened = async {
            let mut session =
                open(*operator, cluster, &options.overrides, Some(options.lock_timeout)).await?;
            read_maintenance(&mut session).await.map(|()| session)
        };
        opened
            .await
            .inspect_err(|failure| warn(&operator.access(cluster, None).events, &failure.message))
            .ok()
    }));
    let sessions = Vec::from_iter(sessions.await.into_iter().flatten());
    let is_chosen = |id: &HostId| members.is_empty() || members.contains(&id.0);
    // Then this run was a part of a larger one, which has yet to be finished.
    let is_part = !members.is_empty()
        && sessions.iter().any(|Session { seen, .. }| {
            seen.seen().any(|(id, host)| {
                let mark =
                    seen.maintenance.get(id).and_then(|state| state.mark_of(job, host.clock));
                mark.is_some_and(|mark| mark.for_all || !is_chosen(id))
            })
        });
    join_all(sessions.into_iter().map(async |session| {
        let events = &session.access.events;
        for (id, observed) in &session.seen.hosts {
            if observed.host().is_none() && is_chosen(id) && !session.overrides.gives_up(id) {
                warn(events, &format!("{id} cannot be told that the run has ended"));
            }
        }
        if !is_part {
            forget_progress(&session, job)
                .await
                .iter()
                .for_each(|failure| warn(events, &failure.message));
        }
        session.close().await;
    }))
    .await;
}
