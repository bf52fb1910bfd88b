//! A change of CA for members whose certificates have expired and cannot be renewed first.

use crate::safety::PlanContext;
use crate::state::{Host, Intent};
use crate::step::{Action, Consent, Exemption, Plan, Reason};

pub(super) fn has_expired(host: &Host) -> bool {
    let end = host.certificates.as_ref().and_then(|certificates| certificates.expiry());
    end.is_none_or(|end| end <= host.clock)
}

/// No member that restarts could call the others again, so there is no rolling change. This plan
/// stops them all, and the next starts them with the new trust.
pub(super) fn stop_for_new_trust(context: &PlanContext) -> Option<Plan> {
    let signer = context.record?.authorities.first()?;
    let cannot_renew = signer.not_after <= context.run_inputs.now
        || context.seen.controller.ca.as_ref() != Some(signer)
        || matches!(context.intent(), Some(Intent::RotateCa { .. }));
    let holders = || context.hosts.iter().filter(|host| context.holds_data(host.observed));
    let is_stuck = cannot_renew && holders().all(|host| has_expired(host.observed));
    let all_are_here = context.given_up.is_empty()
        && context.seen.former.is_empty()
        && context.hosts.iter().all(|host| !host.observed.held);
    let running: Vec<_> = holders().filter(|host| host.observed.status.is_running()).collect();
    if !is_stuck || !all_are_here || running.is_empty() {
        return None;
    }
    let mut builder = context.builder();
    for host in running {
        builder.on(&host.id, Action::Halt(Some(Exemption::Rebuild)), Reason::AllExpired);
    }
    let why = "every certificate has expired, so all members are stopped and then started with the new CA";
    builder.consent(Consent::Downtime, why);
    builder.plan.partial = true;
    Some(builder.plan)
}
