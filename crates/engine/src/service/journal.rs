//! Reads etcd's log, and picks from it the few lines that say why a member is not well.

use std::collections::BTreeMap;

use itertools::Itertools;
use provision_doctor::diagnosis::{Journal, UnnamedCaller};
use provision_inventory::Cluster;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::session::{Node, READ_DEADLINE, Script};

const MOST: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
    Fatal,
}

/// One line of etcd's log.
pub(crate) struct LogRecord {
    pub level: Level,
    pub message: String,
    pub fields: BTreeMap<String, String>,
}

impl Level {
    pub const ALL: [Self; 5] = [Self::Debug, Self::Info, Self::Warn, Self::Error, Self::Fatal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
            Self::Fatal => "fatal",
        }
    }
}

impl LogRecord {
    pub fn plain(level: Level, message: String) -> Self {
        Self { level, message, fields: BTreeMap::new() }
    }

    /// `None` for a line that is not JSON.
    pub fn parse(line: &str) -> Option<Self> {
        let object: Map<String, Value> = serde_json::from_str(line).ok()?;
        let texts = object.into_iter().map(|(name, value)| match value {
            Value::String(text) => (name, text),
            other => (name, other.to_string()),
        });
        let mut fields: BTreeMap<_, _> = texts.collect();
        let (level, message) = (fields.remove("level")?, fields.remove("msg")?);
        fields.retain(|name, _| !["ts", "caller", "logger", "stacktrace"].contains(&name.as_str()));
        // The levels that are left are the two kinds of panic.
        let level =
            Level::ALL.into_iter().find(|known| known.name() == level).unwrap_or(Level::Fatal);
        // A test of the port, such as ours, would otherwise crowd out the real warnings.
        let hung_up = message.starts_with("rejected connection")
            && fields.get("error").is_some_and(|error| error.ends_with("EOF"));
        Some(Self { level: if hung_up { Level::Debug } else { level }, message, fields })
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    fn summary(&self) -> String {
        let details = ["remote-peer-url", "error"].into_iter().filter_map(|name| self.field(name));
        [self.message.as_str()].into_iter().chain(details).join(": ")
    }

    /// A request that was cancelled says only that its caller, which may be us, gave up.
    fn is_complaint(&self) -> bool {
        self.level >= Level::Warn
            && self.field("error").is_some_and(|error| error != "context canceled")
    }

    fn unnamed_caller(&self) -> Option<UnnamedCaller> {
        let error =
            self.field("error").filter(|_| self.message.starts_with("rejected connection"))?;
        if !error.contains("certificate is valid for") && !error.contains("does not match any of") {
            return None;
        }
        let source: std::net::SocketAddr = self.field("remote-addr")?.parse().ok()?;
        let named = serde_json::from_str(self.field("ip-addresses")?).ok()?;
        Some(UnnamedCaller { source: source.ip().to_canonical(), named })
    }
}

/// `since` is by the host's clock.
pub(crate) async fn decisive_lines(cluster: &Cluster, node: &Node, since: i64) -> Vec<String> {
    let mut script = Script::reading(cluster, &[]);
    script.call("journalctl --sync", &[]);
    // By identifier, since the journal cannot tell the unit of a process that is already gone.
    let identifier = format!("SYSLOG_IDENTIFIER={}", cluster.etcd.service);
    script.call(
        "journalctl --quiet --no-pager --all -o cat -n 400",
        &[&format!("--since=@{since}"), &identifier],
    );
    let Ok(output) = node.ssh().run(script.text(), READ_DEADLINE).await else { return Vec::new() };
    let journal = String::from_utf8_lossy(&output.stdout);
    tracing::info!("the journal of {}:\n{journal}", node.id);
    select(&journal).into_iter().map(|line| format!("{}: {line}", node.id)).collect()
}

/// What ended the process if anything did, else its latest complaints.
fn select(journal: &str) -> Vec<String> {
    let Journal { fatal, complaints, .. } = digest(journal, "");
    if fatal.is_empty() { complaints } else { fatal }
}

/// `elections` has a line for each that the member won, and before it one if it was handed the win.
pub(crate) fn digest(journal: &str, elections: &str) -> Journal {
    let mut digest = Journal::default();
    let mut after_plain_text = false;
    for line in journal.lines() {
        let Some(entry) = LogRecord::parse(line) else {
            // Plain text is a usage message or a stack trace, of which the first line is the news.
            // Libraries and old releases write lines that start with a date or a level, too.
            let is_chatter =
                line.contains(" | ") || line.starts_with(['{', '2']) || line.starts_with("WARNING");
            if !std::mem::replace(&mut after_plain_text, true) && !is_chatter {
                digest.fatal.push(line.to_owned());
            }
            continue;
        };
        after_plain_text = false;
        digest.unnamed_callers.extend(entry.unnamed_caller());
        match entry.level {
            _ if entry.message == "published local member to cluster through raft" => {
                digest = Journal::default()
            }
            // It is logged as a mere warning, and then the process ends.
            _ if entry.summary().contains("permanently removed") => {
                digest.fatal.push(entry.summary())
            }
            Level::Fatal => digest.fatal.push(entry.summary()),
            _ if entry.is_complaint() => digest.complaints.push(entry.summary()),
            _ => {}
        }
    }
    let mut handed = false;
    for line in elections.lines() {
        let was_handed = std::mem::replace(&mut handed, line.contains("MsgTimeoutNow"));
        digest.elections_won += usize::from(!handed && !was_handed);
    }
    Journal { fatal: latest(digest.fatal), complaints: latest(digest.complaints), ..digest }
}

/// The lines with which the last start that has ended did so, unless a later one has got further.
/// A start from `lately` counts as that only once it has served, as some faults show at the first
/// word from the leader.
pub(crate) fn last_words(earlier: &str, lately: &str) -> Vec<String> {
    let (mut words, mut is_new_start) = (Vec::<String>::new(), false);
    let lines =
        earlier.lines().map(|line| (line, true)).chain(lately.lines().map(|line| (line, false)));
    for (line, is_earlier) in lines {
        if line.contains("starting an etcd server") {
            is_new_start = true;
        } else if line.contains("published local member")
            || (is_earlier && line.contains("now serving peer"))
        {
            words.clear();
        } else if !line.contains("now serving peer") {
            if std::mem::take(&mut is_new_start) {
                words.clear();
            }
            // A fatal error lists what every goroutine was doing, and a panic only the one at fault.
            let is_frame = line.starts_with("go.etcd.io/");
            if !is_frame || words.last().is_some_and(|last| last.starts_with("panic")) {
                words.push(
                    LogRecord::parse(line).map_or_else(|| line.to_owned(), |entry| entry.summary()),
                );
            }
        }
    }
    words
}

fn latest(lines: Vec<String>) -> Vec<String> {
    let mut latest = Vec::new();
    for line in lines.into_iter().rev() {
        if latest.len() < MOST && !latest.contains(&line) {
            latest.insert(0, line);
        }
    }
    latest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fatal_line_outranks_warnings_and_is_shown_once() {
        let fatal =
            r#"{"level":"fatal","msg":"discovery failed","error":"bind: address already in use"}"#;
        let warning = r#"{"level":"warn","msg":"check file permission","error":"mode is 755"}"#;
        let journal = [warning, fatal, warning, fatal].join("\n");
        assert_eq!(select(&journal), ["discovery failed: bind: address already in use"]);
    }

    #[test]
    fn of_a_usage_message_the_first_line_is_kept() {
        assert_eq!(
            select("flag provided but not defined: -x\nUsage:\n  etcd [flags]"),
            ["flag provided but not defined: -x"]
        );
    }

    #[test]
    fn what_came_before_it_served_and_tests_of_its_port_are_no_news() {
        let journal = [
            r#"{"level":"fatal","msg":"discovery failed","error":"bind: address already in use"}"#,
            r#"{"level":"info","msg":"published local member to cluster through raft"}"#,
            r#"{"level":"warn","msg":"rejected connection on peer endpoint","error":"EOF"}"#,
        ];
        assert_eq!(select(&journal.join("\n")), [""; 0]);
    }

    #[test]
    fn last_words_are_the_same_at_every_instant_of_a_loop_and_end_with_it() {
        let attempt = ["starting an etcd server", "now serving peer", "panic: tocommit(9)"];
        let lines = [&["starting an etcd server", "panic: older"][..], &attempt, &attempt].concat();
        for now in 5..=lines.len() {
            assert_eq!(last_words("", &lines[..now].join("\n")), ["panic: tocommit(9)"]);
        }
        assert_eq!(last_words(&lines[..7].join("\n"), ""), [""; 0]);
        assert_eq!(last_words(&lines.join("\n"), "published local member"), [""; 0]);
        let starved = "fatal error: runtime: cannot allocate\ngo.etcd.io/bbolt.(*Tx).Commit()";
        assert_eq!(last_words("", starved).len(), 1);
    }

    #[test]
    fn a_handover_is_no_lost_leader() {
        let elections = "became leader\nreceived MsgTimeoutNow\nbecame leader\nbecame leader";
        assert_eq!(digest("", elections).elections_won, 2);
    }
}
