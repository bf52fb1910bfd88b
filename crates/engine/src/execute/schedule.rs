//! Runs a plan's steps as their order allows: side by side, but for those that take turns.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use provision_plan::safety::next_to_roll;
use provision_plan::state::Statuses;
use provision_plan::step::Step;

use crate::Failure;

pub(super) trait Worker<'a> {
    /// Fails once no further step may start.
    fn require_locks(&self) -> Result<(), Failure>;
    async fn statuses(&self) -> Result<Statuses, Failure>;
    async fn perform(&self, step: &'a Step) -> Result<(), Failure>;
}

/// After a failure no step starts, and those that run are seen to their end.
pub(super) async fn run<'a>(steps: &'a [Step], worker: &impl Worker<'a>) -> Result<(), Failure> {
    let mut waiting: Vec<&Step> = steps.iter().collect();
    let mut unfinished = waiting.clone();
    let mut running = FuturesUnordered::new();
    let mut outcome = Ok(());
    loop {
        if outcome.is_ok() && !waiting.is_empty() {
            outcome = worker.require_locks();
        }
        if outcome.is_ok() {
            let is_ready =
                |step: &&Step| unfinished.iter().all(|other| !step.needs.contains(&other.id));
            let ready = waiting.iter().copied().filter(is_ready);
            let (turns, mut ready): (Vec<_>, Vec<_>) =
                ready.partition(|step| step.action.effects().rolling);
            // Nothing runs beside a step that takes a member down.
            if ready.is_empty() && running.is_empty() {
                match next_turn(&turns, worker).await {
                    Ok(next) => ready.extend(next),
                    Err(failure) => outcome = Err(failure),
                }
            }
            for step in ready {
                waiting.retain(|other| other.id != step.id);
                running.push(async move { (step, worker.perform(step).await) });
            }
        }
        let Some((step, result)) = running.next().await else { return outcome };
        unfinished.retain(|other| other.id != step.id);
        outcome = outcome.and(result);
    }
}

async fn next_turn<'a>(
    turns: &[&'a Step],
    worker: &impl Worker<'a>,
) -> Result<Option<&'a Step>, Failure> {
    if turns.len() < 2 {
        return Ok(turns.first().copied());
    }
    let waiting: Vec<_> = turns.iter().filter_map(|step| step.member.as_ref()).collect();
    let next = next_to_roll(&waiting, &worker.statuses().await?);
    Ok(turns.iter().copied().find(|step| step.member.as_ref() == next))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use provision_plan::state::HostId;
    use provision_plan::step::Action;
    use provision_plan::step::StepId;

    use super::*;

    /// Notes `+id` when a step starts and `-id` when it ends.
    #[derive(Default)]
    struct Recorder {
        events: RefCell<Vec<String>>,
        fails: &'static str,
        interrupted_by: &'static str,
    }

    fn failure(message: &str) -> Failure {
        Failure::bad_input(message, "")
    }

    impl Worker<'_> for Recorder {
        fn require_locks(&self) -> Result<(), Failure> {
            match self.events.borrow().contains(&format!("+{}", self.interrupted_by)) {
                true => Err(failure("interrupted")),
                false => Ok(()),
            }
        }

        async fn statuses(&self) -> Result<Statuses, Failure> {
            Ok(Statuses::new())
        }

        async fn perform(&self, step: &Step) -> Result<(), Failure> {
            self.events.borrow_mut().push(format!("+{}", step.id));
            // The longer its name, the longer it takes.
            for _ in 0..step.id.0.len() * 4 {
                tokio::task::yield_now().await;
            }
            self.events.borrow_mut().push(format!("-{}", step.id));
            if step.id.0 == self.fails { Err(failure(self.fails)) } else { Ok(()) }
        }
    }

    /// A step in capitals is a restart. Returns the events, and the failure if there is one.
    async fn events(recorder: Recorder, steps: &[(&str, &[&str])]) -> String {
        let steps = steps.iter().map(|(id, needs)| Step {
            id: StepId((*id).into()),
            member: Some(HostId((*id).into())),
            action: match id.starts_with(char::is_uppercase) {
                true => Action::Restart { switch: None, readdress: None },
                false => Action::Release,
            },
            reason: provision_plan::step::Reason::Requested,
            needs: needs.iter().map(|need| StepId((*need).into())).collect(),
        });
        let outcome = run(&steps.collect::<Vec<_>>(), &recorder).await;
        let mut events = recorder.events.take();
        events.extend(outcome.err().map(|failure| failure.message));
        events.join(" ")
    }

    const BRANCHES: &[(&str, &[&str])] =
        &[("a", &[]), ("slow", &[]), ("b", &["a"]), ("c", &["b", "slow"])];

    #[tokio::test]
    async fn a_step_starts_as_soon_as_its_needs_have_ended() {
        assert_eq!(events(Recorder::default(), BRANCHES).await, "+a +slow -a +b -b -slow +c -c");
    }

    #[tokio::test]
    async fn nothing_runs_beside_a_restart() {
        let steps: &[(&str, &[&str])] = &[("A", &[]), ("B", &[]), ("slow", &[]), ("a", &["A"])];
        assert_eq!(events(Recorder::default(), steps).await, "+slow -slow +A -A +a -a +B -B");
    }

    #[tokio::test]
    async fn after_a_failure_or_an_interrupt_what_runs_ends_and_nothing_starts() {
        let failing = Recorder { fails: "a", ..Recorder::default() };
        assert_eq!(events(failing, BRANCHES).await, "+a +slow -a -slow a");
        let interrupted = Recorder { interrupted_by: "a", ..Recorder::default() };
        assert_eq!(events(interrupted, BRANCHES).await, "+a +slow -a -slow interrupted");
        let failing = Recorder { fails: "A", ..Recorder::default() };
        assert_eq!(events(failing, &[("A", &[]), ("B", &[])]).await, "+A -A A");
    }
}
