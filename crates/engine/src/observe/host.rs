//! Turns a host's answers into typed facts.

use std::collections::BTreeMap;

use provision_inventory::{Cluster, HostPath, Member};
use provision_plan::flags::{Flags, Storage};
use provision_plan::ids::{ClusterId, MemberId};
use provision_plan::observed::{
    Current, Data, Host, PathKind, PathState, Pulse, Stage, UnitState, Unreachable, Volume,
};
use provision_plan::record::{Ownership, Record};
use provision_plan::stored::StoredError;
use provision_spec::Arch;

use super::{certificates, system};
use crate::script::{Facts, property};

pub(crate) fn interpret(
    cluster: &Cluster,
    member: Option<&Member>,
    facts: &Facts,
    pulse: Pulse,
) -> Result<Host, Unreachable> {
    let unusable = |message: String, hint: &str| Unreachable {
        stage: Stage::Inspection,
        message,
        hint: hint.into(),
    };
    let [machine, uname, clock] = facts.one("system").unwrap_or_default();
    let arch = Arch::from_uname(uname).ok_or_else(|| {
        unusable(format!("etcd has no release for its architecture, {uname}"), "use another host")
    })?;
    let clock = clock
        .parse()
        .map_err(|_| unusable("it did not tell the time".into(), "install coreutils"))?;
    let record = facts.file("record").map(Record::parse).transpose().map_err(|error| {
        let hint = match error {
            StoredError::Newer { .. } => {
                "use the release of etcdctl-provision that wrote it, or a later one"
            }
            StoredError::Damaged(_) => {
                "restore that file from a backup of the host, or reinstall the host"
            }
        };
        unusable(format!("{}/record.json {error}", cluster.config_dir()), hint)
    })?;

    let trust = certificates::authorities(facts.file("trust").unwrap_or_default());
    let recorded = record.iter().flat_map(|record| &record.authorities);
    let known: String = trust.iter().chain(recorded).map(|ca| ca.pem.as_str()).collect();
    let last_part = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let current = facts.one("current").map(|[generation, bin]| Current {
        generation: last_part(generation),
        flags: Flags::parse(facts.file("flags").unwrap_or_default().lines()),
        version: last_part(bin).parse().ok(),
        trust,
    });

    let at_current = current.as_ref().and_then(|it| data(facts, "current", it.flags.storage()?));
    let at_wanted = member.and_then(|member| data(facts, "wanted", Storage::of(member)));
    let (data, data_at_destination) = match at_current {
        Some(data) => {
            let other = at_wanted.filter(|other| other.storage.wal != data.storage.wal);
            (Some(data), other)
        }
        None => (at_wanted, None),
    };
    let marked = |name| facts.all("mark").any(|[mark]| mark == name);
    let pairs = |kind| facts.all(kind).map(|[key, value]| (key.to_owned(), value.to_owned()));
    let paths = paths(facts);
    let [fib_trie] = facts.one("ipv4").unwrap_or_default();

    Ok(Host {
        machine: machine.to_owned(),
        arch,
        clock,
        addresses: system::addresses(fib_trie, facts.file("ipv6").unwrap_or_default()),
        resolved: facts
            .one("resolved")
            .map(|[answer]| system::resolved(answer))
            .unwrap_or_default(),
        had_wal: marked("had-wal"),
        held: marked("hold"),
        volumes: volumes(facts),
        installed: facts.all("installed").map(|[folder]| folder.to_owned()).collect(),
        users: pairs("user")
            .filter(|(_, entry)| !entry.is_empty())
            .map(|(name, entry)| (name, entry.contains(":etcdctl-provision --")))
            .collect(),
        units: pairs("unit").filter_map(|(name, shown)| Some((name, unit(&shown)?))).collect(),
        sysctls: facts
            .all("sysctl")
            .map(|[key, _, value]| (key.into(), value.trim().into()))
            .collect(),
        commands: pairs("command").collect(),
        certificates: certificates::on_host(cluster, facts, &paths, &known),
        record,
        current,
        data,
        data_at_destination,
        paths,
        incumbent: None,
        pulse,
    })
}

/// A log that cannot be read is still data, and belongs to no cluster.
fn data(facts: &Facts, place: &str, storage: Storage) -> Option<Data> {
    let [_, dump] = facts.all("wal").find(|[found, _]| *found == place)?;
    let head = hex::decode(dump.split_whitespace().collect::<String>()).unwrap_or_default();
    let owner = provision_etcd::wal::owner(&head).unwrap_or_default();
    Some(Data {
        storage,
        member_id: MemberId(owner.member_id),
        cluster_id: ClusterId(owner.cluster_id),
    })
}

fn unit(shown: &str) -> Option<UnitState> {
    let active = !matches!(property(shown, "ActiveState"), "inactive" | "failed" | "");
    let fragment = property(shown, "FragmentPath");
    (active || !fragment.is_empty()).then(|| UnitState {
        fragment: fragment.to_owned(),
        // A unit without an [Install] section is as enabled as it can be.
        enabled: matches!(property(shown, "UnitFileState"), "enabled" | "static" | "indirect"),
        active,
    })
}

fn paths(facts: &Facts) -> BTreeMap<HostPath, PathState> {
    let about = |kind, path: &str| {
        facts.all(kind).find(|[it, _]| *it == path).map(|[_, value]| value.to_owned())
    };
    let states = facts.all("stat").filter_map(|[path, kind, owner, group, mode, uid, gid]| {
        let kind = match kind {
            "directory" => PathKind::Directory,
            "symbolic link" => PathKind::Link(about("link", path).unwrap_or_default()),
            "regular file" | "regular empty file" => PathKind::File {
                sha256: about("sum", path).unwrap_or_default(),
                installed_sha256: about("installed-sum", path),
                content: about("content", path),
            },
            _ => PathKind::Other,
        };
        let name = |name: &str, id: &str| if name == "UNKNOWN" { id } else { name }.to_owned();
        let mode = u32::from_str_radix(mode, 8).ok()?;
        let ownership = Ownership { owner: name(owner, uid), group: name(group, gid), mode };
        Some((path.parse().ok()?, PathState { kind, ownership }))
    });
    states.collect()
}

fn volumes(facts: &Facts) -> BTreeMap<HostPath, Volume> {
    let [mounted, fstab] = facts.one("mounts").unwrap_or_default();
    let volumes = facts.all("volume").filter_map(|[dir, real, blocks, inode]| {
        let entries = || facts.all("entry").filter(|[parent, _, _]| *parent == dir);
        let mount = system::mount_of(real, mounted).unwrap_or("/");
        let due = system::mount_of(real, fstab).map(|due| due.trim_end_matches('/'));
        let numbers = blocks.split(' ').map(|number| number.parse().unwrap_or(0));
        let volume = Volume {
            unmounted: due.filter(|due| due.len() > mount.len()).map(Into::into),
            mount: mount.to_owned(),
            inode: (!inode.is_empty()).then(|| inode.to_owned()),
            entries: entries().map(|[_, name, _]| name.to_owned()).collect(),
            nested_data: entries()
                .filter(|[.., nested]| *nested == "yes")
                .map(|[_, name, _]| name.into())
                .collect(),
            free_bytes: numbers.fold(1, u64::saturating_mul),
        };
        Some((dir.parse().ok()?, volume))
    });
    volumes.collect()
}
