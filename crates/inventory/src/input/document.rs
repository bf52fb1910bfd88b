//! The text of a file, whichever way an editor saved it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::excerpt::excerpt;
use crate::Error;

/// A range of bytes in a document's text.
pub type Span = Range<usize>;

pub struct Document {
    pub name: String,
    /// Without a byte order mark, and with `\n` as the only line ending.
    pub text: String,
    /// Where its relative paths start.
    folder: PathBuf,
    /// If it is put together from several files: where each of its parts starts, and what it is of.
    parts: Vec<(usize, Origin)>,
}

#[derive(Clone)]
pub(super) struct Origin {
    pub document: Arc<Document>,
    pub at: Span,
}

impl Document {
    pub(super) fn empty(name: &str) -> Self {
        Self { name: name.into(), text: String::new(), folder: PathBuf::new(), parts: Vec::new() }
    }

    pub(super) fn append(&mut self, text: &str, origin: &Origin) {
        self.parts.push((self.text.len(), origin.clone()));
        self.text.push_str(text);
    }

    /// The file in which the user has written what is `at` this place, and the place there.
    pub(super) fn origin<'a>(&'a self, at: &'a Span) -> (&'a Self, &'a Span) {
        let begun = self.parts.partition_point(|(start, _)| *start <= at.start);
        match begun.checked_sub(1).and_then(|last| self.parts.get(last)) {
            Some((_, origin)) => (&origin.document, &origin.at),
            None => (self, at),
        }
    }

    pub fn folder<'a>(&'a self, at: &'a Span) -> &'a Path {
        &self.origin(at).0.folder
    }

    #[must_use]
    pub fn in_folder(self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self }
    }

    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > provision_files::SMALL.bytes() {
            let hint = "check that this is the right file";
            return Err(Error::in_file(name, "the file is larger than 1 MiB", hint));
        }
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let fault =
            text.find(|character| character == '\0' || (is_damaged && character == '\u{fffd}'));
        let document = Self { text, ..Self::empty(name) };
        match fault {
            Some(at) => {
                let cause = "this is not UTF-8, nor UTF-16 with a byte order mark";
                Err(document.error(&(at..at), cause, "save the file as UTF-8"))
            }
            None => Ok(document),
        }
    }

    pub fn error(&self, at: &Span, cause: impl AsRef<str>, hint: impl AsRef<str>) -> Error {
        let (file, at) = self.origin(at);
        let excerpt = excerpt(&file.text, at);
        // A key that such damage has turned into text is noticed only at the next one.
        let above = excerpt.line.checked_sub(2).and_then(|index| file.text.lines().nth(index));
        let lines =
            [("this line", excerpt.text.as_str()), ("the line above", above.unwrap_or_default())];
        let suspects = if cause.as_ref().starts_with("invalid YAML") { 2 } else { 1 };
        let damage = lines
            .into_iter()
            .take(suspects)
            .find_map(|(which, line)| Some((which, paste_damage(line)?)));
        let hint = match damage {
            Some((which, damage)) => {
                format!("{which} {damage}; if that is not it, {}", hint.as_ref())
            }
            None => hint.as_ref().to_owned(),
        };
        Error { excerpt: Some(Box::new(excerpt)), ..Error::in_file(&file.name, cause, hint) }
    }

    /// `file:line`, or only the file where all of it is meant.
    pub fn place(&self, at: &Span) -> String {
        let (file, at) = self.origin(at);
        match *at == (0..file.text.len()) {
            true => file.name.clone(),
            false => format!("{}:{}", file.name, file.line_of(at)),
        }
    }

    pub fn line_of(&self, at: &Span) -> usize {
        let (file, at) = self.origin(at);
        file.text.bytes().take(at.start).filter(|byte| *byte == b'\n').count() + 1
    }
}

/// What copying from a web page or a chat has left in a line, which is hard to see.
fn paste_damage(line: &str) -> Option<&'static str> {
    if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        Some("has a non-breaking or other special space, so retype its spaces")
    } else if line.contains(['\u{200b}', '\u{feff}']) {
        Some("has an invisible character, so retype it")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("has curly quotes, so make them straight")
    } else if line.starts_with("```") {
        Some("is a Markdown fence, so remove it")
    } else {
        None
    }
}
