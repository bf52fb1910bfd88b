//! Etcds that are not ours, and whatever else listens on our ports.

use std::collections::BTreeSet;

use provision_inventory::HostPath;
use provision_plan::state::{Code, layout};

use super::context::{AuditContext, Remedy};
use super::facts::{Process, Supervisor, Unit, file_name};
use super::{Purpose, units};
use crate::Severity;

/// A unit with its processes, or a process that no unit of etcd's has started.
struct Etcd<'a> {
    unit: Option<&'a Unit>,
    processes: Vec<(u32, &'a Process)>,
}

pub(super) fn judge(context: &mut AuditContext) {
    let mut explained = BTreeSet::new();
    for etcd in find(context) {
        let goes = judge_one(context, &etcd);
        let pids: BTreeSet<_> = etcd.processes.iter().map(|(pid, _)| Some(*pid)).collect();
        ports(context, |pid| pids.contains(&pid), goes);
        explained.extend(pids);
    }
    ports(context, |pid| !explained.contains(&pid), false);
    stopped_containers(context);
    if context.purpose != Purpose::Staying {
        other_clusters(context);
    }
}

fn unit_of(process: &Process) -> Option<&str> {
    match &process.supervisor {
        Supervisor::Unit(name) => Some(name),
        _ => None,
    }
}

fn find<'a>(context: &AuditContext<'a>) -> Vec<Etcd<'a>> {
    let is_ours = |process| unit_of(process).is_some_and(|name| context.owner_of(name).is_some());
    let processes = context.audit_facts.processes.iter().map(|(pid, process)| (*pid, process));
    let mut loose: Vec<_> =
        processes.filter(|(_, process)| process.is_etcd && !is_ours(process)).collect();
    let mut etcds = Vec::new();
    for unit in units::foreign(context) {
        let is_its = |(pid, process): &mut (u32, &Process)| {
            unit.main_pid == Some(*pid)
                || (unit.name.contains("etcd") && unit_of(process) == Some(&unit.name))
        };
        let processes: Vec<_> = loose.extract_if(.., is_its).collect();
        let starts_etcd = unit.program.iter().any(|program| file_name(program) == "etcd")
            || unit.words.iter().any(|word| word.as_str().ends_with("bin/etcd"));
        if starts_etcd
            || !processes.is_empty()
            || (unit.mentions_etcd && has_our_name(context, unit))
        {
            etcds.push(Etcd { unit: Some(unit), processes });
        }
    }
    etcds.extend(loose.into_iter().map(|process| Etcd { unit: None, processes: vec![process] }));
    etcds
}

fn has_our_name(context: &AuditContext, unit: &Unit) -> bool {
    let ours = layout::unit_name(context.cluster);
    let is_alias = |other: &Unit| other.name == ours && other.alias_of.as_ref() == Some(&unit.name);
    unit.name == ours || context.audit_facts.units.iter().any(is_alias)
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
        let first = self.unit.iter().flat_map(|unit| unit.files.iter().chain(&unit.settings));
        let of_unit = self.unit.iter().flat_map(|unit| unit.program.iter().chain(&unit.named));
        let of_processes = self
            .processes
            .iter()
            .flat_map(|(_, process)| process.program.iter().chain(&process.named));
        first.chain(self.data()).chain(of_unit).chain(of_processes).collect()
    }

    /// What it has that the inventory wants.
    fn claims(&self, context: &AuditContext) -> Vec<String> {
        let name =
            self.unit.filter(|unit| has_our_name(context, unit)).map(|_| "unit name".to_owned());
        let listeners = context.audit_facts.listeners.iter().filter(|listener| {
            self.processes.iter().any(|(pid, _)| listener.pid == Some(*pid))
                && context.collides(listener.address)
        });
        let ports: BTreeSet<_> =
            listeners.map(|listener| format!("port {}", listener.address.port())).collect();
        let data = self.data().into_iter().find(|dir| {
            context.is_in_our_data_dir(dir)
                && !context.is_ours(dir)
                && !context.audit_facts.is_gone(dir)
        });
        name.into_iter().chain(ports).chain(data.map(|_| "data directory".to_owned())).collect()
    }
}

/// Returns whether a purge stops it.
fn judge_one<'a>(context: &mut AuditContext<'a>, etcd: &Etcd<'a>) -> bool {
    let (label, claims) = (etcd.label(), etcd.claims(context));
    let running = !etcd.processes.is_empty();
    let missing =
        etcd.unit.filter(|_| !running).and_then(|unit| units::missing_program(context, unit));
    let marked_for_removal = !running
        && etcd
            .unit
            .is_some_and(|unit| context.audit_facts.marked_for_removal.contains(&unit.name));
    let unstoppable = etcd.processes.iter().any(|(_, process)| {
        // An instance of a template has no unit file of its own, and systemd would start it again.
        let instance =
            unit_of(process).is_some_and(|name| name.contains("etcd") && name.contains('@'));
        matches!(process.supervisor, Supervisor::Kubelet | Supervisor::OtherContainer)
            || (instance && etcd.unit.is_none())
    });
    let goes = !unstoppable && (!claims.is_empty() || missing.is_some() || marked_for_removal);
    let package = etcd
        .unit
        .and_then(|unit| unit.files.iter().find_map(|file| context.audit_facts.package(file)));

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
        && context.has_no_cluster_yet()
        && etcd.unit.map_or(!claims.is_empty(), |unit| has_our_name(context, unit));
    context.adoptable |= adoptable;
    let remedy = match (goes, package) {
        (false, _) if adoptable => Remedy::Kept(format!(
            "adopt it with `apply --adopt`, have what runs it remove it, or {elsewhere}"
        )),
        _ if adoptable => Remedy::Kept(format!(
            "adopt it with `apply --adopt`, remove it with `reset --purge`, or {elsewhere}"
        )),
        (false, _) if claims.is_empty() => Remedy::Kept("none is needed".into()),
        (false, _) => Remedy::Kept(format!(
            "have what runs it remove it (for a static pod, move its manifest out of \
             /etc/kubernetes/manifests; for a unit, `systemctl disable --now` it), or {elsewhere}"
        )),
        (true, Some(package)) => {
            message +=
                &format!(". The package {} has a unit of this name, which stays", package.name());
            let fix = format!("run {}; or {elsewhere}", package.removal());
            let spent = !running && etcd.data().iter().all(|dir| context.audit_facts.is_gone(dir));
            if spent { Remedy::Kept(fix) } else { Remedy::Begun(fix) }
        }
        (true, None) if missing.is_some() => {
            Remedy::Cleared(format!("disable {label} and delete its file"))
        }
        (true, None) if claims.is_empty() => Remedy::Cleared("remove it by hand".into()),
        (true, None) => Remedy::Cleared(elsewhere.into()),
    };
    let severity = match (claims.is_empty(), goes) {
        (false, _) => Severity::Error,
        (true, true) => Severity::Warning,
        (true, false) => Severity::Note,
    };
    let code = if missing.is_some() { Code::UnitBroken } else { Code::Leftover };
    context.report((code, severity), etcd.paths(), message, remedy);

    context.judged.extend(etcd.unit.map(|unit| unit.name.as_str()));
    if goes {
        mark_for_removal(context, etcd);
    } else {
        let who = format!("another etcd ({label})");
        context.an_etcd_stays = true;
        context.uses(&who, etcd.paths());
        context
            .used_by_etcd
            .extend(etcd.paths().into_iter().map(|path| (path.clone(), who.clone())));
    }
    goes
}

fn mark_for_removal(context: &mut AuditContext, etcd: &Etcd) {
    context.traced.extend(etcd.data().into_iter().cloned());
    if let Some(unit) = etcd.unit {
        units::remove(context, unit);
        // A shell or an environment file that others share is not the unit's to take along.
        let program = unit.program.iter().filter(|program| file_name(program) == "etcd");
        let settings = unit.settings.iter().filter(|file| file.as_str().contains("etcd"));
        context.traced.extend(program.chain(settings).cloned());
    }
    for (pid, process) in &etcd.processes {
        let stop = &mut context.cleanup.stop;
        match &process.supervisor {
            Supervisor::Docker(id) => stop.containers.push(("docker", id.clone())),
            Supervisor::Podman(id) => stop.containers.push(("podman", id.clone())),
            _ if etcd.unit.is_none() => stop.processes.push((*pid, process.started)),
            _ => {}
        }
    }
}

/// Reports the listeners of these processes, which a purge stops if they are `to_stop`.
fn ports(context: &mut AuditContext, of: impl Fn(Option<u32>) -> bool, to_stop: bool) {
    let (audit_facts, mut told) = (context.audit_facts, BTreeSet::new());
    for listener in audit_facts.listeners.iter().filter(|listener| of(listener.pid)) {
        let process = listener.pid.and_then(|pid| Some((pid, audit_facts.processes.get(&pid)?)));
        let unit = process.and_then(|(_, process)| unit_of(process));
        let service = unit.and_then(|unit| context.owner_of(unit));
        let (address, port) = (listener.address, listener.address.port());
        if service == Some(context.cluster.etcd.service.as_str())
            || !context.collides(address)
            || !told.insert((port, listener.pid))
        {
            continue;
        }
        let holder = match (process, unit) {
            (Some((pid, it)), Some(unit)) => format!("{} (process {pid}, {unit})", it.name),
            (Some((pid, it)), None) => format!("{} (process {pid})", it.name),
            (None, _) => "a process that cannot be seen".to_owned(),
        };
        let etcd = &context.cluster.etcd;
        let keys = [(etcd.client_port, "client_port"), (etcd.peer_port, "peer_port")];
        let key =
            keys.iter().find(|(known, _)| *known == port).map_or("metrics_port", |(_, key)| key);
        let remedy = match service {
            Some(_) => {
                Remedy::Kept(format!("that is another cluster of ours; set another etcd.{key}"))
            }
            None if to_stop => Remedy::Cleared(format!("set another etcd.{key}")),
            None => Remedy::Kept(format!("stop it, or set another etcd.{key}")),
        };
        let program = process.and_then(|(_, process)| process.program.as_ref());
        let message = format!("{holder} listens on {address}");
        let is_etcd = service.is_none() && process.is_some_and(|(_, process)| process.is_etcd);
        let finding = context.report((Code::PortInUse, Severity::Error), program, message, remedy);
        finding.symptom_of = is_etcd.then_some(Code::Leftover);
    }
}

fn stopped_containers(context: &mut AuditContext) {
    let audit_facts = context.audit_facts;
    for container in &audit_facts.containers {
        let docker = Supervisor::Docker(container.id.clone());
        // The kubelet names its containers k8s_…, and clears them itself.
        if container.name.starts_with("k8s_")
            || audit_facts.processes.values().any(|process| process.supervisor == docker)
        {
            continue;
        }
        let name = &container.name;
        let message = format!("the container {name} is named after etcd, and runs none");
        let remedy = Remedy::Kept(format!("if it is not needed, run `docker rm {name}`"));
        context.report((Code::Leftover, Severity::Note), None, message, remedy);
    }
}

fn other_clusters(context: &mut AuditContext) {
    let (audit_facts, cluster) = (context.audit_facts, context.cluster);
    for (service, record) in
        audit_facts.records.iter().filter(|record| record.0 != cluster.etcd.service.as_str())
    {
        let name = record.as_ref().map_or(service.as_str(), |record| record.cluster.as_str());
        let message = format!("our cluster {name} also has a member here, as {service}.service");
        let folder = cluster.config_dir().parent().map(|root| root.join(service));
        let remedy = Remedy::Kept("none is needed; its own inventory resets it".into());
        context.report((Code::OtherCluster, Severity::Note), &folder, message, remedy);
    }
}
