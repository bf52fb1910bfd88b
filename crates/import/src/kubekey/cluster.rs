//! `kind: Cluster`, of KubeKey v1 to v3.

use std::collections::HashMap;
use std::num::NonZeroU32;

use indexmap::IndexSet;
use provision_inventory::{Address, Error};

use super::with_defaults;
use crate::node::{Fields, NamedNode, Node, Shape};
use crate::notes::{Notes, default, is_key_like};
use crate::settings::{self, Settings, Tunable};
use crate::source::Place;
use crate::{Backup, Draft, Member, Ports, Ssh, Value, refusal};

const TUNABLES: &[Tunable] = &[
    ("heartbeatInterval", "heartbeat-interval", Some("250")),
    ("electionTimeout", "election-timeout", Some("5000")),
    ("snapshotCount", "snapshot-count", Some("10000")),
    ("autoCompactionRetention", "auto-compaction-retention", Some("8")),
    ("metrics", "metrics", None),
    ("quotaBackendBytes", "quota-backend-bytes", None),
    ("maxRequestBytes", "max-request-bytes", None),
    ("maxSnapshots", "max-snapshots", None),
    ("maxWals", "max-wals", None),
    ("logLevel", "log-level", None),
];

pub(super) fn read(
    mut spec: Fields,
    at: &Place,
    is_v1alpha1: bool,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let mut etcd = spec.section("etcd")?;
    if let Some(NamedNode { node, .. }) = etcd.take("type") {
        match node.text() {
            Some("kubekey") => {}
            Some("kubeadm") => return Err(refusal::static_pods(&node.at)),
            Some("external") => {
                let hint = "import the inventory of the tool that built it";
                return Err(node
                    .at
                    .error("etcd is external, so this file does not list its hosts", hint));
            }
            _ => {
                let hint = "KubeKey knows `kubekey`, `kubeadm` and `external`";
                return Err(node.at.error("`etcd.type` is not known", hint));
            }
        }
    }
    let mut hosts = HashMap::new();
    for host in spec.list("hosts")?.iter() {
        host.entries("a host")?;
        let name = host.get("name").and_then(Node::text).ok_or_else(|| {
            host.at.error("this host has no `name`", "add it, with a space after the colon")
        })?;
        if hosts.insert(name.to_owned(), host.clone()).is_some() {
            return Err(host.at.error("an earlier host has the same `name`", "keep one of them"));
        }
    }
    let names = role(&spec.section("roleGroups")?.list("etcd")?, &hosts)?;
    refusal::check_count(names.len(), at, "`spec.roleGroups.etcd`")?;

    let shared = Member {
        data_dir: notes.folder(etcd.take("dataDir")),
        settings: read_settings(&mut etcd, notes)?,
        ..Member::default()
    };
    let mut members = Vec::new();
    for (name, host) in names.iter().filter_map(|name| hosts.get_key_value(name)) {
        members.push(member(name, host, shared.clone(), notes)?);
    }
    let backup = if is_v1alpha1 {
        let keys = ["etcdBackupPeriod", "etcdBackupDir"];
        backup(&mut spec.section("kubernetes")?, keys, "30", notes)
    } else {
        backup(&mut etcd, ["backupPeriod", "backupDir"], "1440", notes)
    };
    let ports = Ports {
        client: notes.read(etcd.take("port")),
        peer: notes.read(etcd.take("peerPort")),
        metrics: Value::Unset,
    };
    notes.leftovers(etcd, |_| true);
    // The rest of `spec` is about Kubernetes, unless it is one of these at the wrong depth.
    notes.leftovers(spec, |key| {
        ["dataDir", "port", "peerPort", "extraArgs"].contains(&key)
            || TUNABLES.iter().any(|tunable| tunable.0 == key)
    });
    notes.predicted(if is_v1alpha1 {
        "members are named etcd-<host>, as by KubeKey 1.2.1; 1.0 and 1.1 name them etcd1, etcd2 and \
         so on, and may run etcd in docker. Check ETCD_NAME in /etc/etcd.env on each host"
    } else {
        "members are named etcd-<host>, unless /etc/etcd.env had another ETCD_NAME before"
    });
    notes.ask(
        "set `tls.ca` to copies of ca.pem and ca-key.pem, which are in /etc/ssl/etcd/ssl on the members",
    );
    Ok(Draft { ports, backup: Some(backup), members, ..Draft::default() })
}

/// The host names of a role, in which `node[1:3]` stands for three.
fn role(items: &[Node], hosts: &HashMap<String, Node>) -> Result<IndexSet<String>, Error> {
    let mut names = IndexSet::new();
    for item in items {
        let text = item.text().unwrap_or_default();
        let mut add = |name: String| {
            if !hosts.contains_key(&name) {
                let shown = if is_key_like(&name) { format!("`{name}`") } else { "this".into() };
                let cause = format!("{shown} is not the name of a host in `spec.hosts`");
                return Err(item.at.error(cause, "correct the name, or add the host"));
            }
            names.insert(name);
            Ok(())
        };
        match range(text) {
            Some((stem, first, last)) => {
                (first..=last).try_for_each(|n| add(format!("{stem}{n}")))?
            }
            None => add(text.to_owned())?,
        }
    }
    Ok(names)
}

/// Unlike Ansible, KubeKey drops zeros in front and whatever follows the bracket.
fn range(text: &str) -> Option<(&str, u32, u32)> {
    let (stem, rest) = text.split_once('[')?;
    let (first, last) = rest.split_once(']')?.0.split_once(':')?;
    Some((stem, first.parse().ok()?, last.parse().ok()?)).filter(|(_, first, last)| first <= last)
}

fn member(name: &str, host: &Node, shared: Member, notes: &mut Notes) -> Result<Member, Error> {
    let mut fields = Fields::of(host, "a host")?;
    let mut internal = fields.take("internalAddress");
    if let Some(NamedNode { node, .. }) = &mut internal
        && let Some((first, _)) = node.text().and_then(|text| text.split_once(','))
    {
        // Of an IPv4 and an IPv6 address, etcd gets the first.
        node.shape = Shape::Text(first.into());
    }
    let outer = notes.read::<Address>(fields.take("address"));
    let address = notes.read(internal).or(outer.clone());
    if address.is_unset() {
        notes.ask(format!("{}: this host has no `address`, so fill it in", host.at));
    }
    let password = notes.password("SSH_PASSWORD", fields.take("password"));
    let key = notes.key(fields.take("privateKeyPath"), fields.take("privateKey"));
    let ssh = Ssh {
        host: outer.map(|address| address.to_string()),
        user: notes.word(fields.take("user")),
        port: notes.read(fields.take("port")),
        key: if password.is_none() { key.or(default("~/.ssh/id_rsa")) } else { key },
        password,
        ..Ssh::default()
    };
    notes.leftovers(fields, |key| !["name", "arch", "labels"].contains(&key));
    let name = notes.member_name(&format!("etcd-{name}"), &format!("the host at {}", host.at));
    Ok(Member { name, address, ssh: with_defaults(ssh), ..shared })
}

fn read_settings(etcd: &mut Fields, notes: &mut Notes) -> Result<Settings, Error> {
    let mut found = settings::tunables(etcd, TUNABLES, notes);
    found.insert("enable-v2".to_owned(), default("true"));
    // These are lines for etcd's environment file, in spite of their name.
    for line in etcd.list("extraArgs")?.iter() {
        let (variable, value) =
            line.text().and_then(|text| text.split_once('=')).unwrap_or_default();
        let value = value.trim();
        let unquoted = |mark| value.strip_prefix(mark)?.strip_suffix(mark);
        let shape = Shape::Text(unquoted('"').or(unquoted('\'')).unwrap_or(value).into());
        let entry =
            NamedNode { name: "etcd.extraArgs".into(), node: Node { at: line.at.clone(), shape } };
        settings::set_variable(&mut found, variable.trim(), entry, notes);
    }
    Ok(found)
}

fn backup(
    fields: &mut Fields,
    [period, dir]: [&str; 2],
    minutes: &str,
    notes: &mut Notes,
) -> Backup {
    let minutes = notes.read::<NonZeroU32>(fields.take(period)).or(default(minutes));
    let schedule = match minutes.known().map(|minutes| minutes.get()) {
        Some(1440..) => default("*-*-* 02:00"),
        Some(minutes @ ..60) => Value::Known(format!("*:0/{minutes}")),
        Some(minutes) if minutes.is_multiple_of(60) => {
            Value::Known(format!("0/{}:00", minutes / 60))
        }
        Some(minutes) => {
            notes.ask(format!("choose a `backup.schedule`: none means every {minutes} minutes"));
            Value::Unknown
        }
        None => Value::Unknown,
    };
    Backup {
        schedule,
        keep: notes.read(fields.take("keepBackupNumber")).or(default("5")),
        dir: notes.folder(fields.take(dir)).or(default("/var/backups/kube_etcd")),
    }
}
