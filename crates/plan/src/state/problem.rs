//! The conditions of health that may not hold.

use std::fmt;

use super::{Alarm, DamageKind, HostId};

/// A condition of health that does not hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub member: Option<HostId>,
    pub condition: Condition,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Condition {
    #[error("cannot be reached")]
    Unreachable,
    #[error("cannot be inspected")]
    Uninspected,
    #[error("is not running")]
    Stopped,
    #[error("is about to be stopped by systemd")]
    Stopping,
    #[error("runs but does not answer ({0})")]
    NotReady(String),
    #[error("takes calls but does not answer ({0})")]
    NoResponse(String),
    #[error("listens, but calls from its own host do not get through ({0})")]
    Blocked(String),
    #[error("cannot be asked ({0})")]
    AccessDenied(String),
    #[error("has authentication on, and does not let us in ({0})")]
    NeedsPassword(String),
    #[error("has {0}")]
    Damaged(DamageKind),
    #[error("has lost its data")]
    LostData,
    #[error("holds other keys than the majority")]
    Outvoted,
    #[error("{0}")]
    NoMajority(String),
    #[error("the members' keys could not be compared ({0})")]
    Uncompared(String),
    #[error("is still a learner")]
    Learner,
    #[error("has no leader")]
    NoLeader,
    #[error("does not serve linearizable reads")]
    NotServing,
    #[error("disagrees with the others on {0}")]
    Disagrees(&'static str),
    #[error("the cluster has a member that the inventory lacks: {0}")]
    Unexpected(String),
    #[error("the {0} alarm is set")]
    Alarm(Alarm),
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.member {
            Some(member) => write!(f, "{member} {}", self.condition),
            None => self.condition.fmt(f),
        }
    }
}
