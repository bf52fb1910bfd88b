//! What a plan costs, in one line.

use std::collections::BTreeSet;

use provision_plan::step::{Consent, LowPoint, Plan};
use serde::{Deserialize, Serialize};

use super::StepDocument;
use crate::render::count;

// Scripts rely on the names of actions, so these do not change.
const STARTS: &[&str] = &["start"];
const RESTARTS: &[&str] = &["restart", "take-over", "kill-leader"];
const STOPS: &[&str] = &["stop", "halt"];

/// The numbers are of members, however often a step is done to each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub starts: usize,
    pub restarts: usize,
    pub stops: usize,
    pub removals: usize,
    pub low_point: Option<LowPoint>,
    pub downtime: bool,
    pub cutoff: bool,
    pub deletes: bool,
    /// A restore or recovery, which keeps what it replaces.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
    pub irreversible: bool,
    pub partial: bool,
}

impl Verdict {
    pub fn of(plan: &Plan, steps: &[StepDocument]) -> Self {
        let members = |actions| members(steps, actions);
        let needs = |consent| plan.consents.contains_key(&consent);
        Self {
            starts: members(STARTS),
            restarts: members(RESTARTS),
            stops: members(STOPS),
            // One that is removed may have no host to be counted by.
            removals: steps.iter().filter(|step| step.action == "remove-member").count(),
            low_point: plan.low_point,
            downtime: needs(Consent::Downtime) || members(&["halt"]) > 0,
            cutoff: needs(Consent::Cutoff),
            replaces: needs(Consent::Delete) && members(&["swap"]) > 0,
            deletes: (needs(Consent::Delete) && members(&["swap"]) == 0)
                || steps.iter().any(|step| step.destructive),
            irreversible: needs(Consent::Irreversible),
            partial: plan.partial,
        }
    }

    /// Of two plans that ran in turn, which have `steps` between them.
    pub fn followed_by(&self, next: &Self, steps: &[StepDocument]) -> Self {
        Self {
            starts: members(steps, STARTS),
            restarts: members(steps, RESTARTS),
            stops: members(steps, STOPS),
            removals: self.removals + next.removals,
            low_point: self.low_point.into_iter().chain(next.low_point).min(),
            downtime: self.downtime || next.downtime,
            cutoff: self.cutoff || next.cutoff,
            deletes: self.deletes || next.deletes,
            replaces: self.replaces || next.replaces,
            irreversible: self.irreversible || next.irreversible,
            partial: next.partial,
        }
    }

    pub fn is_grave(&self) -> bool {
        self.downtime || self.cutoff || self.deletes || self.replaces || self.irreversible
    }

    pub fn sentence(&self) -> String {
        let counts = [
            (self.starts, "start"),
            (self.removals, "leave"),
            (self.stops, "stop"),
            (self.restarts, "restart"),
        ];
        let mut members: Vec<String> = Vec::new();
        for (number, verb) in counts.into_iter().filter(|(number, _)| *number > 0) {
            let who = if members.is_empty() { count(number, "member") } else { number.to_string() };
            members.push(format!("{who} {verb}{}", if number == 1 { "s" } else { "" }));
        }
        if self.restarts + self.stops == 0 {
            let none = if members.is_empty() { "no member restarts" } else { "none restarts" };
            members.push(none.into());
        }

        let mut parts = vec![members.join(", ")];
        parts.extend(self.low_point.map(|LowPoint { up, voters }| {
            format!("at worst {up} of {} up", count(voters, "voter"))
        }));
        let risks = [
            (self.downtime, "DOWNTIME", Some("no downtime")),
            (self.cutoff, "SOME CLIENTS ARE CUT OFF", None),
            (self.replaces, "DATA IS REPLACED", None),
            (self.deletes, "DATA IS DELETED", Some("no deletion")),
            // Nobody would call a deletion reversible.
            (
                self.irreversible,
                "A POINT OF NO RETURN",
                (!self.deletes).then_some("no point of no return"),
            ),
        ];
        if self.partial {
            parts.push("this only brings back a quorum, and the rest is planned then".into());
        }
        // What a second plan will do is not known, so a partial one gives no assurance.
        let said = risks.into_iter().filter_map(|(present, alarm, assurance)| match present {
            true => Some(alarm),
            false => assurance.filter(|_| !self.partial),
        });
        parts.push(said.collect::<Vec<_>>().join(", "));
        parts.retain(|part| !part.is_empty());
        parts.join("; ") + "."
    }
}

fn members(steps: &[StepDocument], actions: &[&str]) -> usize {
    let doing = steps.iter().filter(|step| actions.contains(&step.action.as_str()));
    doing.map(|step| &step.member).collect::<BTreeSet<_>>().len()
}
