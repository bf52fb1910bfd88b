//! A fault in an inventory or playbook, with its place.

use std::fmt;
use std::ops::Range;

use provision_files::printable;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// The file's path, as the user would write it.
    pub file: String,
    pub cause: String,
    pub hint: String,
    /// Absent when the fault is in the file as a whole.
    pub excerpt: Option<Box<Excerpt>>,
}

/// The line at fault, fit to print: without secrets or control characters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Excerpt {
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
    pub text: String,
    /// The bytes of `text` to underline.
    pub marked: Range<usize>,
}

impl Error {
    pub fn in_file(file: &str, cause: impl AsRef<str>, hint: impl AsRef<str>) -> Self {
        let [file, cause, hint] = [file, cause.as_ref(), hint.as_ref()].map(printable);
        Self { file, cause, hint, excerpt: None }
    }

    /// One line: `file:line:column: cause`.
    pub fn message(&self) -> String {
        self.to_string()
    }

    pub fn hint(&self) -> String {
        self.hint.clone()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.excerpt {
            Some(at) => write!(f, "{}:{}:{}: {}", self.file, at.line, at.column, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Error {}
