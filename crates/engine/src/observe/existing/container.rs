//! An etcd in a container: its settings as the host sees them, and what keeps it running.

use itertools::Itertools;
use provision_doctor::audit::facts::Supervisor;
use provision_inventory::{Address, HostPath, Url};
use provision_plan::state::invocation::{self, Port, is_everywhere};
use provision_plan::state::{Container, Engine, EngineKind, Flags, Runner, is_in_a_volume};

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

fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    let words = text.split(|c: char| c.is_whitespace() || "=:,;\"'{}\\".contains(c));
    words.filter(|word| !word.is_empty())
}

/// `flags` are the process's own, and `alone` says that the host has no other etcd.
pub(super) fn interpret(
    facts: &Facts,
    process: &Process,
    (flags, cwd): (&Flags, &HostPath),
    (unit, alone): (&str, bool),
) -> Keeper {
    let inside = invocation::storage(flags, cwd).map(|storage| storage.data_dir);
    let volume = process
        .view
        .as_ref()
        .zip(inside.as_ref())
        .and_then(|(view, data)| Some(outside(data, view.mounts, view.host_mounts)?.volume));
    let [described] = facts.one("container").unwrap_or_default();
    let mut described = described.split(' ');
    let [name, restart, is_removed, task] = [(); 4].map(|()| described.next().unwrap_or_default());
    let (name, restart) = (name.trim_start_matches('/'), restart.trim_end_matches(":0"));
    let names = |text: &str, path: Option<&HostPath>| {
        path.is_some_and(|path| words(text).any(|word| word.trim_end_matches('/') == path.as_str()))
    };

    // The kubelet reads every file in its folder, so a copy of the manifest would take its place.
    // A manifest may name the volume through a link.
    let peer_url = flags.get("initial-advertise-peer-urls").unwrap_or_default();
    let manifests: Vec<HostPath> = (facts.all("manifest"))
        .filter(|[_, text]| names(text, volume.as_ref()) || names(text, inside.as_ref()))
        .filter(|[_, text]| text.contains(peer_url) || text.contains("config-file"))
        .filter_map(|[path, _]| path.parse().ok())
        .collect();
    let is_static_pod = !manifests.is_empty() && process.engine().is_none();

    // Other units may use the container's name or volume too, as an exporter's does.
    let is_its = |[wrapper, _, text, _]: &[&str; 4]| {
        let mut named = words(text)
            .filter(|word| *word == "--name" || !word.starts_with('-'))
            .tuple_windows()
            .filter_map(|(before, word)| ["--name", "start"].contains(&before).then_some(word));
        let hides_the_name =
            named.clone().any(|word| word.starts_with('$')) || text.contains("compose");
        match process.engine() {
            _ if alone && (*wrapper == unit || (hides_the_name && wrapper.contains("etcd"))) => {
                true
            }
            Some(_) => named.any(|word| word == name),
            None => !is_static_pod && names(text, volume.as_ref()),
        }
    };
    let its: Vec<_> = facts.all("wrapper").filter(is_its).filter(|_| !is_static_pod).collect();
    let wrapper = its.iter().find(|[wrapper, ..]| *wrapper == unit).or(its.first());

    let in_a_volume = volume.as_ref().filter(|volume| is_in_a_volume(volume));
    let is_anonymous =
        in_a_volume.is_some_and(|volume| volume.as_str().split('/').any(|part| part.len() == 64));
    let drops_volumes =
        |stops| words(stops).any(|word| ["-v", "-fv", "-vf", "--volumes"].contains(&word));
    let is_podman = matches!(process.engine(), Some((EngineKind::Podman, _)));
    let runner = match wrapper {
        _ if task.chars().next().is_some_and(char::is_alphanumeric) => Runner::Persistent("Swarm"),
        _ if is_podman && ["always", "unless-stopped"].contains(&restart) => {
            Runner::Persistent("Podman")
        }
        Some([.., stops]) if is_anonymous || (in_a_volume.is_some() && drops_volumes(stops)) => {
            Runner::Disposable("its volume")
        }
        Some([wrapper, ..]) => Runner::Wrapper((*wrapper).to_owned()),
        None if is_static_pod => Runner::Kubelet { runs: facts.one::<0>("kubelet").is_some() },
        None if is_removed == "true" => Runner::Disposable("the container"),
        None if process.engine().is_some() => Runner::Engine,
        None => Runner::Unknown,
    };
    let engine = process.engine().map(|(kind, id)| Engine {
        kind,
        id: id.to_owned(),
        name: name.to_owned(),
        // Podman's other policies end with a stop, and before 5.1 it cannot change them.
        restart: if is_podman { "no" } else { restart }.to_owned(),
    });
    Keeper {
        container: Container {
            signature: process.signature.to_owned(),
            is_static_pod,
            has_unit: wrapper.is_some(),
            engine,
        },
        manifests: if is_static_pod { manifests } else { Vec::new() },
        wrapper: wrapper.map(|[_, program, ..]| (*program).to_owned()),
        runner,
    }
}
