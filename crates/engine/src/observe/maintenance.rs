//! What `maintain` has to know of the hosts: how far an earlier run has got, and what else they carry.

use futures::future::try_join_all;
use provision_plan::state::{JobMark, JobProgress, MaintenanceState, Record};

use crate::Failure;
use crate::session::{Facts, Script, Session};

pub(crate) const MAINTENANCE_SCRIPT: &str = include_str!("maintenance.sh");

pub(crate) async fn read_maintenance(session: &mut Session) -> Result<(), Failure> {
    let mut script = Script::reading(&session.cluster, &[MAINTENANCE_SCRIPT]);
    script.call("see_maintenance; see_boot", &[]);
    let nodes = session.seen.seen().filter_map(|(id, _)| session.nodes.get(id));
    let states = nodes
        .map(async |node| Ok::<_, Failure>((node.id.clone(), state(&node.read(&script).await?))));
    session.seen.maintenance = try_join_all(states).await?.into_iter().collect();
    Ok(())
}

fn state(facts: &Facts) -> MaintenanceState {
    let neighbours = facts.all("neighbour").map(|[service]| {
        match facts.named_file("record", service).map(Record::parse) {
            Some(Ok(record)) => record.cluster.to_string(),
            _ => format!("that runs as {service}"),
        }
    });
    MaintenanceState {
        holds: facts.file("hold").is_some_and(|why| why.trim() == "maintain"),
        mark: facts.file("mark").zip(facts.one("boot")).and_then(|(text, [boot])| mark(text, boot)),
        neighbours: neighbours.collect(),
        strangers: facts.all("stranger").map(|[pid]| pid.to_owned()).collect(),
    }
}

/// A mark that makes no sense is none, so the job is done again.
fn mark(text: &str, boot: &str) -> Option<JobMark> {
    let ["1", digest, scope, at, then, progress] = Vec::from_iter(text.split_whitespace())[..]
    else {
        return None;
    };
    let progress = match progress {
        "reboot" if then == boot => JobProgress::RebootDue,
        "reboot" | "ran" => JobProgress::StartDue,
        "finished" => JobProgress::Finished,
        _ => return None,
    };
    Some(JobMark { digest: digest.into(), for_all: scope == "all", at: at.parse().ok()?, progress })
}
