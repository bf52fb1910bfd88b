//! What a saved plan relied on, by name, so that a refusal can say what has changed since.
//!
//! Nothing that moves in a healthy cluster is among it: no leader, revision, size, process ID or
//! time.

use std::collections::BTreeMap;

use provision_inventory::{Auth, Cluster, Member, duration};
use serde::{Deserialize, Serialize};

use crate::state::{
    Authority, Host, HostId, HostObservation, Observation, PathKind, Process, inventory_digest,
    live, outline, sha256,
};
use crate::step::Refusal;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assumptions {
    pub cluster: String,
    /// A digest of the identity in the hosts' records; `None` for hosts that have none.
    pub identity: Option<String>,
    /// Of the inventory and the playbooks.
    pub wanted: Facts,
    /// Of the hosts and etcd.
    pub seen: Facts,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Facts(pub BTreeMap<String, String>);

impl Assumptions {
    pub fn new(cluster: &Cluster, seen: &Observation) -> Result<Self, Refusal> {
        let identity = seen.record().map(|record| record.identity.as_str());
        let notes = || Notes { facts: Facts::default(), salt: identity.unwrap_or_default() };
        let (mut wanted, mut found) = (notes(), notes());
        wanted.inventory(cluster, seen)?;
        found.cluster(seen);
        for (id, observed) in seen.observed_hosts() {
            match observed {
                HostObservation::Seen(host) => found.host(cluster, id, host),
                HostObservation::Unseen(_) => found.put(format!("{id}: the host"), "unreachable"),
            }
        }
        Ok(Self {
            cluster: cluster.name.to_string(),
            identity: identity.map(sha256),
            wanted: wanted.facts,
            seen: found.facts,
        })
    }

    /// Why `now` is of another cluster altogether, if it is.
    pub fn other_cluster(&self, now: &Self) -> Option<String> {
        let (ours, theirs) = (&self.cluster, &now.cluster);
        match (&self.identity, &now.identity) {
            _ if ours != theirs => {
                Some(format!("it was made for {ours}, and the inventory is that of {theirs}"))
            }
            (Some(then), Some(now)) if then != now => {
                Some(format!("the {ours} on these hosts is not the {ours} that it was made for"))
            }
            _ => None,
        }
    }

    /// The inventory decides what is asked of the hosts, so once it differs, differences in their
    /// answers say nothing about them.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        // The identity salts every digest, which would all seem to have changed with it.
        match (&self.identity, &now.identity) {
            (None, Some(_)) => return vec!["the hosts were empty, and now hold a cluster".into()],
            (Some(_), None) => {
                return vec!["no host that answers holds the cluster any more".into()];
            }
            _ => {}
        }
        let edits = self.wanted.changes(&now.wanted);
        if edits.is_empty() { self.seen.changes(&now.seen) } else { edits }
    }
}

impl Facts {
    /// A line for each fact that `now` has otherwise.
    pub fn changes(&self, now: &Self) -> Vec<String> {
        let mut names: Vec<_> = self.0.keys().chain(now.0.keys()).collect();
        // Those of the whole cluster come before a member's.
        names.sort_by_key(|name| (name.contains(": "), *name));
        names.dedup();
        let change = |name: &String| match (self.0.get(name), now.0.get(name)) {
            (then, now) if then == now => None,
            (Some(then), Some(now)) if then.starts_with(DIGEST) && now.starts_with(DIGEST) => {
                Some(format!("{name} changed"))
            }
            (Some(then), Some(now)) => {
                Some(format!("{name} was {} and is {}", shown(name, then), shown(name, now)))
            }
            (None, Some(_)) => Some(format!("{name} is new")),
            (_, None) => Some(format!("{name} is gone")),
        };
        names.into_iter().filter_map(change).collect()
    }
}

const VALID_FOR: &str = "tls.valid_for";
const RENEW_BEFORE: &str = "tls.renew_before";

/// The lifetimes of certificates are stored in seconds, and read better as an inventory has them.
fn shown(name: &str, value: &str) -> String {
    let lifetime = duration::parse(value).filter(|_| matches!(name, VALID_FOR | RENEW_BEFORE));
    lifetime.map_or_else(|| value.to_owned(), duration::show)
}

/// Starts a value that means nothing to a reader.
pub const DIGEST: &str = "sha256:";

/// The hosts as they would have been seen so many seconds ago, had nothing but time passed. Planning
/// on that keeps a certificate that has come due since from adding steps to a saved plan.
pub fn rewound(seen: &Observation, seconds: i64) -> Observation {
    let mut seen = seen.clone();
    for observed in seen.hosts.values_mut() {
        if let HostObservation::Seen(host) = observed {
            // Reading the clock is not exact, and must not make a new certificate premature.
            let leaves = host.certificates.iter().flat_map(|all| all.usable());
            let issued = leaves.map(|(_, leaf)| leaf.not_before);
            let issued = issued.filter(|time| *time <= host.clock).max();
            host.clock = host.clock.saturating_sub(seconds).max(issued.unwrap_or(i64::MIN));
        }
    }
    seen
}

struct Notes<'a> {
    facts: Facts,
    /// Only root on the hosts knows it, so a saved plan gives no way to guess a private file.
    salt: &'a str,
}

impl Notes<'_> {
    fn put(&mut self, name: impl Into<String>, value: impl ToString) {
        self.facts.0.insert(name.into(), value.to_string());
    }

    fn digest(&mut self, name: impl Into<String>, content: &impl Serialize) {
        let content = serde_json::to_string(content).unwrap_or_default();
        self.put(name, format!("{DIGEST}{}", sha256(format!("{}{content}", self.salt))));
    }

    fn authorities<'a>(&mut self, name: &str, all: impl IntoIterator<Item = &'a Authority>) {
        self.digest(name, &all.into_iter().map(|ca| &ca.fingerprint).collect::<Vec<_>>());
    }

    fn inventory(&mut self, cluster: &Cluster, seen: &Observation) -> Result<(), Refusal> {
        // What the digest leaves out and a step still depends on is here, and the rest by name too.
        let (etcd, tls) = (&cluster.etcd, &cluster.tls);
        self.put("the inventory", format!("{DIGEST}{}", inventory_digest(cluster)?));
        self.put("protect", cluster.protect);
        self.put("etcd.version", etcd.version);
        self.put("etcd.service", &etcd.service);
        self.put("etcd.client_port", etcd.client_port);
        self.put("etcd.peer_port", etcd.peer_port);
        etcd.metrics_port.inspect(|port| self.put("etcd.metrics_port", port));
        self.put("tls.enabled", tls.enabled);
        self.put("tls.allow_plain_clients", tls.allow_plain_clients);
        self.put(VALID_FOR, format!("{}s", tls.valid_for.as_secs()));
        self.put(RENEW_BEFORE, format!("{}s", tls.renew_before.as_secs()));
        self.digest("tls.sans", &tls.sans.iter().map(ToString::to_string).collect::<Vec<_>>());
        let mut trusted: Vec<_> = seen.controller.also_trusted.iter().collect();
        trusted.sort_by_key(|ca| &ca.fingerprint);
        self.authorities("tls.trust", trusted);
        // Otherwise the record says which CA signs, and a controller may well lack it.
        if tls.ca.is_some() || seen.record().is_none_or(|record| record.authorities.is_empty()) {
            self.authorities("the CA on this machine", &seen.controller.ca);
        }
        cluster.backup.as_ref().inspect(|backup| self.digest("backup", backup));
        cluster.auth.as_ref().inspect(|auth| self.auth(auth));
        for playbook in &cluster.playbooks {
            let file = playbook.file.strip_prefix(&cluster.folder).unwrap_or(&playbook.file);
            self.digest(format!("the playbook {}", file.display()), &playbook.sha256);
        }
        cluster.members.iter().try_for_each(|member| self.member(cluster, member))
    }

    /// Passwords are secrets, which a job that only plans does not have.
    fn auth(&mut self, auth: &Auth) {
        for (name, grants) in &auth.roles {
            let grants = grants
                .iter()
                .map(|(keys, permission)| (&keys.start, &keys.end, format!("{permission:?}")));
            self.digest(format!("the role {name}"), &grants.collect::<Vec<_>>());
        }
        for (name, user) in auth.accounts() {
            self.digest(format!("the user {name}"), &(user.roles, user.password.is_some()));
        }
    }

    fn member(&mut self, cluster: &Cluster, member: &Member) -> Result<(), Refusal> {
        let name = &member.name;
        self.put(format!("{name}: address"), &member.address);
        self.put(format!("{name}: data_dir"), &member.data_dir);
        member.wal_dir.as_ref().inspect(|dir| self.put(format!("{name}: wal_dir"), dir));
        member.listen.inspect(|ip| self.put(format!("{name}: listen"), ip));
        for (setting, value) in &member.settings {
            self.put(format!("{name}: the setting {setting}"), value);
        }
        // They differ between releases of ours, in ways that no step shows.
        let builtin = outline(cluster, member)?.into_iter().filter(|task| task.builtin);
        let builtin: Vec<_> = builtin.map(|task| task.resource).collect();
        self.digest(format!("{name}: what the built-in playbooks install"), &builtin);
        Ok(())
    }

    fn cluster(&mut self, seen: &Observation) {
        if let Some(record) = seen.record() {
            record.cluster_id.inspect(|id| self.put("the cluster's ID", id));
            self.put(
                "the inventory that was last applied",
                format!("{DIGEST}{}", record.inventory),
            );
            self.authorities("the cluster's CA", &record.authorities);
            let intent = record.intent.as_ref().map_or("nothing", |intent| intent.describe().0);
            self.put("what is under way", intent);
        }
        let statuses = seen.statuses();
        for member in live(statuses.values()).into_iter().flat_map(|report| &report.members) {
            let role = if member.learner { "learner" } else { "voter" };
            let url = member.peer_url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
            self.put(
                format!("etcd's member {}", member.label()),
                format!("{role} {}{url}", member.id),
            );
        }
    }

    fn host(&mut self, cluster: &Cluster, id: &HostId, host: &Host) {
        let of = |what: &str| format!("{id}: {what}");
        self.put(of("the host"), host.arch);
        host.version().inspect(|version| self.put(of("etcd's version"), version));
        let process = match &host.status.process {
            Process::Stopped if host.held => "held",
            Process::Stopped => "stopped",
            Process::Running { generation, .. } => {
                self.digest(of("the configuration that it runs on"), generation);
                "running"
            }
        };
        self.put(of("etcd"), process);
        if let Some(current) = &host.current {
            self.put(of("its generation"), &current.generation);
        }
        if let Some(data) = host.data.present() {
            self.put(of("its data"), format!("of {} in {}", data.member_id, data.storage.data_dir));
        }
        if let Some(record) = &host.record {
            self.digest(of("what its record lists"), &record.owned);
        }
        for (role, leaf) in host.certificates.iter().flat_map(|all| all.leaves()) {
            let state = match leaf {
                Ok(leaf) if leaf.not_after <= host.clock => "expired".to_owned(),
                Ok(leaf) => format!("serial {}", leaf.serial),
                Err(_) => "unusable".to_owned(),
            };
            self.put(of(&format!("its {role} certificate")), state);
        }
        let (generations, mut staged) = (cluster.config_dir().join("generations"), Vec::new());
        for (path, state) in &host.paths {
            let content = match &state.kind {
                PathKind::File { sha256: content, .. } | PathKind::Link(content) => content,
                PathKind::Directory | PathKind::Other => continue,
            };
            match path.starts_with(&generations) {
                true => staged.push((path, content, &state.ownership)),
                false => self.digest(of(path.as_str()), &(content, &state.ownership)),
            }
        }
        self.digest(of(generations.as_str()), &staged);
        for (key, value) in &host.sysctls {
            self.put(of(&format!("sysctl {key}")), value.trim());
        }
    }
}

#[test]
fn a_changed_lifetime_is_told_in_the_largest_unit_that_fits() {
    let facts = |value: &str| {
        Facts(["tls.valid_for", "a: a setting"].map(|name| (name.into(), value.into())).into())
    };
    assert_eq!(
        facts("63072000s").changes(&facts("5400s")),
        ["tls.valid_for was 730d and is 90m", "a: a setting was 63072000s and is 5400s"]
    );
}
