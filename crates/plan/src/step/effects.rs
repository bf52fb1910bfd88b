//! What each step may do. The headline, the consents, the JSON flags, preflight, the gate and the
//! scheduler all go by this one match, which has no wildcard, so that a new action has to say.

use provision_inventory::HostPath;

use super::{AccessChange, Action, Consent, Disruption, Purge, Recipient, ServerPair, Switch};
use crate::state::{HostId, MemberId, OwnedResource};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effects {
    pub scope: Scope,
    /// What the headline counts it as.
    pub member: Option<MemberChange>,
    /// What the gate has to allow first.
    pub check: Option<Check>,
    /// Why it may stop a member without asking the gate.
    pub exemption: Option<Exemption>,
    pub takes_vote: bool,
    /// It is one of a rolling change: such steps run one at a time, in an order chosen live.
    pub rolling: bool,
    /// It is one of the stops that take the whole cluster down.
    pub stops_all: bool,
    /// Its member founds the cluster, joins it or moves to another address.
    pub arrives: bool,
    /// The only data directories in which it may delete anything.
    pub deletes: Vec<Deletion>,
    /// It deletes something of which no copy stays.
    pub destructive: bool,
    /// It moves a member's data out of use, and keeps it.
    pub sets_aside: bool,
    /// It puts other data in the place of the cluster's.
    pub replaces: bool,
    /// It removes a voter that the inventory has dropped.
    pub drops_voter: bool,
    pub cuts_off: bool,
    pub irreversible: bool,
    /// If its member does not come back, it stops it again and undoes itself.
    pub rolls_back: bool,
    pub signs: bool,
    /// It puts a certificate to use that the ledger has yet to list.
    pub issues: bool,
    pub changes_users: bool,
    /// It turns authentication off.
    pub opens_access: bool,
    pub adopts: bool,
    /// Its host has nothing of the cluster afterwards.
    pub uninstalls: bool,
    /// It ends only once members serve.
    pub awaits_health: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Scope {
    /// It only looks, or writes on the controller.
    Controller,
    /// It writes what we keep on a host for ourselves, such as its record, and nothing else.
    Record,
    #[default]
    Cluster,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberChange {
    Starts,
    Restarts,
    Stops,
    Leaves,
}

/// A [`Disruption`] of the step's own host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Stop,
    StopIdle,
    StopAll,
    Remove(MemberId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exemption {
    /// The cluster is being deleted.
    Reset,
    /// The cluster is being replaced or has to stop as a whole, and the operator has agreed to the downtime.
    Rebuild,
    /// It is no member any more.
    Removed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deletion {
    /// All that etcd and we have put in this directory of ours.
    Data(HostPath),
    /// What a move has left in this directory of ours, once the member serves without it.
    OldCopies(HostPath),
    /// Another installation's data, which only a purge deletes.
    Foreign(HostPath),
}

impl Action {
    pub fn effects(&self) -> Effects {
        let none = Effects::default();
        let takes_a_turn = Effects {
            check: Some(Check::Stop),
            takes_vote: true,
            rolling: true,
            awaits_health: true,
            ..Effects::default()
        };
        let upgrades =
            |switch: &Option<Switch>| switch.iter().any(|switch| switch.upgrade.is_some());
        match self {
            Self::CreateCa
            | Self::PublishTrust { .. }
            | Self::RequestClient(_)
            | Self::Snapshot { keep: None, .. }
            | Self::LastSnapshot { .. }
            | Self::ConfirmLog { .. }
            | Self::Purge(Purge::Save(_) | Purge::SaveFiles(_)) => {
                Effects { scope: Scope::Controller, ..none }
            }
            Self::IssueClient(_) => {
                Effects { scope: Scope::Controller, signs: true, issues: true, ..none }
            }
            Self::Await(_) | Self::Verify { .. } => {
                Effects { scope: Scope::Controller, awaits_health: true, ..none }
            }
            Self::Record(_) | Self::Ledger(_) | Self::Request { .. } => {
                Effects { scope: Scope::Record, ..none }
            }
            Self::Import(answer) => match answer.to {
                Recipient::Member(..) => Effects { scope: Scope::Record, ..none },
                Recipient::Client(_) => Effects { scope: Scope::Controller, ..none },
            },
            Self::Configure(_)
            | Self::Install(_)
            | Self::CopyCertificates(_)
            | Self::Stage(_)
            | Self::Release
            | Self::Readdress(_)
            | Self::Disarm(_)
            | Self::Salvage(_)
            | Self::Unpack(_)
            | Self::Rehearse { .. }
            | Self::Snapshot { keep: Some(_), .. }
            | Self::BeginDowngrade(_)
            | Self::CancelDowngrade
            | Self::Purge(Purge::Disable(_)) => none,
            Self::Certificates(wanted) => Effects {
                signs: !wanted.answered,
                issues: true,
                cuts_off: wanted.server == ServerPair::MovesToNewCa,
                ..none
            },
            Self::Access(changes) => Effects {
                changes_users: true,
                opens_access: changes.contains(&AccessChange::Disable),
                ..none
            },
            Self::AddLearner { .. } | Self::Promote { .. } => Effects { arrives: true, ..none },
            Self::Start { switch, first } => Effects {
                member: Some(MemberChange::Starts),
                check: (switch.is_some() || first.is_some()).then_some(Check::StopIdle),
                arrives: first.is_some(),
                irreversible: upgrades(switch),
                ..none
            },
            Self::Restart { switch, readdress } => {
                // A rollback leaves a copy in the new place.
                let moves = switch.iter().flat_map(|switch| &switch.relocate);
                Effects {
                    member: Some(MemberChange::Restarts),
                    arrives: readdress.is_some(),
                    deletes: moves.flat_map(|(_, to)| to.dirs()).map(Deletion::OldCopies).collect(),
                    irreversible: upgrades(switch),
                    rolls_back: switch.is_some(),
                    ..takes_a_turn
                }
            }
            Self::Adopt(adopt) => Effects {
                member: Some(MemberChange::Restarts),
                deletes: Vec::from_iter(
                    adopt.moves.iter().flat_map(|(_, to)| to.dirs()).map(Deletion::OldCopies),
                ),
                rolls_back: true,
                adopts: true,
                ..takes_a_turn
            },
            Self::Defragment => takes_a_turn,
            Self::Maintain(_) => Effects { member: Some(MemberChange::Restarts), ..takes_a_turn },
            Self::MoveLeader => Effects { awaits_health: true, ..none },
            Self::Hold => {
                Effects { member: Some(MemberChange::Stops), rolling: false, ..takes_a_turn }
            }
            Self::KillLeader => Effects {
                member: Some(MemberChange::Restarts),
                rolling: false,
                cuts_off: true,
                ..takes_a_turn
            },
            Self::Evict { id, dropped } => Effects {
                member: Some(MemberChange::Leaves),
                check: Some(Check::Remove(*id)),
                exemption: Some(Exemption::Removed),
                takes_vote: true,
                drops_voter: *dropped,
                ..none
            },
            Self::SetAside(_) => Effects { check: Some(Check::Stop), sets_aside: true, ..none },
            Self::Swap(swap) => Effects {
                check: Some(Check::StopIdle),
                arrives: true,
                sets_aside: swap.replaces,
                replaces: swap.replaces,
                ..none
            },
            Self::PutBack(back) => {
                Effects { sets_aside: back.swapped, replaces: back.swapped, ..none }
            }
            Self::Halt(exemption) => Effects {
                member: Some(MemberChange::Stops),
                check: exemption.is_none().then_some(Check::StopAll),
                exemption: *exemption,
                takes_vote: true,
                stops_all: true,
                ..none
            },
            Self::FinishMove(finish) => Effects {
                deletes: finish.old_copies.iter().cloned().map(Deletion::OldCopies).collect(),
                ..none
            },
            Self::Compact => Effects { destructive: true, ..none },
            Self::RestoreKeys(keys) => {
                Effects { destructive: keys.changed.count + keys.deleted.count > 0, ..none }
            }
            Self::Wipe(dirs) => Effects {
                deletes: dirs.iter().cloned().map(Deletion::Data).collect(),
                destructive: true,
                ..none
            },
            Self::Uninstall(resources) => Effects {
                exemption: Some(Exemption::Removed),
                deletes: resources
                    .iter()
                    .filter_map(OwnedResource::data_dir)
                    .cloned()
                    .map(Deletion::Data)
                    .collect(),
                destructive: true,
                uninstalls: true,
                ..none
            },
            Self::Withdraw(_) => Effects { uninstalls: true, ..none },
            Self::Purge(Purge::Stop(_)) => Effects { takes_vote: true, ..none },
            Self::Purge(Purge::Remove(removal)) => Effects {
                deletes: removal.data.iter().cloned().map(Deletion::Foreign).collect(),
                destructive: true,
                ..none
            },
        }
    }
}

impl Effects {
    /// The consents without which such a step never runs, each with what it does.
    pub fn consents(&self) -> impl Iterator<Item = (Consent, &'static str)> + use<> {
        let all = [
            (self.destructive, Consent::Delete, "deletes data"),
            (self.replaces, Consent::Delete, "sets the present data aside"),
            (self.drops_voter, Consent::Delete, "removes a member"),
            (self.irreversible, Consent::Irreversible, "changes the minor version"),
            (self.cuts_off, Consent::Cutoff, "cuts off clients"),
            (self.exemption == Some(Exemption::Rebuild), Consent::Downtime, "stops a member"),
        ];
        all.into_iter().filter(|(applies, ..)| *applies).map(|(_, consent, what)| (consent, what))
    }
}

impl Check {
    /// `None` if that takes a host, and there is none.
    pub fn of(self, host: Option<&HostId>) -> Option<Disruption> {
        Some(match self {
            Self::Stop => Disruption::Stop(host?.clone()),
            Self::StopIdle => Disruption::StopIdle(host?.clone()),
            Self::StopAll => Disruption::StopAll,
            Self::Remove(id) => Disruption::Remove(id),
        })
    }
}
