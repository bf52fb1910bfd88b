//! Picks from a member's journal the few lines that say why it is not well.

use provision_inventory::Cluster;
use serde_json::Value;

use crate::node::{Node, READ_DEADLINE};
use crate::script::Script;

const MOST: usize = 4;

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
    let Ok(output) = node.ssh.run(script.text(), READ_DEADLINE).await else { return Vec::new() };
    let journal = String::from_utf8_lossy(&output.stdout);
    tracing::info!("the journal of {}:\n{journal}", node.id);
    select(&journal).into_iter().map(|line| format!("{}: {line}", node.id)).collect()
}

/// What ended the process if anything did, else its latest complaints.
fn select(journal: &str) -> Vec<String> {
    let (mut fatal, mut complaints) = (Vec::new(), Vec::new());
    let mut after_plain_text = false;
    for line in journal.lines() {
        let Ok(entry) = serde_json::from_str::<Value>(line) else {
            // Plain text is a usage message or a stack trace, of which the first line is the news.
            if !std::mem::replace(&mut after_plain_text, true) && !line.contains(" | ") {
                fatal.push(line.to_owned());
            }
            continue;
        };
        after_plain_text = false;
        let field = |name| entry.get(name).and_then(Value::as_str);
        let parts: Vec<_> =
            ["msg", "remote-peer-url", "error"].into_iter().filter_map(field).collect();
        match field("level") {
            Some("fatal" | "panic" | "dpanic") => fatal.push(parts.join(": ")),
            Some("error" | "warn") if field("error").is_some() => complaints.push(parts.join(": ")),
            _ => {}
        }
    }
    let mut latest = Vec::new();
    for line in if fatal.is_empty() { complaints } else { fatal }.into_iter().rev() {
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
}
