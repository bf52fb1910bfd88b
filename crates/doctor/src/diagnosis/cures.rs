//! Gives each finding the command that ends it, after asking that command's planner.

use provision_plan::planners::Operation;
use provision_plan::planners::reset::Reset;
use provision_plan::state::{Code, Inputs, Intent, Origin, Overrides, Rebuild, RunInputs};
use provision_plan::step::{Action, Plan, Refusal, Step};

use super::{RuleContext, needs_preflight, preflight};
use crate::Finding;

/// What comes of the cure that a rule has proposed.
#[derive(Clone)]
enum Prospect {
    Runs(Box<Plan>),
    /// It is refused, and this other one is the way on.
    Detour(Box<Operation>, String),
    /// With what a person has to do first.
    Barred(String),
}

/// `audit` holds the findings of the audit, which preflight goes by too.
pub fn prescribe(
    context: &RuleContext,
    findings: &mut [Finding],
    audit: &[Finding],
    run_inputs: &RunInputs,
) {
    let seen = context.seen;
    let overrides = &Overrides::default();
    let inputs = Inputs { cluster: context.cluster, seen, overrides, run_inputs };
    let mut damages = seen.seen().filter_map(|(_, host)| host.inspection.damage.as_ref());
    let thorough = damages.any(|damage| damage.needs_thorough)
        || (seen.agreement.needs_thorough && seen.agreement.fault().is_some());
    let is_adopting =
        seen.record().is_some_and(|record| matches!(record.intent, Some(Intent::Adopt { .. })));
    let arguments = |operation: &Operation| {
        let mut words = operation.arguments();
        if *operation == Operation::Apply {
            words.extend(thorough.then(|| "--thorough".into()));
            words.extend(is_adopting.then(|| "--adopt".into()));
        }
        words
    };
    let mut known: Vec<(Operation, Prospect)> = Vec::new();
    for finding in findings {
        let Some(mut cure) = finding.cure.clone() else { continue };
        if seen.is_foreign() {
            finding.fix += "\nthat command works once `apply --adopt` has taken the cluster over";
            continue;
        }
        let host = finding.member.as_ref().and_then(|id| context.host(id));
        if let Some(held) =
            host.filter(|host| host.observed.held && cure == Operation::Apply && finding.is_error())
        {
            finding.fix = format!("run `start {}` to end its hold; then {}", held.id, finding.fix);
            cure = Operation::Start(held.id.to_string());
        }
        // Only an adoption looks at the old installation, so its planner cannot be asked here.
        if is_adopting && finding.code == Code::Unfinished {
            finding.command = Some(arguments(&cure));
            continue;
        }
        let prospect = match known.iter().find(|(other, _)| *other == cure) {
            Some((_, prospect)) => prospect.clone(),
            None => {
                let prospect = prospect(context, inputs, audit, &cure);
                known.push((cure.clone(), prospect.clone()));
                prospect
            }
        };
        match prospect {
            Prospect::Runs(plan) if plan.dilemma.is_some() => {
                finding.fix = plan.dilemma.map(|dilemma| dilemma.choices).unwrap_or_default();
            }
            Prospect::Runs(plan) if helps(context, finding, &plan) => {
                let words = arguments(&cure);
                let typed = |words: &[String]| format!("`{}`", words.join(" "));
                finding.fix = finding.fix.replace(&typed(&cure.arguments()), &typed(&words));
                finding.command = Some(words);
            }
            Prospect::Runs(_) => {}
            Prospect::Detour(other, fix) => {
                (finding.command, finding.fix) = (Some(arguments(&other)), fix)
            }
            Prospect::Barred(fix) => finding.fix = fix,
        }
    }
}

/// Follows refusals for as long as each names another command that has not been tried.
fn prospect(
    context: &RuleContext,
    inputs: Inputs,
    audit: &[Finding],
    cure: &Operation,
) -> Prospect {
    let (mut operation, mut tried, mut detour_fix) = (cure.clone(), Vec::new(), None);
    let plan = loop {
        let refusal = match operation.plan(inputs) {
            Ok(Plan { blocked: Some(refusal), .. }) | Err(refusal) => refusal,
            Ok(plan) => break plan,
        };
        tried.push(operation.clone());
        let Some((next, effect)) =
            detour(context, &operation, &refusal).filter(|(next, _)| !tried.contains(next))
        else {
            return Prospect::Barred(format!("{refusal}\n{}", refusal.hint()));
        };
        detour_fix =
            Some(format!("{refusal}\nrun `{}`, which {effect}", next.arguments().join(" ")));
        operation = next;
    };
    let verdict =
        needs_preflight(&plan).then(|| preflight(context, audit.to_vec(), &plan, inputs.overrides));
    match (verdict.and_then(|verdict| verdict.errors.into_iter().next()), detour_fix) {
        (Some(error), _) => Prospect::Barred(format!("first, {}: {}", error.sentence(), error.fix)),
        (None, Some(fix)) => Prospect::Detour(Box::new(operation), fix),
        (None, None) => Prospect::Runs(Box::new(plan)),
    }
}

/// The command that removes the ground for a refusal, and what it does.
fn detour(
    context: &RuleContext,
    cure: &Operation,
    refusal: &Refusal,
) -> Option<(Operation, &'static str)> {
    let held = context.hosts().find(|host| host.observed.held);
    let release = held.map(|host| (Operation::Start(host.id.to_string()), "ends its hold"));
    let recover =
        (Operation::Recover { from: None }, "rebuilds the cluster from the best survivor");
    match (refusal, cure) {
        (Refusal::Unfinished { .. }, _) => {
            Some((finishing(context.record()?.intent.as_ref()?)?, "finishes it"))
        }
        (Refusal::QuorumLost { .. }, _) => release.or(Some(recover)),
        (Refusal::Stranger(_) | Refusal::ForcedAlone(_) | Refusal::AllAddressesChanged, _) => {
            Some(recover)
        }
        (Refusal::NotNow { .. }, Operation::Recover { .. })
            if context.record()?.intent.is_some() =>
        {
            Some((Operation::Abandon, "takes the recovery back"))
        }
        (Refusal::NotNow { .. }, Operation::Renew)
        | (Refusal::Disagreement { has_majority: true, .. }, _) => {
            Some((Operation::Apply, "has to come first"))
        }
        (Refusal::CaKeyMissing { .. }, _) => context
            .seen
            .controller
            .has_begun_to_replace(context.record()?.authorities.first()?)
            .then_some((
                Operation::RotateCa { finish: false },
                "moves the cluster to the CA on this machine",
            )),
        (Refusal::Quorum { .. } | Refusal::NotNow { .. }, _) => release,
        _ => None,
    }
}

/// The operation that continues this work. A restore takes a file, which only its operator knows.
pub(super) fn finishing(intent: &Intent) -> Option<Operation> {
    Some(match *intent {
        Intent::Adopt { .. } | Intent::Bootstrap(_) => Operation::Apply,
        Intent::Rebuild(Rebuild { abandoned: true, .. }) => Operation::Abandon,
        Intent::Rebuild(Rebuild { origin: Origin::Snapshot { .. }, .. }) => return None,
        Intent::Rebuild(_) => Operation::Recover { from: None },
        Intent::Reset { data_only } => Operation::Reset(Reset { data_only, ..Reset::default() }),
        Intent::RotateCa { finish } => Operation::RotateCa { finish },
    })
}

/// To wait cures nothing, and nor does starting a member that systemd starts all the time.
fn helps(context: &RuleContext, finding: &Finding, plan: &Plan) -> bool {
    let host = finding.member.as_ref().and_then(|id| context.host(id));
    let exiting = host
        .filter(|host| finding.code == Code::MemberDown && host.observed.inspection.keeps_exiting);
    plan.steps.iter().any(|Step { member, action, .. }| match (action, exiting) {
        (Action::Await(_) | Action::Verify { .. }, _) => false,
        (_, None) => true,
        (Action::Record(_) | Action::Start { switch: None, .. }, Some(_)) => false,
        (_, Some(host)) => member.as_ref() == Some(host.id),
    })
}
