//! Why a step is in a plan.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Drift {
    Missing,
    Changed,
    Permissions,
    Enablement,
    Stopped,
    /// A directory stands where a file should, or the other way round.
    Blocked,
}

impl Drift {
    /// Whether a process that read the resource has read something else.
    pub fn is_substantial(self) -> bool {
        matches!(self, Self::Missing | Self::Changed)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Missing => "new",
            Self::Changed | Self::Blocked => "differs from the playbook",
            Self::Permissions => "owner or mode differs",
            Self::Enablement => "not set to start at boot as it should be",
            Self::Stopped => "not running",
        }
    }
}
