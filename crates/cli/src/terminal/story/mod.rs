//! What is said of a run: a sentence for each thing that is done, and a sign of life meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use provision_plan::state::HostId;
use provision_plan::step::{Plan, Step, StepId};

/// How long a step may run without a word.
const REMINDER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Story {
    groups: Vec<Group>,
}

/// Steps that do the same on several hosts side by side, and so share their sentences.
struct Group {
    first: Step,
    steps: BTreeMap<StepId, (Option<HostId>, State)>,
    /// When its first step started, and when it was last spoken of.
    times: Option<(Instant, Instant)>,
}

#[derive(PartialEq, Eq)]
enum State {
    Waiting,
    /// With what it last said of itself.
    Running(Option<String>),
    Done,
    /// Its success or failure has been told.
    Told,
}

impl Story {
    pub fn of(plan: &Plan) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        let mut earlier = BTreeMap::<&StepId, BTreeSet<&StepId>>::new();
        for step in &plan.steps {
            let indirect = step.needs.iter().filter_map(|need| earlier.get(need)).flatten();
            let needs: BTreeSet<_> = indirect.copied().chain(&step.needs).collect();
            let (words, effects) = (step.narration_for(&[]), step.action.effects());
            let takes_turns = effects.rolling || effects.takes_vote;
            let fits = |group: &&mut Group| {
                let is_beside = group.steps.keys().all(|other| !needs.contains(other));
                // Founders start right after one another.
                let is_next = step.needs.iter().any(|need| group.steps.contains_key(need));
                (is_beside || is_next)
                    && group.steps.values().all(|(member, _)| *member != step.member)
                    && group.first.narration_for(&[]) == words
            };
            let entry = (step.id.clone(), (step.member.clone(), State::Waiting));
            match groups.iter_mut().filter(|_| !takes_turns).find(fits) {
                Some(group) => group.steps.extend([entry]),
                None => {
                    groups.push(Group { first: step.clone(), steps: [entry].into(), times: None })
                }
            }
            earlier.insert(&step.id, needs);
        }
        Self { groups }
    }

    pub fn start(&mut self, step: &Step, now: Instant) {
        if let Some(group) = self.set(step, State::Running(None)) {
            group.times.get_or_insert((now, now));
        }
    }

    pub fn update(&mut self, step: &Step, detail: &str) {
        self.set(step, State::Running(Some(detail.to_owned())));
    }

    /// A sentence, once the last of the steps that share it is done.
    pub fn finish(&mut self, step: &Step) -> Option<String> {
        let group = self.set(step, State::Done)?;
        let is_whole = group.steps.values().all(|(_, state)| *state == State::Done);
        is_whole.then(|| group.tell_done())?
    }

    pub fn fail(&mut self, step: &Step) -> String {
        self.set(step, State::Told);
        format!("Failed while {}.", step.narration().doing)
    }

    /// What a run that was cut short has done on only some of the hosts.
    pub fn end(&mut self) -> Vec<String> {
        std::mem::take(&mut self.groups).iter_mut().filter_map(Group::tell_done).collect()
    }

    pub fn reminders(&mut self, now: Instant) -> Vec<String> {
        self.groups.iter_mut().filter_map(|group| group.remind(now)).collect()
    }

    fn set(&mut self, step: &Step, state: State) -> Option<&mut Group> {
        let group = self.groups.iter_mut().find(|group| group.steps.contains_key(&step.id))?;
        group.steps.get_mut(&step.id)?.1 = state;
        Some(group)
    }
}

impl Group {
    fn tell_done(&mut self) -> Option<String> {
        let done = self.steps.values_mut().filter(|(_, state)| *state == State::Done);
        let done: Vec<_> = done
            .map(|(member, state)| {
                *state = State::Told;
                member.clone()
            })
            .collect();
        done.first()?;
        self.first.narration_for(&Vec::from_iter(done.into_iter().flatten())).done
    }

    fn remind(&mut self, now: Instant) -> Option<String> {
        let (began, told) = self.times.as_mut().filter(|(_, told)| now - *told >= REMINDER)?;
        let running = self.steps.values().filter_map(|(member, state)| match state {
            State::Running(detail) => Some((member, detail)),
            State::Waiting | State::Done | State::Told => None,
        });
        let running: Vec<_> = running.collect();
        let detail = running.first()?.1.as_ref().map(|detail| format!(": {detail}"));
        let members: Vec<_> = running.iter().filter_map(|(member, _)| (*member).clone()).collect();
        *told = now;
        Some(format!(
            "Still {} after {} s{}.",
            self.first.narration_for(&members).doing,
            (now - *began).as_secs(),
            detail.unwrap_or_default()
        ))
    }
}

#[cfg(test)]
mod tests;
