//! The rules of `doctor`, where a changing command needs them.

use provision_doctor::diagnosis::cause_of_ill_health;
use provision_doctor::finding::Finding;
use provision_engine::observe::cluster::observe_again;
use provision_engine::observe::diagnose::{Hashes, diagnose, run_preflight};
use provision_engine::service::status::describe_state;
use provision_engine::{Failure, Session};
use provision_plan::state::code::Code;
use provision_plan::state::inputs::Terms;
use provision_plan::step::plan::Plan;

/// Checks for what `plan` is about to do. Warnings join the plan's, and an error refuses it.
pub async fn preflight(session: &Session, plan: &mut Plan, terms: &Terms) -> Result<(), Failure> {
    if plan.steps.is_empty() {
        return Ok(());
    }
    let verdict = run_preflight(session, plan, terms).await;
    tracing::debug!("preflight is done");
    plan.warnings.extend(verdict.warnings);
    let Some((first, others)) = verdict.errors.split_first() else { return Ok(()) };
    let mut hint = first.fix.clone();
    if !others.is_empty() {
        hint += "\n`doctor` has the fixes for the rest";
    }
    hint += &format!("\nto go on regardless, pass --waive {}", first.code);
    let others = others.iter().map(|other| format!("also: {}", sentence(other)));
    let refusal = Failure::refused(first.code, sentence(first), hint);
    Err(refusal.with_evidence(first.evidence.iter().cloned().chain(others)))
}

/// Adds to the failure of a run what state it has left the cluster in. Where a wait for health
/// ran out, the cause takes the place of the timeout.
pub async fn explain(session: &mut Session, mut failure: Failure) -> Failure {
    if failure.code == Code::Unhealthy
        && failure.state.is_none()
        && observe_again(session).await.is_ok()
    {
        let findings = diagnose(session, Hashes::Skip).await.findings;
        if let Some(cause) = cause_of_ill_health(&findings) {
            failure = Failure {
                code: cause.code,
                message: format!("{}\nhence: {}", sentence(cause), failure.message),
                evidence: if cause.evidence.is_empty() {
                    failure.evidence
                } else {
                    cause.evidence.clone()
                },
                hint: format!("{}\nthen run the same command again", cause.fix),
                ..failure
            };
        }
    }
    match failure.changed {
        true => Failure { state: Some(describe_state(session).await), ..failure },
        false => failure,
    }
}

/// The message of a finding, for where no heading names its member.
fn sentence(finding: &Finding) -> String {
    match finding.member.as_ref().filter(|id| !finding.message.contains(&id.0)) {
        Some(id) => format!("on {id}, {}", finding.message),
        None => finding.message.clone(),
    }
}
