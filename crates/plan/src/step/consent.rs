//! What the operator has to agree to, and what counts as agreement.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Consent {
    Delete,
    Irreversible,
    Cutoff,
    Downtime,
}

impl Consent {
    pub const ALL: [Self; 4] = [Self::Delete, Self::Irreversible, Self::Cutoff, Self::Downtime];

    pub fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Irreversible => "irreversible",
            Self::Cutoff => "cutoff",
            Self::Downtime => "downtime",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConfirmLevel {
    /// `--yes` does not cover downtime, which nobody expects of such a command.
    Yes,
    /// The command is known to take the cluster down. A terminal asks for the cluster's name.
    ClusterName,
}

impl ConfirmLevel {
    pub fn yes_covers(self, consent: Consent) -> bool {
        consent != Consent::Downtime || self == Self::ClusterName
    }
}
