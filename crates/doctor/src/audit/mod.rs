//! What others have left on a host, and how much of it `reset --purge` may clear.

mod context;
mod etcds;
pub mod facts;
mod files;
mod shell;
mod units;

use std::collections::BTreeMap;

use provision_inventory::{Cluster, HostPath};
use provision_plan::planners::purge::Cleanup;
use provision_plan::state::{Code, HostId, Intent, Observation, is_taken};

use crate::{Finding, Severity};
use context::AuditContext;
pub use context::Purpose;
use facts::AuditFacts;

#[derive(Debug, Clone, Default)]
pub struct Audit {
    /// The worst first.
    pub findings: Vec<Finding>,
    pub cleanups: BTreeMap<HostId, Cleanup>,
}

/// Where a purge notes what it has stopped, until that is gone.
pub fn removal_marks_file(cluster: &Cluster) -> HostPath {
    let config = cluster.config_dir();
    let etc = provision_plan::state::layout::ancestors(&config).last().unwrap_or(config);
    etc.join(&format!("etcdctl-provision.{}.purge", cluster.etcd.service))
}

/// The facts are `Err`, with the reason, for a host that did not answer.
pub fn judge(
    cluster: &Cluster,
    seen: &Observation,
    audit_facts: &BTreeMap<HostId, Result<AuditFacts, String>>,
    purpose: Purpose,
) -> Audit {
    let mut audit = Audit::default();
    for (id, audit_facts) in audit_facts {
        let host = seen.hosts.get(id).and_then(|observed| observed.host());
        let Some((member, host)) = cluster.member(&id.0).zip(host) else { continue };
        // All that it would find there is the member itself, as something else has installed it.
        let is_adopted_later = matches!(
            seen.record().and_then(|record| record.intent.as_ref()),
            Some(Intent::Adopt { .. })
        ) && !is_taken(host);
        if purpose == Purpose::Staying && (seen.is_foreign() || is_adopted_later) {
            continue;
        }
        // Without its record, another cluster's files would look like anybody's.
        let audit_facts = audit_facts.as_ref().map_err(String::clone).and_then(|audit_facts| {
            let mut records = audit_facts.records.iter();
            match records.find_map(|(service, record)| Some((service, record.as_ref().err()?))) {
                Some((service, fault)) => {
                    Err(format!("the record of our cluster {service} {fault}"))
                }
                None => Ok(audit_facts),
            }
        });
        let audit_facts = match audit_facts {
            Ok(audit_facts) => audit_facts,
            Err(why) => {
                // A reset promises a clean host, and cannot vouch for one that it has not seen.
                let staying = purpose == Purpose::Staying;
                audit.findings.push(Finding::new(
                    Code::AuditFailed,
                    if staying { Severity::Warning } else { Severity::Error },
                    Some(id),
                    format!("the host could not be searched for leftovers: {why}"),
                    "remove that cause, and run the same command again",
                ));
                continue;
            }
        };
        let mut context =
            AuditContext::new(cluster, seen, (id, member, host), audit_facts, purpose);
        // Whatever stays protects the files that it uses, so the order matters.
        etcds::judge(&mut context);
        // To call its files and jobs leftovers would invite deleting a cluster that is in use.
        if !context.adoptable {
            units::judge(&mut context);
            files::judge(&mut context);
            units::judge_cron(&mut context);
        }
        shell::judge(&mut context);
        let servers = host.kubernetes.api_servers.iter().filter(|_| purpose == Purpose::Staying);
        for file in servers
            .flat_map(|server| [&server.ca_file, &server.cert_file, &server.key_file])
            .flatten()
        {
            let holds_it = |path: &String| path.parse().is_ok_and(|path| file.starts_with(&path));
            context.findings.retain(|finding| {
                finding.is_error() || !finding.path.as_ref().is_some_and(holds_it)
            });
        }
        audit.findings.append(&mut context.findings);
        audit.cleanups.insert(id.clone(), context.cleanup);
    }
    audit.findings.sort_by_key(|finding| finding.severity);
    audit
}
