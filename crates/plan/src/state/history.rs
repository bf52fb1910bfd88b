//! What the hosts keep of each run that has changed the cluster.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::timestamp;

pub const HISTORY_FORMAT: u32 = 1;
/// How many runs the hosts keep.
pub const MOST_RUNS: usize = 500;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunEntry {
    pub format: u32,
    pub number: u32,
    /// Random. Two runs that have no host in common may take the same number.
    pub token: String,
    /// In RFC 3339, by the clock of the machine that ran it.
    pub started: String,
    pub ended: Option<String>,
    #[serde(flatten)]
    pub author: Author,
    pub command: String,
    pub commit: Option<String>,
    /// The inventory's files differed from that commit.
    pub dirty: Option<bool>,
    pub summary: String,
    pub steps: Vec<RunStep>,
    /// By kind, with the reasons.
    pub consents: BTreeMap<String, Vec<String>>,
    pub result: RunResult,
    pub error: Option<RunError>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub user: String,
    pub machine: String,
    pub ssh_user: String,
    pub ci_actor: Option<String>,
    pub ci_url: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunStep {
    pub id: String,
    pub reason: String,
    /// Unknown until the run has ended.
    pub done: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunResult {
    /// It was killed, or still runs.
    Unfinished,
    Failed,
    Done,
}

/// The code is text, as a later release may have more of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunError {
    pub code: String,
    pub message: String,
}

/// Who has given the hosts the inventory that their records name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// In Unix seconds.
    pub at: i64,
    pub by: Author,
    /// The inventory's repository, and any others that its bases or playbooks are in.
    pub from: Vec<Checkout>,
}

/// Where an inventory stands in git.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    pub commit: String,
    pub committed_at: i64,
    pub dirty: bool,
    /// By its path in the repository, git's hash of each file as it was read.
    pub files: BTreeMap<String, String>,
    /// A digest that tells one working copy from another.
    pub copy: String,
}

/// The name of an entry's file. They sort by age, and a run's end after its start.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunName {
    pub number: u32,
    pub token: String,
    pub has_ended: bool,
}

impl RunEntry {
    pub fn name(&self) -> RunName {
        let has_ended = self.result != RunResult::Unfinished;
        RunName { number: self.number, token: self.token.clone(), has_ended }
    }

    pub fn origin(&self) -> Option<String> {
        Some(short_commit(self.commit.as_ref()?, self.dirty == Some(true)))
    }

    /// For the journal.
    pub fn line(&self, cluster: &str) -> String {
        let Self { number, result, command, author, .. } = self;
        let code = self.error.iter().map(|error| format!(" ({})", error.code));
        let origin = self.origin().map(|origin| format!(", from commit {origin}"));
        let job = author.ci_url.iter().map(|url| format!(", in {url}"));
        format!(
            "run {number} on {cluster}: {result}{}: `{command}` by {author}, as {}{}",
            String::from_iter(code),
            author.ssh_user,
            String::from_iter(origin.into_iter().chain(job))
        )
    }
}

impl RunName {
    pub fn parse(name: &str) -> Option<Self> {
        let (number, rest) = name.split_once('-')?;
        let (token, state) = rest.split_once('.')?;
        let parsed =
            Self { number: number.parse().ok()?, token: token.into(), has_ended: state == "ended" };
        let is_ours = token.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_ours && parsed.to_string() == name).then_some(parsed)
    }

    /// Of all that any host has, what each is to keep, the oldest first.
    pub fn to_keep<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut latest = BTreeMap::new();
        for name in all {
            let known = latest.entry((name.number, &name.token)).or_insert(name);
            *known = name.max(known);
        }
        let surplus = latest.len().saturating_sub(MOST_RUNS);
        latest.into_values().skip(surplus).collect()
    }
}

fn short_commit(commit: &str, dirty: bool) -> String {
    commit.chars().take(8).collect::<String>() + if dirty { "+dirty" } else { "" }
}

impl fmt::Display for RunName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.has_ended { "ended" } else { "begun" };
        write!(f, "{:06}-{}.{state}", self.number, self.token)
    }
}

impl fmt::Display for RunResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::Done => "done",
        })
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.ci_actor {
            Some(actor) => write!(f, "{actor} (CI)"),
            None => write!(f, "{}@{}", self.user, self.machine),
        }
    }
}

impl Applied {
    pub fn describe(&self, from: &Checkout) -> String {
        let edits = if from.dirty { "uncommitted edits to " } else { "" };
        let (commit, at) = (short_commit(&from.commit, false), timestamp::rfc3339(self.at));
        let is_apart = self.from.first() != Some(from);
        let apart = from.files.keys().next().filter(|_| is_apart);
        let apart = apart.map(|file| format!(" of the repository with {file}")).unwrap_or_default();
        let job = self.by.ci_url.as_ref().map(|url| format!(", in {url}")).unwrap_or_default();
        format!("{} applied {edits}commit {commit}{apart} at {at}{job}", self.by)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_runs_are_kept_each_as_far_as_any_host_has_seen_it() {
        let name = |number, has_ended| RunName { number, token: "ab".into(), has_ended };
        let all = Vec::from_iter((1..=502).map(|number| name(number, false)));
        let ended = [name(3, true), name(1, true)];
        let kept = RunName::to_keep(ended.iter().chain(&all));
        assert_eq!((kept.len(), kept[0], kept[499]), (500, &ended[0], &all[501]));
    }

    #[test]
    fn only_a_name_of_ours_is_ever_written_or_deleted() {
        assert!(RunName::parse("000012-0a1b.ended").unwrap().has_ended);
        let others = ["pending", "12-0a1b.ended", "000012-0a1b.ended~", "000012-a/b.begun"];
        assert_eq!(others.map(RunName::parse), [const { None }; 4]);
    }
}
