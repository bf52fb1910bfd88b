//! The etcd processes on a host, and which of them is meant.

use std::collections::BTreeMap;

use provision_doctor::audit::facts::Supervisor;
use provision_inventory::Url;
use provision_plan::state::{ExistingEtcd, ExistingFiles, Flags, MemberId, invocation};

use crate::observe::foreign::supervisor;
use crate::session::Facts;

/// A running etcd.
pub(super) struct Process<'a> {
    pub pid: &'a str,
    pub supervisor: Supervisor,
    /// Only in a container.
    pub view: Option<View<'a>>,
    pub signature: &'a str,
    pub runs_as: &'a str,
    pub program: &'a str,
    pub cwd: &'a str,
    command_line: &'a str,
    environment: &'a str,
}

/// The kernel's tables for a process in a container.
pub(super) struct View<'a> {
    pub mounts: &'a str,
    pub host_mounts: &'a str,
    /// Its routes, if it has a network of its own.
    pub network: Option<&'a str>,
}

pub(super) fn processes(facts: &Facts) -> Vec<Process<'_>> {
    let [host_mounts] = facts.one("host-mounts").unwrap_or_default();
    // A script that wraps a container may be named etcd too.
    let is_a_shell = |program: &str| program.trim_end_matches(" (deleted)").ends_with("sh");
    let all = facts.all("etcd").filter(|[_, _, _, _, program, _, _, _]| !is_a_shell(program));
    all.map(|[pid, groups, signature, runs_as, program, cwd, command_line, environment]| {
        let view = facts.all("view").find(|[of, _, _]| *of == pid).map(|[_, mounts, network]| {
            View { mounts, host_mounts, network: (!network.is_empty()).then_some(network) }
        });
        Process {
            pid,
            supervisor: supervisor(groups),
            view,
            signature,
            runs_as,
            program: program.trim_end_matches(" (deleted)"),
            cwd,
            command_line,
            environment,
        }
    })
    .collect()
}

impl Process<'_> {
    fn is_ours(&self) -> bool {
        self.environment.lines().any(|line| line.starts_with("PROVISION_GENERATION="))
    }

    /// The service that has started it itself, as opposed to a login's or a container engine's.
    pub fn unit(&self) -> Option<&str> {
        let is_login = |name: &str| name.starts_with("user@") || name.starts_with("ssh");
        match &self.supervisor {
            Supervisor::Unit(name) if !is_login(name) && self.view.is_none() => Some(name),
            _ => None,
        }
    }

    /// Without what a configuration file says.
    pub fn flags(&self) -> Flags {
        invocation::flags(self.command_line.split('\n').skip(1), self.environment.lines())
    }

    fn name(&self) -> String {
        self.flags().get("name").unwrap_or("default").to_owned()
    }
}

/// Which etcd is looked for.
#[derive(Clone, Copy)]
pub(crate) struct Sought<'a> {
    pub service: &'a str,
    pub peer_url: Option<&'a Url>,
    /// Of an adoption that is under way, which has seen the member before and may have stopped it.
    pub known: Option<&'a BTreeMap<MemberId, ExistingFiles>>,
}

/// The etcd that runs as `service`, or else the one outside any unit that has this peer URL or this
/// name, or else the one that is likely to be the host's own.
pub(super) fn choose<'p, 'a>(
    all: &'p [Process<'a>],
    Sought { service, peer_url, known }: Sought,
) -> Result<&'p Process<'a>, ExistingEtcd> {
    let foreign = || all.iter().filter(|process| !process.is_ours());
    let unit = format!("{service}.service");
    if let Some(process) = foreign().find(|process| process.unit() == Some(&unit)) {
        return Ok(process);
    }
    let other_units: Vec<_> = foreign().filter_map(Process::unit).map(Into::into).collect();
    let peer_urls = |process: &Process| process.flags().urls("initial-advertise-peer-urls");
    let is_meant = |process: &&Process| match peer_url {
        Some(wanted) => peer_urls(process)
            .iter()
            .any(|url| (&url.host, url.port) == (&wanted.host, wanted.port)),
        None => process.name() == service,
    };
    let mut rest: Vec<_> = foreign().filter(|process| process.unit().is_none()).collect();
    if let Some(process) = rest.iter().copied().find(is_meant) {
        return Ok(process);
    }
    if let Some(known) = known {
        let containers = || known.values().flat_map(|files| &files.container);
        rest.retain(|process| containers().any(|it| it.signature == process.signature));
    }
    // A node of Kubernetes may run anybody's etcd in a pod, and a second one for its events.
    let preferences: [&dyn Fn(&Process) -> bool; 2] =
        [&|process| process.view.as_ref().is_none_or(|view| view.network.is_none()), &|process| {
            service == "etcd" && peer_urls(process).iter().any(|url| url.port == 2380)
        }];
    for prefers in preferences {
        if rest.iter().any(|process| prefers(process)) {
            rest.retain(|process| prefers(process));
        }
    }
    match rest.as_slice() {
        [only] if other_units.is_empty() => Ok(only),
        [_, _, ..] if other_units.is_empty() => {
            Err(ExistingEtcd::Several(rest.iter().map(|process| process.name()).collect()))
        }
        _ => Err(ExistingEtcd::Absent { other_units }),
    }
}
