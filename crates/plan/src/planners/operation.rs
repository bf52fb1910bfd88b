//! Everything that changes a cluster, and the planner of each.

use super::rebuild::SnapshotFacts;
use super::reset::Reset;
use super::{adopt, apply, issue, maintenance, rebuild, reset, upkeep};
use crate::resources::trust::CertRequest;
use crate::state::{Code, Inputs, inventory_digest, is_open};
use crate::step::{ClientCertificate, ConfirmLevel, Plan, Refusal, Step};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    Apply,
    Renew,
    RotateCa {
        finish: bool,
    },
    Issue(ClientCertificate),
    /// One member, or every one that is not held.
    Restart(Option<String>),
    Stop(String),
    Start(String),
    Defrag {
        compact: bool,
    },
    Drill,
    Rehearse(SnapshotFacts),
    Restore(SnapshotFacts),
    Recover {
        from: Option<String>,
    },
    Reset(Reset),
}

impl Operation {
    pub fn plan(&self, inputs: Inputs) -> Result<Plan, Refusal> {
        match self {
            Self::Apply if inputs.overrides.adopt && is_open(inputs.seen) => adopt::plan(inputs),
            Self::Apply => apply::plan(inputs, CertRequest::Keep),
            Self::Renew => renew(inputs),
            Self::RotateCa { finish: false } => apply::plan(inputs, CertRequest::RotateCa),
            Self::RotateCa { finish: true } => apply::plan(inputs, CertRequest::FinishRotation),
            Self::Issue(wanted) => issue::plan(inputs, wanted.clone()),
            Self::Restart(member) => maintenance::restart(inputs, member.as_deref()),
            Self::Stop(member) => maintenance::stop(inputs, member),
            Self::Start(member) => maintenance::start(inputs, member),
            Self::Defrag { compact } => upkeep::defrag(inputs, *compact),
            Self::Drill => upkeep::drill(inputs),
            Self::Rehearse(snapshot) => upkeep::rehearse(inputs, snapshot),
            Self::Restore(snapshot) => rebuild::restore(inputs, snapshot),
            Self::Recover { from } => rebuild::recover(inputs, from.as_deref()),
            Self::Reset(options) => reset::plan(inputs, *options),
        }
    }

    pub fn confirm_level(&self) -> ConfirmLevel {
        match self {
            Self::Restore(_) | Self::Recover { .. } | Self::Reset(_) => ConfirmLevel::ClusterName,
            _ => ConfirmLevel::Yes,
        }
    }

    /// Whether a second plan follows one that ended so.
    ///
    /// A cluster without a quorum cannot say who its members are, nor one that locks us out who its
    /// users are. If the rest of the work depends on that, the first plan only mends it. A member
    /// may also come up by itself, and then has to be restarted where it was to be started.
    pub fn plans_again(&self, first: &Plan, ending: Result<(), Code>) -> bool {
        matches!(self, Self::Apply | Self::RotateCa { .. })
            && ending.map_or_else(|code| code == Code::StalePlan, |()| first.needs_second_plan())
    }
}

/// Renewal must not be the way in for edits that wait in the inventory.
fn renew(inputs: Inputs) -> Result<Plan, Refusal> {
    let not_now = |obstacle| Refusal::NotNow {
        what: "a renewal alone".into(),
        obstacle,
        hint: "run `apply` first, which renews what is due as well",
    };
    if inputs.seen.record().ok_or(Refusal::NoCluster)?.inventory
        != inventory_digest(inputs.cluster)?
    {
        return Err(not_now("the inventory has edits that are not applied".into()));
    }
    let plan = apply::plan(inputs, CertRequest::Renew)?;
    let does_more = |step: &&Step| {
        let effects = step.action.effects();
        effects.takes_vote || effects.arrives || effects.changes_users
    };
    match plan.steps.iter().find(does_more) {
        None if plan.partial => {
            Err(not_now("the cluster has lost its quorum and needs other repairs".into()))
        }
        None => Ok(plan),
        Some(step) => Err(not_now(format!("the inventory also calls for {}", step.id))),
    }
}
