//! Plans the commands under `certs`, but for a rotation, which is an `apply`.

mod issue;
mod revoke;
mod tickets;

use super::apply;
use crate::resources::trust::CertRequest;
use crate::state::{Inputs, Overrides, inventory_digest};
use crate::step::{Effects, Plan, Refusal};

pub use issue::{ClientOptions, is_reserved};
pub(super) use issue::{issue, renew_clients};
pub(super) use revoke::revoke;
pub use revoke::{Revocation, Revoked};
pub(super) use tickets::{import, request};

pub(super) fn renew(inputs: Inputs) -> Result<Plan, Refusal> {
    let overrides = &Overrides { keep_peer_port_open: true, ..inputs.overrides.clone() };
    let inputs = Inputs { overrides, ..inputs };
    apply_alone(inputs, CertRequest::Renew, "a renewal alone", |effects| effects.takes_vote)
}

/// An `apply` that must not be the way in for edits that wait in the inventory, nor for a step
/// that is `unwelcome`.
fn apply_alone(
    inputs: Inputs,
    cert_request: CertRequest,
    what: &str,
    unwelcome: fn(&Effects) -> bool,
) -> Result<Plan, Refusal> {
    let not_now = |obstacle| Refusal::NotNow {
        what: what.into(),
        obstacle,
        hint: "run `apply` first, which renews what is due as well",
    };
    if inputs.seen.record().ok_or(Refusal::NoCluster)?.inventory
        != inventory_digest(inputs.cluster)?
    {
        return Err(Refusal::NotNow {
            what: what.into(),
            obstacle: "the inventory is not the one that was last applied".into(),
            hint: "run `apply` first, which renews what is due as well; if somebody else has \
                   applied a newer one, run `git pull`",
        });
    }
    let plan = apply::plan(inputs, cert_request)?;
    let does_more = plan.steps.iter().find(|step| {
        let effects = step.action.effects();
        unwelcome(&effects) || effects.arrives || effects.changes_users
    });
    match does_more {
        None if plan.partial => {
            Err(not_now("the cluster has lost its quorum and needs other repairs".into()))
        }
        None => Ok(plan),
        Some(step) => Err(not_now(format!("the inventory also calls for {}", step.id))),
    }
}
