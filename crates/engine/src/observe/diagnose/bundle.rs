//! The facts and logs for a bug report.
//!
//! Each part is picked by name. The contents of files, playbooks' commands and the inventory's
//! SSH settings and download URL may hold secrets, and are never among them.

use std::path::Path;

use provision_doctor::Finding;
use provision_files::Mebibytes;
use provision_plan::state::{Host, HostObservation, timestamp};
use serde_json::{Map, Value, json};

use super::Diagnosis;
use crate::controller::local;
use crate::service::journal::Level;
use crate::service::logs::{Excerpt, LogLine, read_logs};
use crate::{Failure, Session, clock};

const LINES_OF_EACH: usize = 1000;
const LARGEST_BUNDLE: Mebibytes = Mebibytes(64);
const WITHHELD: &str = "(withheld)";
/// Parts of the names of log fields that may quote a stored key, a value or a credential.
const TELLING: [&str; 7] = ["request", "response", "key", "range", "value", "token", "password"];

pub async fn write_bundle(
    session: &Session,
    path: &Path,
    diagnosis: &Diagnosis,
) -> Result<(), Failure> {
    let lines = Some(LINES_OF_EACH * session.nodes.len());
    let excerpt = Excerpt { members: Vec::new(), since: None, lines, level: Level::Debug };
    let logs = match read_logs(session, &excerpt).await {
        Ok(lines) => json!(lines.into_iter().map(redacted).collect::<Vec<_>>()),
        Err(failure) => json!({"error": failure.message}),
    };
    let hosts = session.seen.observed_hosts().map(|(id, observed)| {
        let facts = match observed {
            HostObservation::Seen(seen) => host(seen),
            HostObservation::Unseen(why) => json!({"unreachable": why.message}),
        };
        (id.to_string(), facts)
    });
    let (cluster, etcd) = (&session.cluster, &session.cluster.etcd);
    let members = cluster.members.iter().map(|member| {
        json!({"name": member.name, "peer_url": cluster.peer_url(member),
               "listen": member.listen, "data_dir": member.data_dir, "wal_dir": member.wal_dir})
    });
    let bundle = json!({
        "format": 1,
        "version": env!("CARGO_PKG_VERSION"),
        "time": timestamp::rfc3339(clock::now()),
        "inventory": {"name": cluster.name, "version": etcd.version, "service": etcd.service,
                      "members": members.collect::<Vec<_>>()},
        "findings": diagnosis.findings.iter().map(without_quotes).collect::<Vec<_>>(),
        "hosts": hosts.collect::<Map<_, _>>(),
        "measured": diagnosis.examined,
        "logs": logs,
    });
    local::write_json(path, &bundle, 0o600)
}

pub(crate) fn is_a_bundle(path: &Path) -> bool {
    let bytes = provision_files::read(path, LARGEST_BUNDLE).unwrap_or_default();
    serde_json::from_slice(&bytes).is_ok_and(|found: Value| found.get("measured").is_some())
}

fn host(host: &Host) -> Value {
    let record = host.record.as_ref().map(|record| {
        let members =
            record.members.iter().map(|member| json!([member.name, member.peer_url, member.state]));
        json!({"cluster": record.cluster, "serial": record.serial, "cluster_id": record.cluster_id,
               "members": members.collect::<Vec<_>>(), "clients": record.clients,
               "unfinished": record.intent.as_ref().map(|intent| intent.describe().0)})
    });
    let volumes = host.volumes.iter().map(|(dir, volume)| {
        json!({"dir": dir, "mount": volume.mount, "unmounted": volume.unmounted, "free": volume.free_bytes})
    });
    let flags = host.current.iter().flat_map(|current| &current.flags.0).map(|(name, value)| {
        (name.clone(), json!(if value.contains('@') { WITHHELD } else { value }))
    });
    json!({
        "arch": host.arch,
        "clock": timestamp::rfc3339(host.clock),
        "addresses": host.addresses,
        "version": host.version(),
        "record": record,
        "had_wal": host.had_wal,
        "held": host.held,
        "data": host.data.present().map(|data| json!({"member_id": data.member_id, "cluster_id": data.cluster_id})),
        "volumes": volumes.collect::<Vec<_>>(),
        "flags": flags.collect::<Map<_, _>>(),
        "certificates": host.certificates.as_ref().map(|all| format!("{all:?}")),
        "process": format!("{:?}", host.status.process),
        "api": format!("{:?}", host.status.api),
    })
}

/// The evidence of a finding about a file is that file's text, such as a line that sets a password.
fn without_quotes(finding: &Finding) -> Finding {
    let evidence = if finding.path.is_some() { Vec::new() } else { finding.evidence.clone() };
    Finding { evidence, ..finding.clone() }
}

/// etcd quotes slow and failed requests, in fields and in the steps of its traces.
fn redacted(mut line: LogLine) -> LogLine {
    for (name, value) in &mut line.fields {
        let quotes = TELLING.iter().any(|word| name.to_lowercase().contains(word));
        if quotes || ["detail", "steps"].contains(&name.as_str()) {
            *value = WITHHELD.into();
        }
    }
    line
}
