//! `logs`.

use std::io;
use std::io::Write;

use clap::Args;
use provision_engine::clock;
use provision_engine::service::journal::Level;
use provision_engine::service::logs::{Excerpt, LogLine, follow_logs, read_logs};
use provision_engine::workflow::operator::look;
use serde_json::json;
use time::format_description::well_known::Rfc3339;

use crate::context::Context;
use crate::flags::{Format, duration};
use crate::terminal::{Text, Tone};
use crate::{Answer, Outcome};

const DEFAULT_LINES: usize = 100;

#[derive(Debug, Args)]
pub struct Logs {
    /// Only these members
    #[arg(value_name = "MEMBER")]
    members: Vec<String>,
    /// From this long ago, such as 10m, or from a time, such as 2026-05-01T14:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<i64>,
    /// Only so many of the last lines [default: 100, or all with --since]
    #[arg(short = 'n', long, value_name = "COUNT")]
    lines: Option<usize>,
    /// Only from this level up: debug, info, warn, error, fatal
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = level)]
    level: Level,
    /// Keep showing new lines
    #[arg(long)]
    follow: bool,
}

pub async fn run(context: &Context, flags: &Logs) -> Outcome {
    let cluster = context.load()?;
    let session = look(context, &cluster).await?;
    let excerpt = Excerpt {
        members: flags.members.clone(),
        since: flags.since,
        lines: flags.lines.or(flags.since.is_none().then_some(DEFAULT_LINES)),
        level: flags.level,
    };
    let width = session.seen().observed_hosts().map(|(id, _)| id.0.len()).max().unwrap_or(0);
    let mut page = Page { width, date: String::new() };
    let result = if flags.follow {
        follow_logs(&session, &excerpt, |lines| stream(context.format, &mut page, lines)).await
    } else {
        read_logs(&session, &excerpt).await.map(|lines| {
            context.show(&json!({"lines": lines}), || page.text(&lines));
            if lines.is_empty() {
                context.terminal.note("the journals have no such lines");
            }
        })
    };
    session.close().await;
    result.map(|()| Answer::Yes)
}

/// Says whether anybody still reads. JSON has one document to a line.
fn stream(format: Format, page: &mut Page, lines: &[LogLine]) -> bool {
    let written = match format {
        Format::Json => {
            let documents = lines.iter().map(|line| {
                let mut document = json!(line);
                document["format"] = json!(1);
                format!("{document}\n")
            });
            documents.collect()
        }
        Format::Text | Format::Markdown => {
            let term = console::Term::stdout();
            let columns = term.size_checked().filter(|_| term.is_term()).map(|size| size.1.into());
            page.text(lines).layout(columns, console::colors_enabled())
        }
    };
    io::stdout().write_all(written.as_bytes()).is_ok()
}

/// Lines carry only the time of day, under a heading for each date.
struct Page {
    /// Of the longest member's name.
    width: usize,
    date: String,
}

impl Page {
    fn text(&mut self, lines: &[LogLine]) -> Text {
        let mut text = Text::new();
        for line in lines {
            if self.date != line.date() {
                self.date = line.date();
                text.line([(Tone::Strong, format!("{} (UTC)", self.date))]);
            }
            let tone = match line.level {
                Level::Debug | Level::Info => Tone::Faint,
                Level::Warn => Tone::Warning,
                Level::Error | Level::Fatal => Tone::Bad,
            };
            let (time, width) = (line.time_of_day(), self.width);
            let label = format!("{time} {:width$} {:5} ", line.member, line.level.name());
            text.paragraph(0, tone, &label, &words(line));
        }
        text
    }
}

/// The message, the error, and then the other fields that have a value.
fn words(line: &LogLine) -> String {
    let mut words = line.message.clone();
    words.extend(line.fields.get("error").map(|error| format!(": {error}")));
    let fields = line.fields.iter().filter(|(name, value)| *name != "error" && !value.is_empty());
    words.extend(fields.map(|(name, value)| {
        match value.contains(' ') && !value.starts_with(['[', '{']) {
            true => format!(" {name}=\"{value}\""),
            false => format!(" {name}={value}"),
        }
    }));
    words.replace('\n', " ")
}

/// In Unix seconds. A date alone is its midnight in UTC.
fn moment(text: &str) -> Result<i64, String> {
    let parse = |text: &str| time::OffsetDateTime::parse(text, &Rfc3339).ok();
    let exact = parse(text).or_else(|| parse(&format!("{text}T00:00:00Z")));
    let ago = duration(text).ok().map(|ago| clock::now().saturating_sub_unsigned(ago.as_secs()));
    exact.map(time::OffsetDateTime::unix_timestamp).or(ago).map(|unix| unix.max(0)).ok_or_else(
        || "write a span such as 10m, a date such as 2026-05-01, or 2026-05-01T14:00:00Z".into(),
    )
}

fn level(word: &str) -> Result<Level, String> {
    let known = Level::ALL.into_iter().find(|level| level.name() == word);
    known.ok_or_else(|| format!("use one of {}", Level::ALL.map(Level::name).join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_date_or_a_time_with_its_zone() {
        assert_eq!(moment("1970-01-02"), Ok(86_400));
        assert_eq!(moment("1970-01-02T01:00:00+01:00"), Ok(86_400));
        assert!(moment("1970-01-02T01:00:00").is_err() && moment("yesterday").is_err());
    }
}
