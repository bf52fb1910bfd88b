//! A host's clock, disks and journal.

use std::time::Duration;

use provision_doctor::diagnosis::{Examination, Offset};
use provision_inventory::Cluster;
use provision_plan::state::layout;

use super::network::NETWORK;
use super::{Answer, Answers, ExaminedHost};
use crate::Session;
use crate::service::journal;
use crate::session::Script;

pub(super) fn quick(cluster: &Cluster, examined_host: ExaminedHost) -> Script {
    let mut script = Script::reading(cluster, &[NETWORK, include_str!("system.sh")]);
    script.call("tell_time first", &[]);
    for dir in layout::data_dirs(examined_host.member) {
        script.call("see_file_system", &[dir]);
    }
    script
}

pub(super) fn thorough(session: &Session, examined_host: ExaminedHost) -> Script {
    let cluster = &session.cluster;
    let mut script = quick(cluster, examined_host);
    if examined_host.host.record.is_some() {
        script.call("see_journal", &[&cluster.etcd.service]);
    }
    let is_bare = !examined_host.host.has_run() && !session.may_be_foreign();
    if let Some(dir) = layout::data_dirs(examined_host.member).last().filter(|_| is_bare) {
        script.call("time_writes", &[dir]);
    }
    script.call("tell_time last", &[]);
    script
}

pub(super) fn interpret(answers: &Answers, examined: &mut Examination) {
    for (id, answer) in answers {
        let (facts, readings) = (&answer.facts, examined.hosts.entry(id.clone()).or_default());
        readings.clock = offset(answer);
        readings.file_systems =
            facts.all("file-system").map(|[dir, kind]| (dir.into(), kind.into())).collect();
        readings.sync_write = facts.one("writes").and_then(|[report]| mean_write(report));
        if let (Some([lines]), Some([elections])) = (facts.one("journal"), facts.one("elections")) {
            readings.journal = journal::digest(lines, elections);
        }
    }
}

/// The script began after we asked and ended before we heard, however slow the way was.
fn offset(answer: &Answer) -> Option<Offset> {
    let time = |which| {
        let [_, nanoseconds] = answer.facts.all("time").find(|[name, _]| *name == which)?;
        Some(nanoseconds.parse::<i64>().ok()? / 1_000_000)
    };
    Some(Offset { least: time("last")? - answer.heard, most: time("first")? - answer.asked })
}

/// From what dd says at its end.
fn mean_write(report: &str) -> Option<Duration> {
    let written = report.lines().find(|line| line.ends_with("records out"))?;
    let written: u32 = written.split('+').next()?.parse().ok()?;
    let (_, timing) = report.split_once(" copied, ")?;
    let seconds = Duration::try_from_secs_f64(timing.split(' ').next()?.parse().ok()?).ok()?;
    Some(seconds / written.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_measurement_counts_the_writes_that_it_made() {
        let report =
            "5+0 records in\n4+0 records out\n9200 bytes (9.2 kB, 9.0 KiB) copied, 1.0 s, 9 kB/s";
        assert_eq!(mean_write(report), Some(Duration::from_millis(250)));
        assert_eq!(mean_write("dd: failed to open '/dev/fd/7'"), None);
    }
}
