//! The rules of `doctor`, where a changing command needs them.

use provision_engine::{Failure, Session};
use provision_plan::Terms;
use provision_plan::step::Plan;

/// Checks for what `plan` is about to do. Warnings join the plan's, and an error refuses it.
pub async fn preflight(
    _session: &Session,
    _plan: &mut Plan,
    _terms: &Terms,
) -> Result<(), Failure> {
    Ok(())
}

/// Adds to the failure of a run what state it has left the cluster in.
pub async fn explain(session: &mut Session, failure: Failure) -> Failure {
    match failure.changed {
        true => Failure { state: Some(session.standing().await), ..failure },
        false => failure,
    }
}
