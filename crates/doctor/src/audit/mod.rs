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
use provision_plan::state::code::Code;
use provision_plan::state::ids::HostId;
use provision_plan::state::observed::Observation;

use crate::finding::{Finding, Severity};
use context::Case;
use facts::Scene;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The cluster is there to stay, or about to be built.
    Staying,
    /// The cluster is being removed, or has been.
    Leaving,
    /// The same, and the findings are shown with the plan that clears them.
    Purging { no_backup: bool },
}

#[derive(Debug, Clone, Default)]
pub struct Audit {
    /// The worst first.
    pub findings: Vec<Finding>,
    pub cleanups: BTreeMap<HostId, Cleanup>,
}

/// Where a purge notes what it has stopped, until that is gone.
pub fn condemned_file(cluster: &Cluster) -> HostPath {
    let config = cluster.config_dir();
    let etc = provision_plan::state::layout::ancestors(&config).last().unwrap_or(config);
    etc.join(&format!("etcdctl-provision.{}.purge", cluster.etcd.service))
}

/// A scene is `Err`, with the reason, for a host that did not answer.
pub fn judge(
    cluster: &Cluster,
    seen: &Observation,
    scenes: &BTreeMap<HostId, Result<Scene, String>>,
    purpose: Purpose,
) -> Audit {
    let mut audit = Audit::default();
    for (id, scene) in scenes {
        let host = seen.hosts.get(id).and_then(|sight| sight.host());
        let Some((member, host)) = cluster.member(&id.0).zip(host) else { continue };
        // Without its record, another cluster's files would look like anybody's.
        let scene = scene.as_ref().map_err(String::clone).and_then(|scene| {
            match scene.records.iter().find(|(_, record)| record.is_none()) {
                Some((service, _)) => {
                    Err(format!("the record of our cluster {service} is damaged or too new"))
                }
                None => Ok(scene),
            }
        });
        let scene = match scene {
            Ok(scene) => scene,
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
        let mut case = Case::new(cluster, seen, (id, member, host), scene, purpose);
        // Whatever stays protects the files that it uses, so the order matters.
        etcds::judge(&mut case);
        // To call its files and jobs leftovers would invite deleting a cluster that is in use.
        if !case.adoptable {
            units::judge(&mut case);
            files::judge(&mut case);
            units::judge_cron(&mut case);
        }
        shell::judge(&mut case);
        audit.findings.append(&mut case.findings);
        audit.cleanups.insert(id.clone(), case.cleanup);
    }
    audit.findings.sort_by_key(|finding| finding.severity);
    audit
}
