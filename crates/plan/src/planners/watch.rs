//! What `apply --watch` may do with nobody there to ask.

use crate::state::{Intent, Observation, Record};
use crate::step::Plan;

#[derive(Debug, Default)]
pub struct Watcher {
    /// The digest of the last inventory of ours that the hosts were seen to have.
    applied: Option<String>,
}

/// Why the watcher does nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Idle {
    #[error("nothing to do")]
    Converged,
    #[error("the hosts that answer hold no cluster, and watching never founds one")]
    NoCluster,
    #[error("a different inventory has been applied")]
    OtherInventory,
    #[error("{0}; run `apply`")]
    NeedsConsent(String),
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
}

pub fn require_healing(plan: &Plan) -> Result<(), Idle> {
    match (plan.consents().into_values().flatten().next(), &plan.blocked) {
        _ if plan.steps.is_empty() => Err(Idle::Converged),
        (Some(why), _) => Err(Idle::NeedsConsent(why)),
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
            Self::NeedsConsent(_) => "needs-consent",
            Self::CannotHeal(_) => "cannot-heal",
        }
    }
}
