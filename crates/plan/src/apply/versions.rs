//! Whether the cluster may go to the inventory's version, and what that takes.

use provision_spec::{Line, Transition, Version, transition};

use super::Run;
use crate::action::Action;
use crate::layout;
use crate::refusal::Refusal;
use crate::step::Consent;
use crate::survey::Survey;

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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Minor {
    Upgrade,
    Downgrade,
    DowngradeByFlag,
}

impl VersionChange {
    pub fn new(survey: &Survey) -> Result<Self, Refusal> {
        let to = survey.cluster.etcd.version;
        let listed =
            |id| survey.live().is_none_or(|live| live.members.iter().any(|it| it.id == id));
        let members = survey.seen.seen().map(|(_, host)| host).filter(|host| {
            survey.holds_data(host)
                && host.data.present().is_some_and(|data| listed(data.member_id))
        });
        let versions: Vec<Version> = members.filter_map(|host| host.version()).collect();
        let ahead = versions.iter().max().filter(|it| it.minor_line() > to.minor_line());
        let mut reports = survey.pulses.values().filter_map(|pulse| pulse.report());
        let stale_job = ahead.is_none() && reports.any(|report| report.downgrading);
        let Some(&oldest) = versions.iter().min().filter(|_| versions.iter().any(|it| *it != to))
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
        change.check_conditions(survey, oldest)?;
        Ok(change)
    }

    fn check_conditions(&self, survey: &Survey, from: Version) -> Result<(), Refusal> {
        const COMPATIBLE: &str = "next-cluster-version-compatible";
        let to = survey.cluster.etcd.version;
        let mut reports = survey.pulses.values().filter_map(|pulse| pulse.report());
        let compatible = survey
            .cluster
            .members
            .iter()
            .all(|member| member.settings.get(COMPATIBLE).is_some_and(|value| value == "true"));
        let (message, hint) = match self.minor {
            Some(Minor::Upgrade) if from.minor_line() == Line::V3_4 && reports.any(|it| it.auth_blocks_upgrade) => (
                format!("etcd cannot roll from {from} to {to} while authentication is on"),
                "turn it off for the upgrade, or `backup` and then `restore` on the new version".into(),
            ),
            Some(Minor::DowngradeByFlag) if !compatible => (
                format!("etcd {to} does not start on the data of {from} unless told to"),
                format!("add `{COMPATIBLE}: true` to etcd.settings, and turn authentication off"),
            ),
            _ => return Ok(()),
        };
        Err(Refusal::UnsafeVersion { message, hint })
    }
}

impl Run<'_> {
    pub(super) fn open_version_change(&mut self) {
        if self.versions.stale_job {
            let reason = "a downgrade job is left, and holds the cluster back";
            self.builder.alone(None, Action::CancelDowngrade, reason);
        }
        let Some(from) = self.versions.from else { return };
        let to = self.survey.cluster.etcd.version;
        let mut serving = self
            .survey
            .seen
            .seen()
            .filter(|(id, it)| self.survey.serves(id) && it.data.is_present());
        if let Some((id, host)) = serving.next().filter(|_| self.versions.untouched) {
            let keep =
                host.data.present().map(|it| it.storage.data_dir.join(layout::UPGRADE_SNAPSHOT));
            self.builder.alone(
                Some(id),
                Action::Snapshot { occasion: "before-upgrade", keep },
                format!("before leaving {from}"),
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
                let reason = format!("{to} cannot read the storage of {from}");
                self.builder.alone(None, Action::BeginDowngrade(to.minor_line()), reason);
            }
            Some(Minor::DowngradeByFlag) | None => {}
        }
    }

    /// Members of 3.5 do not report a downgrade job, so one may show only after the upgrade.
    pub(super) fn close_version_change(&mut self) {
        let line = self.survey.cluster.etcd.version.minor_line();
        if self.versions.minor == Some(Minor::Upgrade) && line == Line::V3_6 {
            let reason = "a downgrade job, if one is left, would hold the cluster back";
            self.builder.alone(None, Action::CancelDowngrade, reason);
        }
    }
}
