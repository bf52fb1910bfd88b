//! Text for people. Whatever a host or a file has put into it stays text: no control character
//! gets through, so nothing can move the cursor or recolour the screen.

use std::borrow::Cow;

use console::{Style, Term, measure_text_width};
use itertools::Itertools;
use provision_files::printable;
use serde::{Deserialize, Serialize};
use textwrap::core::Word;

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
    Table(Vec<Row>),
}

type Row = Vec<(Tone, String)>;

/// Prose is never wrapped narrower than this.
const LEAST_ROOM: usize = 20;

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

    /// Evidence, set off by `indent`. It wraps, unless it is part of a table or of a file's excerpt.
    pub fn quote(&mut self, indent: usize, line: &str) -> &mut Self {
        match line.contains("  ") || line.contains(" | ") {
            true => self.line([(Tone::Plain, format!("{:indent$}{line}", ""))]),
            false => self.sentence(&" ".repeat(indent), Tone::Plain, line),
        }
    }

    /// Columns two spaces apart, under faint headings.
    pub fn table(&mut self, headings: &[&str], rows: Vec<Row>) -> &mut Self {
        let headings = headings.iter().map(|heading| (Tone::Faint, (*heading).to_owned()));
        let mut rows: Vec<Row> = [headings.collect()].into_iter().chain(rows).collect();
        rows.iter_mut().flatten().for_each(|(_, cell)| *cell = printable(cell));
        self.0.push(Block::Table(rows));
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
                    let room = columns.map_or(usize::MAX, |columns| {
                        columns.saturating_sub(hang + 1).max(LEAST_ROOM)
                    });
                    page.extend(label.iter().map(paint));
                    let mut lines = body.split('\n').flat_map(|line| wrap(line, room));
                    let lines = lines.join(&format!("\n{:hang$}", ""));
                    page += &paint(&(*tone, lines));
                }
                Block::Table(rows) => {
                    page += &lay_out_table(rows, columns).layout(columns, colour);
                    continue;
                }
            }
            page.push('\n');
        }
        page
    }
}

/// On a terminal the last column wraps, and those for which there is no room go on in a table
/// below, which repeats the first.
fn lay_out_table(rows: &[Row], room: Option<usize>) -> Text {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|(_, cell)| measure_text_width(cell)).max().unwrap_or(0)
    };
    let mut parts = vec![vec![0]];
    for column in 1..count {
        let own = if column + 1 == count { width(column).min(LEAST_ROOM) } else { width(column) };
        let fits = |part: &[usize]| {
            let taken: usize = part.iter().map(|column| width(*column) + 2).sum();
            part.len() == 1 || room.is_none_or(|room| taken + own <= room)
        };
        match parts.last_mut() {
            Some(part) if fits(part) => part.push(column),
            _ => parts.push(vec![0, column]),
        }
    }
    let mut text = Text::new();
    for part in parts {
        if !text.is_empty() {
            text.blank();
        }
        let widths = Vec::from_iter(part.iter().map(|column| width(*column)));
        for row in rows {
            let mut label: Row =
                part.iter().filter_map(|column| row.get(*column)).cloned().collect();
            let Some(body) = label.pop() else { continue };
            for ((_, cell), width) in label.iter_mut().zip(&widths) {
                *cell += &" ".repeat(width + 2 - measure_text_width(cell));
            }
            text.0.push(Block::Paragraph { label, body });
        }
    }
    text
}

/// What is there to be copied stays on one line: a path, a flag with its value, a command in
/// backticks, and a line that is set off by its indent.
fn wrap(line: &str, room: usize) -> Vec<Cow<'_, str>> {
    if line.starts_with("  ") {
        return vec![line.into()];
    }
    let options = textwrap::Options::new(room)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::Custom(unbreakable_pieces))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(line, options)
}

fn unbreakable_pieces(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut pieces, mut start, mut end, mut is_quoted) = (Vec::new(), 0, 0, false);
    for word in line.split_inclusive(' ') {
        end += word.len();
        let rest = line.get(end..).unwrap_or_default();
        is_quoted ^= word.matches('`').count() % 2 == 1;
        let awaits_value = word.starts_with("--") && !word.trim_end().ends_with([',', ';', '.']);
        // A backtick that is never closed quotes nothing.
        let goes_on = (is_quoted && rest.contains('`')) || awaits_value || rest.starts_with(' ');
        if !goes_on || rest.is_empty() {
            pieces.extend(line.get(start..end).map(Word::from));
            start = end;
        }
    }
    Box::new(pieces.into_iter())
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
        assert_eq!(page, "hint: run it again with\n      --allow delete,downtime\n");
    }

    #[test]
    fn a_command_stays_on_one_line_however_narrow_the_terminal() {
        let body = "if it is gone, run `apply --waive data-unmounted`, or this:\n  ufw prepend \
                    allow proto tcp from 192.0.2.1 to any port 2380\na stray ` quotes nothing \
                    at all, and wraps";
        let page = Text::new().paragraph(0, Tone::Plain, "fix: ", body).layout(Some(40), false);
        let expected = [
            "fix: if it is gone, run",
            "     `apply --waive data-unmounted`, or",
            "     this:",
            "       ufw prepend allow proto tcp from 192.0.2.1 to any port 2380",
            "     a stray ` quotes nothing at all,",
            "     and wraps",
        ];
        assert_eq!(Vec::from_iter(page.lines()), expected);
    }

    #[test]
    fn columns_that_do_not_fit_go_on_below() {
        let row = ["etcd1", "unreachable", "2029-01-01"].map(|cell| (Tone::Plain, cell.to_owned()));
        let text = Text::new().table(&["MEMBER", "STATE", "UNTIL"], vec![row.into()]).clone();
        let whole = "MEMBER  STATE        UNTIL\netcd1   unreachable  2029-01-01\n";
        assert_eq!([None, Some(31)].map(|room| text.layout(room, false)), [whole; 2]);
        let split = "MEMBER  STATE\netcd1   unreachable\n\nMEMBER  UNTIL\netcd1   2029-01-01\n";
        assert_eq!(text.layout(Some(30), false), split);
    }

    #[test]
    fn evidence_wraps_unless_its_columns_matter() {
        let (prose, excerpt) =
            ("delete: the data on etcd3 is deleted", "7 | data_dir: /var/lib/etcd # theirs");
        let page = Text::new().quote(2, prose).quote(2, excerpt).layout(Some(30), false);
        assert_eq!(page, format!("  delete: the data on etcd3\n  is deleted\n  {excerpt}\n"));
    }
}
