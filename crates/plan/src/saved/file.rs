//! Saved plans.
//!
//! Actions hold values that belong to one run, such as a new CA, so they are not stored. The file
//! holds what was shown and what that relied on, and `apply --plan` plans again and compares.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wording::in_todays_words;
use super::{Assumptions, Facts, PlanDocument, rewound};
use crate::planners::Operation;
use crate::state::stored::StoredError;
use crate::state::{Code, Inputs, Overrides, RunInputs, sha256, stored};
use crate::step::{Action, Consent, Plan, Reason, Refusal, Step};

const FORMAT: u32 = 1;
/// Parsed, a value takes up to a hundred times its length, so the size of the file is no bound.
const LARGEST_STRUCTURE: usize = 100 << 20;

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
    /// That depends on the CA's key, which the machine that plans may lack and the one that applies have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    closes_peer_port: bool,
    plan: PlanDocument,
    assumptions: Assumptions,
    binaries: Facts,
}

/// Why a saved plan is not run.
#[derive(Debug)]
pub enum Stale {
    OtherCluster(String),
    Changed { changes: Vec<String>, nothing_left: bool },
    Refused(Refusal),
}

impl From<Refusal> for Stale {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl SavedPlan {
    pub fn new(inputs: Inputs, plan: &Plan, binaries: Facts) -> Result<Self, Refusal> {
        let Overrides {
            give_up,
            waive,
            adopt,
            former,
            thorough: _,
            keep_peer_port_open: _,
            only_looks: _,
        } = inputs.overrides;
        Ok(Self {
            format: FORMAT,
            planned_at: inputs.run_inputs.now,
            give_up: give_up.iter().cloned().collect(),
            waive: waive.iter().map(ToString::to_string).collect(),
            former: former.as_ref().map(ToString::to_string),
            adopt: *adopt,
            closes_peer_port: plan.closes_peer_port,
            plan: PlanDocument::new(inputs.cluster, plan),
            assumptions: Assumptions::new(inputs.cluster, inputs.seen)?,
            binaries,
        })
    }

    pub fn to_json(&self) -> Value {
        let mut document = serde_json::json!(self);
        document["checksum"] = checksum(&mut document).into();
        document
    }

    pub fn parse(text: &str) -> Result<Self, StoredError> {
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

    pub fn takes_votes(&self) -> bool {
        self.plan.steps.iter().any(|step| step.disruptive)
    }

    pub fn consents(&self) -> &[Consent] {
        &self.plan.consents
    }

    /// Its own, with the checks that `given` waives too.
    pub fn overrides(&self, given: &Overrides) -> Overrides {
        // A word that names no check waives none.
        let waived = self.waive.iter().filter_map(|name| Code::waivable(name));
        Overrides {
            only_looks: false,
            give_up: self.give_up.iter().cloned().collect(),
            waive: waived.chain(given.waive.iter().copied()).collect(),
            former: self.former.as_ref().and_then(|address| address.parse().ok()),
            adopt: self.adopt,
            thorough: given.thorough,
            keep_peer_port_open: !self.closes_peer_port,
        }
    }

    /// The plan that was saved, made anew for the hosts as they are now.
    pub fn replan(&self, inputs: Inputs) -> Result<Plan, Stale> {
        let now = Assumptions::new(inputs.cluster, inputs.seen)?;
        if let Some(why) = self.assumptions.other_cluster(&now) {
            return Err(Stale::OtherCluster(why));
        }
        let changes = self.assumptions.changes(&now);
        if !changes.is_empty() {
            let nothing_left =
                Operation::Apply.plan(inputs).is_ok_and(|plan| plan.steps.is_empty());
            return Err(Stale::Changed { changes, nothing_left });
        }
        let seen = &rewound(inputs.seen, inputs.run_inputs.now.saturating_sub(self.planned_at));
        let issued = seen.controller.admin.as_ref().map_or(i64::MIN, |admin| admin.not_before);
        let run_inputs =
            &RunInputs { now: self.planned_at.max(issued), ..inputs.run_inputs.clone() };
        let mut plan = Operation::Apply.plan(Inputs { seen, run_inputs, ..inputs })?;
        self.drop_unsaved_local_steps(&mut plan);
        require_none(differences(&self.plan, &PlanDocument::new(inputs.cluster, &plan)))
            .map(|()| plan)
    }

    pub fn require_same_binaries(&self, now: &Facts) -> Result<(), Stale> {
        require_none(self.binaries.changes(now))
    }

    /// Only a machine with the CA key keeps the files in `tls.dir` up to date. No host depends on
    /// them, so a plan that was made without the key runs without these steps, and without their entries in the ledger.
    /// Nor does a leader that has moved since make an empty plan stale.
    fn drop_unsaved_local_steps(&self, plan: &mut Plan) {
        let unsaved = |step: &Step| {
            (matches!(
                step.action,
                Action::IssueClient(_) | Action::PublishTrust { .. } | Action::MoveLeader
            ) || step.reason == Reason::CertificatesNoted)
                && self.plan.steps.iter().all(|saved| saved.id != step.id.0)
        };
        while let Some(index) = plan.steps.iter().position(unsaved) {
            let dropped = plan.steps.remove(index);
            for step in plan.steps.iter_mut().filter(|step| step.needs.contains(&dropped.id)) {
                step.needs.retain(|need| *need != dropped.id);
                step.needs = dropped.needs.iter().chain(&step.needs).unique().cloned().collect();
            }
        }
    }
}

fn differences(then: &PlanDocument, now: &PlanDocument) -> Vec<String> {
    let lacking = |one: &PlanDocument, other: &PlanDocument, verdict: &str| {
        let steps = one.steps.iter().filter(|step| other.steps.iter().all(|of| of.id != step.id));
        steps.map(|step| format!("{} {verdict} ({})", step.id, step.reason)).collect::<Vec<_>>()
    };
    let mut changes =
        [lacking(now, then, "is needed too"), lacking(then, now, "is no longer needed")].concat();
    if changes.is_empty() {
        let altered =
            now.steps.iter().zip(&then.steps).filter(|(now, then)| **now != in_todays_words(then));
        changes.extend(altered.map(|(step, _)| format!("{} differs ({})", step.id, step.reason)));
    }
    let rest = [
        (now.consent_reasons != then.consent_reasons, "it needs other consents"),
        (now.diffs != then.diffs, "the changes to files differ"),
        (now.verdict != then.verdict, "its summary of the risks differs"),
    ];
    changes
        .extend(rest.iter().filter(|(differs, _)| *differs).map(|(_, label)| (*label).to_owned()));
    changes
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

fn require_none(changes: Vec<String>) -> Result<(), Stale> {
    if changes.is_empty() { Ok(()) } else { Err(Stale::Changed { changes, nothing_left: false }) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::saved::{Affected, StepDocument, Verdict};

    fn document(reason: &str) -> PlanDocument {
        let step = serde_json::json!({
            "id": "etcd1/record", "action": "record", "member": "etcd1", "reason": reason,
            "needs": [], "disruptive": false, "destructive": false, "rolling": false, "details": [],
        });
        PlanDocument {
            cluster: "prod".into(),
            assumed: None,
            verdict: Verdict::of(&Plan::default(), &Affected::default()),
            steps: vec![StepDocument::deserialize(step).unwrap()],
            consents: Vec::new(),
            consent_reasons: Default::default(),
            needs_ca_key: false,
            warnings: Vec::new(),
            diffs: Vec::new(),
            affected: Affected::default(),
        }
    }

    #[test]
    fn a_reason_in_a_released_wording_is_the_same_reason_and_no_other() {
        let saved = document("the inventory changed");
        let against = |reason: Reason| differences(&saved, &document(&reason.to_string()));
        assert_eq!(against(Reason::InventoryChanged), [""; 0]);
        assert_eq!(against(Reason::MembersChange).len(), 1);
    }
}
