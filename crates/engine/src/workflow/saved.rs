//! Saves a plan, and finds out later whether it still holds.

use std::path::Path;

use provision_files::Mebibytes;
use provision_plan::saved::{DIGEST, Facts, SavedPlan, Stale};
use provision_plan::state::Code;
use provision_plan::state::stored::StoredError;
use provision_plan::step::Plan;

use crate::Failure;
use crate::controller::local;
use crate::controller::releases::Binaries;
use crate::session::Session;

/// Far beyond any plan; it keeps a wrong file, such as a snapshot, from being read whole.
const LARGEST_FILE: Mebibytes = Mebibytes(32);
const MOST_CHANGES_LISTED: usize = 20;

pub(super) async fn write(session: &Session, plan: &Plan, path: &Path) -> Result<(), Failure> {
    let saved = SavedPlan::new(session.inputs(), plan, checksums(session, plan).await?)?;
    local::write_json(path, &saved.to_json(), 0o644)
}

pub fn read(path: &Path) -> Result<SavedPlan, Failure> {
    let bytes = provision_files::read(path, LARGEST_FILE).map_err(|cause| {
        let message = format!("cannot read the saved plan {}: {cause}", path.display());
        let hint = match path.is_dir() {
            true => "for a folder of plans, give the same -f as to `plan`",
            false => "name a file that `plan --out` wrote",
        };
        Failure::bad_input(message, hint)
    })?;
    let text = str::from_utf8(&bytes).map_err(|_| StoredError::Damaged("it is not text".into()));
    text.and_then(SavedPlan::parse).map_err(|error| {
        let hint = match error {
            StoredError::Newer { .. } => "apply it with the release that made it",
            StoredError::Damaged(_) => "name a file as `plan --out` wrote it",
        };
        Failure::bad_input(format!("the saved plan {} {error}", path.display()), hint)
    })
}

pub(super) async fn replan(session: &Session, saved: &SavedPlan) -> Result<Plan, Failure> {
    let plan = saved.replan(session.inputs()).map_err(refusal)?;
    saved.require_same_binaries(&checksums(session, &plan).await?).map_err(refusal)?;
    Ok(plan)
}

async fn checksums(session: &Session, plan: &Plan) -> Result<Facts, Failure> {
    let binaries = Binaries::for_plan(&session.cluster, plan, &session.access.events).await?;
    let sums = binaries.checksums(plan).into_iter();
    Ok(Facts(
        sums.map(|(name, sum)| (format!("the binary {name}"), format!("{DIGEST}{sum}"))).collect(),
    ))
}

fn refusal(stale: Stale) -> Failure {
    match stale {
        Stale::Refused(refusal) => refusal.into(),
        Stale::OtherCluster(why) => Failure::refused(
            Code::StalePlan,
            format!("this plan is for another cluster: {why}"),
            "check -f and --plan, or save a plan for this cluster",
        ),
        Stale::Changed { changes, nothing_left } => {
            let mut changes = changes.into_iter();
            let mut message = format!("this plan is stale: {}", changes.next().unwrap_or_default());
            message.extend((changes.len() > 0).then(|| format!(", and {} more", changes.len())));
            let hint = match nothing_left {
                true => "nothing is left to do: the cluster is as the inventory says",
                false => "run `plan --out` again, and review the new steps",
            };
            Failure::refused(Code::StalePlan, message, hint)
                .with_evidence(changes.take(MOST_CHANGES_LISTED - 1))
        }
    }
}
