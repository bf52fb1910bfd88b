//! The graph of steps as a list of stages, each of which waits for all of the one before it.

use std::collections::BTreeSet;

use itertools::Itertools;
use provision_plan::saved::StepDocument;

/// Who does a step that has no member.
const CLUSTER: &str = "the cluster";

pub struct Stage<'a> {
    pub lanes: Vec<Lane<'a>>,
    /// Each lane waits for the one before it.
    in_turn: bool,
}

/// The steps of one member within a stage, in their order.
pub struct Lane<'a> {
    pub who: &'a str,
    pub steps: Vec<&'a StepDocument>,
}

/// One step, on all the members that have it for the same reason.
pub struct Row<'a> {
    pub name: &'a str,
    /// Its members, unless they are all of the stage's.
    pub only: Option<String>,
    pub reason: &'a str,
    /// Each with its members, unless they are all of the row's.
    pub details: Vec<(Option<String>, &'a str)>,
    /// How it is ordered, and what it does when it fails.
    pub notes: Vec<String>,
    pub grave: bool,
}

pub fn stages(steps: &[StepDocument]) -> Vec<Stage<'_>> {
    let mut stages: Vec<Stage> = Vec::new();
    for part in between_barriers(steps) {
        let mut lanes: Vec<Lane> = Vec::new();
        for step in part {
            let who = step.member.as_deref().unwrap_or(CLUSTER);
            match lanes.iter_mut().find(|lane| lane.who == who) {
                Some(lane) => lane.steps.push(step),
                None => lanes.push(Lane { who, steps: vec![step] }),
            }
        }
        lanes.sort_by_key(|lane| lane.who);
        let Some(stage) = stages.last_mut().filter(|stage| stage.in_turn || stage.lanes.len() == 1)
        else {
            stages.push(Stage { lanes, in_turn: false });
            continue;
        };
        match (stage.lanes.as_mut_slice(), lanes.as_mut_slice()) {
            ([last], [lane]) if last.who == lane.who => last.steps.append(&mut lane.steps),
            ([.., last], [lane]) if last.is_a_start() && lane.is_a_start() => {
                stage.lanes.append(&mut lanes);
                stage.in_turn = true;
            }
            _ => stages.push(Stage { lanes, in_turn: false }),
        }
    }
    stages
}

/// There is a barrier where each later step waits for all the loose ends so far, or for
/// another of the later steps.
fn between_barriers(steps: &[StepDocument]) -> Vec<Vec<&StepDocument>> {
    let mut parts: Vec<Vec<_>> = Vec::new();
    let (mut earlier, mut ends) = (BTreeSet::new(), BTreeSet::new());
    for (index, step) in steps.iter().enumerate() {
        let waits = |later: &StepDocument| {
            later.needs.iter().any(|need| !earlier.contains(need))
                || later.needs.iter().collect::<BTreeSet<_>>().is_superset(&ends)
        };
        match parts.last_mut() {
            Some(part) if !steps.iter().skip(index).all(waits) => part.push(step),
            _ => parts.push(vec![step]),
        }
        ends.retain(|end| !step.needs.contains(end));
        ends.insert(&step.id);
        earlier.insert(&step.id);
    }
    parts
}

impl Lane<'_> {
    fn is_a_start(&self) -> bool {
        matches!(self.steps[..], [step] if name(step) == "start")
    }
}

impl<'a> Stage<'a> {
    pub fn who(&self) -> String {
        self.lanes.iter().map(|lane| lane.who).join(", ")
    }

    /// How its members' work is ordered, if there are several.
    pub fn manner(&self) -> Option<&'static str> {
        let manner =
            if self.in_turn || self.is_rolling() { "one at a time" } else { "side by side" };
        (self.lanes.len() > 1).then_some(manner)
    }

    /// What follows a member's turn is done before the next one has its own.
    fn is_rolling(&self) -> bool {
        self.lanes.iter().all(|lane| lane.steps.first().is_some_and(|step| step.rolling))
    }

    pub fn rows(&self) -> Vec<Row<'a>> {
        let lanes = self.lanes.iter().map(|lane| {
            lane.steps.iter().map(|&step| ((name(step), step.reason.as_str()), (lane.who, step)))
        });
        let rows = merge(lanes).into_iter().map(|((name, reason), steps)| {
            let details = steps
                .iter()
                .map(|&(who, step)| step.details.iter().map(move |detail| (detail.as_str(), who)));
            let details = merge(details).into_iter();
            let members: Vec<_> = steps.iter().map(|(who, _)| *who).collect();
            let steps: Vec<_> = steps.iter().map(|(_, step)| *step).collect();
            Row {
                name,
                only: some_of(&members, self.lanes.len()),
                reason,
                details: details.map(|(line, who)| (some_of(&who, steps.len()), line)).collect(),
                notes: self.notes(&steps),
                grave: steps.iter().any(|step| step.disruptive || step.destructive),
            }
        });
        rows.collect()
    }

    fn notes(&self, steps: &[&StepDocument]) -> Vec<String> {
        let mut notes = Vec::new();
        if steps.len() > 1 && steps.iter().any(|step| step.rolling) {
            let turns = if self.is_rolling() { "" } else { "one at a time, " };
            notes.push(format!("{turns}the leader last, each after a check of the quorum"));
        }
        let remedy = steps.iter().find_map(|step| step.on_failure.as_deref());
        notes.extend(remedy.map(|remedy| match remedy {
            "rollback" => "if it fails: that member is rolled back and the run stops".to_owned(),
            other => format!("if it fails: {other}"),
        }));
        notes
    }
}

/// A step's id without its member, and without the number that tells it from an earlier one.
pub fn name(step: &StepDocument) -> &str {
    let own =
        step.member.as_ref().and_then(|member| step.id.strip_prefix(member)?.strip_prefix('/'));
    let own = own.unwrap_or(&step.id);
    // These end in a task's id, where a number is the user's.
    let of_a_task = own.starts_with("task-") || own.starts_with("install-");
    match own.rsplit_once('-') {
        Some((name, number)) if !of_a_task && number.parse::<u32>().is_ok() => name,
        _ => own,
    }
}

fn some_of(members: &[&str], all: usize) -> Option<String> {
    (members.len() < all).then(|| members.join(", "))
}

/// One sequence that has each of the given ones in it in its order, with equal keys shared.
fn merge<K: PartialEq, V>(
    sequences: impl IntoIterator<Item = impl IntoIterator<Item = (K, V)>>,
) -> Vec<(K, Vec<V>)> {
    let mut merged: Vec<(K, Vec<V>)> = Vec::new();
    for sequence in sequences {
        let (mut next, mut unmatched) = (0, Vec::new());
        for (key, value) in sequence {
            match merged.iter_mut().enumerate().skip(next).find(|(_, (other, _))| *other == key) {
                Some((index, (_, values))) => {
                    values.push(value);
                    next = index + unmatched.len() + 1;
                    merged.splice(index..index, unmatched.drain(..));
                }
                None => unmatched.push((key, vec![value])),
            }
        }
        merged.append(&mut unmatched);
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_never_changes_a_members_order() {
        let sequences = ["abc", "axc", "cb"].map(|keys| keys.chars().map(move |key| (key, keys)));
        let merged = merge(sequences);
        assert_eq!(merged.iter().map(|(key, _)| key).collect::<String>(), "abxcb");
        for keys in ["abc", "axc", "cb"] {
            let own = merged.iter().filter(|(_, members)| members.contains(&keys));
            assert_eq!(own.map(|(key, _)| key).collect::<String>(), keys);
        }
    }
}
