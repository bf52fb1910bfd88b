use std::error::Error as StdError;
use std::{io, iter};

use tonic::Code;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// One line, with the decisive cause.
    pub message: String,
    /// It is a denial over plain HTTP, where no certificate can say who we are.
    pub needs_password: bool,
}

/// After `Unreachable`, `Timeout` or `NoLeader`, a change may still have taken effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Unreachable,
    Timeout,
    /// Either side refused a certificate, or the handshake.
    Tls,
    NoLeader,
    NotLeader,
    UnhealthyCluster,
    LearnerNotReady,
    NotALearner,
    TooManyLearners,
    PeerUrlExists,
    MemberNotFound,
    LearnerUnsupported,
    DowngradeInProgress,
    NoDowngrade,
    Compacted,
    TooLarge,
    Denied,
    Other,
}

/// etcd's codes are coarse and differ between versions, so its own client goes by the text too.
/// The first match wins, which matters where one text contains another.
const KINDS: &[(&str, ErrorKind)] = &[
    ("which is in sync with leader", ErrorKind::LearnerNotReady),
    ("can only promote a learner member", ErrorKind::NotALearner),
    ("too many learner members", ErrorKind::TooManyLearners),
    ("rpc not supported for learner", ErrorKind::LearnerUnsupported),
    ("Peer URLs already exists", ErrorKind::PeerUrlExists),
    // An ID is the hash of the peer URL and the second, so this is the same URL added twice in one.
    ("member ID already exist", ErrorKind::PeerUrlExists),
    ("member not found", ErrorKind::MemberNotFound),
    ("membership: ID not found", ErrorKind::MemberNotFound),
    ("membership: ID removed", ErrorKind::MemberNotFound),
    ("unhealthy cluster", ErrorKind::UnhealthyCluster),
    ("not enough started members", ErrorKind::UnhealthyCluster),
    ("no leader", ErrorKind::NoLeader),
    ("leader changed", ErrorKind::NoLeader),
    ("not leader", ErrorKind::NotLeader),
    ("downgrade job in progress", ErrorKind::DowngradeInProgress),
    ("no inflight downgrade job", ErrorKind::NoDowngrade),
    ("has been compacted", ErrorKind::Compacted),
    ("message length too large", ErrorKind::TooLarge),
    ("request is too large", ErrorKind::TooLarge),
    ("revision of auth store is old", ErrorKind::Denied),
    ("permission denied", ErrorKind::Denied),
    ("user name is empty", ErrorKind::Denied),
    ("user name not found", ErrorKind::Denied),
    ("auth: user not found", ErrorKind::Denied),
    ("authentication failed", ErrorKind::Denied),
    ("request timed out", ErrorKind::Timeout),
    ("context deadline exceeded", ErrorKind::Timeout),
];

impl Error {
    /// The text may come from a host, so it is kept from steering the terminal.
    pub(crate) fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        let message = message.as_ref().trim().replace(char::is_control, " ");
        Self { kind, message, needs_password: false }
    }

    /// Describes a failure below gRPC by its innermost cause. The outer ones say "transport error".
    pub(crate) fn transport(what: &str, error: &(dyn StdError + 'static)) -> Self {
        match causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
            Some(alert @ rustls::Error::AlertReceived(_)) => {
                Self::new(ErrorKind::Tls, format!("the member refused our TLS handshake: {alert}"))
            }
            Some(cause) => Self::new(ErrorKind::Tls, format!("TLS failed: {cause}")),
            None => {
                let cause = causes(error).last().unwrap_or(error);
                Self::new(ErrorKind::Unreachable, format!("{what}: {cause}"))
            }
        }
    }

    /// What the operator can do about it.
    pub fn hint(&self) -> String {
        match self.kind {
            ErrorKind::Unreachable => {
                "check that etcd is running on that host, and read its journal"
            }
            ErrorKind::Timeout => {
                "a member that started without a quorum answers nothing; check the other members, \
                 the network between them and the disks"
            }
            ErrorKind::Tls => {
                "check the certificates' CA, names and dates, and the clocks here and on the host"
            }
            ErrorKind::NoLeader => "start the members that are down, or reconnect them, then retry",
            ErrorKind::NotLeader => "leadership has moved; run the command again",
            ErrorKind::UnhealthyCluster => {
                "etcd changes its membership only once the voters have been connected for five \
                 seconds; bring back any that are down, then retry"
            }
            ErrorKind::LearnerNotReady => {
                "let the learner catch up; if it does not, check its journal and its peer port"
            }
            ErrorKind::TooManyLearners => "promote or remove the learner that is already there",
            ErrorKind::NotALearner | ErrorKind::PeerUrlExists | ErrorKind::MemberNotFound => {
                "the membership has changed; plan again"
            }
            ErrorKind::LearnerUnsupported => "ask a voter, or finish this member's join first",
            ErrorKind::DowngradeInProgress => "finish or cancel the downgrade first",
            ErrorKind::NoDowngrade => "no downgrade is under way; plan again",
            ErrorKind::Compacted => "run the command again",
            ErrorKind::TooLarge => "check the setting max-request-bytes against the largest values",
            ErrorKind::Denied if self.needs_password => {
                "authentication is on; say in `auth.root_password` where root's password is"
            }
            ErrorKind::Denied => {
                "authentication is on; the client certificate must name a user with the root role"
            }
            ErrorKind::Other => "read the member's journal",
        }
        .to_owned()
    }
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        // Only a status made on our side has a source.
        if let Some(source) = status.source() {
            return Self::transport("the connection failed", source);
        }
        let known = KINDS.iter().find(|(text, _)| status.message().contains(text));
        let kind = match (known, status.code()) {
            (Some((_, kind)), _) => *kind,
            (None, Code::Unavailable | Code::Cancelled) => ErrorKind::Unreachable,
            (None, Code::DeadlineExceeded) => ErrorKind::Timeout,
            (None, Code::PermissionDenied | Code::Unauthenticated) => ErrorKind::Denied,
            (None, _) => ErrorKind::Other,
        };
        match status.message() {
            "" => Self::new(kind, status.code().description()),
            message => Self::new(kind, message),
        }
    }
}

/// The error and its sources. `io::Error::source` skips the error it wraps, so that is put back.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn StdError + 'static)),
        None => error.source(),
    })
}
