//! `kind: Inventory` and `kind: Config`, of KubeKey v4.

use indexmap::{IndexMap, IndexSet};
use provision_inventory::{Address, Error};
use provision_spec::Version;

use super::with_defaults;
use crate::node::{Entries, Fields, NamedNode, Node, Shape};
use crate::notes::{Notes, Switch, default, is_key_like};
use crate::settings::{self, Tunable};
use crate::source::Place;
use crate::{Backup, Draft, Member, Ports, Ssh, Value, refusal};

const TUNABLES: &[Tunable] = &[
    ("heartbeat_interval", "heartbeat-interval", Some("250")),
    ("election_timeout", "election-timeout", Some("5000")),
    ("snapshot_count", "snapshot-count", Some("10000")),
    ("compaction_retention", "auto-compaction-retention", Some("8")),
    ("metrics", "metrics", None),
    ("quota_backend_bytes", "quota-backend-bytes", None),
    ("max_request_bytes", "max-request-bytes", None),
    ("max_snapshots", "max-snapshots", None),
    ("max_wals", "max-wals", None),
    ("log_level", "log-level", None),
];

struct Group {
    hosts: Vec<Node>,
    children: Vec<Node>,
    vars: Entries,
}

/// A member, with its view of what an inventory sets for the whole cluster.
struct Host {
    member: Member,
    version: Value<Version>,
    ports: Ports,
    backup: Backup,
}

pub(super) fn read(
    mut spec: Fields,
    at: &Place,
    config: Option<&Node>,
    notes: &mut Notes,
) -> Result<Draft, Error> {
    let mut hosts = entries(spec.take("hosts"))?;
    // KubeKey knows the machine that it runs on without being told.
    let empty = Node { at: at.clone(), shape: Shape::Map(Default::default()) };
    hosts.entry("localhost".into()).or_insert(empty);
    let shared = entries(spec.take("vars"))?;
    let config = config.map(|config| config.entries("`spec`")).transpose()?.unwrap_or_default();
    let mut groups = IndexMap::new();
    for (name, group) in entries(spec.take("groups"))? {
        let mut fields = Fields::of(&group, "a group")?;
        let group = Group {
            hosts: fields.list("hosts")?.to_vec(),
            children: fields.list("groups")?.to_vec(),
            vars: entries(fields.take("vars"))?,
        };
        notes.leftovers(fields, |_| true);
        groups.insert(name, group);
    }
    notes.leftovers(spec, |_| true);
    let names = members("etcd", &groups, &hosts)?;
    let nodes = ["kube_control_plane", "kube_worker"].map(|group| members(group, &groups, &hosts));
    let nodes: IndexSet<_> = nodes.into_iter().flatten().flatten().collect();
    refusal::check_count(names.len(), at, "`spec.groups.etcd`")?;

    let mut found = Vec::new();
    for (name, own) in names.iter().filter_map(|name| hosts.get_key_value(*name)) {
        let mut vars = Fields::default();
        vars.merge(&shared);
        let lists_host = |group: &&Group| group.hosts.iter().any(|host| host.text() == Some(name));
        groups.values().filter(lists_host).for_each(|group| vars.merge(&group.vars));
        vars.merge(&*own.entries("a host")?);
        vars.merge(&config);
        let mut host = host(name, &own.at, vars, notes)?;
        host.member.data_dir = notes.data_dir(host.member.data_dir, nodes.contains(name.as_str()));
        found.push(host);
    }
    notes.predicted("members have their hosts' names, which KubeKey makes the hostnames");
    notes.ask(
        "set `tls.ca` to root.key and its certificate in kubekey/pki, where `kk` ran; that CA signs for more \
         than etcd",
    );
    let all = || found.iter();
    Ok(Draft {
        version: notes.agreed("their version", all().map(|member| member.version)),
        ports: Ports {
            client: notes.agreed("their client port", all().map(|member| member.ports.client)),
            peer: notes.agreed("their peer port", all().map(|member| member.ports.peer)),
            metrics: Value::Unset,
        },
        backup: Some(Backup {
            schedule: notes
                .agreed("when they back up", all().map(|member| member.backup.schedule.clone())),
            keep: notes.agreed("the backups they keep", all().map(|member| member.backup.keep)),
            dir: notes.agreed("their backup folder", all().map(|member| member.backup.dir.clone())),
        }),
        members: found.into_iter().map(|host| host.member).collect(),
        ..Draft::default()
    })
}

fn entries(entry: Option<NamedNode>) -> Result<Entries, Error> {
    let Some(NamedNode { name, node }) = entry else { return Ok(Entries::new()) };
    Ok(Entries::clone(&*node.entries(&format!("`{name}`"))?))
}

/// The hosts of a group and of the groups below it.
fn members<'a>(
    group: &'a str,
    groups: &'a IndexMap<String, Group>,
    hosts: &Entries,
) -> Result<IndexSet<&'a str>, Error> {
    let resolve = |item: &'a Node, is_known: &dyn Fn(&str) -> bool, section: &str| {
        item.text().filter(|name| is_known(name)).ok_or_else(|| {
            let name = item.text().filter(|name| is_key_like(name));
            let shown = name.map_or("this".to_owned(), |name| format!("`{name}`"));
            item.at.error(
                format!("{shown} is not in `spec.{section}`"),
                "correct the name, or add it there",
            )
        })
    };
    let (mut names, mut reached, mut next) = (IndexSet::new(), IndexSet::from([group]), 0);
    while let Some(group) = reached.get_index(next).and_then(|name| groups.get(*name)) {
        for host in &group.hosts {
            names.insert(resolve(host, &|name| hosts.contains_key(name), "hosts")?);
        }
        for child in &group.children {
            reached.insert(resolve(child, &|name| groups.contains_key(name), "groups")?);
        }
        next += 1;
    }
    Ok(names)
}

fn host(name: &str, at: &Place, mut vars: Fields, notes: &mut Notes) -> Result<Host, Error> {
    let mut etcd = vars.section("etcd")?;
    let ssh = login(name, at, vars.section("connector")?, notes);
    if let Some(NamedNode { node, .. }) = etcd.take("deployment_type") {
        match node.text() {
            Some("external") => {}
            Some("internal") => return Err(refusal::static_pods(&node.at, Some(&ssh))),
            _ => {
                let hint = "KubeKey knows `external` and `internal`";
                return Err(node.at.error("`etcd.deployment_type` is not known", hint));
            }
        }
    }
    let (mut env, mut backup) = (etcd.section("env")?, etcd.section("backup")?);
    let sets_hostname = notes.read(vars.section("native")?.take("set_hostname"));
    let mut member = Member {
        name: if matches!(sets_hostname, Value::Unset | Value::Known(Switch(true)))
            && name != "localhost"
        {
            notes.member_name(name, &format!("the host at {at}"))
        } else {
            notes.ask(format!(
                "{at}: fill in this member's name, which is what `hostname` prints there"
            ));
            Value::Unknown
        },
        address: address(at, &mut vars, notes),
        ssh,
        data_dir: notes.folder(env.take("data_dir")),
        settings: settings::tunables(&mut env, TUNABLES, notes),
        ..Member::default()
    };
    member.settings.insert("enable-v2".into(), default("true"));
    let host = Host {
        member,
        version: notes.read(etcd.take("etcd_version")),
        ports: Ports {
            client: notes.read(etcd.take("port")),
            peer: notes.read(etcd.take("peer_port")),
            metrics: Value::Unset,
        },
        backup: Backup {
            schedule: notes.read(backup.take("on_calendar")).or(default("*:0/30")),
            keep: notes.read(backup.take("keep_backup_number")).or(default("5")),
            dir: notes.folder(backup.take("backup_dir")).or(default("/var/lib/etcd-backup")),
        },
    };
    // The token matters only when a cluster is founded.
    notes.leftovers(env, |key| key != "etcd.env.token");
    notes.leftovers(backup, |_| true);
    notes.leftovers(etcd, |_| true);
    // Other variables are about Kubernetes, unless they are a connector's at the wrong depth.
    notes.leftovers(vars, |key| ["host", "port", "user", "password", "private_key"].contains(&key));
    Ok(host)
}

fn address(at: &Place, vars: &mut Fields, notes: &mut Notes) -> Value<Address> {
    let (v4, v6) = (vars.take("internal_ipv4"), vars.take("internal_ipv6"));
    match (&v4, &v6) {
        (Some(_), Some(v6)) => {
            notes.left_out(format!("{}: `internal_ipv6`, as a member has one address", v6.node.at));
        }
        (None, None) => {
            notes.ask(format!("{at}: this host has no `internal_ipv4`, so fill in its address"))
        }
        _ => {}
    }
    notes.read(v4.or(v6))
}

fn login(name: &str, at: &Place, mut connector: Fields, notes: &mut Notes) -> Ssh {
    let kind = notes.word(connector.take("type"));
    if kind.known().map_or(name == "localhost", |kind| kind != "ssh") {
        notes.ask(format!(
            "{at}: KubeKey does not use SSH for this host, so check that SSH reaches it"
        ));
    }
    let by_name = (name != "localhost" && is_key_like(name)).then(|| name.to_owned());
    let ssh = Ssh {
        host: notes.word(connector.take("host")).or(by_name.into()),
        user: notes.word(connector.take("user")),
        port: notes.read(connector.take("port")),
        key: notes.key(connector.take("private_key"), connector.take("private_key_content")),
        password: notes.password("SSH_PASSWORD", connector.take("password")),
        ..Ssh::default()
    };
    notes.leftovers(connector, |_| true);
    with_defaults(ssh)
}
