//! Turns a host's answers to the audit into typed facts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use provision_doctor::audit::facts::{
    AuditFacts, CataloguedPath, Container, DropIn, Kind, Linked, Listener, Package, PathFacts,
    Printed, Process, Startup, Unit,
};
use provision_inventory::HostPath;
use provision_plan::state::Record;

use super::catalogue::Catalogue;
use crate::controller::pem::authorities;
use crate::observe::foreign;
use crate::observe::foreign::{key_files, supervisor};
use crate::observe::system::kernel_address;
use crate::session::{Facts, property};

pub(super) fn interpret(facts: &Facts, catalogue: &Catalogue) -> AuditFacts {
    let entries = catalogue.entries();
    let listed = facts.all("listed").filter_map(|[number, path]| {
        let entry = entries.get(number.parse::<usize>().ok()?)?;
        Some(CataloguedPath {
            path: path.parse().ok()?,
            origin: entry.origin.into(),
            role: entry.role.clone(),
        })
    });
    let records = facts.all("record").filter_map(|[path, text]| {
        Some((
            path.rsplit('/').nth(1)?.to_owned(),
            Record::parse(text).map_err(|fault| fault.to_string()),
        ))
    });
    let drop_ins = facts.all("drop-in").filter_map(|[unit, path, starts, mentions]| {
        let (unit, path) = (unit.to_owned(), path.parse().ok()?);
        Some(DropIn { unit, path, sets_command: starts != "0", mentions_etcd: mentions != "0" })
    });
    let listeners = facts.all("listener").filter_map(|[address, pid]| {
        Some(Listener { address: socket_address(address)?, pid: pid.parse().ok() })
    });
    let containers = facts.all("containers").flat_map(|[list]| list.lines()).filter_map(|line| {
        let (id, rest) = line.split_once(' ')?;
        Some(Container { id: id.into(), name: rest.split(' ').next()?.into() })
    });
    let startup = facts.all("startup").filter_map(|[home, path, text]| {
        Some(Startup { path: path.parse().ok()?, home: home.parse().ok(), text: text.into() })
    });
    let printed = facts.all("printed").map(|[account, text, trace]| Printed {
        account: account.into(),
        text: text.into(),
        trace: trace.into(),
    });
    let programs = facts.all("programs").filter_map(|[dir, names]| {
        Some((dir.parse().ok()?, names.lines().map(Into::into).collect()))
    });
    let one_path = |kind| facts.all(kind).filter_map(|[path]| path.parse::<HostPath>().ok());
    let by_path =
        |kind| facts.all(kind).filter_map(|[path, text]| Some((path.parse().ok()?, text)));
    AuditFacts {
        records: records.collect(),
        marked_for_removal: facts
            .file("removal_marks")
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect(),
        paths: entries_on_disk(facts),
        absent: one_path("absent").collect(),
        shared_with_kubernetes: shared_with_kubernetes(facts),
        listed: listed.collect(),
        units: facts.all("unit").filter_map(unit).collect(),
        drop_ins: drop_ins.collect(),
        dangling: one_path("dangling").collect(),
        processes: facts.all("process").filter_map(|row| process(facts, row)).collect(),
        listeners: listeners.collect(),
        containers: containers.collect(),
        pods: by_path("pod").map(|(path, named)| (path, paths(named))).collect(),
        cron: by_path("cron").map(|(path, text)| (path, text.to_owned())).collect(),
        startup: startup.collect(),
        printed: printed.collect(),
        programs: programs.collect(),
        watched_programs: catalogue.programs.iter().cloned().collect(),
    }
}

fn shared_with_kubernetes(facts: &Facts) -> BTreeSet<HostPath> {
    let is_shared =
        |pem| authorities(pem).iter().any(|ca| foreign::signs_for_kubernetes(facts, ca));
    let shared = facts.all("ca").filter(|[_, pem]| is_shared(pem));
    let files = shared.flat_map(|[file, _]| key_files(file).into_iter().chain([file.to_owned()]));
    files.filter_map(|file| file.parse().ok()).collect()
}

fn paths<T: FromIterator<HostPath>>(lines: &str) -> T {
    lines.lines().filter_map(|line| line.parse().ok()).collect()
}

fn entries_on_disk(facts: &Facts) -> BTreeMap<HostPath, PathFacts> {
    let not_pem: BTreeSet<_> = facts.all("not-pem").flat_map(|[list]| list.lines()).collect();
    let dpkg = facts.all("dpkg").flat_map(|[list]| list.lines()).filter_map(|line| {
        let (list, path) = line.split_once(".list:")?;
        Some((path, Package::Deb(list.rsplit('/').next()?.split(':').next()?.into())))
    });
    let rpm = facts.all("rpm").map(|[path, name]| (path, Package::Rpm(name.into())));
    let packages: BTreeMap<_, _> = dpkg.chain(rpm).collect();
    let contents: BTreeMap<_, _> = facts.all("entries").map(|[dir, names]| (dir, names)).collect();

    let entries = facts.all("path").filter_map(|[path, kind, linked]| {
        let kind = match kind {
            "folder" => Kind::Folder,
            "data" => Kind::Data { database: true },
            "data-without-database" => Kind::Data { database: false },
            "wal" => Kind::Wal,
            "script" => Kind::Script,
            "dangling" => Kind::Dangling,
            _ if not_pem.contains(path) => Kind::NotPem,
            _ => Kind::File,
        };
        let linked = match linked {
            "no" => Linked::No,
            "itself" => Linked::Itself,
            _ => Linked::Above,
        };
        let package = packages.get(path).or_else(|| packages.get(path.strip_prefix("/usr")?));
        let names = contents.get(path).into_iter().flat_map(|names| names.lines());
        let contents = names.map(Into::into).collect();
        Some((path.parse().ok()?, PathFacts { kind, linked, package: package.cloned(), contents }))
    });
    entries.collect()
}

pub(crate) fn unit(
    [name, shown, files, program, named, stores, settings, mentions]: [&str; 8],
) -> Option<Unit> {
    let running = !matches!(property(shown, "ActiveState"), "inactive" | "failed" | "");
    let command =
        property(shown, "ExecStart").split(" ; ").find_map(|field| field.strip_prefix("argv[]="));
    let id = property(shown, "Id");
    (running || !files.is_empty()).then(|| Unit {
        name: name.to_owned(),
        alias_of: (!id.is_empty() && id != name).then(|| id.to_owned()),
        files: paths(files),
        running,
        enabled: property(shown, "UnitFileState") == "enabled",
        main_pid: property(shown, "MainPID").parse().ok().filter(|pid| *pid != 0),
        program: program.parse().ok(),
        words: command
            .unwrap_or_default()
            .split([' ', '"', '\''])
            .filter_map(|word| word.parse().ok())
            .collect(),
        named: paths(named),
        stores: paths(stores),
        settings: paths(settings),
        mentions_etcd: name.contains("etcd") || mentions != "0",
    })
}

fn process(
    facts: &Facts,
    [pid, name, status, program, groups]: [&str; 5],
) -> Option<(u32, Process)> {
    // The name in the second field may hold spaces and brackets.
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    let about = |kind| facts.all(kind).filter(|[of, _]| *of == pid).map(|[_, value]| value);
    let process = Process {
        name: name.to_owned(),
        started: fields.nth(18)?.parse().ok()?,
        program: program.parse().ok(),
        supervisor: supervisor(groups),
        is_etcd: about("etcd").next().is_some(),
        named: about("etcd").flat_map(paths::<Vec<_>>).collect(),
        holds: about("holds").flat_map(str::parse).collect(),
    };
    Some((pid.parse().ok()?, process))
}

fn socket_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    Some(SocketAddr::new(kernel_address(address)?, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_kernels_socket_addresses() {
        for (text, address) in [
            ("0100007F:094B", "127.0.0.1:2379"),
            ("00000000000000000000000000000000:094C", "[::]:2380"),
            ("0000000000000000FFFF00000B0200C0:094B", "192.0.2.11:2379"),
        ] {
            assert_eq!(socket_address(text), address.parse().ok());
        }
    }
}
