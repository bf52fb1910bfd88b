//! A fault in an inventory or playbook, with its place.

use std::fmt;
use std::ops::Range;

use miette::{
    Diagnostic, LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents,
};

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
    pub(crate) fn in_file(file: &str, cause: impl AsRef<str>, hint: impl AsRef<str>) -> Self {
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

/// Keeps a stranger's text from steering the terminal or starting a line of its own in a log.
pub(crate) fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let replace = |c: char| match c {
        '\t' | '\n' => ' ',
        _ if c.is_control() || reorders(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(replace).collect()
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

impl Diagnostic for Error {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(&self.hint))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        self.excerpt.as_ref().map(|_| self as &dyn SourceCode)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let label = LabeledSpan::underline(self.excerpt.as_ref()?.marked.clone());
        Some(Box::new(std::iter::once(label)))
    }
}

/// Shows the excerpt under its true line number. Neighbouring lines are never shown, since any of
/// them might hold a secret.
impl SourceCode for Error {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        before: usize,
        after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let excerpt = self.excerpt.as_ref().ok_or(MietteError::OutOfBounds)?;
        let found = excerpt.text.read_span(span, before, after)?;
        Ok(Box::new(MietteSpanContents::new_named(
            self.file.clone(),
            found.data(),
            *found.span(),
            excerpt.line.saturating_sub(1),
            if found.column() == 0 { 0 } else { excerpt.column.saturating_sub(1) },
            found.line_count(),
        )))
    }
}
