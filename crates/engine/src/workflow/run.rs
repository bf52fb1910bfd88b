//! Hands an approved plan to the executor, and finds the cause if it fails.

use provision_doctor::diagnosis::cause_of_ill_health;
use provision_plan::state::Code;

use super::consent::Approved;
use super::history;
use super::operator::{Operator, Options};
use crate::controller::releases::Binaries;
use crate::controller::snapshot_file::SnapshotFile;
use crate::execute::{Settings, execute};
use crate::observe::cluster::observe_again;
use crate::observe::diagnose::diagnose;
use crate::service::status::describe_state;
use crate::session::Session;
use crate::{Executed, Failure};

pub(super) async fn run(
    operator: &impl Operator,
    session: &mut Session,
    approved: Approved<'_>,
    (binaries, snapshot): (Binaries, Option<SnapshotFile>),
    options: &Options,
) -> Result<Executed, Failure> {
    let backup_dir = options.backup_folder(&session.cluster);
    let Options { health_timeout, boot_timeout, .. } = *options;
    session.history = history::prepare(session, approved.plan(), options).await?;
    for (other, plan) in &mut session.companions {
        other.history = history::prepare(other, plan, options).await?;
    }
    let executed = operator.follow(approved.plan(), async |interrupted| {
        let settings = Settings { health_timeout, boot_timeout, backup_dir, interrupted };
        execute(session, approved.plan(), (&binaries, snapshot), &settings).await
    });
    match executed.await {
        Ok(executed) => Ok(executed),
        Err(failure) => Err(explain(session, failure).await),
    }
}

/// Adds to the failure of a run what state it has left the cluster in. Where a wait for health
/// ran out, the cause takes the place of the timeout.
pub(super) async fn explain(session: &mut Session, mut failure: Failure) -> Failure {
    if failure.code == Code::Unhealthy
        && failure.state.is_none()
        && observe_again(session).await.is_ok()
    {
        let findings = diagnose(session).await.findings;
        if let Some(cause) = cause_of_ill_health(&findings) {
            failure.code = cause.code;
            failure.message = format!("{}\nhence: {}", cause.sentence(), failure.message);
            failure.hint = match cause.command.is_some() || cause.code == Code::Diverged {
                true => cause.fix.clone(),
                false => format!("{}\nthen run the same command again", cause.fix),
            };
            if !cause.evidence.is_empty() {
                failure.evidence.clone_from(&cause.evidence);
            }
        }
    }
    if failure.changed {
        failure.state = Some(describe_state(session).await);
    }
    failure
}
