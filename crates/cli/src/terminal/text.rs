//! Text for people. Whatever a host or a file has put into it stays text: no control character
//! gets through, so nothing can move the cursor or recolour the screen.

use console::{Style, Term, measure_text_width};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

#[derive(Debug, Clone, Default)]
pub struct Text(Vec<Block>);

#[derive(Debug, Clone)]
enum Block {
    Line(Vec<(Tone, String)>),
    Paragraph { label: (Tone, String), body: String },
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

    pub fn blank(&mut self) -> &mut Self {
        self.line::<&str>([])
    }

    /// Prose after a label. On a terminal it wraps, and like its own lines hangs under its start.
    pub fn paragraph(&mut self, indent: usize, tone: Tone, label: &str, body: &str) -> &mut Self {
        let label = (tone, " ".repeat(indent) + &printable(label));
        let body = body.lines().map(printable).collect::<Vec<_>>().join("\n");
        self.0.push(Block::Paragraph { label, body });
        self
    }

    /// Columns two spaces apart, under faint headings.
    pub fn table(&mut self, headings: &[&str], rows: Vec<Vec<(Tone, String)>>) -> &mut Self {
        let headings = headings.iter().map(|heading| (Tone::Faint, (*heading).to_owned()));
        let rows: Vec<Vec<_>> = [headings.collect()].into_iter().chain(rows).collect();
        let width = |column: usize| {
            rows.iter()
                .filter_map(|row| Some(measure_text_width(&row.get(column)?.1)))
                .max()
                .unwrap_or(0)
        };
        for row in &rows {
            self.line(row.iter().enumerate().map(|(column, (tone, cell))| {
                let gap = if column + 1 < row.len() {
                    width(column) + 2 - measure_text_width(cell)
                } else {
                    0
                };
                (*tone, format!("{cell}{:gap$}", ""))
            }));
        }
        self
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
                Block::Paragraph { label, body } => {
                    let hang = measure_text_width(&label.1);
                    let room = columns
                        .map_or(usize::MAX, |columns| columns.saturating_sub(hang + 1).max(20));
                    // Paths and flags stay whole, so that they can be copied.
                    let options = textwrap::Options::new(room)
                        .break_words(false)
                        .word_separator(textwrap::WordSeparator::AsciiSpace)
                        .word_splitter(textwrap::WordSplitter::NoHyphenation);
                    page += &paint(label);
                    page += &textwrap::wrap(body, options).join(&format!("\n{:hang$}", ""));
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

/// Spells out control characters, and those that reverse the direction of text.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => shown.push_str("    "),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(character.escape_default())
            }
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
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
    fn prose_hangs_under_its_start_and_keeps_flags_whole() {
        let body = "run it again with --allow delete,downtime";
        let page = Text::new().paragraph(0, Tone::Plain, "hint: ", body).layout(Some(36), false);
        assert_eq!(page, "hint: run it again with --allow\n      delete,downtime\n");
    }
}
