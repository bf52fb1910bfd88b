//! `kind: Cluster`, of KubeKey v1 to v3.

use std::collections::HashMap;
use std::num::NonZeroU32;

use indexmap::IndexSet;
use provision_inventory::{Address, Error, Url};
use provision_spec::Version;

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
    let mut roles = spec.section("roleGroups")?;
    let mut nodes = IndexSet::new();
    for key in ["control-plane", "master", "worker"] {
        // What is wrong with Kubernetes' roles is for KubeKey to say.
        nodes.extend(roles.list(key).and_then(|items| role(&items, &hosts)).unwrap_or_default());
    }
    let names = role(&roles.list("etcd")?, &hosts)?;
    let login = |name: &String| {
        Some(member(name, hosts.get(name)?, Member::default(), &mut Notes::default()).ok()?.ssh)
    };
    check_type(&mut etcd, nodes.first().or(names.first()).and_then(login))?;
    refusal::check_count(names.len(), at, "`spec.roleGroups.etcd`")?;

    let mut kubernetes = spec.section("kubernetes")?;
    // Only 1.2 can install these releases, and it has changed the members' names.
    let version = kubernetes.take("version");
    let version = version.and_then(|entry| entry.node.text()?.parse::<Version>().ok());
    let is_dated =
        !is_v1alpha1 || version.is_some_and(|version| version >= Version::new(1, 20, 10));
    let data_dir = notes.folder(etcd.take("dataDir"));
    let mut shared = Member { settings: read_settings(&mut etcd, notes)?, ..Member::default() };
    if is_dated {
        shared.settings.entry("enable-v2".into()).or_insert(default("true"));
    }
    let mut members = Vec::new();
    for (name, host) in names.iter().filter_map(|name| hosts.get_key_value(name)) {
        let member = member(name, host, shared.clone(), notes)?;
        members.push(Member {
            name: if is_dated { member.name } else { Value::Unknown },
            data_dir: notes.data_dir(data_dir.clone(), nodes.contains(name)),
            ..member
        });
    }
    let backup = if is_v1alpha1 {
        let keys = ["etcdBackupPeriod", "etcdBackupDir"];
        backup(&mut kubernetes, keys, "30", notes)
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
    match is_dated {
        true => notes.predicted("members are named etcd-<host>, unless /etc/etcd.env had another ETCD_NAME before"),
        false => notes.ask(format!(
            "fill in the members' names, which are etcd1, etcd2 and so on from KubeKey 1.0 and 1.1, \
             and etcd-<host> from 1.2; {}",
            refusal::ask_the_cluster(members.first().map(|member| &member.ssh))
        )),
    }
    notes.ask(
        "set `tls.ca` to copies of ca.pem and ca-key.pem, which are in /etc/ssl/etcd/ssl on the members",
    );
    Ok(Draft { ports, backup: Some(backup), members, ..Draft::default() })
}

/// `ssh` is how a host of the control plane is reached.
fn check_type(etcd: &mut Fields, ssh: Option<Ssh>) -> Result<(), Error> {
    let Some(NamedNode { node, .. }) = etcd.take("type") else { return Ok(()) };
    match node.text() {
        Some("kubekey") => Ok(()),
        Some("kubeadm") => Err(refusal::static_pods(&node.at, ssh.as_ref())),
        Some("external") => {
            let endpoints = etcd.section("external")?.list("endpoints")?;
            let url = endpoints.first().and_then(|url| url.text()?.parse::<Url>().ok());
            let ssh = url.map(|url| Ssh {
                host: Value::Known(url.host.to_string()),
                ..ssh.unwrap_or_default()
            });
            let cause = "etcd is external, so this file does not describe it";
            Err(node.at.error(cause, refusal::ask_the_cluster(ssh.as_ref())))
        }
        _ => {
            let hint = "KubeKey knows `kubekey`, `kubeadm` and `external`";
            Err(node.at.error("`etcd.type` is not known", hint))
        }
    }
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
