//! Whether the cluster may go to the inventory's version, and what that takes.

use provision_spec::{Line, Transition, Version, transition};

use crate::refusal::Refusal;
use crate::survey::Survey;

#[derive(Debug, Default)]
pub(super) struct VersionChange {
    /// The oldest version among the members, if any of them differs from the inventory.
    pub from: Option<Version>,
    /// No member has changed yet.
    pub untouched: bool,
    pub minor: Option<Minor>,
    pub warning: Option<String>,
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
            survey.holds_data(host) && host.data.as_ref().is_some_and(|data| listed(data.member_id))
        });
        let versions: Vec<Version> = members.filter_map(|host| host.version()).collect();
        let Some(&oldest) = versions.iter().min().filter(|_| versions.iter().any(|it| *it != to))
        else {
            return Ok(Self::default());
        };
        let mut change =
            Self { from: Some(oldest), untouched: !versions.contains(&to), ..Self::default() };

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
