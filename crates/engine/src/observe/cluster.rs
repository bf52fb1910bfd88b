//! Looks at the inventory's hosts, and at those that their records still list.

use std::collections::BTreeMap;

use futures::future::join_all;
use provision_inventory::Cluster;
use provision_plan::resources::record_repair;
use provision_plan::state::former::LastSeen;
use provision_plan::state::{
    HostId, HostObservation, MemberRecord, Observation, Overrides, former,
};
use provision_plan::step::Refusal;
use provision_ssh::Target;

use super::accounts::{read_access, read_auth_enabled};
use super::data::{await_elections, compare_keys, inspect_members, read_logs_at_risk};
use super::existing::observe_existing;
use super::store::read_stores;
use super::{host, questions};
use crate::controller::keys::Keys;
use crate::controller::last_seen;
use crate::session::{Access, Session, target, targets};
use crate::{Failure, clock};

/// Connects to the inventory's hosts and to those that their records still list, and observes.
pub async fn open(
    cluster: &Cluster,
    access: Access,
    overrides: Overrides,
) -> Result<Session, Failure> {
    let mut session = Session::connect(cluster, access, overrides).await?;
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
    session.run_inputs.now = clock::now();
    session.nodes.retain(|_, node| node.ssh().is_alive());
    let hosts = visit(session, targets(&session.cluster)?).await?;
    session.seen = Observation { hosts, ..Observation::new(session.keys.facts.clone()) };

    let last_seen = lead(session).await?;
    // A former host's record may be newer, and know of further ones.
    loop {
        let mut visits = former::to_visit(&session.cluster, &session.seen, last_seen.as_ref());
        if visits.is_empty() && !record_repair::repair(&session.cluster, &mut session.seen)? {
            return observe_existing(session).await;
        }
        let reach = |listed: &MemberRecord| {
            target::target(&listed.route.over(&session.cluster.ssh), listed.address())
        };
        let targets = visits.iter().map(|(id, listed)| Ok((id.clone(), reach(listed)?)));
        let targets = targets.collect::<Result<_, Failure>>()?;
        for (id, observed) in visit(session, targets).await? {
            let Some(listed) = visits.remove(&id) else { continue };
            if !former::admit(&session.cluster, &mut session.seen, id.clone(), listed, observed) {
                session.hang_up(&id).await;
            }
        }
    }
}

/// Where to look for a cluster of which the inventory's hosts know nothing.
async fn lead(session: &mut Session) -> Result<Option<LastSeen>, Failure> {
    let Some(address) =
        session.overrides.former.clone().filter(|_| session.seen.record().is_none())
    else {
        return last_seen::recall(&session.cluster, &session.seen);
    };
    let id = HostId(address.to_string());
    let target = target::target(&session.cluster.ssh, &address)?;
    let observed = visit(session, [(id.clone(), target)].into()).await?.remove(&id);
    session.hang_up(&id).await;
    if let Some(HostObservation::Unseen(why)) = observed {
        return Err(Refusal::CannotSee { hosts: vec![(id, why)], can_give_up: false }.into());
    }
    let record =
        observed.as_ref().and_then(HostObservation::host).and_then(|host| host.record.as_ref());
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
) -> Result<BTreeMap<HostId, HostObservation>, Failure> {
    let unreachable = session.log_in(&targets).await.into_iter();
    let mut observed_hosts: BTreeMap<_, _> =
        unreachable.map(|(id, why)| (id, HostObservation::Unseen(why))).collect();

    let cluster = &session.cluster;
    let nodes = targets.keys().filter_map(|id| session.nodes.get(id));
    let asked =
        nodes.map(|node| Ok((node, questions::script(cluster, cluster.member(&node.id.0), None)?)));
    let asked = asked.collect::<Result<Vec<_>, Failure>>()?;
    let answers = session.ask(&asked).await?;
    tracing::debug!("the hosts have answered");
    let looks = asked.iter().zip(answers);
    let looks = looks.map(|((node, _), answer)| host::from_answer(session, node, answer, None));
    for ((node, _), look) in asked.iter().zip(join_all(looks).await) {
        observed_hosts.insert(
            node.id.clone(),
            look.map_or_else(HostObservation::Unseen, |host| HostObservation::Seen(Box::new(host))),
        );
    }
    tracing::debug!("the members have answered");
    for (id, observed) in &observed_hosts {
        match observed {
            HostObservation::Seen(host) => {
                tracing::debug!("{id}: {:?}, {:?}", host.status, host.data)
            }
            HostObservation::Unseen(why) => {
                tracing::debug!("{id}: {}", why.message);
                if why.status.is_none() {
                    session.hang_up(id).await;
                }
            }
        }
    }
    Ok(observed_hosts)
}

/// Waits for a state that is not about to pass, then reads what the members hold, and what only
/// planners need.
pub async fn settle(session: &mut Session) {
    await_elections(session).await;
    let agreement;
    (agreement, session.seen.access, session.seen.auth_enabled, session.seen.stores) = tokio::join!(
        compare_keys(session),
        read_access(session),
        read_auth_enabled(session),
        read_stores(session)
    );
    inspect_members(session, agreement).await;
    read_logs_at_risk(session).await;
}
