//! Where one run of the product spent its time, read from its log and its JSON report.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::time::SystemTime;

use anyhow::{Context, Result};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::bed::{Bed, Timed};

/// The lines of the log that end a phase before the first step, and that phase's name.
const PHASES: [(&str, &str); 6] = [
    ("version ", "(start)"),
    ("connected to ", "(log in)"),
    ("the hosts have answered", "(observe the hosts)"),
    ("the members have answered", "(ask etcd)"),
    ("preflight is done", "(plan, preflight)"),
    ("planned ", "(check the binaries)"),
];
const BAR: f64 = 36.0;

pub struct Timeline {
    pub seconds: f64,
    spans: Vec<Span>,
}

struct Span {
    name: String,
    from: f64,
    to: f64,
    critical: bool,
}

impl Timeline {
    /// `run` is the latest command on the bed, and had `--format json`.
    pub fn of(bed: &Bed, run: &Timed) -> Result<Self> {
        let logs = fs::read_dir(bed.lab.home().join(".local/state/etcdctl-provision"))?.flatten();
        let log =
            logs.max_by_key(|log| log.metadata().and_then(|metadata| metadata.modified()).ok());
        let log = fs::read_to_string(log.context("the run left no log")?.path())?;
        let lines: Vec<_> = log.lines().filter_map(|line| entry(line, run.began)).collect();
        let when =
            |start: &str| lines.iter().find(|line| line.1.starts_with(start)).map(|line| line.0);

        let mut timeline = Self { seconds: run.seconds, spans: Vec::new() };
        for (line, name) in PHASES {
            timeline.spans.extend(when(line).map(|end| timeline.phase(name, end)));
        }
        let report = run.json()?;
        let mut needs = BTreeMap::new();
        for step in report["steps"].as_array().into_iter().flatten() {
            let name = step["id"].as_str().unwrap_or_default().to_owned();
            let from = lines.iter().find(|line| line.1.strip_prefix("started ") == Some(&name));
            let (&(from, _), to) =
                from.zip(when(&format!("done {name} "))).context("a step is not in the log")?;
            needs.insert(name.clone(), step["needs"].as_array().cloned().unwrap_or_default());
            timeline.spans.push(Span { name, from, to, critical: false });
        }

        // From the step that ended last, back through whichever of its needs ended last.
        let mut candidates: Vec<_> = needs.keys().map(|name| name.as_str().into()).collect();
        while let Some(span) = (timeline.spans.iter_mut())
            .filter(|span| {
                candidates.iter().any(|candidate: &serde_json::Value| *candidate == span.name)
            })
            .max_by(|one, other| one.to.total_cmp(&other.to))
        {
            span.critical = true;
            candidates = needs.remove(&span.name).unwrap_or_default();
        }
        timeline.spans.push(timeline.phase("(report, hang up)", run.seconds));
        timeline.spans.sort_by(|one, other| one.from.total_cmp(&other.from));
        Ok(timeline)
    }

    /// What follows all that is known so far.
    fn phase(&self, name: &str, to: f64) -> Span {
        let from = self.spans.iter().map(|span| span.to).fold(0.0, f64::max);
        Span { name: name.into(), from, to, critical: true }
    }

    pub fn show_median(mut runs: Vec<Self>) {
        runs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        if let Some(median) = runs.get(runs.len() / 2) {
            print!("{median}");
        }
    }
}

/// The seconds since `began`, and the message.
fn entry(line: &str, began: SystemTime) -> Option<(f64, &str)> {
    let (time, rest) = line.split_once(' ')?;
    let (_level, message) = rest.trim_start().split_once(' ')?;
    Some(((OffsetDateTime::parse(time, &Rfc3339).ok()? - began).as_seconds_f64(), message))
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n  {:<26}{:>6}{:>6}  # is the critical path", "milliseconds", "from", "for")?;
        for Span { name, from, to, critical } in &self.spans {
            let [left, right] = [from, to].map(|time| (time / self.seconds * BAR) as usize);
            let bar = if *critical { "#" } else { "-" }.repeat(right.saturating_sub(left).max(1));
            let (from, took) = (from * 1e3, (to - from) * 1e3);
            writeln!(f, "  {name:<26}{from:>6.0}{took:>6.0}  {:left$}{bar}", "")?;
        }
        Ok(())
    }
}
