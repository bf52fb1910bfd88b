//! Text for people. Whatever a host or a file has put into it stays text: no control character
//! gets through, so nothing can move the cursor or recolour the screen.

use console::{Style, Term, measure_text_width};
use itertools::Itertools;
use provision_files::printable;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Text(Vec<Block>);

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Block {
    Line(Vec<(Tone, String)>),
    Paragraph { label: Vec<(Tone, String)>, body: (Tone, String) },
}

impl Text {
    pub fn new() -> Self {
        Self::default()
    }

    /// One line that is never wrapped.
    pub fn line<S: AsRef<str>>(&mut self, spans: impl IntoIterator<Item = (Tone, S)>) -> &mut Self {
        let spans = spans.into_iter().map(|(tone, text)| (tone, printable(text.as_ref())));
        self.0.push(Block::Line(spans.collect()));
        self
    }

    /// Two in a row make one.
    pub fn blank(&mut self) -> &mut Self {
        match self.0.last() {
            Some(Block::Line(spans)) if spans.is_empty() => self,
            _ => self.line::<&str>([]),
        }
    }

    /// Prose after a label. On a terminal it wraps, and like its own lines hangs under its start.
    pub fn paragraph(&mut self, indent: usize, tone: Tone, label: &str, body: &str) -> &mut Self {
        let label = vec![(tone, " ".repeat(indent) + &printable(label))];
        let body = body.lines().map(printable).join("\n");
        self.0.push(Block::Paragraph { label, body: (Tone::Plain, body) });
        self
    }

    /// The same with the tone on the prose, and not on its label.
    pub fn sentence(&mut self, label: &str, tone: Tone, body: &str) -> &mut Self {
        let label = vec![(Tone::Strong, printable(label))];
        self.0.push(Block::Paragraph { label, body: (tone, printable(body)) });
        self
    }

    /// Columns two spaces apart, under faint headings. On a terminal the last one wraps.
    pub fn table(&mut self, headings: &[&str], rows: Vec<Vec<(Tone, String)>>) -> &mut Self {
        let headings = headings.iter().map(|heading| (Tone::Faint, (*heading).to_owned()));
        let mut rows: Vec<Vec<_>> = [headings.collect()].into_iter().chain(rows).collect();
        let mut widths: Vec<usize> = Vec::new();
        for row in &mut rows {
            widths.resize(widths.len().max(row.len()), 0);
            for ((_, cell), width) in row.iter_mut().zip(&mut widths) {
                *cell = printable(cell);
                *width = measure_text_width(cell).max(*width);
            }
        }
        for mut label in rows {
            let Some(body) = label.pop() else { continue };
            for ((_, cell), width) in label.iter_mut().zip(&widths) {
                *cell += &" ".repeat(width + 2 - measure_text_width(cell));
            }
            self.0.push(Block::Paragraph { label, body });
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn render(&self, term: &Term, colour: bool) -> String {
        let columns =
            term.size_checked().filter(|_| term.is_term()).map(|(_, columns)| usize::from(columns));
        self.layout(columns, colour)
    }

    /// As it reads in a pipe, when `columns` is `None`.
    pub fn layout(&self, columns: Option<usize>, colour: bool) -> String {
        let paint = |(tone, text): &(Tone, String)| {
            tone.style().force_styling(colour).apply_to(text).to_string()
        };
        let mut page = String::new();
        for block in &self.0 {
            match block {
                Block::Line(spans) => page.extend(spans.iter().map(paint)),
                Block::Paragraph { label, body: (tone, body) } => {
                    let hang: usize = label.iter().map(|(_, text)| measure_text_width(text)).sum();
                    let room = columns
                        .map_or(usize::MAX, |columns| columns.saturating_sub(hang + 1).max(20));
                    // Paths and flags stay whole, so that they can be copied.
                    let options = textwrap::Options::new(room)
                        .break_words(false)
                        .word_separator(textwrap::WordSeparator::AsciiSpace)
                        .word_splitter(textwrap::WordSplitter::NoHyphenation);
                    page.extend(label.iter().map(paint));
                    let lines = textwrap::wrap(body, options).join(&format!("\n{:hang$}", ""));
                    page += &paint(&(*tone, lines));
                }
            }
            page.push('\n');
        }
        page
    }
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dim(),
            Self::Good => Style::new().green(),
            Self::Warning => Style::new().yellow(),
            Self::Bad => Style::new().red(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_escape_sequences_are_shown_and_not_obeyed() {
        let page =
            Text::new().paragraph(0, Tone::Bad, "error: ", "\x1b[2Jgone\rok").layout(None, false);
        assert_eq!(page, "error: \\u{1b}[2Jgone\\rok\n");
    }

    #[test]
    fn parts_that_each_end_with_a_gap_leave_one_blank_line() {
        let part = Text::new().line([(Tone::Plain, "a")]).blank().clone();
        assert_eq!(Text::new().append(part).blank().layout(None, false), "a\n\n");
    }

    #[test]
    fn prose_hangs_under_its_start_and_keeps_flags_whole() {
        let body = "run it again with --allow delete,downtime";
        let page = Text::new().paragraph(0, Tone::Plain, "hint: ", body).layout(Some(36), false);
        assert_eq!(page, "hint: run it again with --allow\n      delete,downtime\n");
    }
}
