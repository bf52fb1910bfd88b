//! What taking a member down does to clients that log in with a password.
//!
//! etcd keeps their tokens in each process's memory. Signed tokens outlive a restart, but they end
//! at a fixed time and with every change to a user or role, which old clients survive no better.

use provision_spec::{OLDEST_SAFE_PATRONI, renews_leases_by_token};

use crate::state::{Fact, Host, Inputs, abridged};
use crate::step::{Builder, Consent, Plan};

/// Whether the plan takes down a member on which a client may hold a token that it needs. The
/// others forget a token that is not used on them, so moving to one of those is no help.
pub fn may_end_logins(plan: &Plan, inputs: Inputs) -> bool {
    let turns = plan.steps.iter().filter(|step| {
        let effects = step.action.effects();
        effects.takes_vote && effects.member.is_some() && !effects.stops_all
    });
    // A drill, which has no member until it has found the leader, asks for `cutoff` as it is.
    let hosts = turns.filter_map(|step| inputs.seen.host(step.member.as_ref()?));
    let mut serving = hosts.filter(|host| host.status.serving().is_some());
    serving.any(|host| {
        host.version().into_iter().chain([inputs.cluster.etcd.version]).any(renews_leases_by_token)
    })
}

pub(super) fn ask(plan: Plan, inputs: Inputs) -> Plan {
    let recorded = inputs.seen.record().and_then(|record| record.accounts.as_ref());
    let has_password =
        |user: &&String| recorded.is_none_or(|ours| ours.users.get(*user) != Some(&false));
    let named = |users: Vec<&String>| (!users.is_empty()).then(|| abridged(&users));
    let users = match (&inputs.seen.access, recorded) {
        (Fact::Present(access), _) if access.enabled => {
            named(access.users.keys().chain(&access.other_users).filter(has_password).collect())
        }
        (Fact::Present(_) | Fact::Absent, _) => None,
        (Fact::Unread(_), Some(ours)) => named(ours.users.keys().filter(has_password).collect()),
        (Fact::Unread(_), None) => Some("etcd did not say whether it has any".into()),
    };
    let Some(users) = users else { return plan };
    let is_signed = |host: &Host| {
        host.current.iter().any(|current| {
            current.flags.get("auth-token").is_some_and(|kind| kind.starts_with("jwt"))
        })
    };
    if inputs.seen.seen().all(|(_, host)| is_signed(host)) || !may_end_logins(&plan, inputs) {
        return plan;
    }
    let mut builder = Builder::continuing(plan);
    let why = format!(
        "a member that goes down ends password logins ({users}); most clients log in again, but Patroni before \
         {OLDEST_SAFE_PATRONI} demotes its primary"
    );
    builder.consent(Consent::Cutoff, why);
    builder.plan
}
