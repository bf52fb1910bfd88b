//! Data that is there and wrong: damaged, different from the others', or newer than the cluster's.

use provision_plan::planners::Operation;
use provision_plan::safety::{disagreement, history};
use provision_plan::state::{Alarm, Code, Condition, Content, DamageKind, Dissent};

use super::storage::has_alarm;
use super::{Found, MemberHost, RuleContext};
use crate::Severity;

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let damaged = context.hosts().filter_map(|host| damage(context, host));
    damaged.chain(dissent(context)).chain(divergence(context)).collect()
}

fn damage(context: &RuleContext, host: MemberHost) -> Option<Found> {
    let (id, damage) = (host.id, host.observed.inspection.damage.as_ref()?);
    let message = Condition::Damaged(damage.kind).to_string();
    let found = |code, fix: &str| {
        Found::error(code, id, format!("{id} {message}"), fix)
            .with_evidence([damage.evidence.clone()])
    };
    let cured = |fix| found(Code::DataDamaged, fix).cured_by(Operation::Apply);
    Some(match damage.kind {
        // The rule for free space speaks of it.
        DamageKind::Full => return None,
        DamageKind::ReadOnly => found(
            Code::DiskReadOnly,
            "read the kernel's log on that host, repair the file system, and mount it for writing",
        ),
        DamageKind::Permissions => cured("run `apply`, which gives the files back to etcd"),
        _ if context.live().is_some() => {
            cured("run `apply`, which sets that data aside and has the member join again")
        }
        _ => cured("run `apply`, which brings the quorum back and then has the member join again"),
    })
}

fn dissent(context: &RuleContext) -> Vec<Found> {
    let agreement = &context.seen.agreement;
    let general =
        |message: String, fix: &str| Found::new(Code::Corrupt, Severity::Error, None, message, fix);
    let mut found = Vec::new();
    match agreement.dissent() {
        Dissent::None => {}
        Dissent::Minority { members, .. } => found.extend(members.into_iter().map(|id| {
            let (code, message) = match agreement.contents.get(id) {
                Some(Content::Damaged(_)) => {
                    (Code::DataDamaged, format!("{id} serves from a damaged database"))
                }
                _ => (Code::Corrupt, format!("the keys on {id} differ from the majority's")),
            };
            let fix = "run `apply`, which sets that data aside and has the member join again";
            Found::error(code, id, message, fix)
                .with_evidence(agreement.figures())
                .cured_by(Operation::Apply)
                .following(&[Code::Diverged])
        })),
        Dissent::NoMajority => {
            let is_sound = |content| !matches!(content, &Content::Damaged(_));
            let fix = match disagreement(agreement)
                .filter(|_| agreement.contents.values().any(is_sound))
            {
                Some(refusal) => refusal.hint(),
                None => "run `restore FILE` with a snapshot from before the damage".into(),
            };
            let split = general(agreement.fault().unwrap_or_default(), &fix);
            found.push(split.with_evidence(agreement.figures()));
        }
    }
    if has_alarm(context, Alarm::Corrupt) {
        let message = "the CORRUPT alarm is set, so the cluster refuses writes".into();
        let alarm = general(message, "run `apply`, which clears it once the members agree");
        let alarm = alarm.cured_by(Operation::Apply).affecting(context.everyone());
        found.push(alarm.following(&[Code::Corrupt, Code::DataDamaged]));
    }
    if let Some(cause) = &agreement.failure {
        let message = Condition::Uncompared(cause.clone()).to_string();
        let fix = "run `doctor` again; if this stays, read `logs`";
        found.push(Found::new(Code::HostUnusable, Severity::Warning, None, message, fix));
    }
    found
}

/// Which history is the right one is not ours to say, so these findings have no command.
fn divergence(context: &RuleContext) -> Vec<Found> {
    let surpluses = history::surpluses(context.seen);
    let Some(dilemma) = history::dilemma(context.seen, &surpluses) else { return Vec::new() };
    let all = surpluses.iter().filter(|(id, _)| context.host(id).is_some()).map(|(id, surplus)| {
        Found::error(Code::Diverged, id, surplus.describe(id), &dilemma.choices)
            .with_evidence(dilemma.histories.clone())
    });
    all.collect()
}
