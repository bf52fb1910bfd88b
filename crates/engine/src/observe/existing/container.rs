//! An etcd in a container: its settings as the host sees them, and what keeps it running.

use provision_doctor::audit::facts::Supervisor;
use provision_inventory::{Address, HostPath, Url};
use provision_plan::state::invocation::{self, Port, is_everywhere};
use provision_plan::state::{Container, Engine, EngineKind, Flags, Runner};

use super::mounts::outside;
use super::process::Process;
use crate::observe::system::addresses;
use crate::session::{Facts, Script};

impl Process<'_> {
    /// What is not on the host can still be read, through the process.
    pub(super) fn on_host(&self, path: &HostPath) -> HostPath {
        let Some(view) = &self.view else { return path.clone() };
        let private = || format!("/proc/{}/root{path}", self.pid).parse().unwrap_or(path.clone());
        outside(path, view.mounts, view.host_mounts).map_or_else(private, |outside| outside.path)
    }

    /// Where its host can call a listener of its own network.
    pub(super) fn own_address(&self) -> Option<Address> {
        addresses(self.view.as_ref()?.network?, "").first().copied().map(Address::Ip)
    }

    /// Its flags as they would be without the container: with the host's paths, and with the ports
    /// that are published for it.
    pub(super) fn translate(&self, flags: &Flags, cwd: &HostPath) -> Flags {
        let Some(view) = &self.view else { return flags.clone() };
        let mut translated = flags.clone();
        let files = flags.0.keys().filter(|name| name.ends_with("-file") || *name == "wal-dir");
        let files =
            files.filter_map(|name| Some((name.as_str(), invocation::path(flags, name, cwd)?)));
        let data = invocation::storage(flags, cwd).map(|storage| ("data-dir", storage.data_dir));
        for (name, path) in files.chain(data) {
            translated.0.insert(name.to_owned(), self.on_host(&path).to_string());
        }
        for (port, listen, advertise) in [
            (Port::Client, "listen-client-urls", "advertise-client-urls"),
            (Port::Peer, "listen-peer-urls", "initial-advertise-peer-urls"),
        ] {
            let published = flags.urls(advertise).first().map(|url| url.port);
            let open = port.urls(flags).into_iter().find(is_everywhere);
            if let Some((open, port)) = open.zip(published).filter(|_| view.network.is_some()) {
                translated.0.insert(listen.to_owned(), Url { port, ..open }.to_string());
            }
        }
        translated
    }

    fn engine(&self) -> Option<(EngineKind, &str)> {
        match &self.supervisor {
            Supervisor::Docker(id) => Some((EngineKind::Docker, id)),
            Supervisor::Podman(id) => Some((EngineKind::Podman, id)),
            _ => None,
        }
    }
}

pub(super) fn ask(script: &mut Script, process: &Process) {
    script.call("see_manifests; see_wrappers", &[]);
    if let Some((kind, id)) = process.engine() {
        script.call("see_container", &[&kind, &id]);
    }
}

/// What runs a container, and the files by which it does.
pub(super) struct Keeper {
    pub runner: Runner,
    pub container: Container,
    pub manifests: Vec<HostPath>,
    /// The program that its unit starts.
    pub wrapper: Option<String>,
}

/// `flags` are the process's own, and `alone` says that the host has no other etcd.
pub(super) fn interpret(
    facts: &Facts,
    process: &Process,
    (flags, cwd): (&Flags, &HostPath),
    (unit, alone): (&str, bool),
) -> Keeper {
    let volume = process.view.as_ref().and_then(|view| {
        let data = invocation::storage(flags, cwd)?.data_dir;
        Some(outside(&data, view.mounts, view.host_mounts)?.volume.to_string())
    });
    let [name, restart] = facts.one("container").unwrap_or_default();
    let name = name.trim_start_matches('/');
    let names = |text: &str, wanted: &str| {
        let mut words = text.split(|c: char| c.is_whitespace() || "=:,;\"'{}".contains(c));
        !wanted.is_empty() && words.any(|word| word.trim_end_matches('/') == wanted)
    };
    let has_its_volume = |text: &str| volume.as_ref().is_some_and(|volume| names(text, volume));

    // The kubelet reads every file in its folder, so a copy of the manifest would take its place.
    let peer_url = flags.get("initial-advertise-peer-urls").unwrap_or_default();
    let manifests: Vec<HostPath> = (facts.all("manifest"))
        .filter(|[_, text]| has_its_volume(text))
        .filter(|[_, text]| text.contains(peer_url) || text.contains("config-file"))
        .filter_map(|[path, _]| path.parse().ok())
        .collect();
    let is_static_pod = !manifests.is_empty() && process.engine().is_none();

    let wrappers: Vec<_> = facts.all::<3>("wrapper").collect();
    let is_its = |[wrapper, _, text]: &&[&str; 3]| {
        (alone && *wrapper == unit) || has_its_volume(text) || names(text, name)
    };
    let its: Vec<_> = wrappers.iter().filter(is_its).filter(|_| !is_static_pod).collect();
    let wrapper = its.iter().find(|[wrapper, ..]| *wrapper == unit).or(its.first());
    let runner = match wrapper {
        Some([wrapper, ..]) => Runner::Wrapper((*wrapper).to_owned()),
        None if is_static_pod => Runner::Kubelet { runs: facts.one::<0>("kubelet").is_some() },
        None if process.engine().is_some() => Runner::Engine,
        None => Runner::Unknown,
    };
    let engine = process.engine().map(|(kind, id)| Engine {
        kind,
        id: id.to_owned(),
        name: name.to_owned(),
        restart: restart.trim_end_matches(":0").to_owned(),
    });
    Keeper {
        container: Container {
            signature: process.signature.to_owned(),
            is_static_pod,
            has_unit: wrapper.is_some(),
            engine,
        },
        manifests: if is_static_pod { manifests } else { Vec::new() },
        wrapper: wrapper.map(|[_, program, _]| (*program).to_owned()),
        runner,
    }
}
