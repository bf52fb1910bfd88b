//! What `doctor`, the audit and the preflight checks report.

use provision_plan::planners::Operation;
use provision_plan::state::{Code, HostId};
use serde::Serialize;

/// Ordered from the worst down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The cluster is, or would be, broken by it.
    Error,
    Warning,
    Note,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub member: Option<HostId>,
    pub message: String,
    /// The command or edit that ends it.
    pub fix: String,
    /// The arguments of the command that ends it, without consents, where one does and would not be refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// What its rule proposes for that.
    #[serde(skip)]
    pub cure: Option<Operation>,
    /// The file it is about, with `:line` where one line is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The tool that probably left it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Lines to show verbatim: measurements, journal lines, a matrix.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// The code of the earlier finding that this one is a symptom of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symptom_of: Option<Code>,
}

impl Finding {
    pub fn new(
        code: Code,
        severity: Severity,
        member: Option<&HostId>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            code,
            severity,
            member: member.cloned(),
            message: message.into(),
            fix: fix.into(),
            command: None,
            cure: None,
            path: None,
            origin: None,
            evidence: Vec::new(),
            symptom_of: None,
        }
    }

    #[must_use]
    pub fn cured_by(self, cure: Operation) -> Self {
        Self { cure: Some(cure), ..self }
    }

    /// The message, for where no heading names its member.
    pub fn sentence(&self) -> String {
        match self.member.as_ref().filter(|id| !self.message.contains(&id.0)) {
            Some(id) => format!("on {id}, {}", self.message),
            None => self.message.clone(),
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
