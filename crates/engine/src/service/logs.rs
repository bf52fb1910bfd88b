//! The members' journals, merged by time.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use provision_plan::state::{Code, HostId, HostObservation, layout};
use provision_plan::step::Refusal;
use serde::{Serialize, Serializer};
use serde_json::Value;
use time::OffsetDateTime;
use time::macros::format_description;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc;

use super::journal::{Level, LogRecord};
use crate::session::{Node, READ_DEADLINE, Script};
use crate::{Failure, Session};

/// How long a new line waits for earlier ones from other hosts.
const GATHERING: Duration = Duration::from_millis(200);
/// How many more lines are read than are wanted, to make up for those below the level: where it
/// lets most of them through, and where it does not.
const SPARE_LINES: usize = 200;
const SIFTED_LINES: usize = 5000;

/// Which part of the journals to read.
#[derive(Debug, Clone)]
pub struct Excerpt {
    /// All of them, if empty.
    pub members: Vec<String>,
    /// In Unix seconds.
    pub since: Option<i64>,
    /// Only so many of the last lines.
    pub lines: Option<usize>,
    pub level: Level,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LogLine {
    /// By the host's clock.
    #[serde(serialize_with = "in_utc")]
    time: OffsetDateTime,
    pub member: HostId,
    pub level: Level,
    pub message: String,
    pub fields: BTreeMap<String, String>,
    #[serde(skip)]
    cursor: String,
}

fn in_utc<S: Serializer>(time: &OffsetDateTime, serializer: S) -> Result<S::Ok, S::Error> {
    let format =
        format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:6]Z");
    serializer.serialize_str(&time.format(format).map_err(serde::ser::Error::custom)?)
}

impl LogLine {
    pub fn date(&self) -> String {
        self.time.date().to_string()
    }

    pub fn time_of_day(&self) -> String {
        let (hour, minute, second, millisecond) = self.time.to_hms_milli();
        format!("{hour:02}:{minute:02}:{second:02}.{millisecond:03}")
    }

    /// From one line of `journalctl -o json`.
    fn parse(member: &HostId, json: &str) -> Option<Self> {
        let record: Value = serde_json::from_str(json).ok()?;
        let field = |name| record.get(name).and_then(Value::as_str);
        let text = match record.get("MESSAGE")? {
            Value::String(text) => text.clone(),
            // The journal gives text with control characters as bytes.
            bytes => {
                String::from_utf8_lossy(&serde_json::from_value::<Vec<u8>>(bytes.clone()).ok()?)
                    .into()
            }
        };
        let microseconds: i64 = field("__REALTIME_TIMESTAMP")?.parse().ok()?;
        let entry = LogRecord::parse(&text).unwrap_or_else(|| match field("SYSLOG_IDENTIFIER") {
            Some("systemd") => {
                let grave = field("PRIORITY").is_some_and(|priority| priority <= "4");
                LogRecord::plain(
                    if grave { Level::Warn } else { Level::Info },
                    format!("systemd: {text}"),
                )
            }
            // Only a library, a usage message or a crash writes anything but JSON.
            _ => LogRecord::plain(Level::Warn, text),
        });
        Some(Self {
            time: OffsetDateTime::from_unix_timestamp_nanos(i128::from(microseconds) * 1000)
                .ok()?,
            member: member.clone(),
            level: entry.level,
            message: entry.message,
            fields: entry.fields,
            cursor: field("__CURSOR")?.to_owned(),
        })
    }
}

/// The journals of the hosts that answer. Each host that does not gets a note.
pub async fn read_logs(session: &Session, excerpt: &Excerpt) -> Result<Vec<LogLine>, Failure> {
    let journals = journals(session, excerpt).await?;
    Ok(merge(journals.into_iter().flat_map(|(_, lines)| lines), excerpt))
}

/// Hands the same lines to `show`, and then new ones as they come, until it returns false.
pub async fn follow_logs(
    session: &Session,
    excerpt: &Excerpt,
    mut show: impl FnMut(&[LogLine]) -> bool,
) -> Result<(), Failure> {
    let journals = journals(session, excerpt).await?;
    let (sender, mut receiver) = mpsc::channel(1024);
    let followers = journals.iter().map(|(node, lines)| {
        let start = match lines.last() {
            Some(last) => format!("--after-cursor={}", last.cursor),
            None => format!("--since=@{}", seen_at(session, &node.id)),
        };
        follow(session, node, start, sender.clone())
    });
    let followers = join_all(followers.collect::<Vec<_>>());
    drop(sender);
    let printer = async {
        let mut batch = merge(journals.iter().flat_map(|(_, lines)| lines).cloned(), excerpt);
        while show(&batch) {
            let Some(first) = receiver.recv().await else {
                let hint = "check the hosts, then run the same command again";
                return Err(Failure::failed(Code::SshLost, "no journal is left to follow", hint));
            };
            if receiver.len() < receiver.max_capacity() / 2 {
                tokio::time::sleep(GATHERING).await;
            }
            let rest = std::iter::from_fn(|| receiver.try_recv().ok());
            let whole = Excerpt { lines: None, ..excerpt.clone() };
            batch = merge([first].into_iter().chain(rest), &whole);
        }
        Ok(())
    };
    tokio::select! {
        result = printer => result,
        never = async { followers.await; std::future::pending().await } => never,
    }
}

async fn follow(session: &Session, node: &Node, start: String, sender: mpsc::Sender<LogLine>) {
    let (sink, source) = tokio::io::duplex(1 << 16);
    let script = journal_script(session, vec!["--follow".into(), "--no-tail".into(), start]);
    let forward = async {
        let mut lines = BufReader::new(source).split(b'\n');
        while let Ok(Some(json)) = lines.next_segment().await {
            if let Some(line) = LogLine::parse(&node.id, &String::from_utf8_lossy(&json)) {
                drop(sender.send(line).await);
            }
        }
    };
    let ssh = node.ssh();
    let (result, ()) = tokio::join!(ssh.run_streaming(script.text(), sink, None), forward);
    let why = node.succeeded(result).err().map(|failure| format!(" ({})", failure.message));
    session.note(&format!("{} is no longer followed{}", node.id, why.unwrap_or_default()));
}

async fn journals<'a>(
    session: &'a Session,
    excerpt: &Excerpt,
) -> Result<Vec<(&'a Node, Vec<LogLine>)>, Failure> {
    let known: Vec<_> = session.seen.observed_hosts().map(|(id, _)| id.0.as_str()).collect();
    if let Some(name) = excerpt.members.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(Refusal::UnknownMember { name: name.clone(), known: known.join(", ") }.into());
    }
    let chosen = |id: &HostId| excerpt.members.is_empty() || excerpt.members.contains(&id.0);
    let unseen = session.seen.observed_hosts().filter_map(|(id, observed)| match observed {
        HostObservation::Unseen(why) if chosen(id) => Some((id.clone(), why.clone())),
        _ => None,
    });
    let hosts: Vec<_> = unseen.collect();
    let nodes: Vec<_> = session.nodes.values().filter(|node| chosen(&node.id)).collect();
    if nodes.is_empty() {
        let why = Refusal::CannotSee { hosts, can_give_up: false };
        return Err(Failure::failed(why.code(), why.to_string(), why.hint()));
    }
    for (id, why) in hosts {
        session.note(&format!("{id} is left out: {}", why.message));
    }

    // Old systemd gives the first lines after a time, not the last, if asked for both.
    let range = match (excerpt.since, excerpt.lines) {
        (Some(since), _) => format!("--since=@{since}"),
        (None, Some(lines)) => {
            let spare = if excerpt.level <= Level::Info { SPARE_LINES } else { SIFTED_LINES };
            format!("--lines={}", lines.saturating_add(spare))
        }
        (None, None) => "--no-tail".to_owned(),
    };
    let script = &journal_script(session, vec![range]);
    let reads = nodes.into_iter().map(|node| async move {
        let mut json = Vec::new();
        let result = node.ssh().run_streaming(script.text(), &mut json, Some(READ_DEADLINE)).await;
        node.succeeded(result)?;
        let json = String::from_utf8_lossy(&json);
        Ok((node, json.lines().filter_map(|line| LogLine::parse(&node.id, line)).collect()))
    });
    join_all(reads).await.into_iter().collect()
}

/// What etcd wrote, and what systemd wrote about it.
fn journal_script(session: &Session, mut arguments: Vec<String>) -> Script {
    let (service, unit) = (&session.cluster.etcd.service, layout::unit_name(&session.cluster));
    arguments.extend([format!("SYSLOG_IDENTIFIER={service}"), "+".into(), format!("UNIT={unit}")]);
    let mut script = Script::reading(&session.cluster, &[]);
    script.call_with("journalctl --quiet --no-pager --all -o json", arguments);
    script
}

/// The host's own time when it was observed.
fn seen_at(session: &Session, id: &HostId) -> i64 {
    session
        .seen
        .seen()
        .find(|(other, _)| *other == id)
        .map_or(session.run_inputs.now, |(_, host)| host.clock)
}

fn merge(lines: impl Iterator<Item = LogLine>, excerpt: &Excerpt) -> Vec<LogLine> {
    let mut lines: Vec<_> = lines.filter(|line| line.level >= excerpt.level).collect();
    lines.sort_by_key(|line| line.time);
    lines.split_off(lines.len().saturating_sub(excerpt.lines.unwrap_or(usize::MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_the_journal_gives_as_bytes_is_kept() {
        let json =
            r#"{"__CURSOR":"c","__REALTIME_TIMESTAMP":"86400001500","MESSAGE":[104,27,105]}"#;
        let line = LogLine::parse(&HostId("a".into()), json).unwrap();
        assert_eq!((line.date(), line.time_of_day()), ("1970-01-02".into(), "00:00:00.001".into()));
        assert_eq!(line.message, "h\x1bi");
    }
}
