//! Whether the cluster may go to the inventory's version, and what that takes.

use std::collections::BTreeMap;

use provision_spec::{Line, Transition, Version, transition};

use super::Planner;
use super::membership::RemovalOrder;
use super::votes::Votes;
use crate::safety::{MemberHost, PlanContext, precheck_stop};
use crate::state::{Data, MemberId, layout};
use crate::step::{Action, Consent, Reason, Refusal};

#[derive(Debug, Default)]
pub(super) struct VersionChange {
    /// The oldest version among the members, if any of them differs from the inventory.
    pub from: Option<Version>,
    /// No member has changed yet.
    pub untouched: bool,
    pub minor: Option<Minor>,
    pub warning: Option<String>,
    /// Some members are ahead of the others by a minor version, and go back.
    pub returning: bool,
    /// A downgrade was enabled, and no member is to go down.
    stale_job: bool,
    /// The members whose restart corrects what 3.6 would start from, each with the reason.
    stale_entries: BTreeMap<MemberId, Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Minor {
    Upgrade,
    Downgrade,
    DowngradeByFlag,
}

impl VersionChange {
    pub fn new(context: &PlanContext) -> Result<Self, Refusal> {
        let to = context.cluster.etcd.version;
        let listed = |id| {
            context.live().is_none_or(|live| live.members.iter().any(|member| member.id == id))
        };
        let members = context.seen.seen().map(|(_, host)| host).filter(|host| {
            context.holds_data(host)
                && host.data.present().is_none_or(|data| listed(data.member_id))
        });
        let versions: Vec<Version> = members.filter_map(|host| host.version()).collect();
        let ahead = versions.iter().max().filter(|version| version.minor_line() > to.minor_line());
        let mut reports = context.statuses.values().filter_map(|status| status.report());
        let stale_job = ahead.is_none() && reports.any(|report| report.downgrading);
        let Some(&oldest) =
            versions.iter().min().filter(|_| versions.iter().any(|version| *version != to))
        else {
            return Ok(Self { stale_job, ..Self::default() });
        };
        let mixed = ahead.filter(|newest| newest.minor_line() != oldest.minor_line());
        if let Some(newest) = mixed.filter(|_| to.minor_line() < oldest.minor_line()) {
            return Err(Refusal::UnsafeVersion {
                message: format!("etcd cannot go to {to} while members run {oldest} and {newest}"),
                hint: format!("set `etcd.version` to {oldest} and apply that first"),
            });
        }
        let mut change = Self {
            from: Some(oldest),
            untouched: !versions.contains(&to),
            returning: mixed.is_some(),
            stale_job,
            ..Self::default()
        };

        // The cluster speaks the oldest member's minor version, so any other member may return to it.
        let transition = transition(oldest, to).map_err(|path| Refusal::UnsafeVersion {
            message: path.to_string(),
            hint: path.hint(),
        })?;
        change.minor = match transition {
            Transition::None | Transition::Patch => None,
            Transition::Upgrade { warning } => {
                change.warning = warning;
                Some(Minor::Upgrade)
            }
            Transition::Downgrade => Some(Minor::Downgrade),
            Transition::DowngradeByFlag => Some(Minor::DowngradeByFlag),
        };
        change.check_conditions(context, oldest)?;
        if change.minor == Some(Minor::Upgrade) && to.minor_line() == Line::V3_6 {
            change.stale_entries = check_stores(context)?;
        }
        Ok(change)
    }

    fn check_conditions(&self, context: &PlanContext, from: Version) -> Result<(), Refusal> {
        const COMPATIBLE: &str = "next-cluster-version-compatible";
        let to = context.cluster.etcd.version;
        let compatible = context
            .cluster
            .members
            .iter()
            .all(|member| member.settings.get(COMPATIBLE).is_some_and(|value| value == "true"));
        // Without a quorum the plan only brings one back, and the next plan asks.
        let crosses = self.minor.is_some()
            && from.min(to).minor_line() == Line::V3_4
            && context.live().is_some();
        let (message, hint) = match &context.seen.auth_enabled {
            Ok(true) if crosses => (
                format!("etcd cannot roll from {from} to {to} while authentication is on"),
                format!("turn it off for this change, or `backup` and then `restore` on {to}"),
            ),
            Err(cause) if crosses => (
                format!(
                    "cannot tell whether authentication is on, which would break the change to {to}: {cause}"
                ),
                "run this again; if that does not help, run `doctor`".into(),
            ),
            _ if self.minor == Some(Minor::DowngradeByFlag) && !compatible => (
                format!("etcd {to} does not start on the data of {from} unless told to"),
                format!("add `{COMPATIBLE}: true` to etcd.settings"),
            ),
            _ => return Ok(()),
        };
        Err(Refusal::UnsafeVersion { message, hint })
    }
}

/// Refuses what 3.6 cannot start on, and returns what a restart cures.
fn check_stores(context: &PlanContext) -> Result<BTreeMap<MemberId, Reason>, Refusal> {
    let mut stale = BTreeMap::new();
    let Some(live) = context.live() else { return Ok(stale) };
    for MemberHost { id, observed: host, .. } in &context.hosts {
        let is_member =
            |data: &&Data| live.members.iter().any(|member| member.id == data.member_id);
        let is_old = host.version().is_some_and(|version| version.minor_line() == Line::V3_5);
        let Some(data) = host.data.present().filter(is_member).filter(|_| is_old) else { continue };
        let store = context.seen.stores.get(id).cloned().unwrap_or(Err("it was not asked".into()));
        let store = store.map_err(|cause| Refusal::UnsafeVersion {
            message: format!("cannot tell whether 3.6 can start on the data of {id}: {cause}"),
            hint: format!("run this again; if that does not help, check the disk of {id}"),
        })?;
        if let Some(file) = store.v2_keys {
            return Err(Refusal::UnsafeVersion {
                message: format!("3.6 does not start on keys of the v2 API, and {id} has some in {file}"),
                hint: "move what still uses them to the v3 API; then `backup`, and `restore` that file, \
                       which leaves the v2 keys behind".into(),
            });
        }
        for entry in store.members.stale_entries(data.member_id, &live.members) {
            let reason = Reason::StaleMemberList { host: id.clone(), fault: entry.fault };
            stale.entry(entry.cured_by).or_insert(reason);
        }
    }
    Ok(stale)
}

impl Planner<'_> {
    pub(super) fn open_version_change(&mut self) {
        if self.versions.stale_job {
            let reason = Reason::DowngradeLeft;
            self.builder.alone(None, Action::CancelDowngrade, reason);
        }
        let Some(from) = self.versions.from else { return };
        let to = self.context.cluster.etcd.version;
        let mut serving =
            self.context.seen.seen().filter(|(id, host)| {
                self.context.can_give_a_snapshot(id) && host.data.is_present()
            });
        if let Some((id, host)) = serving.next().filter(|_| self.versions.untouched) {
            let keep = host
                .data
                .present()
                .map(|data| data.storage.data_dir.join(layout::UPGRADE_SNAPSHOT));
            self.builder.alone(
                Some(id),
                Action::Snapshot { occasion: "before-upgrade", keep },
                Reason::BeforeUpgrade(from),
            );
        }
        if let Some(warning) = self.versions.warning.clone() {
            self.builder.warn(warning);
        }
        match self.versions.minor {
            Some(Minor::Upgrade) => {
                let why = format!(
                    "the point of no return is when the last member leaves {}; until then, \
                     setting the version back rolls back",
                    from.minor_line()
                );
                self.builder.consent(Consent::Irreversible, why);
            }
            Some(Minor::Downgrade) => {
                let reason = Reason::StorageTooNew { from, to };
                self.builder.alone(None, Action::BeginDowngrade(to.minor_line()), reason);
            }
            Some(Minor::DowngradeByFlag) | None => {}
        }
    }

    /// Members that are to leave count too: 3.6 starts on no list that has two learners.
    pub(super) fn correct_stored_members(&mut self, votes: &Votes) -> Result<(), Refusal> {
        for (id, host) in self.context.seen.seen().filter(|(_, host)| !host.held) {
            let Some(member) = host.data.present().map(|data| data.member_id) else { continue };
            let is_gone = self
                .membership
                .evictions
                .iter()
                .any(|eviction| eviction.id == member && eviction.turn <= RemovalOrder::Dead);
            if let Some(reason) = self.versions.stale_entries.get(&member).filter(|_| !is_gone) {
                precheck_stop(&mut self.builder, "restart", id, votes.voters, &votes.absent)?;
                let restart = Action::Restart { switch: None, readdress: None };
                self.builder.named(id, "refresh", restart, reason.clone());
            }
        }
        self.builder.barrier();
        Ok(())
    }

    /// Members of 3.5 do not report a downgrade job, so one may show only after the upgrade.
    pub(super) fn close_version_change(&mut self) {
        let line = self.context.cluster.etcd.version.minor_line();
        if self.versions.minor == Some(Minor::Upgrade) && line == Line::V3_6 {
            let reason = Reason::DowngradeMayBeLeft;
            self.builder.alone(None, Action::CancelDowngrade, reason);
        }
    }
}
