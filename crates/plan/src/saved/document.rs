//! A plan as people and scripts read it.

use std::collections::BTreeMap;

use provision_inventory::Cluster;
use serde::{Deserialize, Serialize};

use super::diffs::DiffDocument;
use super::{Affected, Verdict, diffs};
use crate::state::count;
use crate::step::{Consent, Plan, Step};

/// Saved plans hold this too, so a field that is added needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanDocument {
    pub cluster: String,
    /// What stood in for the hosts, if none was looked at.
    pub assumed: Option<String>,
    pub verdict: Verdict,
    pub steps: Vec<StepDocument>,
    pub consents: Vec<Consent>,
    pub consent_reasons: BTreeMap<Consent, Vec<String>>,
    pub needs_ca_key: bool,
    pub warnings: Vec<String>,
    pub diffs: Vec<DiffDocument>,
    /// For counting the members of two plans that ran in turn.
    #[serde(skip)]
    pub affected: Affected,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepDocument {
    pub id: String,
    pub action: String,
    pub member: Option<String>,
    pub reason: String,
    pub needs: Vec<String>,
    pub disruptive: bool,
    pub destructive: bool,
    /// Such steps run one at a time, in an order chosen from live state.
    pub rolling: bool,
    pub on_failure: Option<String>,
    pub details: Vec<String>,
}

impl PlanDocument {
    pub fn new(cluster: &Cluster, plan: &Plan) -> Self {
        let blocked =
            plan.blocked.iter().map(|refusal| format!("apply will refuse here: {refusal}"));
        // Whoever edits the inventory can act on these. On every other run they would only teach
        // people to skip warnings, and `validate` always has them.
        let of_inventory = cluster.warnings.iter().filter(|_| plan.changes_inventory);
        let warnings = of_inventory.chain(&plan.warnings).cloned().chain(blocked);
        let (affected, consents) = (Affected::by(plan), plan.consents());
        Self {
            cluster: cluster.name.to_string(),
            assumed: None,
            verdict: Verdict::of(plan, &affected),
            steps: plan.steps.iter().map(StepDocument::new).collect(),
            consents: consents.keys().copied().collect(),
            consent_reasons: consents,
            affected,
            needs_ca_key: plan.needs_ca_key(),
            warnings: warnings.collect(),
            diffs: diffs::fold(&plan.diffs),
        }
    }

    /// For `plan`, where a new inventory is judged before it is applied.
    pub fn for_review(cluster: &Cluster, plan: &Plan) -> Self {
        let mut document = Self::new(cluster, plan);
        document.warnings.extend(cluster.advisories().filter(|_| plan.changes_inventory));
        document
    }

    /// Whether there is nothing to do, and nothing to say.
    pub fn is_blank(&self) -> bool {
        self.steps.is_empty() && self.warnings.is_empty()
    }

    pub fn summary(&self) -> String {
        match self.steps.len() {
            0 => "no changes".into(),
            steps => format!("{}: {}", count(steps, "step"), self.verdict.sentence()),
        }
    }

    /// The first line of every form: its label, and the rest.
    pub fn headline(&self) -> (String, String) {
        match self.steps.is_empty() {
            true => ("No changes".into(), format!("there is nothing to do for {}.", self.cluster)),
            false => (format!("Plan for {}", self.cluster), self.verdict.sentence()),
        }
    }

    pub fn reasons_for_consent(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let all = self.consent_reasons.iter();
        all.flat_map(|(consent, reasons)| reasons.iter().map(|why| (consent.name(), why)))
    }
}

impl StepDocument {
    fn new(step: &Step) -> Self {
        let effects = step.action.effects();
        Self {
            id: step.id.0.clone(),
            action: step.action.name().into(),
            member: step.member.as_ref().map(ToString::to_string),
            reason: step.reason.to_string(),
            needs: step.needs.iter().map(ToString::to_string).collect(),
            disruptive: effects.takes_vote,
            destructive: effects.destructive,
            rolling: effects.rolling,
            on_failure: effects.rolls_back.then(|| "rollback".into()),
            details: step.action.details(),
        }
    }
}
