//! What `maintain` does on a host, and what the host knows of a run that has not got to its end.

use super::sha256;

/// For how long, in seconds, a rerun goes on with an unfinished one. Next month's is a new one.
const RESUMABLE: u64 = 24 * 60 * 60;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub command: Option<String>,
    pub reboot: Reboot,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reboot {
    Never,
    IfNeeded,
    Always,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MaintenanceState {
    /// The member's hold is of `maintain`, and not of `stop`.
    pub holds: bool,
    pub mark: Option<JobMark>,
    /// The names of our other clusters that have a member here.
    pub neighbours: Vec<String>,
    /// The process IDs of any etcd that is not ours.
    pub strangers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobMark {
    pub digest: String,
    /// The run named no members, so only another such run ends it.
    pub for_all: bool,
    /// By the host's clock.
    pub at: i64,
    pub progress: JobProgress,
}

/// The command has succeeded in each case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobProgress {
    RebootDue,
    StartDue,
    Finished,
}

impl MaintenanceState {
    /// How far an unfinished run of this job has got, if the host's clock says `now`.
    pub fn mark_of(&self, job: &Job, now: i64) -> Option<&JobMark> {
        let is_recent = |mark: &JobMark| now.abs_diff(mark.at) < RESUMABLE;
        self.mark.as_ref().filter(|mark| mark.digest == job.digest() && is_recent(mark))
    }
}

impl Job {
    pub fn digest(&self) -> String {
        let reboot = match self.reboot {
            Reboot::Never => "never",
            Reboot::IfNeeded => "if needed",
            Reboot::Always => "always",
        };
        sha256(format!("{reboot}\n{}", self.command.as_deref().unwrap_or_default()))
    }

    pub fn details(&self) -> impl Iterator<Item = String> {
        let reboot = match self.reboot {
            Reboot::Never => None,
            Reboot::IfNeeded => Some("reboot, if the system asks for that"),
            Reboot::Always => Some("reboot"),
        };
        self.command.iter().map(|command| format!("run: {command}")).chain(reboot.map(Into::into))
    }
}
