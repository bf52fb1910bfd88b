//! Looks at the inventory's hosts, and at those that their records still list.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_inventory::Cluster;
use provision_plan::resources::record_repair;
use provision_plan::state::former;
use provision_plan::state::former::Memo;
use provision_plan::state::ids::HostId;
use provision_plan::state::inputs::Terms;
use provision_plan::state::observed::{Api, Host, Observation, Sight, Stage, Unreachable};
use provision_plan::state::record::Listed;
use provision_plan::step::refusal::Refusal;
use provision_ssh::Target;

use super::accounts::{read_access, read_auth_enabled};
use super::existing::meet_incumbents;
use super::store::read_stores;
use super::{host, questions};
use crate::clock;
use crate::controller::keys::Keys;
use crate::controller::last_seen;
use crate::failure::Failure;
use crate::service::status::{live_pulses, pulse_from};
use crate::session::{Access, Session, target, targets};

/// Connects to the inventory's hosts and to those that their records still list, and observes.
pub async fn open(cluster: &Cluster, access: Access, terms: Terms) -> Result<Session, Failure> {
    let mut session = Session::connect(cluster, access, terms).await?;
    match observe_again(&mut session).await {
        Ok(()) => Ok(session),
        Err(failure) => {
            session.close().await;
            Err(failure)
        }
    }
}

/// Looks at everything again, over the connections that are still there.
pub async fn observe_again(session: &mut Session) -> Result<(), Failure> {
    session.keys = Keys::load(&session.cluster)?;
    session.fresh.now = clock::now();
    session.nodes.retain(|_, node| node.ssh.is_alive());
    let hosts = visit(session, targets(&session.cluster)?).await?;
    session.seen = Observation { hosts, ..Observation::new(session.keys.facts.clone()) };

    let memo = lead(session).await?;
    // A former host's record may be newer, and know of further ones.
    loop {
        let mut visits = former::to_visit(&session.cluster, &session.seen, memo.as_ref());
        if visits.is_empty() && !record_repair::repair(&session.cluster, &mut session.seen)? {
            return meet_incumbents(session).await;
        }
        let reach = |listed: &Listed| {
            target::target(&listed.route.over(&session.cluster.ssh), listed.address())
        };
        let targets = visits.iter().map(|(id, listed)| Ok((id.clone(), reach(listed)?)));
        let targets = targets.collect::<Result<_, Failure>>()?;
        for (id, sight) in visit(session, targets).await? {
            let Some(listed) = visits.remove(&id) else { continue };
            if !former::admit(&session.cluster, &mut session.seen, id.clone(), listed, sight) {
                session.hang_up(&id).await;
            }
        }
    }
}

/// Where to look for a cluster of which the inventory's hosts know nothing.
async fn lead(session: &mut Session) -> Result<Option<Memo>, Failure> {
    let Some(address) = session.terms.former.clone().filter(|_| session.seen.record().is_none())
    else {
        return last_seen::recall(&session.cluster, &session.seen);
    };
    let id = HostId(address.to_string());
    let target = target::target(&session.cluster.ssh, &address)?;
    let sight = visit(session, [(id.clone(), target)].into()).await?.remove(&id);
    session.hang_up(&id).await;
    if let Some(Sight::Unseen(why)) = sight {
        return Err(Refusal::CannotSee { hosts: vec![(id, why)], can_give_up: false }.into());
    }
    let record = sight.as_ref().and_then(Sight::host).and_then(|host| host.record.as_ref());
    let record =
        record.filter(|record| record.cluster == session.cluster.name).ok_or_else(|| {
            let message = format!("{address} is no member of the cluster {}", session.cluster.name);
            Failure::bad_input(message, "give --former the address of one of its present members")
        })?;
    Ok(Some(record.into()))
}

pub(crate) async fn visit(
    session: &mut Session,
    targets: BTreeMap<HostId, Target>,
) -> Result<BTreeMap<HostId, Sight>, Failure> {
    let unreachable = session.log_in(&targets).await.into_iter();
    let mut sights: BTreeMap<_, _> =
        unreachable.map(|(id, why)| (id, Sight::Unseen(why))).collect();

    let cluster = &session.cluster;
    let nodes = targets.keys().filter_map(|id| session.nodes.get(id));
    let asked =
        nodes.map(|node| Ok((node, questions::script(cluster, cluster.member(&node.id.0))?)));
    let asked = asked.collect::<Result<Vec<_>, Failure>>()?;
    let answers = match &session.access.lock {
        Some(lock) => lock.take_and_ask(cluster, &asked, &session.access.events).await?,
        None => join_all(asked.iter().map(|(node, script)| node.read_partly(script))).await,
    };
    tracing::debug!("the hosts have answered");
    let looks = asked.iter().zip(answers).map(|((node, _), answer)| async move {
        let unseen = |failure: Failure| {
            let stage = if node.ssh.is_alive() { Stage::Inspection } else { Stage::Route };
            Unreachable::new(stage, failure.message, failure.hint)
        };
        let facts = answer.map_err(unseen)?;
        let pulse = pulse_from(node, &facts).await.map_err(unseen)?;
        host::interpret(cluster, cluster.member(&node.id.0), &facts, pulse)
    });
    for ((node, _), look) in asked.iter().zip(join_all(looks).await) {
        sights.insert(
            node.id.clone(),
            look.map_or_else(Sight::Unseen, |host| Sight::Seen(Box::new(host))),
        );
    }
    tracing::debug!("the members have answered");
    for (id, sight) in &sights {
        match sight {
            Sight::Seen(host) => tracing::debug!("{id}: {:?}, {:?}", host.pulse, host.data),
            Sight::Unseen(why) => {
                tracing::debug!("{id}: {}", why.message);
                if why.pulse.is_none() {
                    session.hang_up(id).await;
                }
            }
        }
    }
    Ok(sights)
}

/// Gives members that were started a moment ago, or are in an election, the time to serve, so
/// that a plan is not made for a state that is about to pass. Then reads what only planners
/// need.
pub async fn settle(session: &mut Session) {
    let deadline = Instant::now() + Duration::from_secs(4);
    let unsettled = |seen: &Observation| {
        let mut hosts = seen.seen().filter(|(_, host)| host.data.may_exist());
        hosts.any(|(_, host)| match &host.pulse.api {
            Api::Off | Api::Blocked(_) | Api::Barred(_) => false,
            Api::NotReady(_) | Api::Silent(_) => true,
            Api::Answered(report) => !report.learner && host.pulse.serving().is_none(),
        })
    };
    let could_have_quorum = |seen: &Observation| {
        let running = seen.seen().filter(|(_, host)| host.pulse.is_running()).count();
        // A member that has just lost its quorum names a leader for a moment longer.
        let is_led = |(_, host): (_, &Host)| {
            host.pulse.report().is_some_and(|report| report.leader.is_some())
        };
        running * 2 > seen.seen().filter(|(_, host)| host.data.may_exist()).count()
            || seen.seen().any(is_led)
    };
    while unsettled(&session.seen) && could_have_quorum(&session.seen) && Instant::now() < deadline
    {
        tokio::time::sleep(crate::execute::POLL).await;
        let mut pulses = live_pulses(session).await;
        let former =
            session.seen.former.iter_mut().filter_map(|(id, it)| Some((id, it.sight.as_mut()?)));
        for (id, sight) in session.seen.hosts.iter_mut().chain(former) {
            if let (Sight::Seen(host), Some(pulse)) = (sight, pulses.remove(id)) {
                host.pulse = pulse;
            }
        }
    }
    (session.seen.access, session.seen.auth_enabled, session.seen.stores) =
        tokio::join!(read_access(session), read_auth_enabled(session), read_stores(session));
}
