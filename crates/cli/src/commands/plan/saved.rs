//! Saved plans.
//!
//! Actions hold values that belong to one run, such as a new CA, so they are not stored. The file
//! holds what was shown and what that relied on, and `apply --plan` plans again and compares.

use std::path::Path;

use provision_engine::controller::local;
use provision_engine::{Binaries, Failure, Session};
use provision_files::Mebibytes;
use provision_inventory::Cluster;
use provision_plan::resources::trust::CertificateWish;
use provision_plan::saved::assumptions::{Assumptions, DIGEST, Facts, rewound};
use provision_plan::saved::document::PlanDocument;
use provision_plan::state::code::Code;
use provision_plan::state::ids::sha256;
use provision_plan::state::inputs::{Fresh, Inputs, Terms};
use provision_plan::state::stored;
use provision_plan::state::stored::StoredError;
use provision_plan::step::action::Action;
use provision_plan::step::plan::Plan;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::checks;
use crate::context::Context;
use crate::flags::{Changing, Planning};

const FORMAT: u32 = 1;
/// Far beyond any plan; it keeps a wrong file, such as a snapshot, from being read whole.
const LARGEST_FILE: Mebibytes = Mebibytes(32);
/// Parsed, a value takes up to a hundred times its length, so the size of the file is no bound.
const LARGEST_STRUCTURE: usize = 100 << 20;
const MOST_CHANGES_LISTED: usize = 20;
const PLAN_AGAIN: &str = "run `plan --out` again, and review the new steps";

#[derive(Debug, Serialize, Deserialize)]
pub struct SavedPlan {
    format: u32,
    /// In Unix seconds.
    planned_at: i64,
    give_up: Vec<String>,
    waive: Vec<String>,
    former: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    adopt: bool,
    plan: PlanDocument,
    assumptions: Assumptions,
    binaries: Facts,
}

impl SavedPlan {
    pub async fn new(
        context: &Context,
        session: &Session,
        plan: &Plan,
        planning: &Planning,
    ) -> Result<Self, Failure> {
        Ok(Self {
            format: FORMAT,
            planned_at: session.inputs(&Terms::default()).fresh.now,
            give_up: planning.give_up.clone(),
            waive: planning.waive.iter().map(ToString::to_string).collect(),
            former: planning.former.as_ref().map(ToString::to_string),
            adopt: planning.adopt,
            plan: PlanDocument::new(session.cluster(), plan),
            assumptions: Assumptions::new(session.cluster(), session.seen())?,
            binaries: checksums(context, session.cluster(), plan).await?,
        })
    }

    pub fn write(&self, path: &Path) -> Result<(), Failure> {
        let mut document = serde_json::to_value(self).map_err(|cause| {
            Failure::failed(
                Code::LocalFile,
                format!("cannot store the plan: {cause}"),
                "report this",
            )
        })?;
        let checksum = checksum(&mut document);
        if let Some(fields) = document.as_object_mut() {
            fields.insert("checksum".into(), checksum.into());
        }
        local::write(path, format!("{document:#}\n").as_bytes(), 0o644)
    }

    pub fn read(path: &Path) -> Result<Self, Failure> {
        let bytes = provision_files::read(path, LARGEST_FILE).map_err(|cause| {
            let message = format!("cannot read the saved plan {}: {cause}", path.display());
            let hint = match path.is_dir() {
                true => "for a folder of plans, give the same -f as to `plan`",
                false => "name a file that `plan --out` wrote",
            };
            Failure::bad_input(message, hint)
        })?;
        let text =
            str::from_utf8(&bytes).map_err(|_| StoredError::Damaged("it is not text".into()));
        text.and_then(Self::parse).map_err(|error| {
            let hint = match error {
                StoredError::Newer { .. } => "apply it with the release that made it",
                StoredError::Damaged(_) => "name a file as `plan --out` wrote it",
            };
            Failure::bad_input(format!("the saved plan {} {error}", path.display()), hint)
        })
    }

    fn parse(text: &str) -> Result<Self, StoredError> {
        let damaged = |cause: &str| StoredError::Damaged(cause.to_owned());
        if structure_size(text) > LARGEST_STRUCTURE {
            return Err(damaged("it holds too many values"));
        }
        let mut document: Value = stored::parse(text, FORMAT)?;
        let stated = document.as_object_mut().and_then(|fields| fields.remove("checksum"));
        if stated.ok_or_else(|| damaged("it has no checksum"))? != checksum(&mut document) {
            return Err(damaged("its content does not match its checksum"));
        }
        serde_json::from_value(document).map_err(|cause| damaged(&cause.to_string()))
    }

    pub fn is_partial(&self) -> bool {
        self.plan.verdict.partial
    }

    /// The flags to run it with: the given ones, with its own terms and consents.
    pub fn flags(&self, given: &Changing) -> Changing {
        let planning = Planning {
            give_up: self.give_up.clone(),
            waive: self
                .waive
                .iter()
                .filter_map(|name| Code::waivable(name))
                .chain(given.planning.waive.clone())
                .collect(),
            former: self.former.as_ref().and_then(|address| address.parse().ok()),
            adopt: self.adopt,
        };
        Changing { allow: self.plan.consents.clone(), planning, ..given.clone() }
    }

    /// The plan that was saved, made anew for the hosts of `session`, unless it is stale.
    pub async fn revive(
        &self,
        context: &Context,
        session: &Session,
        terms: &Terms,
    ) -> Result<Plan, Failure> {
        let (cluster, inputs) = (session.cluster(), session.inputs(terms));
        let now = Assumptions::new(cluster, session.seen())?;
        if let Some(why) = self.assumptions.other_cluster(&now) {
            let message = format!("this plan is for another cluster: {why}");
            let hint = "check -f and --plan, or save a plan for this cluster";
            return Err(Failure::refused(Code::StalePlan, message, hint));
        }
        unless_any(self.assumptions.changes(&now)).map_err(|stale| {
            match provision_plan::planners::apply::plan(inputs, CertificateWish::Keep) {
                Ok(plan) if plan.steps.is_empty() => Failure {
                    hint: "nothing is left to do: the cluster is as the inventory says".into(),
                    ..stale
                },
                _ => stale,
            }
        })?;

        let seen = &rewound(session.seen(), inputs.fresh.now.saturating_sub(self.planned_at));
        let issued = seen.controller.admin.as_ref().map_or(i64::MIN, |admin| admin.not_before);
        let fresh = &Fresh { now: self.planned_at.max(issued), ..inputs.fresh.clone() };
        let mut plan = provision_plan::planners::apply::plan(
            Inputs { seen, fresh, ..inputs },
            CertificateWish::Keep,
        )?;
        self.drop_unsaved_chores(&mut plan);
        unless_any(self.differences(&PlanDocument::new(cluster, &plan)))?;
        unless_any(self.binaries.changes(&checksums(context, cluster, &plan).await?))?;
        checks::preflight(session, &mut plan, terms).await?;
        Ok(plan)
    }

    /// Only a machine with the CA key keeps the files in `tls.dir` up to date. No host depends on
    /// them, so a plan that was made without the key runs without these steps.
    fn drop_unsaved_chores(&self, plan: &mut Plan) {
        let unsaved = |step: &provision_plan::step::plan::Step| {
            matches!(step.action, Action::IssueClient(_) | Action::PublishTrust { .. })
                && self.plan.steps.iter().all(|saved| saved.id != step.id.0)
        };
        while let Some(index) = plan.steps.iter().position(unsaved) {
            let dropped = plan.steps.remove(index);
            for step in plan.steps.iter_mut().filter(|step| step.needs.contains(&dropped.id)) {
                step.needs.retain(|need| *need != dropped.id);
                step.needs.splice(..0, dropped.needs.iter().cloned());
            }
        }
    }

    fn differences(&self, now: &PlanDocument) -> Vec<String> {
        let then = &self.plan;
        let lacking = |one: &PlanDocument, other: &PlanDocument, verdict: &str| {
            let steps = one.steps.iter().filter(|it| other.steps.iter().all(|of| of.id != it.id));
            steps.map(|it| format!("{} {verdict} ({})", it.id, it.reason)).collect::<Vec<_>>()
        };
        let mut changes =
            [lacking(now, then, "is needed too"), lacking(then, now, "is no longer needed")]
                .concat();
        if changes.is_empty() {
            let altered = now.steps.iter().zip(&then.steps).filter(|(now, then)| now != then);
            changes.extend(altered.map(|(it, _)| format!("{} differs ({})", it.id, it.reason)));
        }
        let rest = [
            (now.consent_reasons != then.consent_reasons, "it needs other consents"),
            (now.diffs != then.diffs, "its diffs are others"),
            (now.verdict != then.verdict, "its verdict is another"),
        ];
        changes.extend(rest.iter().filter(|(differs, _)| *differs).map(|(_, it)| (*it).to_owned()));
        changes
    }
}

/// It shows damage, not forgery: whoever can edit the file can compute it.
/// The keys are sorted in place, as a copy would double the memory that a large file takes.
fn checksum(document: &mut Value) -> String {
    document.sort_all_objects();
    sha256(document.to_string())
}

/// About how many bytes the lists and objects of a JSON text take as a [`Value`].
fn structure_size(json: &str) -> usize {
    let (mut bytes, mut in_string, mut size) = (json.bytes(), false, 0_usize);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'{' if !in_string => size = size.saturating_add(700),
            b'[' | b',' if !in_string => size = size.saturating_add(150),
            _ => {}
        }
    }
    size
}

async fn checksums(context: &Context, cluster: &Cluster, plan: &Plan) -> Result<Facts, Failure> {
    let binaries = Binaries::for_plan(cluster, plan, &context.terminal.events()).await?;
    let sums = binaries.checksums(plan).into_iter();
    Ok(Facts(
        sums.map(|(it, sum)| (format!("the binary {it}"), format!("{DIGEST}{sum}"))).collect(),
    ))
}

fn unless_any(mut changes: Vec<String>) -> Result<(), Failure> {
    let message = match changes.as_slice() {
        [] => return Ok(()),
        [only] => format!("this plan is stale: {only}"),
        [first, rest @ ..] => format!("this plan is stale: {first}, and {} more", rest.len()),
    };
    changes.truncate(MOST_CHANGES_LISTED);
    Err(Failure::refused(Code::StalePlan, message, PLAN_AGAIN)
        .with_evidence(changes.into_iter().skip(1)))
}
