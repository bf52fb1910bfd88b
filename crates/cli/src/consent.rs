//! Gets the operator's agreement to what a plan needs it for.

use provision_engine::Failure;
use provision_inventory::Cluster;
use provision_plan::state::code::Code;
use provision_plan::step::plan::{Consent, Plan};

use crate::context::Context;
use crate::flags::{Changing, Format};
use crate::terminal::{Text, Tone};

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
    let consents = plan.consents();
    let missing: Vec<_> = consents.iter().filter(|(consent, _)| !given(consent)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = missing.iter().map(|(consent, _)| consent.name()).collect();
    let reasons =
        missing.iter().flat_map(|(consent, all)| all.iter().map(|why| (consent.name(), why)));
    // The plan is out of sight if stdout is not text, or if other clusters have written since.
    let mut preface = Text::new();
    if context.fleet_name().is_some() || context.format != Format::Text {
        for (consent, why) in reasons.clone() {
            let label = format!("{} needs consent ({consent}): ", cluster.name);
            preface.paragraph(0, Tone::Warning, &label, why);
        }
    }
    let (question, expected) = match gravity {
        Gravity::Routine => (
            format!("Allow {} for {}? Type yes to go on: ", names.join(" and "), cluster.name),
            "yes",
        ),
        Gravity::Drastic => (
            format!("Type the cluster's name, {}, to go on: ", cluster.name),
            cluster.name.as_str(),
        ),
    };
    let (message, evidence) = match context.terminal.ask(preface, question).await {
        Some(answer) if answer.trim() == expected => return Ok(()),
        Some(_) => (format!("the answer was not {expected:?}"), Vec::new()),
        None => {
            let reasons = reasons.map(|(consent, why)| format!("{consent}: {why}"));
            ("this plan needs consent".to_owned(), reasons.collect())
        }
    };
    let or_yes =
        if missing.iter().all(|(consent, _)| by_yes(**consent)) { " or --yes" } else { "" };
    let hint = format!("to agree, run it again with --allow {}{or_yes}", names.join(","));
    Err(Failure::refused(Code::ConsentMissing, message, hint).with_evidence(evidence))
}
