//! Gets the operator's agreement to what a plan needs it for.

use std::collections::BTreeMap;

use itertools::Itertools;
use provision_inventory::Cluster;
use provision_plan::state::Code;
pub use provision_plan::step::{ConfirmLevel, Consent};
use provision_plan::step::{Dilemma, Plan};

use super::operator::{Operator, Options};
use super::preflight::Checked;
use crate::Failure;

/// A plan that the operator has agreed to.
pub(super) struct Approved<'a>(&'a Plan);

impl Approved<'_> {
    pub fn plan(&self) -> &Plan {
        self.0
    }
}

pub struct Question<'a> {
    pub cluster: &'a Cluster,
    pub confirm_level: ConfirmLevel,
    /// The consents that no flag has given, each with its reasons.
    pub missing: BTreeMap<Consent, Vec<String>>,
    pub dilemma: Option<&'a Dilemma>,
}

impl Question<'_> {
    pub fn reasons(&self) -> impl Iterator<Item = (&'static str, &String)> {
        self.missing
            .iter()
            .flat_map(|(consent, reasons)| reasons.iter().map(|why| (consent.name(), why)))
    }

    pub fn names(&self, between: &str) -> String {
        self.missing.keys().map(|consent| consent.name()).join(between)
    }
}

pub(super) async fn obtain<'a>(
    operator: &impl Operator,
    cluster: &Cluster,
    checked: &'a Checked,
    options: &Options,
    confirm_level: ConfirmLevel,
) -> Result<Approved<'a>, Failure> {
    let mut missing = checked.plan().consents();
    missing.retain(|consent, _| {
        !(options.allow.contains(consent) || (options.yes && confirm_level.yes_covers(*consent)))
    });
    if missing.is_empty() {
        return Ok(Approved(checked.plan()));
    }
    let question =
        Question { cluster, confirm_level, missing, dilemma: checked.plan().dilemma.as_ref() };
    let expected =
        if confirm_level == ConfirmLevel::ClusterName { cluster.name.as_str() } else { "yes" };
    let (message, mut evidence) = match operator.confirm(&question).await {
        Some(answer) if answer.trim() == expected => return Ok(Approved(checked.plan())),
        Some(_) => (format!("the answer was not {expected:?}"), Vec::new()),
        None => {
            let reasons = question.reasons().map(|(consent, why)| format!("{consent}: {why}"));
            ("this plan needs consent".to_owned(), reasons.collect())
        }
    };
    let by_yes = question.missing.keys().all(|consent| confirm_level.yes_covers(*consent));
    let or_yes = if by_yes { " or --yes" } else { "" };
    let mut hint = format!("to agree, run it again with --allow {}{or_yes}", question.names(","));
    if let Some(dilemma) = &checked.plan().dilemma {
        evidence.extend(dilemma.histories.iter().cloned());
        hint = format!("{hint}\n{}", dilemma.choices);
    }
    Err(Failure::refused(Code::ConsentMissing, message, hint).with_evidence(evidence))
}
