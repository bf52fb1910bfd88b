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
mod membership;
mod prepare;
mod records;
mod revival;
mod rollout;
mod sequence;
mod versions;
mod votes;

use std::collections::BTreeMap;

use crate::resources::trust;
use crate::resources::trust::{CertificateWish, Trust};
use crate::safety::context::Survey;
use crate::safety::guards;
use crate::state::desired::Posture;
use crate::state::existing::Estate;
use crate::state::flags::Transport;
use crate::state::ids::HostId;
use crate::state::inputs::Inputs;
use crate::state::observed::Sight;
use crate::state::record::{Founding, Intent};
use crate::step::plan::{Builder, Plan};
use crate::step::refusal::Refusal;
use membership::Membership;
pub(crate) use membership::Role;
pub(crate) use rollout::{Pass, Rollout};
use versions::VersionChange;

pub fn plan(inputs: Inputs, wish: CertificateWish) -> Result<Plan, Refusal> {
    let planned = plan_in_sight(inputs, wish, None);
    // Giving up a host would not help if its vote is needed, and then that is the thing to say.
    if let Err(Refusal::CannotSee { hosts, can_give_up: true }) = &planned {
        let mut terms = inputs.terms.clone();
        terms.give_up.extend(hosts.iter().map(|(host, _)| host.0.clone()));
        if let Err(risk @ Refusal::Quorum { .. }) =
            plan_in_sight(Inputs { terms: &terms, ..inputs }, wish, None)
        {
            return Err(risk);
        }
    }
    crate::planners::access::append(planned?, inputs)
}

/// For hosts that are described as they will be without their old installation.
pub(crate) fn plan_adoption(inputs: Inputs, pending: &Pending) -> Result<Plan, Refusal> {
    let plan = plan_in_sight(inputs, CertificateWish::Keep, Some(pending))?;
    crate::planners::access::append(plan, inputs)
}

/// One plan in the making. All is decided before the first step, and only the last two fields change.
struct Run<'a> {
    survey: &'a Survey<'a>,
    wish: CertificateWish,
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

fn plan_in_sight(
    inputs: Inputs,
    wish: CertificateWish,
    adopting: Option<&Pending>,
) -> Result<Plan, Refusal> {
    let survey = &Survey::new(inputs)?;
    survey.require_settled(|intent| match wish.intent() {
        Some(rotation) => *intent == rotation,
        None => adopting.is_some() || matches!(intent, Intent::Bootstrap(_)),
    })?;
    // A former host's member is known by its URL, as long as there is a quorum to ask.
    let needed =
        |(id, _): &(&HostId, _)| survey.seen.hosts.contains_key(id) || survey.live().is_none();
    survey
        .seen
        .seen()
        .filter(needed)
        .try_for_each(|(id, host)| Survey::require_read_log(id, host))?;
    guards::check(survey)?;

    let founding = founding(survey)?;
    if founding.is_some() && (wish.intent().is_some() || inputs.terms.adopt) {
        return Err(Refusal::NoCluster);
    }
    let trust = Trust::new(survey, wish)?;
    let voters = || survey.seen.seen().map(|(_, host)| host).filter(|host| survey.holds_data(host));
    let trust_first =
        trust.as_ref().is_some_and(|trust| voters().any(|host| trust.is_news_to(host)));
    let mut membership = match &founding {
        Some(founding) => Membership::founded(survey, founding),
        None => Membership::observed(survey, trust_first)?,
    };

    let last = trust::settled(trust.as_ref());
    let interim = trust_first.then(|| {
        let trusted = voters().flat_map(|host| &host.current).flat_map(|current| &current.trust);
        let plain = voters().any(trust::is_plain);
        Posture {
            transport: if plain { Transport::Preparing } else { Transport::Tls },
            trust: trust::union(last.trust.iter().chain(trusted)),
        }
    });
    let mut rollouts = Vec::new();
    for (site, role) in &membership.roles {
        rollouts.extend(Rollout::new(survey, site, role, interim.as_ref(), &last)?);
    }

    let mut versions = VersionChange::new(survey)?;
    // An adoption takes a snapshot of its own.
    versions.untouched &= adopting.is_none();
    // For want of a quorum, such a plan can do no more than bring one back.
    let outage = survey.live().is_none() && founding.is_none();
    membership.partial |= outage && (versions.from.is_some() || trust_first);
    let (trust, founding, membership, versions) = (&trust, &founding, &membership, &versions);
    let builder = survey.builder();
    Run {
        survey,
        wish,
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
fn founding(survey: &Survey) -> Result<Option<Founding>, Refusal> {
    let recorded = match survey.intent() {
        Some(Intent::Bootstrap(founding)) => Some(founding),
        _ => None,
    };
    let has_run = survey.seen.seen().any(|(_, host)| host.has_run());
    if has_run || (survey.cluster_id().is_some() && recorded.is_none()) {
        return Ok(None);
    }
    // A host that answers is not gone, whatever could not be read on it.
    let doubtful = |(id, sight): &(&_, &Sight)| {
        survey.seen.hosts.contains_key(id) || !survey.terms.gives_up(id) || sight.pulse().is_some()
    };
    survey.require_sight(survey.seen.sights().filter(doubtful), survey.given_up.is_empty())?;
    let cluster = survey.cluster;
    if cluster.protect {
        return Err(Refusal::ProtectedAndEmpty);
    }
    let founders =
        cluster.members.iter().map(|it| (it.name.clone(), cluster.peer_url(it))).collect();
    Ok(Some(match recorded {
        Some(recorded) if recorded.founders == founders => recorded.clone(),
        _ => Founding { token: survey.fresh.token.clone(), founders },
    }))
}

/// The members that have yet to serve under our unit.
pub(crate) type Pending = BTreeMap<HostId, Estate>;
