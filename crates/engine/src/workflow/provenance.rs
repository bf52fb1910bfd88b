//! Tells an edit to the inventory from a checkout that has missed somebody else's.

use itertools::Itertools;
use provision_plan::state::{Applied, Author, Code, Record, inventory_digest};
use provision_plan::step::{Action, Plan, Refusal};

use crate::Failure;
use crate::controller::checkout::Repository;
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
    let (own, repository) =
        (inventory_digest(&session.cluster)?, Repository::of(&session.cluster.sources));
    let stamp = repository.iter().flatten().next().map(|git| {
        Box::new(Applied {
            at: session.run_inputs.now,
            by: author(session),
            from: git.checkout.clone(),
        })
    });
    let mut is_ours = false;
    for record in records {
        // The way back from a rebuild returns to an earlier one.
        is_ours |= record.inventory == own;
        record.applied = stamp.clone().filter(|_| record.inventory == own);
    }

    let last = present.and_then(|present| present.applied.as_ref()).filter(|_| is_ours);
    let lacks = repository
        .and_then(|git| git.zip(last).map(|(git, last)| git.lacks(&last.from)).transpose());
    match (lacks, last) {
        (Ok(Some(true)), Some(last))
            if session.overrides.waive.contains(&Code::InventoryBehind) =>
        {
            plan.warnings.push(format!("this undoes a change that this checkout lacks: {last}"));
        }
        (Ok(Some(true)), Some(last)) => {
            plan.blocked = Some(Refusal::InventoryBehind(last.to_string()))
        }
        (Err(cause), _) => {
            plan.warnings
                .push(format!("there is no telling which commit this inventory is from: {cause}"));
        }
        _ => {}
    }
    Ok(())
}
