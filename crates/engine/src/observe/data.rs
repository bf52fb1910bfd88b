//! Looks at what the members hold, once it is known how they run.

use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_plan::safety::history;
use provision_plan::state::{
    Agreement, Api, Damage, DamageKind, Host, LogTail, Observation, Unusable,
};

use super::agreement::compare;
use crate::service::status::live_statuses;

use super::damage::inspect;
use super::files::{read_database, read_log, read_log_around};
use crate::Session;

async fn refresh_statuses(session: &mut Session) {
    for (id, status) in live_statuses(session).await {
        if let Some(host) = session.seen.host_mut(&id) {
            host.status = status;
        }
    }
}

/// Gives members that were started a moment ago, or are in an election, the time to serve.
pub(crate) async fn await_elections(session: &mut Session) {
    let deadline = Instant::now() + Duration::from_secs(4);
    let unsettled = |seen: &Observation| {
        let mut hosts = seen.seen().filter(|(_, host)| host.data.may_exist());
        hosts.any(|(_, host)| match &host.status.api {
            Api::Off | Api::Blocked(_) | Api::AccessDenied(_) | Api::NeedsPassword(_) => false,
            Api::NotReady(_) | Api::NoResponse(_) => true,
            Api::Answered(report) => !report.learner && host.status.serving().is_none(),
        })
    };
    let could_have_quorum = |seen: &Observation| {
        let running = seen.seen().filter(|(_, host)| host.status.is_running()).count();
        // A member that has just lost its quorum names a leader for a moment longer.
        let is_led = |(_, host): (_, &Host)| {
            host.status.report().is_some_and(|report| report.leader.is_some())
        };
        running * 2 > seen.seen().filter(|(_, host)| host.data.may_exist()).count()
            || seen.seen().any(is_led)
    };
    while unsettled(&session.seen) && could_have_quorum(&session.seen) && Instant::now() < deadline
    {
        tokio::time::sleep(crate::clock::POLL).await;
        refresh_statuses(session).await;
    }
}

/// The first half, which can run beside other reads.
pub(crate) async fn compare_keys(session: &Session) -> Agreement {
    compare(session, &session.seen.statuses(), session.overrides.thorough).await
}

/// The second half. On a healthy cluster it reads nothing.
pub(crate) async fn inspect_members(session: &mut Session, agreement: Agreement) {
    session.seen.agreement = agreement;
    // A member may have gone meanwhile, perhaps at the damaged page that it was asked to hash.
    if session.seen.agreement.failure.is_some() {
        refresh_statuses(session).await;
        await_elections(session).await;
        session.seen.agreement = compare_keys(session).await;
    }
    inspect(session).await;
    if session.overrides.thorough {
        read_files(session, |host| host.had_wal && !host.status.is_running()).await;
    }
}

/// Both halves, for one who is about to believe a single member.
pub(crate) async fn compare_members(session: &mut Session) {
    let agreement = compare_keys(session).await;
    inspect_members(session, agreement).await;
}

/// The logs and databases of the hosts that `is_wanted`, and the damage that shows in them.
pub(crate) async fn read_files(session: &mut Session, is_wanted: impl Fn(&Host) -> bool) {
    let hosts = session.seen.seen().filter(|(id, host)| {
        host.has_data_files() && is_wanted(host) && !session.seen.databases.contains_key(*id)
    });
    let reads = hosts.filter_map(|(id, host)| {
        let (node, storage) = (session.nodes.get(id)?, host.storage()?);
        Some(async move {
            // It is read first, as the log of a member that runs can only get further ahead of it.
            let database = read_database(node, host, &storage).await;
            let applied = database.as_ref().map_or(0, |database| database.applied);
            (id.clone(), read_log(node, host, &storage, applied).await, database)
        })
    });
    for (id, log, database) in join_all(reads).await {
        let fault = match (&database, &log) {
            (Err(Unusable::Damaged(fault)), _) => Some((DamageKind::Database, fault)),
            (_, Ok(LogTail { fault: Some(fault), .. })) => Some((DamageKind::Log, fault)),
            _ => None,
        };
        let host = session
            .seen
            .host_mut(&id)
            .filter(|host| host.data.is_present() && !host.status.is_running());
        if let Some(((kind, evidence), host)) = fault.zip(host) {
            let damage = Damage { kind, evidence: evidence.clone(), needs_thorough: true };
            host.inspection.damage.get_or_insert(damage);
        }
        session.seen.logs.insert(id.clone(), log);
        session.seen.databases.insert(id, database);
    }
}

/// The logs that may go out of use, and as much of the cluster's as it takes to compare them.
pub(crate) async fn read_logs_at_risk(session: &mut Session) {
    let at_risk = history::at_risk(&session.seen);
    let reads = at_risk.into_iter().filter_map(|(id, host)| {
        let (node, storage, known) =
            (session.nodes.get(id)?, &host.data.present()?.storage, session.seen.logs.get(id));
        Some(async move {
            match known {
                Some(log) => (id.clone(), log.clone()),
                None => (id.clone(), read_log(node, host, storage, 0).await),
            }
        })
    });
    let mut logs = join_all(reads).await;
    let tails = logs.iter().filter_map(|(_, log)| log.as_ref().ok());
    let ends: Vec<_> = tails.flat_map(|log| [log.committed, log.last]).collect();
    if let Some((id, host)) = history::reference(&session.seen).filter(|_| !ends.is_empty())
        && let Some((node, data)) = session.nodes.get(id).zip(host.data.present())
    {
        logs.push((id.clone(), read_log_around(node, host, &data.storage, &ends).await));
    }
    session.seen.logs.extend(logs);
}
