//! The rules that turn facts into findings, and put each symptom beneath its cause.
//!
//! A message holds no measured figure, since it may become a warning of a plan, and equal states
//! have to give equal plans. Figures go in the evidence and the fix.

mod addresses;
mod certificates;
mod cures;
mod data;
mod facts;
mod firewall;
pub mod former;
mod hosts;
mod kubernetes;
mod links;
mod members;
mod preflight;
mod restrictions;
mod storage;
#[cfg(test)]
mod tests;
mod timing;
mod unmanaged;
mod words;

use provision_inventory::{Cluster, Member};
use provision_plan::planners::Operation;
use provision_plan::state::{
    ClusterId, Code, Host, HostId, Ledger, Observation, Record, Report, Statuses, live,
};

use crate::{Finding, Severity};
pub use cures::prescribe;
pub use facts::{
    Chain, Examination, Firewall, Journal, KubeadmEtcd, Link, Metrics, Offset, Reach, Readings,
    UnnamedCaller,
};
pub use links::idle_links;
pub use preflight::{Verdict, needs_preflight, preflight};
pub use storage::needs_usage;

/// All that a rule may know.
#[derive(Debug)]
pub struct RuleContext<'a> {
    cluster: &'a Cluster,
    seen: &'a Observation,
    examined: &'a Examination,
    /// The controller's time, in Unix seconds.
    now: i64,
    statuses: Statuses,
    ledger: Ledger,
}

/// A member of the inventory on a host that was seen.
#[derive(Debug, Clone, Copy)]
struct MemberHost<'a> {
    id: &'a HostId,
    member: &'a Member,
    observed: &'a Host,
}

/// A finding, with what it takes to relate it to others.
#[derive(Debug, Clone)]
struct Found {
    finding: Finding,
    /// The hosts that it affects.
    about: Vec<HostId>,
    /// An error of one of these kinds, about one of the same hosts, explains it.
    follows: &'static [Code],
}

impl<'a> RuleContext<'a> {
    pub fn new(
        cluster: &'a Cluster,
        seen: &'a Observation,
        examined: &'a Examination,
        now: i64,
    ) -> Self {
        Self { cluster, seen, examined, now, statuses: seen.statuses(), ledger: seen.ledger(now) }
    }

    fn hosts(&self) -> impl Iterator<Item = MemberHost<'a>> + use<'a> {
        let cluster = self.cluster;
        self.seen.hosts.iter().filter_map(|(id, observed)| {
            Some(MemberHost { id, member: cluster.member(&id.0)?, observed: observed.host()? })
        })
    }

    fn host(&self, id: &HostId) -> Option<MemberHost<'a>> {
        self.hosts().find(|host| host.id == id)
    }

    fn readings(&self, id: &HostId) -> Option<&'a Readings> {
        self.examined.hosts.get(id)
    }

    fn record(&self) -> Option<&'a Record> {
        self.seen.record()
    }

    fn live(&self) -> Option<&Report> {
        live(self.statuses.values())
    }

    /// The accounts of this cluster's members that answer.
    fn reports(&self) -> impl Iterator<Item = (&HostId, &Report)> {
        self.statuses.iter().filter_map(|(id, status)| Some((id, status.report()?)))
    }

    fn cluster_id(&self) -> Option<ClusterId> {
        self.record()?.cluster_id
    }

    fn everyone(&self) -> Vec<HostId> {
        self.seen.hosts.keys().cloned().collect()
    }
}

impl Found {
    fn new(
        code: Code,
        severity: Severity,
        member: Option<&HostId>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Finding::new(code, severity, member, message, fix).into()
    }

    fn error(code: Code, id: &HostId, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(code, Severity::Error, Some(id), message, fix)
    }

    fn warning(
        code: Code,
        id: &HostId,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self::new(code, Severity::Warning, Some(id), message, fix)
    }

    fn with_evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.finding.evidence.extend(lines);
        self
    }

    fn cured_by(self, cure: Operation) -> Self {
        Self { finding: self.finding.cured_by(cure), ..self }
    }

    fn affecting(mut self, hosts: impl IntoIterator<Item = HostId>) -> Self {
        self.about.extend(hosts);
        self
    }

    fn following(self, follows: &'static [Code]) -> Self {
        Self { follows, ..self }
    }

    fn explains(&self, symptom: &Self) -> bool {
        self.finding.is_error()
            && symptom.follows.contains(&self.finding.code)
            && self.about.iter().any(|id| symptom.about.contains(id))
    }
}

impl From<Finding> for Found {
    fn from(mut finding: Finding) -> Self {
        let cause = finding.symptom_of.take();
        let cause = Code::ALL.iter().find(|code| Some(**code) == cause);
        let follows = cause.map(std::slice::from_ref).unwrap_or_default();
        let about = finding.member.iter().cloned().collect();
        Self { finding, about, follows }
    }
}

/// Everything that is wrong, with the findings of the `audit` among it: errors before warnings,
/// and each cause followed by its symptoms.
pub fn diagnose(context: &RuleContext, audit: Vec<Finding>) -> Vec<Finding> {
    let rules = [
        hosts::check,
        addresses::check,
        links::check,
        links::check_connections,
        firewall::check_client_ports,
        firewall::check_shut_ports,
        timing::check_clocks,
        timing::check_latency,
        timing::check_elections,
        certificates::check,
        restrictions::check,
        storage::check_volumes,
        storage::check_speed,
        storage::check_databases,
        data::check,
        members::check,
        kubernetes::check_data_dirs,
        kubernetes::check_manifests,
        kubernetes::check_settings,
        unmanaged::check,
    ];
    let found =
        rules.iter().flat_map(|rule| rule(context)).chain(audit.into_iter().map(Found::from));
    arrange(found.collect()).into_iter().map(|found| found.finding).collect()
}

/// The finding that says why a cluster did not become healthy, if one says more than that it
/// did not.
pub fn cause_of_ill_health(findings: &[Finding]) -> Option<&Finding> {
    let vague = [Code::Unfinished, Code::LearnerStuck, Code::MemberDown, Code::QuorumLost];
    let direct = [
        Code::PeerUnreachable,
        Code::ClientPortBlocked,
        Code::NoSpace,
        Code::Corrupt,
        Code::DataDamaged,
    ];
    let followers = findings.iter().skip(1).map(|next| next.symptom_of.is_some()).chain([false]);
    let mut causes = findings.iter().zip(followers).filter(|(finding, has_symptoms)| {
        finding.is_error()
            && finding.symptom_of.is_none()
            && !vague.contains(&finding.code)
            && (*has_symptoms || direct.contains(&finding.code))
    });
    causes.next().map(|(finding, _)| finding)
}

fn arrange(mut all: Vec<Found>) -> Vec<Found> {
    // What may have a cause comes after all that has none, whatever its code.
    all.sort_by_key(|found| {
        (found.finding.severity, !found.follows.is_empty(), found.finding.code)
    });
    let mut families: Vec<Vec<Found>> = Vec::new();
    for mut found in all {
        match families.iter_mut().find(|family| family.iter().any(|cause| cause.explains(&found))) {
            Some(family) => {
                found.finding.symptom_of = family.first().map(|cause| cause.finding.code);
                family.push(found);
            }
            None => families.push(vec![found]),
        }
    }
    families.sort_by_key(|family| {
        family.first().map(|cause| (cause.finding.severity, cause.finding.code))
    });
    families.concat()
}
