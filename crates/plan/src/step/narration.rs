//! A step in the words that an operator would use to a colleague.

use provision_inventory::BinarySource;
use provision_spec::Version;

use super::{AccessChange, Action, Install, Purge, Reason, Recipient, Step};
use crate::state::{HostId, count, in_words};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Narration {
    /// Follows "still" or "while": "restarting etcd2".
    pub doing: String,
    /// A whole sentence: "Restarted etcd2." Bookkeeping has none.
    pub done: Option<String>,
}

/// A verb as it is while the step runs, and as it starts the sentence afterwards.
type Verb = (&'static str, &'static str);

fn told((doing, done): Verb, rest: impl AsRef<str>) -> Narration {
    let rest = rest.as_ref();
    Narration { doing: format!("{doing} {rest}"), done: Some(format!("{done} {rest}.")) }
}

fn quiet(doing: String) -> Narration {
    Narration { doing, done: None }
}

const CHECK: Verb = ("checking", "Checked");
const CLEAR: Verb = ("clearing", "Cleared");
const COPY: Verb = ("copying", "Copied");
const DELETE: Verb = ("deleting", "Deleted");
const IMPORT: Verb = ("importing", "Imported");
const ISSUE: Verb = ("issuing", "Issued");
const REMOVE: Verb = ("removing", "Removed");
const RESTART: Verb = ("restarting", "Restarted");
const SAVE: Verb = ("saving", "Saved");
const STOP: Verb = ("stopping", "Stopped");
const TURN: Verb = ("turning", "Turned");
const UPDATE: Verb = ("updating", "Updated");
const WRITE: Verb = ("writing", "Wrote");

impl Step {
    pub fn narration(&self) -> Narration {
        self.narration_for(self.member.as_slice())
    }

    /// The message for its failure, which names the member once.
    pub fn failure(&self, cause: &str) -> String {
        let doing = self.narration().doing;
        let named = self.member.as_ref().filter(|member| doing.contains(&member.0));
        let rest = named.and_then(|member| cause.strip_prefix(&format!("on {member}: ")));
        format!("while {doing}: {}", rest.unwrap_or(cause))
    }

    /// As if it were done on all of `members`, for steps that are told in one sentence.
    pub fn narration_for(&self, members: &[HostId]) -> Narration {
        let who = match &self.reason {
            Reason::Hostless { member, .. } => member.clone(),
            _ => in_words(members),
        };
        match &self.action {
            Action::CreateCa => match &self.reason {
                Reason::NewCa { dir } => told(("creating", "Created"), format!("a CA in {dir}")),
                _ => told(("creating", "Created"), "a CA"),
            },
            Action::PublishTrust { .. } => told(UPDATE, "ca.pem, which clients trust"),
            Action::IssueClient(client) => {
                told(ISSUE, format!("the client certificate {}.pem", client.name))
            }
            Action::RequestClient(client) => {
                told(WRITE, format!("the certificate request {}.csr", client.name))
            }
            Action::Request { .. } => told(WRITE, format!("certificate requests for {who}")),
            Action::Import(answer) => match &answer.to {
                Recipient::Member(id, role) => {
                    told(IMPORT, format!("the {role} certificate of {id}"))
                }
                Recipient::Client(client) => {
                    told(IMPORT, format!("the client certificate {}.pem", client.name))
                }
            },
            Action::Ledger(copy) => match copy.revokes.certificates.len() {
                _ if self.reason == Reason::RevocationsLost => {
                    told(WRITE, format!("the list of revoked certificates on {who} again"))
                }
                0 => quiet(format!("updating the list of issued certificates on {who}")),
                revoked => told(
                    ("revoking", "Revoked"),
                    format!("{} on {who}", count(revoked, "certificate")),
                ),
            },
            Action::Certificates(_) => told(ISSUE, format!("certificates for {who}")),
            Action::CopyCertificates(_) => {
                told(COPY, format!("the existing certificates of {who}"))
            }

            Action::Record(_) => quiet(format!("updating record.json on {who}")),
            Action::Configure(_) => configuring(&self.reason, &who),
            Action::Install(install) => installing(install, &who),
            Action::Stage(_) => quiet(format!("writing the configuration of {who}")),

            Action::Start { .. } => told(("starting", "Started"), who),
            Action::Restart { .. } => match new_version(&self.reason) {
                Some(version) => told(RESTART, format!("{who} with etcd {version}")),
                None => told(RESTART, who),
            },
            Action::Adopt(_) => told(("taking", "Took"), format!("over {who}")),
            Action::Hold | Action::Halt(_) => told(STOP, who),
            Action::Release => quiet(format!("allowing {who} to start again")),
            Action::Maintain(_) => Narration {
                doing: format!("maintaining the host of {who}"),
                done: Some(format!("Finished maintenance on {who}.")),
            },
            // The leader may turn out to be the right one already.
            Action::MoveLeader => told(("making", "Made"), "sure that a preferred member leads"),
            Action::Await(members) if members.is_empty() => Narration {
                doing: "waiting for a quorum".into(),
                done: Some("The cluster has a quorum again.".into()),
            },
            Action::Await(members) => Narration {
                doing: format!("waiting for {} to serve", in_words(members)),
                done: Some(format!("{} serving.", are(members))),
            },
            Action::Verify { members, .. } => Narration {
                doing: "checking the cluster's health".into(),
                done: (!members.is_empty()).then(|| format!("{} healthy.", are(members))),
            },

            Action::Readdress(new) => {
                told(("changing", "Changed"), format!("the peer URL of {who} to {}", new.to))
            }
            Action::Evict { .. } => told(REMOVE, format!("{who} from the cluster")),
            Action::SetAside(_) => told(("setting", "Set"), format!("aside any old data on {who}")),
            Action::AddLearner { .. } => told(("adding", "Added"), format!("{who} as a learner")),
            Action::Promote { .. } => {
                told(("promoting", "Promoted"), format!("{who} to a voting member"))
            }
            // A rebuild clears them without knowing whether any is set.
            Action::Disarm(_) if self.reason == Reason::OldAlarms => {
                quiet("clearing any alarms that came with the data".into())
            }
            Action::Disarm(alarms) => told(CLEAR, format!("the {} alarm", in_words(alarms))),
            Action::Access(changes) if changes.contains(&AccessChange::Enable) => {
                told(TURN, "authentication on")
            }
            Action::Access(changes) if changes.contains(&AccessChange::Disable) => {
                told(TURN, "authentication off")
            }
            Action::Access(changes) => told(
                ("making", "Made"),
                format!("{} to users and roles", count(changes.len(), "change")),
            ),
            Action::RestoreKeys(keys) => {
                told(("restoring", "Restored"), format!("the keys under {}", keys.prefix))
            }
            Action::Compact => told(("compacting", "Compacted"), "the history of the keys"),
            Action::Defragment => told(("defragmenting", "Defragmented"), who),
            Action::KillLeader => Narration {
                doing: "killing the leader and timing the recovery".into(),
                done: Some("Killed the leader and timed the recovery.".into()),
            },

            // Which of them it is from is known only afterwards, and a note says so.
            Action::Salvage(_) => {
                told(("recovering", "Recovered"), "a database from a surviving member")
            }
            Action::ConfirmLog { .. } => quiet(format!("checking the log of {who} for new writes")),
            Action::Unpack(_) => {
                told(("preparing", "Prepared"), format!("the restored data on {who}"))
            }
            Action::Swap(_) => {
                told(("switching", "Switched"), format!("{who} to the restored data"))
            }
            Action::PutBack(_) => told(("undoing", "Undid"), format!("the rebuild on {who}")),
            Action::Rehearse { .. } => {
                told(CHECK, format!("the snapshot by a trial restore on {who}"))
            }
            Action::Snapshot { .. } => told(SAVE, format!("a snapshot from {who}")),
            Action::LastSnapshot { .. } => told(SAVE, format!("a last copy of the data of {who}")),
            Action::BeginDowngrade(line) => {
                told(("enabling", "Enabled"), format!("the downgrade to etcd {line}"))
            }
            Action::CancelDowngrade => {
                told(("cancelling", "Cancelled"), "any downgrade that was left unfinished")
            }

            Action::FinishMove(_) => {
                told(("cleaning", "Cleaned"), format!("up the former data directory of {who}"))
            }
            Action::Wipe(_) => told(DELETE, format!("the data on {who}")),
            Action::Uninstall(_) => {
                told(("uninstalling", "Uninstalled"), format!("etcd from {who}"))
            }
            Action::Withdraw(_) => told(REMOVE, format!("this tool's files from {who}")),
            Action::Purge(Purge::SaveFiles(_)) => {
                told(SAVE, format!("copies of the files that are to be removed from {who}"))
            }
            Action::Purge(Purge::Stop(_)) => {
                told(STOP, format!("what another installation ran on {who}"))
            }
            Action::Purge(Purge::Save(dir)) => {
                told(SAVE, format!("the database in {dir} on {who}"))
            }
            Action::Purge(Purge::Remove(_)) => {
                told(DELETE, format!("what another installation left on {who}"))
            }
            Action::Purge(Purge::Disable(edit)) => {
                told(("commenting", "Commented"), format!("out lines of {} on {who}", edit.file))
            }
        }
    }
}

fn configuring(reason: &Reason, who: &str) -> Narration {
    match reason {
        Reason::Task { id, .. } => told(("applying", "Applied"), format!("the task {id} on {who}")),
        Reason::NoLongerWanted => {
            told(REMOVE, format!("what the inventory no longer asks for from {who}"))
        }
        Reason::Unused => quiet(format!("removing unused files from {who}")),
        _ => told(("configuring", "Configured"), who),
    }
}

fn installing(install: &Install, who: &str) -> Narration {
    let what = match &install.source {
        BinarySource::Release(tool) => format!("{tool} {}", install.version),
        BinarySource::Local { .. } => install.path.to_string(),
    };
    told(("installing", "Installed"), format!("{what} on {who}"))
}

fn new_version(reason: &Reason) -> Option<Version> {
    match reason {
        Reason::VersionChanges { to, .. } => Some(*to),
        Reason::Several(reasons) => reasons.iter().find_map(new_version),
        _ => None,
    }
}

fn are(members: &[HostId]) -> String {
    format!("{} {}", in_words(members), if members.len() == 1 { "is" } else { "are" })
}
