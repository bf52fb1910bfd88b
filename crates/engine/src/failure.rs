//! The one error that leaves the engine.

use provision_plan::state::{Code, InvalidInventory};
use provision_plan::step::{QuorumRisk, Refusal};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Kind,
    /// Stable, for scripts.
    pub code: Code,
    pub message: String,
    /// Lines to show as they are, such as a member's journal.
    pub evidence: Vec<String>,
    /// How the cluster stands, where the failure has left it changed.
    pub state: Option<String>,
    pub hint: String,
    /// Whether any host was changed before it happened.
    pub changed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Failed,
    BadInput,
    Refused,
}

impl Failure {
    pub fn new(
        kind: Kind,
        code: Code,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        let (message, hint) = (message.into(), hint.into());
        Self { kind, code, message, evidence: Vec::new(), state: None, hint, changed: false }
    }

    pub fn failed(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Kind::Failed, code, message, hint)
    }

    /// A host was lost or could not be read, which says nothing against any member.
    pub fn is_unseen_host(&self) -> bool {
        matches!(self.code, Code::SshLost | Code::HostUnusable)
    }

    pub fn bad_input(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Kind::BadInput, Code::BadInput, message, hint)
    }

    pub fn refused(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Kind::Refused, code, message, hint)
    }

    /// A file on the controller that could not be read or written.
    pub fn local(verb: &str, path: &std::path::Path, cause: &std::io::Error) -> Self {
        let message = format!("cannot {verb} {}: {cause}", path.display());
        Self::failed(Code::LocalFile, message, "check the path, its permissions and the free space")
    }

    /// Bad input and refusals promise that no host was changed, so this is neither.
    #[must_use]
    pub fn after_changes(self) -> Self {
        Self { kind: Kind::Failed, changed: true, ..self }
    }

    #[must_use]
    pub fn with_evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(lines);
        self
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let kind = if refusal.is_bad_input() { Kind::BadInput } else { Kind::Refused };
        Self::new(kind, refusal.code(), refusal.to_string(), refusal.hint())
    }
}

impl From<InvalidInventory> for Failure {
    fn from(invalid: InvalidInventory) -> Self {
        Refusal::from(invalid).into()
    }
}

impl From<QuorumRisk> for Failure {
    fn from(risk: QuorumRisk) -> Self {
        Self::refused(risk.code(), risk.to_string(), risk.hint())
    }
}

impl From<provision_pki::Error> for Failure {
    fn from(error: provision_pki::Error) -> Self {
        Self::new(Kind::BadInput, Code::Pki, error.to_string(), error.hint())
    }
}

impl From<provision_inventory::SecretError> for Failure {
    fn from(error: provision_inventory::SecretError) -> Self {
        Self::bad_input(error.to_string(), error.hint())
    }
}

impl From<provision_etcd::Error> for Failure {
    fn from(error: provision_etcd::Error) -> Self {
        Self::failed(Code::Etcd, error.to_string(), error.hint())
    }
}

impl From<provision_store::Error> for Failure {
    fn from(error: provision_store::Error) -> Self {
        use provision_store::Error;
        let (kind, code) = match error {
            Error::Unusable { .. } => (Kind::Failed, Code::Store),
            Error::Scratch(_) => (Kind::Failed, Code::LocalFile),
            Error::Damaged { .. } | Error::Newer { .. } | Error::Missed { .. } => {
                (Kind::BadInput, Code::BadSnapshot)
            }
            Error::NoIdentity
            | Error::BadIdentity(_)
            | Error::WrongIdentity(_)
            | Error::Secret(_) => (Kind::BadInput, Code::BadInput),
        };
        let failure = Self::new(kind, code, error.to_string(), error.hint());
        match error {
            Error::Missed { damage, .. } => failure.with_evidence(damage),
            _ => failure,
        }
    }
}
