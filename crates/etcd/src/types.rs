//! What the client returns, apart from the wire format.

use crate::{Error, ErrorKind, proto};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub cluster_id: u64,
    pub member_id: u64,
    pub version: String,
    /// Zero when the member knows no leader.
    pub leader: u64,
    pub raft_term: u64,
    pub raft_index: u64,
    pub applied_index: u64,
    pub revision: i64,
    pub db_size: u64,
    pub db_size_in_use: u64,
    pub is_learner: bool,
    /// Alarms and the lack of a leader, in etcd's words.
    pub errors: Vec<String>,
    /// Reported from 3.6, as is `downgrade_enabled`.
    pub storage_version: Option<String>,
    pub downgrade_enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: u64,
    /// Empty for a member that was added and has never started.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
    pub is_learner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub member_id: u64,
    pub kind: AlarmKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmKind {
    NoSpace,
    Corrupt,
}

/// The target is a minor version, such as `3.5`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Downgrade {
    Validate(String),
    Enable(String),
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashKv {
    pub hash: u32,
    /// The member's newest, whichever was asked for.
    pub current_revision: i64,
    pub compact_revision: i64,
}

/// Describes the whole file, with its trailing hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotInfo {
    pub size: u64,
    pub sha256: String,
}

impl TryFrom<proto::StatusResponse> for Status {
    type Error = Error;

    fn try_from(status: proto::StatusResponse) -> Result<Self, Error> {
        let header = status
            .header
            .ok_or_else(|| Error::new(ErrorKind::Other, "the status has no header"))?;
        Ok(Self {
            cluster_id: header.cluster_id,
            member_id: header.member_id,
            version: status.version,
            leader: status.leader,
            raft_term: status.raft_term,
            raft_index: status.raft_index,
            applied_index: status.applied_index,
            revision: header.revision,
            db_size: status.db_size,
            db_size_in_use: status.db_size_in_use,
            is_learner: status.is_learner,
            errors: status.errors,
            storage_version: Some(status.storage_version).filter(|version| !version.is_empty()),
            downgrade_enabled: status.downgrade.is_some_and(|downgrade| downgrade.enabled),
        })
    }
}

impl From<proto::Member> for Member {
    fn from(proto::Member { id, name, peer_urls, client_urls, is_learner }: proto::Member) -> Self {
        Self { id, name, peer_urls, client_urls, is_learner }
    }
}

impl TryFrom<proto::AlarmMember> for Alarm {
    type Error = Error;

    /// An alarm of a kind we do not know is an error, since dropping it would read as health.
    fn try_from(alarm: proto::AlarmMember) -> Result<Self, Error> {
        let member_id = alarm.member_id;
        let kind = match alarm.alarm {
            proto::ALARM_NOSPACE => AlarmKind::NoSpace,
            proto::ALARM_CORRUPT => AlarmKind::Corrupt,
            other => {
                let message = format!("member {member_id:x} has an alarm of unknown type {other}");
                return Err(Error::new(ErrorKind::Other, message));
            }
        };
        Ok(Self { member_id, kind })
    }
}
