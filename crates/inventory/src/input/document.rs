//! The text of a file, whichever way an editor saved it.

use std::ops::Range;

use super::excerpt::excerpt;
use crate::Error;

/// A range of bytes in a document's text.
pub type Span = Range<usize>;

pub struct Document {
    pub name: String,
    /// Without a byte order mark, and with `\n` as the only line ending.
    pub text: String,
}

impl Document {
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > provision_files::SMALL.bytes() {
            let hint = "check that this is the right file";
            return Err(Error::in_file(name, "the file is larger than 1 MiB", hint));
        }
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let fault =
            text.find(|character| character == '\0' || (is_damaged && character == '\u{fffd}'));
        let document = Self { name: name.to_owned(), text };
        match fault {
            Some(at) => {
                let cause = "this is not UTF-8, nor UTF-16 with a byte order mark";
                Err(document.error(&(at..at), cause, "save the file as UTF-8"))
            }
            None => Ok(document),
        }
    }

    pub fn error(&self, at: &Span, cause: impl AsRef<str>, hint: impl AsRef<str>) -> Error {
        let excerpt = excerpt(&self.text, at);
        let hint = match paste_damage(&excerpt.text) {
            Some(damage) => format!("{damage}; if that is not it, {}", hint.as_ref()),
            None => hint.as_ref().to_owned(),
        };
        Error { excerpt: Some(Box::new(excerpt)), ..Error::in_file(&self.name, cause, hint) }
    }

    /// `file:line`, or only the file where all of it is meant.
    pub fn place(&self, at: &Span) -> String {
        match *at == (0..self.text.len()) {
            true => self.name.clone(),
            false => format!("{}:{}", self.name, self.line_of(at)),
        }
    }

    pub fn line_of(&self, at: &Span) -> usize {
        self.text.bytes().take(at.start).filter(|byte| *byte == b'\n').count() + 1
    }
}

/// What copying from a web page or a chat has left in a line, which is hard to see.
fn paste_damage(line: &str) -> Option<&'static str> {
    if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        Some("this line has a non-breaking or other special space, so retype its spaces")
    } else if line.contains(['\u{200b}', '\u{feff}']) {
        Some("this line has an invisible character, so retype it")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("this line has curly quotes, so make them straight")
    } else if line.starts_with("```") {
        Some("this line is a Markdown fence, so remove it")
    } else {
        None
    }
}
