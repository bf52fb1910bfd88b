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
        let decoded = match bytes {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
            _ => utf8(bytes),
        };
        let is_whole = decoded.is_ok();
        let (Ok(text) | Err(text)) = decoded;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let fault = text.find('\0').or((!is_whole).then_some(text.len()));
        let document = Self { name: name.to_owned(), text };
        match fault {
            Some(at) => {
                let cause = "this is not UTF-8 or UTF-16 text";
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

/// The text, or else as much of it as comes before the first fault.
fn utf8(bytes: &[u8]) -> Result<String, String> {
    let valid = || bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
    str::from_utf8(bytes).map(str::to_owned).map_err(|_| valid())
}

/// Like [`utf8`].
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = decoded else { return Err(text) };
        text.push(character);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(text) }
}
