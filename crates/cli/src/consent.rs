//! Gets the operator's agreement to what a plan needs it for.

use provision_engine::Failure;
use provision_inventory::Cluster;
use provision_plan::step::{Consent, Plan};

use crate::arguments::Changing;
use crate::context::Context;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gravity {
    /// `--yes` does not cover downtime, which nobody expects of such a command.
    Routine,
    /// The command is known to take the cluster down. A terminal asks for the cluster's name.
    Drastic,
}

pub async fn obtain(
    context: &Context,
    cluster: &Cluster,
    plan: &Plan,
    flags: &Changing,
    gravity: Gravity,
) -> Result<(), Failure> {
    let by_yes = |consent: Consent| consent != Consent::Downtime || gravity == Gravity::Drastic;
    let given =
        |consent: &Consent| flags.allow.contains(consent) || (flags.yes && by_yes(*consent));
    let missing: Vec<_> = plan.consents.iter().filter(|(consent, _)| !given(consent)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = missing.iter().map(|(consent, _)| consent.name()).collect();
    let (question, expected) = match gravity {
        Gravity::Routine => (format!("Allow {}? Type yes to go on: ", names.join(" and ")), "yes"),
        Gravity::Drastic => (
            format!("Type the cluster's name, {}, to go on: ", cluster.name),
            cluster.name.as_str(),
        ),
    };
    let (message, evidence) = match context.terminal.ask(question).await {
        Some(answer) if answer.trim() == expected => return Ok(()),
        Some(_) => (format!("the answer was not {expected:?}"), Vec::new()),
        None => {
            let reasons = missing.iter().flat_map(|(consent, why)| {
                why.iter().map(|why| format!("{}: {why}", consent.name()))
            });
            ("this plan needs consent".to_owned(), reasons.collect())
        }
    };
    let or_yes =
        if missing.iter().all(|(consent, _)| by_yes(**consent)) { " or --yes" } else { "" };
    let hint = format!("to agree, run it again with --allow {}{or_yes}", names.join(","));
    Err(Failure::refused("consent-missing", message, hint).with_evidence(evidence))
}
