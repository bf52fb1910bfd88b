//! A plan as people and scripts read it.

use provision_inventory::Cluster;
use provision_plan::step::{Consent, Plan};
use serde::Serialize;

use crate::context::Context;
use crate::terminal::{Text, Tone};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PlanDocument {
    pub cluster: String,
    pub steps: Vec<StepDocument>,
    pub consents: Vec<Consent>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct StepDocument {
    pub id: String,
    pub action: String,
    pub member: Option<String>,
    pub reason: String,
    pub needs: Vec<String>,
    pub disruptive: bool,
    pub destructive: bool,
    pub details: Vec<String>,
}

impl PlanDocument {
    pub fn new(cluster: &Cluster, plan: &Plan) -> Self {
        let steps = plan.steps.iter().map(|step| StepDocument {
            id: step.id.0.clone(),
            action: step.action.name().into(),
            member: step.member.as_ref().map(ToString::to_string),
            reason: step.reason.clone(),
            needs: step.needs.iter().map(ToString::to_string).collect(),
            disruptive: step.action.is_disruptive(),
            destructive: step.action.is_destructive(),
            details: step.action.details(),
        });
        let blocked =
            plan.blocked.iter().map(|refusal| format!("apply will refuse here: {refusal}"));
        Self {
            cluster: cluster.name.to_string(),
            steps: steps.collect(),
            consents: plan.consents.keys().copied().collect(),
            warnings: cluster
                .warnings
                .iter()
                .chain(&plan.warnings)
                .cloned()
                .chain(blocked)
                .collect(),
        }
    }
}

pub fn show(context: &Context, plan: &PlanDocument) {
    context.show(plan, || {
        let mut text = Text::new();
        if plan.steps.is_empty() {
            text.line([(Tone::Good, "No changes.")]);
        }
        for step in &plan.steps {
            text.paragraph(0, Tone::Strong, &format!("{}: ", step.id), &step.reason);
            for detail in &step.details {
                text.paragraph(4, Tone::Plain, "", detail);
            }
        }
        for warning in &plan.warnings {
            text.paragraph(0, Tone::Warning, "warning: ", warning);
        }
        text
    });
}
