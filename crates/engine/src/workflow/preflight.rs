//! The rules of `doctor`, applied to a plan before anybody sees it.

use provision_doctor::diagnosis::needs_preflight;
use provision_plan::step::Plan;

use crate::Failure;
use crate::observe::diagnose::run_preflight;
use crate::session::Session;

/// A plan that has passed.
pub(super) struct Checked(Plan);

impl Checked {
    pub fn plan(&self) -> &Plan {
        &self.0
    }
}

/// Warnings join the plan's, and an error refuses it.
pub(super) async fn check(session: &Session, mut plan: Plan) -> Result<Checked, Failure> {
    super::provenance::check(session, &mut plan)?;
    if !needs_preflight(&plan) {
        return Ok(Checked(plan));
    }
    let verdict = run_preflight(session, &plan).await;
    tracing::debug!("preflight is done");
    plan.warnings.extend(verdict.warnings);
    let Some((first, others)) = verdict.errors.split_first() else { return Ok(Checked(plan)) };
    let mut hint = first.fix.clone();
    if !others.is_empty() {
        hint += "\n`doctor` has the fixes for the rest";
    }
    hint += &format!("\nto go on regardless, pass --waive {}", first.code);
    let others = others.iter().map(|other| format!("also: {}", other.sentence()));
    let refusal = Failure::refused(first.code, first.sentence(), hint);
    Err(refusal.with_evidence(first.evidence.iter().cloned().chain(others)))
}
