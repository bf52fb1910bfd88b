//! Etcds that are not ours, and whatever else listens on our ports.

use std::collections::BTreeSet;

use provision_inventory::HostPath;
use provision_plan::state::code::Code;
use provision_plan::state::layout;

use super::context::{Case, Fate};
use super::facts::{Process, Supervisor, Unit, file_name};
use super::{Purpose, units};
use crate::finding::Severity;

/// A unit with its processes, or a process that no unit of etcd's has started.
struct Etcd<'a> {
    unit: Option<&'a Unit>,
    processes: Vec<(u32, &'a Process)>,
}

pub(super) fn judge(case: &mut Case) {
    let mut explained = BTreeSet::new();
    for etcd in find(case) {
        let goes = judge_one(case, &etcd);
        let pids: BTreeSet<_> = etcd.processes.iter().map(|(pid, _)| Some(*pid)).collect();
        ports(case, |pid| pids.contains(&pid), goes);
        explained.extend(pids);
    }
    ports(case, |pid| !explained.contains(&pid), false);
    stopped_containers(case);
    if case.purpose != Purpose::Staying {
        other_clusters(case);
    }
}

fn unit_of(process: &Process) -> Option<&str> {
    match &process.supervisor {
        Supervisor::Unit(name) => Some(name),
        _ => None,
    }
}

fn find<'a>(case: &Case<'a>) -> Vec<Etcd<'a>> {
    let is_ours = |process| unit_of(process).is_some_and(|name| case.owner_of(name).is_some());
    let processes = case.scene.processes.iter().map(|(pid, process)| (*pid, process));
    let mut loose: Vec<_> = processes.filter(|(_, it)| it.is_etcd && !is_ours(it)).collect();
    let mut etcds = Vec::new();
    for unit in units::foreign(case) {
        let is_its = |(pid, process): &mut (u32, &Process)| {
            unit.main_pid == Some(*pid)
                || (unit.name.contains("etcd") && unit_of(process) == Some(&unit.name))
        };
        let processes: Vec<_> = loose.extract_if(.., is_its).collect();
        let starts_etcd = unit.program.iter().any(|it| file_name(it) == "etcd")
            || unit.words.iter().any(|word| word.as_str().ends_with("bin/etcd"));
        if starts_etcd || !processes.is_empty() || (unit.mentions_etcd && has_our_name(case, unit))
        {
            etcds.push(Etcd { unit: Some(unit), processes });
        }
    }
    etcds.extend(loose.into_iter().map(|process| Etcd { unit: None, processes: vec![process] }));
    etcds
}

fn has_our_name(case: &Case, unit: &Unit) -> bool {
    let ours = layout::unit_name(case.cluster);
    let is_alias = |other: &Unit| other.name == ours && other.alias_of.as_ref() == Some(&unit.name);
    unit.name == ours || case.scene.units.iter().any(is_alias)
}

impl Etcd<'_> {
    fn label(&self) -> String {
        let process = self.processes.first().map(|(pid, process)| match &process.supervisor {
            Supervisor::Docker(id) | Supervisor::Podman(id) => format!("container {id:.12}"),
            Supervisor::Kubelet => format!("process {pid}, in a pod"),
            Supervisor::OtherContainer => format!("process {pid}, in a container"),
            Supervisor::Unit(_) | Supervisor::None => format!("process {pid}"),
        });
        self.unit.map(|unit| unit.name.clone()).or(process).unwrap_or_default()
    }

    /// What a process has open counts for more than what its unit says.
    fn data(&self) -> BTreeSet<&HostPath> {
        match self.processes.is_empty() {
            true => self.unit.iter().flat_map(|unit| &unit.stores).collect(),
            false => self.processes.iter().flat_map(|(_, process)| &process.holds).collect(),
        }
    }

    /// Its unit's file first, then the rest by how much each says about its installer.
    fn paths(&self) -> Vec<&HostPath> {
        let first = self.unit.iter().flat_map(|it| it.files.iter().chain(&it.settings));
        let of_unit = self.unit.iter().flat_map(|it| it.program.iter().chain(&it.named));
        let of_processes =
            self.processes.iter().flat_map(|(_, it)| it.program.iter().chain(&it.named));
        first.chain(self.data()).chain(of_unit).chain(of_processes).collect()
    }

    /// What it has that the inventory wants.
    fn claims(&self, case: &Case) -> Vec<String> {
        let name =
            self.unit.filter(|unit| has_our_name(case, unit)).map(|_| "unit name".to_owned());
        let listeners = case.scene.listeners.iter().filter(|listener| {
            self.processes.iter().any(|(pid, _)| listener.pid == Some(*pid))
                && case.collides(listener.address)
        });
        let ports: BTreeSet<_> =
            listeners.map(|it| format!("port {}", it.address.port())).collect();
        let data = self.data().into_iter().find(|dir| {
            case.is_in_our_data_dir(dir) && !case.is_ours(dir) && !case.scene.is_gone(dir)
        });
        name.into_iter().chain(ports).chain(data.map(|_| "data directory".to_owned())).collect()
    }
}

/// Returns whether a purge stops it.
fn judge_one<'a>(case: &mut Case<'a>, etcd: &Etcd<'a>) -> bool {
    let (label, claims) = (etcd.label(), etcd.claims(case));
    let running = !etcd.processes.is_empty();
    let missing =
        etcd.unit.filter(|_| !running).and_then(|unit| units::missing_program(case, unit));
    let condemned = !running && etcd.unit.is_some_and(|it| case.scene.condemned.contains(&it.name));
    let unstoppable = etcd.processes.iter().any(|(_, process)| {
        // An instance of a template has no unit file of its own, and systemd would start it again.
        let instance =
            unit_of(process).is_some_and(|name| name.contains("etcd") && name.contains('@'));
        matches!(process.supervisor, Supervisor::Kubelet | Supervisor::OtherContainer)
            || (instance && etcd.unit.is_none())
    });
    let goes = !unstoppable && (!claims.is_empty() || missing.is_some() || condemned);
    let package =
        etcd.unit.and_then(|unit| unit.files.iter().find_map(|it| case.scene.package(it)));

    let mut message = match (missing, running) {
        (Some(program), _) => format!("{label} would start {program}, which is gone"),
        (None, true) => format!("an etcd that is not ours is running ({label})"),
        (None, false) => format!("{label} is the unit of an etcd that is not ours"),
    };
    message += &match claims.is_empty() {
        true if goes => String::new(),
        true => "; it is not in our way".to_owned(),
        false => format!("; it has our {}", claims.join(", ")),
    };
    let elsewhere = "give this cluster another etcd.service, data_dir and ports";
    let adoptable = running
        && case.has_no_cluster_yet()
        && etcd.unit.is_some_and(|unit| has_our_name(case, unit));
    case.adoptable |= adoptable;
    let fate = match (goes, package) {
        _ if adoptable => Fate::Kept(format!(
            "take it over with `apply --adopt`, remove it with `reset --purge`, or {elsewhere}"
        )),
        (false, _) if claims.is_empty() => Fate::Kept("none is needed".into()),
        (false, _) => Fate::Kept(format!(
            "have what runs it remove it (for a static pod, move its manifest out of \
             /etc/kubernetes/manifests; for a unit, `systemctl disable --now` it), or {elsewhere}"
        )),
        (true, Some(package)) => {
            message +=
                &format!(". The package {} has a unit of this name, which stays", package.name());
            let fix = format!("run {}; or {elsewhere}", package.removal());
            let spent = !running && etcd.data().iter().all(|dir| case.scene.is_gone(dir));
            if spent { Fate::Kept(fix) } else { Fate::Begun(fix) }
        }
        (true, None) if missing.is_some() => {
            Fate::Cleared(format!("disable {label} and delete its file"))
        }
        (true, None) if claims.is_empty() => Fate::Cleared("remove it by hand".into()),
        (true, None) => Fate::Cleared(elsewhere.into()),
    };
    let severity = match (claims.is_empty(), goes) {
        (false, _) => Severity::Error,
        (true, true) => Severity::Warning,
        (true, false) => Severity::Note,
    };
    let code = if missing.is_some() { Code::UnitBroken } else { Code::Leftover };
    case.report((code, severity), etcd.paths(), message, fate);

    case.judged.extend(etcd.unit.map(|unit| unit.name.as_str()));
    if goes {
        condemn(case, etcd);
    } else {
        let who = format!("another etcd ({label})");
        case.an_etcd_stays = true;
        case.uses(&who, etcd.paths());
        case.used_by_etcd.extend(etcd.paths().into_iter().map(|path| (path.clone(), who.clone())));
    }
    goes
}

fn condemn(case: &mut Case, etcd: &Etcd) {
    case.traced.extend(etcd.data().into_iter().cloned());
    if let Some(unit) = etcd.unit {
        units::remove(case, unit);
        // A shell or an environment file that others share is not the unit's to take along.
        let program = unit.program.iter().filter(|it| file_name(it) == "etcd");
        let settings = unit.settings.iter().filter(|it| it.as_str().contains("etcd"));
        case.traced.extend(program.chain(settings).cloned());
    }
    for (pid, process) in &etcd.processes {
        let stop = &mut case.cleanup.stop;
        match &process.supervisor {
            Supervisor::Docker(id) => stop.containers.push(("docker", id.clone())),
            Supervisor::Podman(id) => stop.containers.push(("podman", id.clone())),
            _ if etcd.unit.is_none() => stop.processes.push((*pid, process.started)),
            _ => {}
        }
    }
}

/// Reports the listeners of these processes, which a purge stops if they are `doomed`.
fn ports(case: &mut Case, of: impl Fn(Option<u32>) -> bool, doomed: bool) {
    let (scene, mut told) = (case.scene, BTreeSet::new());
    for listener in scene.listeners.iter().filter(|it| of(it.pid)) {
        let process = listener.pid.and_then(|pid| Some((pid, scene.processes.get(&pid)?)));
        let unit = process.and_then(|(_, process)| unit_of(process));
        let service = unit.and_then(|unit| case.owner_of(unit));
        let (address, port) = (listener.address, listener.address.port());
        if service == Some(case.cluster.etcd.service.as_str())
            || !case.collides(address)
            || !told.insert((port, listener.pid))
        {
            continue;
        }
        let holder = match (process, unit) {
            (Some((pid, it)), Some(unit)) => format!("{} (process {pid}, {unit})", it.name),
            (Some((pid, it)), None) => format!("{} (process {pid})", it.name),
            (None, _) => "a process that cannot be seen".to_owned(),
        };
        let etcd = &case.cluster.etcd;
        let keys = [(etcd.client_port, "client_port"), (etcd.peer_port, "peer_port")];
        let key = keys.iter().find(|(it, _)| *it == port).map_or("metrics_port", |(_, key)| key);
        let fate = match service {
            Some(_) => {
                Fate::Kept(format!("that is another cluster of ours; set another etcd.{key}"))
            }
            None if doomed => Fate::Cleared(format!("set another etcd.{key}")),
            None => Fate::Kept(format!("stop it, or set another etcd.{key}")),
        };
        let program = process.and_then(|(_, process)| process.program.as_ref());
        let message = format!("{holder} listens on {address}");
        let is_etcd = service.is_none() && process.is_some_and(|(_, it)| it.is_etcd);
        let finding = case.report((Code::PortInUse, Severity::Error), program, message, fate);
        finding.symptom_of = is_etcd.then_some(Code::Leftover);
    }
}

fn stopped_containers(case: &mut Case) {
    let scene = case.scene;
    for container in &scene.containers {
        let docker = Supervisor::Docker(container.id.clone());
        // The kubelet names its containers k8s_…, and clears them itself.
        if container.name.starts_with("k8s_")
            || scene.processes.values().any(|it| it.supervisor == docker)
        {
            continue;
        }
        let name = &container.name;
        let message = format!("the container {name} is named after etcd, and runs none");
        let fate = Fate::Kept(format!("if it is not needed, run `docker rm {name}`"));
        case.report((Code::Leftover, Severity::Note), None, message, fate);
    }
}

fn other_clusters(case: &mut Case) {
    let (scene, cluster) = (case.scene, case.cluster);
    for (service, record) in scene.records.iter().filter(|it| it.0 != cluster.etcd.service.as_str())
    {
        let name = record.as_ref().map_or(service.as_str(), |record| record.cluster.as_str());
        let message = format!("our cluster {name} also has a member here, as {service}.service");
        let folder = cluster.config_dir().parent().map(|root| root.join(service));
        let fate = Fate::Kept("none is needed; its own inventory resets it".into());
        case.report((Code::OtherCluster, Severity::Note), &folder, message, fate);
    }
}
