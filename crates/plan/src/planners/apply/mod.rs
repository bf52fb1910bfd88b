//! Plans `apply`: the steps from what was seen to what the inventory says.
//!
//! The order is the safety argument. Everything that disturbs nobody comes first, on all hosts.
//! Then the cluster is made as strong as it can be (members started, dead ones removed, new ones
//! joined), and only then are votes spent on removals and restarts. Nothing is deleted until the
//! result has proved healthy.

mod adoption;
pub mod adoption_losses;
mod clients;
mod closing;
mod conflicts;
mod expiry;
mod kubernetes;
mod membership;
mod prepare;
mod records;
mod replacement;
mod revival;
mod rollout;
mod sequence;
mod versions;
mod votes;
mod zones;

use std::collections::BTreeMap;

use crate::resources::trust;
use crate::resources::trust::{CertRequest, Trust};
use crate::safety::{PlanContext, guards};
use crate::state::{ExistingFiles, Founding, HostId, HostObservation, Inputs, Intent, Transport};
use crate::step::{Builder, Plan, Refusal};
use membership::Membership;
pub(crate) use membership::Role;
pub(crate) use rollout::{Pass, Rollout};
use versions::VersionChange;

pub fn plan(inputs: Inputs, cert_request: CertRequest) -> Result<Plan, Refusal> {
    let planned = plan_for_seen_hosts(inputs, cert_request, None);
    // Giving up a host would not help if its vote is needed, and then that is the thing to say.
    if let Err(Refusal::CannotSee { hosts, can_give_up: true }) = &planned {
        let mut overrides = inputs.overrides.clone();
        overrides.give_up.extend(hosts.iter().map(|(host, _)| host.0.clone()));
        if let Err(risk @ Refusal::Quorum { .. }) =
            plan_for_seen_hosts(Inputs { overrides: &overrides, ..inputs }, cert_request, None)
        {
            return Err(risk);
        }
    }
    crate::planners::access::append(planned?, inputs)
}

/// For hosts that are described as they will be without their old installation.
pub(crate) fn plan_adoption(inputs: Inputs, pending: &Pending) -> Result<Plan, Refusal> {
    let plan = plan_for_seen_hosts(inputs, CertRequest::Keep, Some(pending))?;
    crate::planners::access::append(plan, inputs)
}

/// One plan in the making. All is decided before the first step, and only the last two fields change.
struct Planner<'a> {
    context: &'a PlanContext<'a>,
    cert_request: CertRequest,
    trust: &'a Option<Trust>,
    /// Some member has to learn of the signer, or of TLS, before anyone may rely on it.
    trust_first: bool,
    founding: &'a Option<Founding>,
    adopting: Option<&'a Pending>,
    membership: &'a Membership<'a>,
    versions: &'a VersionChange,
    rollouts: Vec<Rollout<'a>>,
    builder: Builder,
}

fn plan_for_seen_hosts(
    inputs: Inputs,
    cert_request: CertRequest,
    adopting: Option<&Pending>,
) -> Result<Plan, Refusal> {
    let context = &PlanContext::new(inputs)?;
    context.require_settled(|intent| match cert_request.intent() {
        Some(rotation) => *intent == rotation,
        None => adopting.is_some() || matches!(intent, Intent::Bootstrap(_)),
    })?;
    // A former host's member is known by its URL, as long as there is a quorum to ask.
    let needed =
        |(id, _): &(&HostId, _)| context.seen.hosts.contains_key(id) || context.live().is_none();
    context
        .seen
        .seen()
        .filter(needed)
        .filter(|(_, host)| host.spoiled().is_none())
        .try_for_each(|(id, host)| PlanContext::require_read_log(id, host))?;
    guards::check(context)?;
    context.require_a_way_in()?;
    replacement::require_a_sound_majority(context)?;

    let founding = founding(context)?;
    if founding.is_some() && (cert_request.intent().is_some() || inputs.overrides.adopt) {
        return Err(Refusal::NoCluster);
    }
    let trust = Trust::new(context, cert_request)?;
    let voters =
        || context.seen.seen().map(|(_, host)| host).filter(|host| context.holds_data(host));
    let trust_first =
        trust.as_ref().is_some_and(|trust| voters().any(|host| trust.is_news_to(host)));
    let can_issue = |trust: &Trust| context.hosts.iter().all(|host| trust.can_issue(context, host));
    if trust_first
        && trust.as_ref().is_some_and(can_issue)
        && let Some(plan) = expiry::stop_for_new_trust(context)
    {
        return Ok(plan);
    }
    let mut membership = match &founding {
        Some(founding) => Membership::founded(context, founding),
        None => Membership::observed(context, trust_first)?,
    };

    let last = trust::settled(trust.as_ref());
    let closes_late = trust.as_ref().is_some_and(|trust| trust.closes_late(context, trust_first));
    let interim = (trust_first || closes_late).then(|| {
        let mut interim = last.clone();
        interim.restrictions.members_only &= !closes_late;
        if trust_first {
            let trusted =
                voters().flat_map(|host| &host.current).flat_map(|current| &current.trust);
            interim.trust = trust::union(last.trust.iter().chain(trusted));
            interim.transport =
                if voters().any(trust::is_plain) { Transport::Preparing } else { Transport::Tls };
        }
        interim
    });
    let mut rollouts = Vec::new();
    for (member_host, role) in &membership.roles {
        // After a change of trust, a member joins when the others have had their first round.
        let interim = interim.as_ref().filter(|_| role.votes() || !trust_first);
        rollouts.extend(Rollout::new(context, member_host, role, interim, &last)?);
    }

    let mut versions = VersionChange::new(context)?;
    // An adoption takes a snapshot of its own.
    versions.untouched &= adopting.is_none();
    // For want of a quorum, such a plan can do no more than bring one back.
    let outage = context.live().is_none() && founding.is_none();
    membership.partial |= outage && (versions.from.is_some() || trust_first);
    let (trust, founding, membership, versions) = (&trust, &founding, &membership, &versions);
    let builder = context.builder();
    Planner {
        context,
        cert_request,
        trust,
        trust_first,
        founding,
        adopting,
        membership,
        versions,
        rollouts,
        builder,
    }
    .sequence()
}

/// What to found the cluster with, if every host is proven never to have held it.
fn founding(context: &PlanContext) -> Result<Option<Founding>, Refusal> {
    let recorded = match context.intent() {
        Some(Intent::Bootstrap(founding)) => Some(founding),
        _ => None,
    };
    let has_run = context.seen.seen().any(|(_, host)| host.has_run());
    if has_run || (context.cluster_id().is_some() && recorded.is_none()) {
        return Ok(None);
    }
    // A host that answers is not gone, whatever could not be read on it.
    let doubtful = |(id, observed): &(&_, &HostObservation)| {
        context.seen.hosts.contains_key(id)
            || !context.overrides.gives_up(id)
            || observed.status().is_some()
    };
    context.require_all_seen(
        context.seen.observed_hosts().filter(doubtful),
        context.given_up.is_empty(),
    )?;
    let cluster = context.cluster;
    if cluster.protect {
        return Err(Refusal::ProtectedAndEmpty);
    }
    let founders = cluster
        .members
        .iter()
        .map(|member| (member.name.clone(), cluster.peer_url(member)))
        .collect();
    // A founder without the record may have been reset, and its ID must not come back with no log.
    let all_told = context.hosts.iter().all(|host| {
        host.observed.record.as_ref().is_some_and(|own| own.intent.as_ref() == context.intent())
    });
    Ok(Some(match recorded {
        Some(recorded) if all_told && recorded.founders == founders => recorded.clone(),
        _ => Founding { token: context.run_inputs.token.clone(), founders },
    }))
}

/// The members that have yet to serve under our unit.
pub(crate) type Pending = BTreeMap<HostId, ExistingFiles>;
