//! Everything that changes a cluster, and the planner of each.

use super::certs::{ClientOptions, Revocation, Revoked};
use super::maintain::Maintain;
use super::rebuild::SnapshotFacts;
use super::reset::Reset;
use super::{
    adopt, apply, backups, certs, leadership, logins, maintain, maintenance, rebuild, reset, upkeep,
};
use crate::resources::trust::CertRequest;
use crate::state::{Code, Inputs, is_open};
use crate::step::{Answer, ConfirmLevel, KeyChanges, Plan, Refusal};

/// In one run: as many as it takes to stop all members, to bring a quorum back, and to do the rest.
pub const MOST_PLANS: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation {
    Apply,
    Renew,
    RotateCa {
        finish: bool,
    },
    Issue(ClientOptions),
    RenewClients,
    Revoke(Revocation),
    Request {
        all: bool,
    },
    Import(Vec<Answer>),
    /// One member, or every one that is not held.
    Restart(Option<String>),
    Stop(String),
    Start(String),
    Maintain(Maintain),
    /// These members go down with the hosts that another cluster's `maintain` visits.
    Accompany(Vec<String>),
    Defrag {
        compact: bool,
    },
    Drill,
    Rehearse(SnapshotFacts),
    Restore(SnapshotFacts),
    RestoreKeys(Box<KeyChanges>),
    Recover {
        from: Option<String>,
    },
    /// Takes back a restore or a recovery that has not finished.
    Abandon,
    Reset(Reset),
}

impl Operation {
    pub fn plan(&self, inputs: Inputs) -> Result<Plan, Refusal> {
        let plan = match self {
            Self::Apply if inputs.overrides.adopt && is_open(inputs.seen) => adopt::plan(inputs),
            Self::Apply => apply::plan(inputs, CertRequest::Keep),
            Self::Renew => certs::renew(inputs),
            Self::RotateCa { finish: false } => apply::plan(inputs, CertRequest::RotateCa),
            Self::RotateCa { finish: true } => apply::plan(inputs, CertRequest::FinishRotation),
            Self::Issue(options) => certs::issue(inputs, options),
            Self::RenewClients => certs::renew_clients(inputs),
            Self::Revoke(revocation) => certs::revoke(inputs, revocation),
            Self::Request { all } => certs::request(inputs, *all),
            Self::Import(answers) => certs::import(inputs, answers),
            Self::Restart(member) => maintenance::restart(inputs, member.as_deref()),
            Self::Stop(member) => maintenance::stop(inputs, member),
            Self::Start(member) => maintenance::start(inputs, member),
            Self::Maintain(wish) => maintain::plan(inputs, wish),
            Self::Accompany(members) => maintain::accompany(inputs, members),
            Self::Defrag { compact } => upkeep::defrag(inputs, *compact),
            Self::Drill => upkeep::drill(inputs),
            Self::Rehearse(snapshot) => upkeep::rehearse(inputs, snapshot),
            Self::Restore(snapshot) => rebuild::restore(inputs, snapshot),
            Self::RestoreKeys(keys) => upkeep::restore_keys(inputs, keys),
            Self::Recover { from } => rebuild::recover(inputs, from.as_deref()),
            Self::Abandon => rebuild::abandon(inputs),
            Self::Reset(options) => reset::plan(inputs, *options),
        };
        let mut plan = backups::ask(logins::ask(plan?, inputs), inputs);
        plan.changes_inventory =
            !matches!(self, Self::Reset(_)) && plan.replaces_inventory(inputs.seen.record());
        let places_the_leader = match self {
            Self::Apply
            | Self::Renew
            | Self::RotateCa { .. }
            | Self::Revoke(_)
            | Self::Maintain(_) => true,
            // `stop` hands over by itself.
            Self::Stop(_) | Self::Abandon | Self::Reset(_) => false,
            _ => plan.effects().any(|effects| effects.awaits_health),
        };
        Ok(if places_the_leader { leadership::append(plan, inputs) } else { plan })
    }

    /// The command line that asks for it, less any file and any option of a certificate.
    pub fn arguments(&self) -> Vec<String> {
        let flag = |is_set: bool, flag| is_set.then_some(flag);
        let (command, rest) = match self {
            Self::Apply => ("apply", None),
            Self::Renew => ("certs renew", None),
            Self::RotateCa { finish } => ("certs rotate-ca", flag(*finish, "--finish")),
            Self::Issue(wanted) => ("certs issue", Some(wanted.name.as_str())),
            Self::RenewClients => ("certs renew --clients", None),
            Self::Revoke(Revocation { which: Revoked::Name(name), .. }) => {
                ("certs revoke", Some(name.as_str()))
            }
            Self::Revoke(_) => ("certs revoke", None),
            Self::Request { all } => ("certs request", flag(*all, "--all")),
            Self::Import(_) => ("certs import", None),
            Self::Restart(member) => ("restart", member.as_deref()),
            Self::Stop(member) => ("stop", Some(member.as_str())),
            Self::Start(member) => ("start", Some(member.as_str())),
            Self::Maintain(_) | Self::Accompany(_) => ("maintain", None),
            Self::Defrag { compact } => ("defrag", flag(*compact, "--compact")),
            Self::Drill => ("drill", None),
            Self::Rehearse(_) => ("drill --restore", None),
            Self::Restore(_) => ("restore", None),
            Self::RestoreKeys(keys) => ("restore --prefix", Some(keys.prefix.as_str())),
            Self::Recover { from: None } => ("recover", None),
            Self::Recover { from } => ("recover --from", from.as_deref()),
            Self::Abandon => ("recover --abandon", None),
            Self::Reset(reset) => ("reset", flag(reset.data_only, "--data-only")),
        };
        command.split(' ').chain(rest).map(Into::into).collect()
    }

    pub fn confirm_level(&self) -> ConfirmLevel {
        match self {
            Self::Restore(_) | Self::Recover { .. } | Self::Abandon | Self::Reset(_) => {
                ConfirmLevel::ClusterName
            }
            _ => ConfirmLevel::Yes,
        }
    }

    /// Whether another plan follows one that ended so.
    ///
    /// A cluster without a quorum cannot say who its members are, nor one that locks us out who its
    /// users are. If the rest of the work depends on that, the first plan only mends it. A member
    /// may also come up by itself, and then has to be restarted where it was to be started. And
    /// data may show itself damaged or different only once its member has been started on it.
    pub fn plans_again(&self, first: &Plan, ending: Result<(), Code>) -> bool {
        let is_news = |code| [Code::StalePlan, Code::DataDamaged, Code::Corrupt].contains(&code);
        matches!(self, Self::Apply | Self::RotateCa { .. })
            && ending.map_or_else(is_news, |()| first.needs_second_plan())
    }
}
