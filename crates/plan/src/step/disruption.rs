//! What a step may ask of the quorum gate, and why the gate may say no.

use crate::state::{Code, HostId, MemberId};

pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Disruption {
    Stop(HostId),
    /// Stops a member of which the plan assumed that it does not serve.
    StopIdle(HostId),
    /// Stops every member, of a cluster of which the plan assumed that it has no quorum.
    StopAll,
    Remove(MemberId),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum QuorumRisk {
    #[error("{missing}, so {left} of {voters} voters would remain and a quorum takes {}", majority(*.voters))]
    TooFew { missing: String, left: usize, voters: usize },
    #[error("{missing}, and only one voter may be down at a time")]
    SecondVoter { missing: String },
    #[error("a cluster of {voters} has no quorum while a member is down")]
    Downtime { voters: usize },
    #[error("{0}, so it is not known whether a quorum depends on it")]
    Blind(String),
    #[error("{0} has come up since this was planned, and the plan does not restart it")]
    CameUp(HostId),
    #[error("the cluster has no quorum to agree to that")]
    NoQuorum,
    #[error("the cluster has a quorum again, and the plan assumed that it has none")]
    QuorumIsBack,
    #[error("the cluster has lost its quorum since this was planned")]
    QuorumIsGone,
    #[error("it is the last voter")]
    LastVoter,
}

impl QuorumRisk {
    pub fn code(&self) -> Code {
        if matches!(self, Self::CameUp(_)) { Code::StalePlan } else { Code::QuorumRisk }
    }
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Blind(_) => {
                "run `doctor`, which names what is in the way; if that member really serves nobody, \
                 stop etcd on its host and run this again"
            }
            Self::CameUp(_) | Self::QuorumIsBack => {
                "run the same command again, which plans for that"
            }
            Self::TooFew { .. } => {
                "bring the missing member back (`start` if it is held; `doctor` says what it needs), or drop it from the \
                 inventory and apply that first"
            }
            Self::SecondVoter { .. } => {
                "bring the missing member back, or pass --give-up NAME to go on without it"
            }
            Self::Downtime { .. } => "pass --allow downtime, or grow to three members first",
            Self::NoQuorum => "run `doctor`",
            Self::QuorumIsGone => {
                "run `doctor`; when the quorum is back, run the same command again"
            }
            Self::LastVoter => "run `backup` while it still serves, then `restore` that file",
        }
    }
}

impl Disruption {
    /// Whether it takes out the member on this host.
    pub fn takes_out(&self, host: &HostId, member: MemberId) -> bool {
        match self {
            Self::Stop(target) | Self::StopIdle(target) => target == host,
            Self::Remove(target) => *target == member,
            Self::StopAll => true,
        }
    }
}
