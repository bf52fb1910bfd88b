//! Asks hosts what others have left on them, in one round trip each.

mod catalogue;
pub(crate) mod facts;

use futures::future::join_all;
use provision_doctor::audit;
use provision_doctor::audit::facts::Scene;
use provision_doctor::audit::{Audit, Purpose};
use provision_doctor::finding::Finding;
use provision_inventory::Member;
use provision_plan::state::ids::HostId;
use provision_plan::state::layout;

use super::foreign;
use super::foreign::STRANGERS;
use crate::Session;
use crate::session::node::Node;
use crate::session::script::Script;
use catalogue::Catalogue;

/// What others have left on the inventory's hosts that were seen, the worst first.
pub async fn audit(session: &Session) -> Vec<Finding> {
    audit_for(session, Purpose::Staying).await.findings
}

pub async fn audit_for(session: &Session, purpose: Purpose) -> Audit {
    let catalogue = &Catalogue::embedded();
    let scenes = session.cluster.members.iter().filter_map(|member| {
        let node = session.nodes.get(&HostId::from(&member.name))?;
        Some(async move { (node.id.clone(), search_host(session, node, member, catalogue).await) })
    });
    let scenes = join_all(scenes).await.into_iter().collect();
    audit::judge(&session.cluster, &session.seen, &scenes, purpose)
}

async fn search_host(
    session: &Session,
    node: &Node,
    member: &Member,
    catalogue: &Result<Catalogue, String>,
) -> Result<Scene, String> {
    let catalogue = catalogue.as_ref().map_err(|why| format!("leftovers.yaml: {why}"))?;
    let libraries = [STRANGERS, include_str!("leftovers.sh"), include_str!("startup.sh")];
    let mut script = Script::reading(&session.cluster, &libraries);
    script.call("see_records", &[&audit::condemned_file(&session.cluster)]);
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
    script.call("see_shells", &[&node.ssh.login_user()]);
    foreign::ask_for_kubernetes_cas(&mut script);
    // A missing file is a fact, and not a failure.
    script.call("see_wanted; true", &[]);
    let facts = node.read(&script).await.map_err(|failure| failure.message)?;
    let mut scene = facts::interpret(&facts, catalogue);
    let host = session.seen.hosts.get(&node.id).and_then(|sight| sight.host());
    if let Some(rebuilt) =
        host.filter(|host| host.record_fault.is_some()).and_then(|host| host.record.clone())
    {
        scene.records.insert(etcd.service.to_string(), Some(rebuilt));
    }
    Ok(scene)
}
