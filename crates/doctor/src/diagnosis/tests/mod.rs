//! Each test starts from a healthy cluster of `a`, `b` and `c`, or from their bare hosts, and
//! spoils some of the facts.

mod kubernetes;
mod network;
mod preflight;
mod state;

use std::time::Duration;

use provision_inventory::{Access, Cluster};
use provision_plan::state::{
    Authority, Controller, HostObservation, Leaf, MemberStatus, Overrides, RunInputs, Stage,
    Unreachable,
};
use provision_sim::assume;

use super::*;

const NOW: i64 = 1_800_000_000;
const DAY: i64 = 86_400;

struct Facts {
    cluster: Cluster,
    seen: Observation,
    examined: Examination,
    audit: Vec<Finding>,
}

fn id(name: &str) -> HostId {
    HostId(name.into())
}

/// `names` has a letter for each member.
fn inventory(names: &str, more: &str) -> Cluster {
    let members = names
        .chars()
        .map(|name| format!("  - {{name: {name}, address: 192.0.2.{}}}\n", name as u8 - b'a' + 1));
    let text = format!(
        "name: t\nmembers:\n{}etcd:\n  version: 3.5.33\n{more}",
        members.collect::<String>()
    );
    let folder = tempfile::tempdir().unwrap();
    let playbook = "tasks:\n  - {id: open, command: {run: open-the-port}}\n";
    std::fs::write(folder.path().join("firewall.yaml"), playbook).unwrap();
    provision_inventory::parse(text, &folder.path().join("cluster.yaml"), Access::Anywhere).unwrap()
}

fn run_inputs() -> RunInputs {
    let ca =
        Authority { fingerprint: "ca".into(), not_after: NOW + 7000 * DAY, pem: "ca\n".into() };
    RunInputs { now: NOW, token: "token".into(), ca, ephemeral: false }
}

impl Facts {
    fn healthy() -> Self {
        Self::changing(Some("abc"), inventory("abc", ""))
    }

    fn bare() -> Self {
        Self::changing(None, inventory("abc", ""))
    }

    /// The members of `base` run, and every path is open.
    fn changing(base: Option<&str>, cluster: Cluster) -> Self {
        let (base, files) = (base.map(|names| inventory(names, "")), Controller::default());
        let mut seen = assume(base.as_ref(), &cluster, &run_inputs(), (&files, &files)).unwrap();
        for id in seen.hosts.keys() {
            seen.logs.insert(id.clone(), Ok(Default::default()));
            seen.databases.insert(id.clone(), Ok(Default::default()));
        }
        let ids = || seen.hosts.keys();
        let links = ids().flat_map(|from| {
            ids().filter(move |to| *to != from).map(|to| Link {
                from: from.clone(),
                to: to.clone(),
                port: 2380,
                reach: Reach::Open,
                resolved: Vec::new(),
                source: None,
                round_trip: Some(Duration::from_millis(1)),
            })
        });
        let readings =
            Readings { clock: Some(Offset { least: -5, most: 5 }), ..Readings::default() };
        let hosts = ids().map(|id| (id.clone(), readings.clone())).collect();
        let examined = Examination { hosts, links: links.collect(), ..Examination::default() };
        Self { cluster, seen, examined, audit: Vec::new() }
    }

    fn host(&mut self, name: &str) -> &mut Host {
        match self.seen.hosts.get_mut(&id(name)) {
            Some(HostObservation::Seen(host)) => host,
            _ => panic!("{name} is not seen"),
        }
    }

    fn readings(&mut self, name: &str) -> &mut Readings {
        self.examined.hosts.get_mut(&id(name)).unwrap()
    }

    fn report(&mut self, name: &str) -> &mut Report {
        match &mut self.host(name).status.api {
            provision_plan::state::Api::Answered(report) => report,
            _ => panic!("{name} does not answer"),
        }
    }

    fn peer_leaf(&mut self, name: &str) -> &mut Leaf {
        self.host(name).certificates.as_mut().unwrap().peer.as_mut().unwrap()
    }

    /// `pairs` is such as "ab cb": from a to b, and from c to b.
    fn links(&mut self, pairs: &str) -> impl Iterator<Item = &mut Link> {
        let links = self.examined.links.iter_mut();
        links.filter(move |link| pairs.contains(&format!("{}{}", link.from, link.to)))
    }

    fn cut(mut self, pairs: &str, reach: Reach) -> Self {
        self.links(pairs).for_each(|link| link.reach = reach);
        self
    }

    fn stop(&mut self, name: &str) {
        self.host(name).status = MemberStatus::STOPPED;
    }

    fn lose_leader(&mut self, name: &str) {
        let report = self.report(name);
        (report.serving, report.leader) = (false, None);
    }

    fn lose_host(&mut self, name: &str, stage: Stage) {
        let why = Unreachable::new(stage, "no answer", "look");
        self.seen.hosts.insert(id(name), HostObservation::Unseen(why));
        self.examined.hosts.remove(&id(name));
        self.examined.links.retain(|link| link.from.0 != name && link.to.0 != name);
    }

    fn context(&self) -> RuleContext<'_> {
        RuleContext::new(&self.cluster, &self.seen, &self.examined, NOW)
    }

    /// Symptoms are written with a `>` before them, and warnings with a `?` after their code.
    #[track_caller]
    fn check(&self, expected: &[&str]) -> Vec<Finding> {
        let mut findings = diagnose(&self.context(), self.audit.clone());
        prescribe(&self.context(), &mut findings, &self.audit, &run_inputs());
        let short = findings.iter().map(|finding| {
            let symptom = if finding.symptom_of.is_some() { "> " } else { "" };
            let member = finding.member.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
            format!(
                "{symptom}{}{}{member}",
                finding.code,
                if finding.is_error() { "" } else { "?" }
            )
        });
        assert_eq!(short.collect::<Vec<_>>(), expected, "{findings:#?}");
        findings
    }
}

#[test]
fn nothing_is_wrong_with_a_healthy_cluster_or_with_bare_hosts() {
    Facts::healthy().check(&[]);
    Facts::bare().check(&[]);
}
