//! One host under audit: what is ours there, what is still in use, and the verdicts so far.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use provision_inventory::{Cluster, HostPath, Member};
use provision_plan::planners::purge::Cleanup;
use provision_plan::state;
use provision_plan::state::{Code, Host, HostId, Observation, OwnedResource, layout};

use super::facts::{AuditFacts, Linked, Package};
use crate::{Finding, Severity};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The cluster is there to stay, or about to be built.
    Staying,
    /// The cluster is being removed, or has been.
    Leaving,
    /// The same, and the findings are shown with the plan that clears them.
    Purging { no_backup: bool },
}

pub(super) struct AuditContext<'a> {
    pub cluster: &'a Cluster,
    pub member: &'a Member,
    pub audit_facts: &'a AuditFacts,
    pub purpose: Purpose,
    id: &'a HostId,
    /// Whether `reset` would take a cluster with it, and so must not be offered as a fix.
    has_cluster: bool,
    /// The cluster's clients may still use what its first installer has left.
    was_adopted: bool,
    listen: IpAddr,
    our_paths: BTreeSet<HostPath>,
    our_trees: Vec<HostPath>,
    /// Each with the service of the cluster that it belongs to.
    our_units: BTreeMap<String, &'a str>,

    /// Paths that something which stays has named, and what that is.
    pub used: BTreeMap<HostPath, String>,
    /// The same for the etcds that stay, which also keep their data and their installer's files.
    pub used_by_etcd: BTreeMap<HostPath, String>,
    /// The data directories that etcds have named, and the programs and settings of those that go.
    pub traced: BTreeSet<HostPath>,
    /// The units that have had their verdict.
    pub judged: BTreeSet<&'a str>,
    pub an_etcd_stays: bool,
    /// An etcd runs under our unit's name, and may be the very cluster that the inventory means.
    pub adoptable: bool,
    pub findings: Vec<Finding>,
    pub cleanup: Cleanup,
}

/// What `--purge` does about a finding. Each holds the way to end it by hand.
pub(super) enum Remedy {
    Cleared(String),
    /// It stops the etcd and saves the data, and the rest is for the package manager.
    Begun(String),
    Kept(String),
}

impl<'a> AuditContext<'a> {
    pub fn new(
        cluster: &'a Cluster,
        seen: &Observation,
        (id, member, host): (&'a HostId, &'a Member, &Host),
        audit_facts: &'a AuditFacts,
        purpose: Purpose,
    ) -> Self {
        let (mut our_paths, mut our_units) = (BTreeSet::new(), BTreeMap::new());
        let mut trees = vec![cluster.config_dir(), cluster.install_dir()];
        for (service, record) in &audit_facts.records {
            our_units.insert(format!("{service}.service"), service.as_str());
            for owned in record.iter().flat_map(|record| &record.owned) {
                match &owned.resource {
                    OwnedResource::Unit { name, .. } => {
                        our_units.insert(name.clone(), service);
                    }
                    OwnedResource::Data { path, .. } => {
                        our_paths.extend([path.clone(), path.join("wal")])
                    }
                    OwnedResource::File { path, .. } | OwnedResource::Directory { path, .. } => {
                        our_paths.insert(path.clone());
                    }
                    OwnedResource::Tree { path } => trees.push(path.clone()),
                    _ => {}
                }
            }
        }
        our_paths.extend(our_units.keys().map(|name| layout::unit_file(cluster, name)));
        let staying = purpose == Purpose::Staying;
        // A reinstalled host has lost its record, and its volume still holds our member.
        let cluster_id = seen.record().and_then(|record| record.cluster_id).filter(|_| staying);
        for data in host.data.present().into_iter().chain(host.data_at_destination.present()) {
            if Some(data.cluster_id) == cluster_id {
                our_paths.extend([data.storage.data_dir.clone(), data.storage.wal.clone()]);
            }
        }
        Self {
            has_cluster: staying && seen.record().is_some(),
            was_adopted: staying && seen.record().is_some_and(|record| record.adopted.is_some()),
            adoptable: false,
            listen: state::listen_address(member, host),
            our_trees: trees.iter().filter_map(HostPath::parent).collect(),
            an_etcd_stays: audit_facts
                .records
                .keys()
                .any(|service| staying || service != cluster.etcd.service.as_str()),
            cluster,
            member,
            audit_facts,
            purpose,
            id,
            our_paths,
            our_units,
            used: BTreeMap::new(),
            used_by_etcd: BTreeMap::new(),
            traced: BTreeSet::new(),
            judged: BTreeSet::new(),
            findings: Vec::new(),
            cleanup: Cleanup {
                unfinished: !audit_facts.marked_for_removal.is_empty(),
                ..Cleanup::default()
            },
        }
    }

    pub fn has_no_cluster_yet(&self) -> bool {
        self.purpose == Purpose::Staying && !self.has_cluster
    }

    /// The verdict on a file or folder that a purge would clear, and that is not in our way.
    pub fn surplus(&self) -> (Severity, Remedy) {
        match self.was_adopted {
            true => (
                Severity::Note,
                Remedy::Kept(
                    "delete it, unless clients or jobs use it or it holds a CA's key".into(),
                ),
            ),
            false => (Severity::Warning, Remedy::Cleared("delete it".into())),
        }
    }

    pub fn is_ours(&self, path: &HostPath) -> bool {
        self.our_paths.contains(path) || self.our_trees.iter().any(|tree| path.starts_with(tree))
    }

    /// The service of the cluster of ours that a unit belongs to.
    pub fn owner_of(&self, unit: &str) -> Option<&'a str> {
        self.our_units.get(unit).copied()
    }

    pub fn is_in_our_data_dir(&self, path: &HostPath) -> bool {
        layout::data_dirs(self.member).any(|dir| path.starts_with(dir))
    }

    /// Whether our member could not listen while this does. Only our ports were looked at.
    pub fn collides(&self, address: SocketAddr) -> bool {
        let ip = address.ip();
        let loopback = ip == Ipv4Addr::LOCALHOST && address.port() != self.cluster.etcd.peer_port;
        // An unspecified address, theirs or ours, takes the port on every address.
        loopback || ip == self.listen || ip.is_unspecified() || self.listen.is_unspecified()
    }

    pub fn uses<'p>(&mut self, who: &str, paths: impl IntoIterator<Item = &'p HostPath>) {
        self.used.extend(paths.into_iter().map(|path| (path.clone(), who.to_owned())));
    }

    /// The layouts that list a path, and among them those of which most is on the host.
    fn origin(&self, path: &HostPath) -> Option<String> {
        let listed = &self.audit_facts.listed;
        let weight =
            |origin: &str| listed.iter().filter(|leftover| leftover.origin == origin).count();
        let candidates = listed
            .iter()
            .filter(|leftover| leftover.path == *path)
            .map(|leftover| leftover.origin.as_str());
        let most = candidates.clone().map(weight).max()?;
        let mut best: Vec<_> = candidates.filter(|origin| weight(origin) == most).collect();
        best.dedup();
        Some(best.join(" or "))
    }

    /// Why a purge must leave the file or folder at `path`, and how to remove it by hand.
    pub fn obstacle(&self, path: &HostPath) -> Option<(String, String)> {
        let entry = self.audit_facts.paths.get(path)?;
        if let Some(package) = &entry.package {
            return Some(owned_by(package));
        }
        if self.audit_facts.shared_with_kubernetes.contains(path) {
            let fix = "delete it by hand, once Kubernetes is gone";
            return Some(("that CA also signs for Kubernetes".into(), fix.into()));
        }
        let covers = |used: &HostPath| {
            used == path || (path.starts_with(used) && used.as_str().contains("etcd"))
        };
        if let Some((_, who)) = self.used.iter().find(|(used, _)| covers(used)) {
            return Some((format!("{who} uses it"), format!("delete it once {who} is gone")));
        }
        (entry.linked == Linked::Above).then(behind_a_link)
    }

    /// `clues` are the paths that may tell where it came from, the one that it is about first.
    pub fn report<'p>(
        &mut self,
        (code, severity): (Code, Severity),
        clues: impl IntoIterator<Item = &'p HostPath>,
        message: String,
        remedy: Remedy,
    ) -> &mut Finding {
        let fix = match (remedy, self.purpose) {
            (Remedy::Cleared(_), Purpose::Purging { .. }) => "this plan clears it".to_owned(),
            (Remedy::Cleared(fix), _) if !self.has_cluster => {
                format!("run `reset --purge`, or {fix}")
            }
            (Remedy::Begun(fix), Purpose::Purging { .. }) => format!("after this plan, {fix}"),
            (Remedy::Begun(fix), _) if !self.has_cluster => {
                format!("run `reset --purge`, which stops it and saves its data, then {fix}")
            }
            (Remedy::Begun(fix), _) => format!("save its data, then {fix}"),
            (Remedy::Cleared(fix) | Remedy::Kept(fix), _) => fix,
        };
        let clues: Vec<_> = clues.into_iter().collect();
        let package = |path: &&HostPath| {
            Some(format!("the package {}", self.audit_facts.package(path)?.name()))
        };
        let origin = clues
            .first()
            .and_then(package)
            .or_else(|| clues.iter().find_map(|clue| self.origin(clue)));
        let unknown = [Code::Leftover, Code::UnitBroken]
            .contains(&code)
            .then(|| "an earlier installation".into());
        let origin = origin.or(unknown);
        let finding = Finding {
            path: clues.first().map(ToString::to_string),
            origin,
            ..Finding::new(code, severity, Some(self.id), message, fix)
        };
        let index = self.findings.len();
        self.findings.push(finding);
        &mut self.findings[index]
    }
}

pub(super) fn owned_by(package: &Package) -> (String, String) {
    (format!("the package {} owns it", package.name()), format!("run {}", package.removal()))
}

pub(super) fn behind_a_link() -> (String, String) {
    ("a symbolic link leads to it".into(), "see where the link leads, and delete it by hand".into())
}
