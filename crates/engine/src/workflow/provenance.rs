//! Tells an edit to the inventory from a checkout that has missed somebody else's.

use itertools::Itertools;
use provision_plan::state::{Applied, Author, Code, Record, inventory_digest};
use provision_plan::step::{Action, Plan, Reason, Refusal};

use crate::Failure;
use crate::controller::checkout::{Has, Repository};
use crate::session::Session;

pub(super) fn author(session: &Session) -> Author {
    let logins = session.nodes.values().map(|node| node.ssh().login_user().to_owned());
    crate::controller::author::author(logins.unique().join(","))
}

/// If the plan gives the hosts another inventory: blocks it where this checkout lacks the present
/// one, and notes in its records where the new one is from.
pub(super) fn check(session: &Session, plan: &mut Plan) -> Result<(), Failure> {
    let present = session.seen.record();
    let is_new =
        |record: &Record| present.is_none_or(|present| present.inventory != record.inventory);
    let records = plan.steps.iter_mut().filter_map(|step| match &mut step.action {
        Action::Record(record) if is_new(record) => Some(record),
        _ => None,
    });
    let mut records = records.peekable();
    if records.peek().is_none() {
        return Ok(());
    }
    let (own, repositories) =
        (inventory_digest(&session.cluster)?, Repository::all_of(&session.cluster.sources));
    let last = present.and_then(|present| present.applied.as_ref());
    let stamp = match &repositories {
        Ok(all) if all.is_empty() => None,
        Ok(all) => {
            let from = all.iter().map(|git| git.checkout.clone()).collect();
            Some(Box::new(Applied { at: session.run_inputs.now, by: author(session), from }))
        }
        // A clone that lacks the change before this one is behind all the same.
        Err(_) => last.cloned(),
    };
    records.for_each(|record| record.applied = stamp.clone().filter(|_| record.inventory == own));

    // The way back from a rebuild returns to the inventory before it, whatever this checkout has.
    let abandons = plan.steps.iter().any(|step| step.reason == Reason::Abandoned);
    let last = last.filter(|_| !abandons);
    let compared = repositories.and_then(|all| {
        let Some(last) = last else { return Ok(None) };
        Ok(Repository::compare(&all, &last.from)?.map(|(has, from)| (has, last.describe(from))))
    });
    let is_waived = session.overrides.waive.contains(&Code::InventoryBehind);
    match compared {
        Ok(None | Some((Has::Yes, _))) => {}
        Ok(Some((Has::Perhaps, change))) if is_waived => plan.warnings.push(format!(
            "this clone is shallow, so it is not known whether it has the hosts' last change: \
             {change}; `git fetch --unshallow` settles it"
        )),
        Ok(Some((Has::Perhaps, change))) => plan.blocked = Some(Refusal::ShallowClone(change)),
        Ok(Some((Has::No, change))) if is_waived => {
            plan.warnings.push(format!("this undoes a change that this checkout lacks: {change}"));
        }
        Ok(Some((Has::No, change))) => plan.blocked = Some(Refusal::InventoryBehind(change)),
        Err(cause) => {
            plan.warnings.push(format!("cannot tell which commit this inventory is from: {cause}"));
        }
    }
    Ok(())
}
