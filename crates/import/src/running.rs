//! The inventory of a running cluster, from what one of its members shows.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;

use provision_inventory::{Address, HostPath, Name, Url};
use provision_plan::state::invocation::{Port, is_everywhere, is_loopback, url};
use provision_plan::state::kubernetes::{SAFE_DATA_DIR, is_in_kubeadms_data_dir};
use provision_plan::state::{
    EtcdMember, ExistingService, Pki, Report, Runner, is_in_a_volume, list,
};
use provision_spec::is_reserved;

use crate::{Backup, Draft, Member, Ports, Remark, RemarkKind, Ssh, Tls, Value};

/// One member, and how it was reached.
pub struct Sample<'a> {
    pub existing_service: &'a ExistingService,
    pub report: &'a Report,
    pub ssh: Ssh,
    pub has_kubeadm: bool,
    /// The cluster's name. Without one it is named after its unit.
    pub name: Option<Name>,
}

impl Sample<'_> {
    pub fn draft(&self) -> Draft {
        let (old, report) = (self.existing_service, self.report);
        let service: Option<Name> = old.service.parse().ok();
        let name = self.name.clone().or(service.clone());
        let (client, peer) =
            (self.client_url(), self.own().and_then(|member| member.peer_url.as_ref()));
        let port = |url: Option<&Url>, default| {
            let port = url.map(|url| url.port).filter(|port| *port != default);
            Value::from(port.and_then(NonZeroU16::new))
        };
        let mut members: Vec<_> = report.members.iter().collect();
        members.sort_by_key(|member| &member.name);
        let backup = old.schedule.clone().map(|schedule| Backup {
            schedule: Value::Known(schedule),
            keep: Value::Unset,
            dir: Value::Unset,
        });
        Draft {
            origin: format!(
                "the running cluster {}, as seen on {}",
                report.cluster_id,
                self.host()
            ),
            remarks: self.remarks(name.as_ref()),
            name: name.into(),
            version: old.existing_files.version.into(),
            service: match service {
                Some(service) if service.as_str() == "etcd" => Value::Unset,
                Some(service) => Value::Known(service),
                None => Value::Unknown,
            },
            ports: Ports {
                client: port(client.as_ref(), 2379),
                peer: port(peer, 2380),
                metrics: port(self.metrics_url().as_ref(), 0),
            },
            tls: self.tls(),
            backup,
            lacks_settings: false,
            members: members.into_iter().map(|member| self.member(member)).collect(),
        }
    }

    fn host(&self) -> &str {
        self.ssh.host.known().map_or("the host", String::as_str)
    }

    fn own(&self) -> Option<&EtcdMember> {
        self.report.members.iter().find(|member| member.id == self.report.member_id)
    }

    fn client_url(&self) -> Option<Url> {
        let urls = Port::Client.urls(&self.existing_service.flags).into_iter().rev();
        urls.max_by_key(|url| (url.tls, !is_loopback(url)))
    }

    /// Ours are served without TLS at the member's address, so others would be given away.
    fn metrics_url(&self) -> Option<Url> {
        let mut urls = Port::Metrics.urls(&self.existing_service.flags).into_iter();
        urls.find(|url| !url.tls && !is_loopback(url))
    }

    fn has_tls(&self) -> bool {
        self.client_url().is_some_and(|url| url.tls)
    }

    fn serves_plain_too(&self) -> bool {
        let urls = Port::Client.urls(&self.existing_service.flags);
        self.has_tls() && urls.iter().any(|url| !url.tls && !is_loopback(url))
    }

    fn listen(&self) -> Option<IpAddr> {
        let flags = &self.existing_service.flags;
        let urls = [Port::Client.urls(flags), Port::Peer.urls(flags)].concat();
        match urls.iter().find(|url| is_everywhere(url)).map(|url| &url.host) {
            Some(Address::Ip(everywhere)) => Some(*everywhere),
            _ => urls.iter().all(is_loopback).then_some(Ipv4Addr::LOCALHOST.into()),
        }
    }

    fn tls(&self) -> Tls {
        if !self.has_tls() {
            return Tls { enabled: Value::Known(false), ..Tls::default() };
        }
        let leaf = self.existing_service.pki.iter().filter_map(|pki| pki.server.leaf.as_ref().ok());
        let names = leaf.flat_map(|leaf| &leaf.sans).filter_map(|san| san.parse().ok());
        let goes_without_saying = |name: &Address| {
            let mut peers = self.report.members.iter().flat_map(|member| &member.peer_url);
            peers.any(|url| url.host == *name)
                || ["localhost", "127.0.0.1", "::1"].contains(&name.to_string().as_str())
        };
        let mut sans: BTreeSet<_> = names.filter(|name| !goes_without_saying(name)).collect();
        // kubeadm gives each member's certificate the name of its own node.
        let as_address = |member: &EtcdMember| member.name.parse::<Address>().ok();
        if self.own().and_then(as_address).is_some_and(|own| sans.contains(&own)) {
            sans.extend(self.report.members.iter().filter_map(as_address));
        }
        Tls {
            allow_plain_clients: self.serves_plain_too().then_some(true).into(),
            sans: sans.into_iter().collect(),
            ..Tls::default()
        }
    }

    /// What would delete the data if it stayed in this folder.
    fn threat_to(&self, dir: &HostPath) -> Option<&'static str> {
        let is_a_pod = matches!(self.existing_service.runner, Runner::Kubelet { .. });
        match (self.has_kubeadm || is_a_pod) && is_in_kubeadms_data_dir(dir) {
            true => Some("`kubeadm reset` empties it even when etcd is external"),
            false if self.existing_service.is_purged_with_its_package(dir) => {
                Some("a purge of the package deletes it")
            }
            false => is_in_a_volume(dir).then_some("a prune of unused volumes deletes it"),
        }
    }

    fn member(&self, member: &EtcdMember) -> Member {
        let (old, is_own) = (self.existing_service, member.id == self.report.member_id);
        // A folder that is named after this member is named after each other one on its host.
        let theirs = |path: HostPath| {
            let own = self.own().map_or("", |own| own.name.as_str());
            let renamed = |part: &str| match part.strip_prefix(own) {
                Some(end @ ("" | ".etcd"))
                    if !part.is_empty() && own != "etcd" && own != "default" =>
                {
                    format!("{}{end}", member.name)
                }
                _ => part.to_owned(),
            };
            let parts: Vec<_> = path.as_str().split('/').map(renamed).collect();
            parts.join("/").parse().map_or(Value::Unknown, Value::Known)
        };
        let storage = old.storage.as_ref();
        let is_safe =
            |dir: &HostPath| self.threat_to(dir).is_none() && !dir.as_str().starts_with("/proc/");
        let data_dir = storage.map_or(Value::Unknown, |storage| match is_safe(&storage.data_dir) {
            true => theirs(storage.data_dir.clone()),
            false => SAFE_DATA_DIR.parse().ok().into(),
        });
        let wal_dir = storage.and_then(|storage| storage.separate_wal()).map(|wal| {
            wal.parent().filter(|_| wal.as_str().ends_with("/wal")).unwrap_or_else(|| wal.clone())
        });
        let settings = old.flags.0.iter().filter(|(name, _)| !is_reserved(name));
        Member {
            name: member.name.parse().map_or(Value::Unknown, Value::Known),
            address: member.peer_url.clone().map(|url| url.host).into(),
            listen: self.listen().into(),
            ssh: Ssh {
                host: if is_own { self.ssh.host.clone() } else { Value::Unset },
                ..self.ssh.clone()
            },
            data_dir,
            wal_dir: wal_dir.filter(is_safe).map_or(Value::Unset, theirs),
            settings: settings
                .map(|(name, setting)| (name.clone(), Value::Known(setting.clone())))
                .collect(),
        }
    }

    fn remarks(&self, name: Option<&Name>) -> Vec<Remark> {
        let (old, host) = (self.existing_service, self.host());
        let mut remarks = Vec::new();
        let mut remark = |kind, message: Option<String>| {
            remarks.extend(message.map(|message| Remark { kind, message }));
        };
        let obstacle = old.obstacle();
        remark(
            RemarkKind::ToDo,
            obstacle.map(|obstacle| format!("{host} {}; {}", obstacle.cause, obstacle.hint)),
        );
        remark(RemarkKind::ToDo, old.pki.as_ref().map(|pki| whereabouts(pki, host, name)));

        for dir in old.storage.iter().flat_map(|storage| storage.dirs()) {
            let moved = self.threat_to(&dir).map(|threat| {
                format!(
                    "the data's place, {dir}, because {threat}; an adoption moves it to data_dir"
                )
            });
            remark(RemarkKind::LeftOut, moved);
        }
        let listeners = [Port::Client, Port::Peer, Port::Metrics].into_iter().flat_map(|port| {
            let all = port.listeners(&old.flags).into_iter();
            all.filter(move |listener| !url(listener).is_some_and(|url| self.keeps(port, &url)))
        });
        remark(
            RemarkKind::LeftOut,
            list(listeners).map(|listener| format!("listening at {listener}")),
        );
        remark(
            RemarkKind::LeftOut,
            list(&old.directives).map(|directive| format!("the unit's {directive}")),
        );
        let timers = list(old.existing_files.timers.iter().map(|timer| &timer.name));
        let timers = timers.map(|timers| match old.schedule {
            Some(_) => {
                format!("what {timers} runs; the key `backup` takes snapshots on its schedule")
            }
            None => format!("what {timers} runs; the key `backup` can take snapshots in its place"),
        });
        remark(RemarkKind::LeftOut, timers);
        let others = format!(
            "the other members are set up like the one on {host}; `plan --adopt` checks each"
        );
        remark(RemarkKind::Predicted, (self.report.members.len() > 1).then_some(others));
        remarks
    }

    /// Whether the member listens there under this draft too.
    fn keeps(&self, port: Port, url: &Url) -> bool {
        let own = self.own().and_then(|own| own.peer_url.clone());
        let (main, has_loopback) = match port {
            Port::Client => (self.client_url(), true),
            Port::Peer => (own.clone(), false),
            Port::Metrics => (self.metrics_url(), true),
        };
        let host_is_kept = self.listen().is_some()
            || (has_loopback && url.host == Address::Ip(Ipv4Addr::LOCALHOST.into()))
            || own.is_some_and(|own| match own.host {
                Address::Ip(_) => own.host == url.host,
                Address::Dns(_) => !is_loopback(url),
            });
        let plain_too = port == Port::Client && self.serves_plain_too();
        host_is_kept
            && main.is_some_and(|main| main.port == url.port && (main.tls == url.tls || plain_too))
    }
}

fn whereabouts(pki: &Pki, host: &str, name: Option<&Name>) -> String {
    let dir = format!("pki/{}", name.map_or("NAME", Name::as_str));
    let found = match (&pki.ca_file, &pki.ca_key_file) {
        (Some(cert), Some(key)) => format!("on {host}, the CA is {cert} and its key is {key}"),
        (Some(cert), None) => format!("on {host}, the CA is {cert}, and its key is not beside it"),
        (None, _) => format!("the CA is not on {host}"),
    };
    let shared = if pki.signs_for_kubernetes { " It also signs for Kubernetes." } else { "" };
    format!(
        "{found}.{shared} Before `apply --adopt`, copy them to {dir}/ca.pem and {dir}/ca-key.pem; without the key, the \
         members keep their certificates and none can be issued"
    )
}
