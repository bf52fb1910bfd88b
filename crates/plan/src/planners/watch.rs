//! What `apply --watch` may do with nobody there to ask.

use itertools::Itertools;

use super::{leadership, upkeep};
use crate::state::{Inputs, Intent, Observation, Record};
use crate::step::{Action, Plan};

/// After so many looks in a row with the leader in its place, earlier moves are forgotten.
const SETTLED: u32 = 120;

#[derive(Debug, Default)]
pub struct Watcher {
    /// The digest of the last inventory of ours that the hosts were seen to have.
    applied: Option<String>,
    /// How many looks in a row have found the leader in the wrong place, or in the right one.
    misplaced: u32,
    placed: u32,
    moves: u32,
}

/// Why the watcher does nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Idle {
    #[error("nothing to do")]
    Converged,
    #[error("the hosts that answer hold no cluster, and --watch never creates one")]
    NoCluster,
    #[error("a different inventory has been applied")]
    OtherInventory,
    #[error("{0}")]
    Waiting(String),
    #[error("{why}; run `{command}`")]
    NeedsConsent { why: String, command: &'static str },
    #[error("{0}")]
    CannotHeal(String),
}

impl Watcher {
    /// `digest` is that of the watcher's inventory.
    pub fn require_own_cluster(&mut self, seen: &Observation, digest: &str) -> Result<(), Idle> {
        let is_founded = |record: &&Record| {
            record.cluster_id.is_some() && !matches!(record.intent, Some(Intent::Bootstrap(_)))
        };
        let recorded = &seen.record().filter(is_founded).ok_or(Idle::NoCluster)?.inventory;
        // An edit to our own file is ours to apply, as long as nobody has come in between.
        let is_ours = recorded == digest || self.applied.as_ref() == Some(recorded);
        self.applied = is_ours.then(|| recorded.clone());
        if is_ours { Ok(()) } else { Err(Idle::OtherInventory) }
    }

    /// Once for each look.
    pub fn note_leader(&mut self, inputs: Inputs) {
        (self.misplaced, self.placed) =
            match leadership::due(inputs.cluster, &inputs.seen.statuses()) {
                Some(_) => (self.misplaced.saturating_add(1), 0),
                None => (0, self.placed.saturating_add(1)),
            };
        if self.placed >= SETTLED {
            self.moves = 0;
        }
    }

    /// Before a plan runs, as a move that fails has disturbed the cluster too.
    pub fn note_plan(&mut self, plan: &Plan) {
        if plan.steps.iter().any(|step| step.action == Action::MoveLeader) {
            (self.moves, self.misplaced) = (self.moves.saturating_add(1), 0);
        }
    }

    /// What to run, given the plan of `apply`: healing, else upkeep, else a move of the leader.
    pub fn choose(&self, inputs: Inputs, mut healing: Plan) -> Result<Plan, Idle> {
        // A member that keeps failing must not be made the leader each time that it is started.
        healing.steps.retain(|step| step.action != Action::MoveLeader);
        let verdict = require_leave(&healing, "apply");
        let mends = healing.steps.iter().any(|step| !matches!(step.action, Action::Verify { .. }));
        if mends && verdict.is_ok() {
            return Ok(healing);
        }
        let defrag = defragmentation(inputs);
        // Each recent move makes it wait four times as long, so that a weak leader is not forced on the cluster.
        let patience = 2 << (2 * self.moves.min(5));
        match (verdict, defrag) {
            (_, Ok(plan)) => Ok(plan),
            (Ok(()), Err(Idle::Converged)) => Ok(healing),
            // The plan only waits for health, which the alarm of a full database rules out.
            (Ok(()), Err(obstacle)) => {
                let faults = healing.steps.iter().map(|step| &step.reason).join("; ");
                Err(Idle::CannotHeal(format!("{faults}; {obstacle}")))
            }
            (Err(Idle::Converged), _) if self.misplaced >= patience => {
                let plan = leadership::append(healing, inputs);
                require_leave(&plan, "apply").map(|()| plan)
            }
            (Err(Idle::Converged), Err(Idle::Converged)) if self.misplaced > 0 => {
                Err(Idle::Waiting(format!(
                    "the leader is not a preferred one, and is moved if that lasts for {patience} checks"
                )))
            }
            (Err(Idle::Converged), Err(idle)) | (Err(idle), Err(_)) => Err(idle),
        }
    }
}

fn defragmentation(inputs: Inputs) -> Result<Plan, Idle> {
    if upkeep::crowded(inputs.seen).is_empty() {
        return Err(Idle::Converged);
    }
    if let Some(window) =
        inputs.cluster.window.as_ref().filter(|open| !open.contains(inputs.run_inputs.now))
    {
        return Err(Idle::Waiting(format!(
            "the database nears its quota, and is defragmented in the window {window}; `defrag` does it now"
        )));
    }
    let plan = upkeep::relieve(inputs).map_err(|why| Idle::CannotHeal(why.to_string()))?;
    require_leave(&plan, "defrag").map(|()| plan)
}

fn require_leave(plan: &Plan, command: &'static str) -> Result<(), Idle> {
    match (plan.consents().into_values().flatten().next(), &plan.blocked) {
        _ if plan.steps.is_empty() => Err(Idle::Converged),
        (Some(why), _) => Err(Idle::NeedsConsent { why, command }),
        (None, Some(refusal)) => Err(Idle::CannotHeal(refusal.to_string())),
        (None, None) => Ok(()),
    }
}

impl Idle {
    /// The `event` in the watcher's log.
    pub fn event(&self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::NoCluster => "no-cluster",
            Self::OtherInventory => "standing-down",
            Self::Waiting(_) => "waiting",
            Self::NeedsConsent { .. } => "needs-consent",
            Self::CannotHeal(_) => "cannot-heal",
        }
    }
}
