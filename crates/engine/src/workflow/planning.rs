//! Makes the plan of an operation, and shows or saves it without running it.

use std::path::Path;

use provision_inventory::{Cluster, Source};
use provision_plan::planners::Operation;
use provision_plan::planners::logins::may_end_logins;
use provision_plan::saved::PlanDocument;
use provision_plan::state::Overrides;
use provision_plan::step::Plan;

use super::operator::{Operator, open};
use super::{preflight, saved};
use crate::Failure;
use crate::controller::local;
use crate::controller::releases::Binaries;
use crate::observe::accounts::read_others_access;
use crate::observe::cluster::settle;
use crate::observe::data::read_files;
use crate::observe::maintenance::read_maintenance;
use crate::session::Session;

/// `plan`, which with `out` saves its result.
pub async fn preview(
    operator: &impl Operator,
    cluster: &Cluster,
    overrides: &Overrides,
    out: Option<&Path>,
) -> Result<PlanDocument, Failure> {
    if let Some(out) = out {
        local::require_replaceable(out, "a saved plan", || saved::read(out).is_ok())?;
    }
    let mut session = open(operator, cluster, overrides, None).await?;
    let document = async {
        let checked = plan(&mut session, &Operation::Apply).await?;
        let checked = preflight::check(&session, checked).await?;
        match out {
            Some(out) => saved::write(&session, checked.plan(), out).await?,
            None => check_local_source(&session, checked.plan()).await?,
        }
        Ok(PlanDocument::for_review(cluster, checked.plan()))
    };
    let document = document.await;
    session.close().await;
    document
}

/// Reads what only this operation's planner needs, and calls it.
pub(super) async fn plan(session: &mut Session, operation: &Operation) -> Result<Plan, Failure> {
    settle(session).await;
    if matches!(operation, Operation::Recover { .. }) {
        read_files(session, |_| true).await;
    }
    let stops_again =
        matches!(operation, Operation::Stop(_)) && session.seen.seen().any(|(_, host)| host.held);
    if stops_again || matches!(operation, Operation::Maintain(_) | Operation::Accompany(_)) {
        read_maintenance(session).await?;
    }
    let plan = operation.plan(session.inputs())?;
    match may_end_logins(&plan, session.inputs()) && read_others_access(session).await {
        true => Ok(operation.plan(session.inputs())?),
        false => Ok(plan),
    }
}

/// A dry run finds what a real one would find wrong with binaries that are at hand, and downloads none.
pub(super) async fn check_local_source(session: &Session, plan: &Plan) -> Result<(), Failure> {
    if matches!(session.cluster.etcd.source, Source::Path(_)) {
        Binaries::for_plan(&session.cluster, plan, &session.access.events).await?;
    }
    Ok(())
}
