//! Turns a host's answers into typed facts.

use std::collections::BTreeMap;

use provision_inventory::{Cluster, HostPath, Member};
use provision_plan::state::stored::StoredError;
use provision_plan::state::{
    Barrier, ClusterId, Current, Damage, DamageKind, Data, Fact, Flags, Host, Inspection, MemberId,
    MemberStatus, Ownership, PathKind, PathState, Record, Stage, Storage, UnitState, Unreachable,
    Volume, layout, outline,
};
use provision_spec::Arch;

use super::{certificates, kubernetes, secrets, system};
use crate::controller::keys::Keys;
use crate::controller::pem::authorities;
use crate::service::status::status_from;
use crate::session::{Facts, Node, cannot_read, property, undump};
use crate::{Failure, Session};

/// What the host has answered to [`questions`](super::questions::script), with its member's status.
pub(super) async fn from_answer(
    session: &Session,
    node: &Node,
    answer: Result<Facts, Failure>,
    old: Option<&Storage>,
) -> Result<Host, Unreachable> {
    let unseen = |failure: Failure| {
        let stage = if node.ssh().is_alive() { Stage::Inspection } else { Stage::Route };
        Unreachable::new(stage, failure.message, failure.hint)
    };
    let (cluster, facts) = (&session.cluster, answer.map_err(unseen)?);
    let status = status_from(node, &facts).await.map_err(unseen)?;
    let member = cluster.member(&node.id.0);
    let mut host = interpret(cluster, (member, old), &facts, status, &session.keys)?;
    let tasks =
        member.filter(|_| !cluster.playbooks.is_empty()).map(|member| outline(cluster, member));
    secrets::compare(
        &tasks.transpose().map_err(|error| unseen(error.into()))?.unwrap_or_default(),
        &mut host,
    );
    Ok(host)
}

fn interpret(
    cluster: &Cluster,
    (member, old): (Option<&Member>, Option<&Storage>),
    facts: &Facts,
    status: MemberStatus,
    keys: &Keys,
) -> Result<Host, Unreachable> {
    let unusable = |message: String, hint: &str| Unreachable::new(Stage::Inspection, message, hint);
    if let Some(unread) = facts.unread() {
        return Err(Unreachable::unread(unread, &status));
    }
    let garbled = |what: &str| {
        Unreachable::unread(cannot_read(what, "the host's answer cannot be parsed"), &status)
    };
    let told = |kind| facts.one(kind).map(|[value]| value).filter(|value| !value.is_empty());
    let uname = told("architecture").ok_or_else(|| garbled("its architecture"))?;
    let arch = Arch::from_uname(uname).ok_or_else(|| {
        unusable(format!("etcd has no release for its architecture, {uname}"), "use another host")
    })?;
    let clock =
        told("clock").and_then(|clock| clock.parse().ok()).ok_or_else(|| garbled("its clock"))?;
    let machine = told("machine").ok_or_else(|| garbled("its boot ID"))?;
    let fib_trie = told("ipv4").ok_or_else(|| garbled("its addresses"))?;
    let newer = |path: HostPath, error: StoredError| {
        let hint = "use the release of etcdctl-provision that wrote it, or a later one";
        unusable(format!("{path} {error}"), hint)
    };
    let (record, record_fault) = match facts.file("record").map(Record::parse).transpose() {
        Ok(record) => (record, None),
        Err(fault @ StoredError::Damaged(_)) => (None, Some(fault.to_string())),
        Err(error) => return Err(newer(cluster.config_dir().join("record.json"), error)),
    };
    let ledger =
        certificates::ledger(facts).map_err(|error| newer(layout::ledger(cluster), error))?;
    let trust = authorities(facts.file("trust").unwrap_or_default());
    let recorded = record.iter().flat_map(|record| &record.authorities);
    let known: String = trust.iter().chain(recorded).map(|ca| ca.pem.as_str()).collect();
    let last_part = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let current = facts.one("current").map(|[generation, bin]| Current {
        generation: last_part(generation),
        flags: Flags::parse(facts.file("flags").unwrap_or_default().lines()),
        version: last_part(bin).parse().ok(),
        trust,
    });

    let configured = current.as_ref().and_then(|current| current.flags.storage());
    // The script has read the flags too, to know where to look.
    if configured.as_ref().is_some_and(|storage| told("storage") != Some(storage.data_dir.as_str()))
    {
        return Err(garbled(&format!("{}/current/flags", cluster.config_dir())));
    }
    let configured = configured.or(old.cloned());
    let wanted = member.map(Storage::of);
    let stays = configured.as_ref().map(|storage| &storage.wal)
        == wanted.as_ref().map(|storage| &storage.wal);
    let (data, data_at_destination) =
        match (data(facts, "current", configured), data(facts, "wanted", wanted)) {
            (Fact::Absent, at_wanted) => (at_wanted, Fact::Absent),
            (data, _) if stays => (data, Fact::Absent),
            both => both,
        };

    let garbled_log = garbled_log(facts).filter(|_| record.is_some() && data.unread().is_some());
    let inspection = Inspection { damage: garbled_log, ..Inspection::default() };
    let marked = |name| facts.all("mark").any(|[mark]| mark == name);
    let pairs = |kind| facts.all(kind).map(|[key, value]| (key.to_owned(), value.to_owned()));
    let paths = paths(facts).ok_or_else(|| garbled("the state of a file"))?;
    if let Some([name, _]) =
        facts.all("unit").find(|[_, shown]| property(shown, "ActiveState").is_empty())
    {
        return Err(garbled(&format!("the state of {name}")));
    }

    let certificates = certificates::on_host(cluster, facts, &paths, &known);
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
        volumes: volumes(facts).ok_or_else(|| garbled("its mounts and free space"))?,
        originals: facts.all("original").map(|[name]| name.to_owned()).collect(),
        snapshot_dir: told("backup-dir").map(Into::into),
        record_fault,
        barriers: barriers(facts),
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
        commands: facts.all("command").map(|[id, _, sum]| (id.into(), sum.trim().into())).collect(),
        requests: certificates::requests(facts, certificates.as_ref(), &keys.chain),
        revoked: certificates::revoked(cluster, facts, &paths),
        certificates,
        ledger,
        secrets: BTreeMap::new(),
        record,
        current,
        data,
        data_at_destination,
        paths,
        kubernetes: kubernetes::interpret(facts),
        existing_etcd: None,
        status,
        inspection,
    })
}

fn data(facts: &Facts, place: &str, storage: Option<Storage>) -> Fact<Data> {
    let at_place = |kind| facts.all(kind).find(|[found, _, _]| *found == place);
    if let Some([_, segment, complaint]) = at_place("wal-unread") {
        return Fact::Unread(cannot_read(segment, complaint));
    }
    let Some(([_, segment, dump], storage)) = at_place("wal").zip(storage) else {
        return Fact::Absent;
    };
    match owner(dump) {
        Some((member_id, cluster_id)) => Fact::Present(Data { storage, member_id, cluster_id }),
        None => Fact::Unread(format!("{segment} does not start with a WAL header")),
    }
}

fn owner(dump: &str) -> Option<(MemberId, ClusterId)> {
    let owner = provision_etcd::wal::owner(&undump(dump)?)?;
    (owner.member_id != 0 && owner.cluster_id != 0)
        .then_some((MemberId(owner.member_id), ClusterId(owner.cluster_id)))
}

/// The member's own log was read, and is no log. A segment that etcd is just making is not yet
/// under that name, and an answer that is cut short shows nothing.
fn garbled_log(facts: &Facts) -> Option<Damage> {
    let [_, segment, dump] = facts.all("wal").find(|[place, _, _]| *place == "current")?;
    (undump(dump)?.len() == 128 && owner(dump).is_none()).then(|| Damage {
        kind: DamageKind::Log,
        evidence: format!("{segment} does not start with a WAL header"),
        needs_thorough: false,
    })
}

fn unit(shown: &str) -> Option<UnitState> {
    let active = !matches!(property(shown, "ActiveState"), "inactive" | "failed");
    let fragment = property(shown, "FragmentPath");
    (active || !fragment.is_empty()).then(|| UnitState {
        fragment: fragment.to_owned(),
        // A unit without an [Install] section is as enabled as it can be.
        enabled: matches!(property(shown, "UnitFileState"), "enabled" | "static" | "indirect"),
        active,
    })
}

fn paths(facts: &Facts) -> Option<BTreeMap<HostPath, PathState>> {
    let about = |kind, path: &str| {
        facts.all(kind).find(|[of, _]| *of == path).map(|[_, value]| value.to_owned())
    };
    // A stray file among the generations may have a name that is no path of ours.
    let named = facts.all::<7>("stat").filter(|[path, ..]| path.parse::<HostPath>().is_ok());
    let states = named.map(|[path, kind, owner, group, mode, uid, gid]| {
        let kind = match kind {
            "directory" => PathKind::Directory,
            "symbolic link" => PathKind::Link(about("link", path)?),
            "regular file" | "regular empty file" => PathKind::File {
                // None is taken of a certificate, or of a file where a link is wanted.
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

fn barriers(facts: &Facts) -> BTreeMap<HostPath, Barrier> {
    let [mounted] = facts.one("mounts").unwrap_or_default();
    let barriers = facts.all("writable").filter_map(|[folder, writable, real]| {
        let (_, options) = system::mount_with_options(real, mounted).unwrap_or_default();
        let barrier = match options.split(',').any(|option| option == "noexec") {
            _ if writable == "no" => Barrier::ReadOnly,
            true => Barrier::NoExec,
            false => return None,
        };
        Some((folder.parse().ok()?, barrier))
    });
    barriers.collect()
}

fn volumes(facts: &Facts) -> Option<BTreeMap<HostPath, Volume>> {
    let [mounted] = facts.one("mounts").filter(|[mounted]| !mounted.is_empty())?;
    let fstab = &facts.file("fstab").map(system::planned_mounts).unwrap_or_default();
    let is_a_volume = |inode: &str| facts.all("volume").any(|[_, _, _, own, _]| own == inode);
    let volumes = facts.all("volume").map(|[dir, real, blocks, inode, holds]| {
        let entries = || facts.all("entry").filter(|[parent, _, _]| *parent == dir);
        let mount = system::mount_of(real, mounted).unwrap_or("/");
        let due = system::mount_of(real, fstab).map(|due| due.trim_end_matches('/'));
        let (count, size) = blocks.split_once(' ')?;
        let volume = Volume {
            unmounted: due.filter(|due| due.len() > mount.len()).map(Into::into),
            mount: mount.to_owned(),
            inode: (!inode.is_empty()).then(|| inode.to_owned()),
            entries: entries().map(|[_, name, _]| name.to_owned()).collect(),
            nested_data: entries()
                .filter(|[.., nested]| *nested == "yes")
                .map(|[_, name, _]| name.into())
                .collect(),
            enclosing_data: facts
                .all("enclosed")
                .filter(|[inner, _, inode]| *inner == dir && !is_a_volume(inode))
                .map(|[_, outer, _]| outer.parse().ok())
                .collect::<Option<_>>()?,
            has_database: holds.contains("database"),
            has_log: holds.contains("log"),
            free_bytes: count.parse::<u64>().ok()?.saturating_mul(size.parse().ok()?),
        };
        Some((dir.parse().ok()?, volume))
    });
    volumes.collect()
}
