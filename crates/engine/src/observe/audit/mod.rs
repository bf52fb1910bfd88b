//! Asks hosts what others have left on them, in one round trip each.

mod catalogue;
pub(crate) mod facts;

use futures::future::join_all;
use provision_doctor::audit::facts::AuditFacts;
use provision_doctor::audit::{Audit, Purpose};
use provision_doctor::{Finding, audit};
use provision_inventory::Member;
use provision_plan::state::{HostId, layout};

use super::foreign;
use super::foreign::FOREIGN_SCRIPT;
use crate::Session;
use crate::session::{Node, Script};
use catalogue::Catalogue;

/// What others have left on the inventory's hosts that were seen, the worst first.
pub async fn audit(session: &Session) -> Vec<Finding> {
    audit_for(session, Purpose::Staying).await.findings
}

pub async fn audit_for(session: &Session, purpose: Purpose) -> Audit {
    let catalogue = &Catalogue::embedded();
    let audit_facts = session.cluster.members.iter().filter_map(|member| {
        let node = session.nodes.get(&HostId::from(&member.name))?;
        Some(async move { (node.id.clone(), search_host(session, node, member, catalogue).await) })
    });
    let audit_facts = join_all(audit_facts).await.into_iter().collect();
    audit::judge(&session.cluster, &session.seen, &audit_facts, purpose)
}

async fn search_host(
    session: &Session,
    node: &Node,
    member: &Member,
    catalogue: &Result<Catalogue, String>,
) -> Result<AuditFacts, String> {
    let catalogue = catalogue.as_ref().map_err(|why| format!("leftovers.yaml: {why}"))?;
    let libraries = [FOREIGN_SCRIPT, include_str!("leftovers.sh"), include_str!("startup.sh")];
    let mut script = Script::reading(&session.cluster, &libraries);
    script.call("see_records", &[&audit::removal_marks_file(&session.cluster)]);
    for (number, entry) in catalogue.entries().iter().enumerate() {
        script.call("see_listed", &[&number, &entry.pattern, &entry.with]);
    }
    for dir in layout::data_dirs(member) {
        script.call("see_data_dir", &[dir]);
    }
    if let Some(dir) = &member.wal_dir {
        script.call("want", &[&dir.join("wal")]);
    }
    let etcd = &session.cluster.etcd;
    let ports = [etcd.client_port, etcd.peer_port].into_iter().chain(etcd.metrics_port);
    let ports: Vec<_> = ports.map(|port| format!("{port:04X}")).collect();
    script.call("see_processes", &[]).call("see_listeners", &[&ports.join("|")]);
    script.call("see_units; see_pods; see_cron", &[]);
    script.call("see_shells", &[&node.ssh().login_user()]);
    foreign::ask_for_kubernetes_cas(&mut script);
    // A missing file is a fact, and not a failure.
    script.call("see_wanted; true", &[]);
    let facts = node.read(&script).await.map_err(|failure| failure.message)?;
    let mut audit_facts = facts::interpret(&facts, catalogue);
    let host = session.seen.hosts.get(&node.id).and_then(|observed| observed.host());
    if let Some(rebuilt) =
        host.filter(|host| host.record_fault.is_some()).and_then(|host| host.record.clone())
    {
        audit_facts.records.insert(etcd.service.to_string(), Ok(rebuilt));
    }
    Ok(audit_facts)
}
