//! etcd's command line, as we keep it on a host: one `--name=value` a line.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use itertools::Itertools;
use provision_inventory::{Address, Cluster, HostPath, Member, Url};
use provision_spec::{Version, takes_lists_of_peers};

use super::{Host, InvalidInventory, Subject, layout, peer_name};

pub const ALLOWED_HOSTNAME: &str = "peer-cert-allowed-hostname";
/// etcd takes one of the two.
pub const PEER_RULES: [&str; 2] = [ALLOWED_HOSTNAME, "peer-cert-allowed-cn"];
pub const REVOCATION_LISTS: [&str; 2] = ["client-crl-file", "peer-crl-file"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Flags(pub BTreeMap<String, String>);

/// Where a member keeps its data.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Storage {
    pub data_dir: HostPath,
    /// The folder that holds the `.wal` files.
    pub wal: HostPath,
}

/// How far a member has come on its way to TLS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Plain,
    /// It can dial peers over TLS, and is itself still dialled in plain.
    Preparing,
    Tls,
}

/// Which certificates a member turns away although a trusted CA has signed them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Restrictions {
    /// On the peer port, all that lack the members' name.
    pub members_only: bool,
    pub revocation_list: bool,
    /// The serial numbers that it has to have started after.
    pub disconnected: BTreeSet<String>,
}

impl Storage {
    pub fn of(member: &Member) -> Self {
        // etcd creates its WAL folder by renaming a sibling, which cannot work on a mount point.
        let parent = member.wal_dir.clone().unwrap_or_else(|| member.data_dir.join("member"));
        Self { data_dir: member.data_dir.clone(), wal: parent.join("wal") }
    }

    pub fn member(&self) -> HostPath {
        self.data_dir.join("member")
    }

    pub fn snap(&self) -> HostPath {
        self.member().join("snap")
    }

    /// Together they hold all that etcd has written. The second may lie inside the first.
    pub fn folders(&self) -> [HostPath; 2] {
        [self.member(), self.wal.clone()]
    }

    /// The data directory, then the WAL directory if there is one.
    pub fn dirs(&self) -> Vec<HostPath> {
        [self.data_dir.clone()]
            .into_iter()
            .chain(self.separate_wal().and_then(HostPath::parent))
            .collect()
    }

    /// The directory that is the WAL's, in which older logs are kept too.
    pub fn wal_dir(&self) -> HostPath {
        self.separate_wal().and_then(HostPath::parent).unwrap_or_else(|| self.data_dir.clone())
    }

    /// The WAL's folder, unless that is inside `member`.
    pub fn separate_wal(&self) -> Option<&HostPath> {
        Some(&self.wal).filter(|wal| !wal.starts_with(&self.member()))
    }
}

impl Transport {
    pub fn peer_url(self, cluster: &Cluster, member: &Member) -> Url {
        Url { tls: self == Self::Tls, ..cluster.peer_url(member) }
    }
}

impl Flags {
    pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let pairs = lines.into_iter().filter_map(|line| line.strip_prefix("--")?.split_once('='));
        Self(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// The flags that `member` should run with. The `initial-cluster` ones are not among them:
    /// they matter for one start only, and travel with the permission for it.
    pub fn wanted(
        cluster: &Cluster,
        member: &Member,
        host: &Host,
        (transport, restrictions): (Transport, &Restrictions),
        defaults: u32,
    ) -> Result<Self, InvalidInventory> {
        let settings =
            provision_spec::effective_settings(defaults, &member.settings, cluster.etcd.version);
        let mut flags = Self(settings.map_err(|error| InvalidInventory(error.to_string()))?);

        let listen = listen_address(member, host);
        let mut served = vec![listen];
        if !listen.is_unspecified() && listen != Ipv4Addr::LOCALHOST {
            served.push(Ipv4Addr::LOCALHOST.into());
        }
        let urls = |schemes: &[bool], port| {
            let mut urls = schemes.iter().flat_map(|&tls| {
                served.iter().map(move |&ip| Url { tls, host: Address::Ip(ip), port }.to_string())
            });
            urls.join(",")
        };
        let client_schemes: &[bool] = match transport {
            Transport::Plain => &[false],
            Transport::Tls if !cluster.tls.allow_plain_clients => &[true],
            Transport::Preparing | Transport::Tls => &[true, false],
        };
        let peer_url = transport.peer_url(cluster, member);
        let storage = Storage::of(member);

        flags.set("name", &member.name);
        flags.set("logger", "zap");
        flags.set("data-dir", &storage.data_dir);
        if let Some(wal) = storage.separate_wal() {
            flags.set("wal-dir", wal);
        }
        flags.set("listen-client-urls", urls(client_schemes, cluster.etcd.client_port));
        flags.set("advertise-client-urls", Url { tls: peer_url.tls, ..cluster.client_url(member) });
        flags.set("listen-peer-urls", Url { host: Address::Ip(listen), ..peer_url.clone() });
        flags.set("initial-advertise-peer-urls", peer_url);
        if let Some(port) = cluster.etcd.metrics_port {
            flags.set("listen-metrics-urls", urls(&[false], port));
        }
        if transport != Transport::Plain {
            let config = cluster.config_dir();
            for (prefix, pair) in [("", "server"), ("peer-", "peer")] {
                flags.set(&format!("{prefix}cert-file"), format!("{config}/tls/{pair}.pem"));
                flags.set(&format!("{prefix}key-file"), format!("{config}/tls/{pair}-key.pem"));
                flags.set(&format!("{prefix}trusted-ca-file"), format!("{config}/current/ca.pem"));
                flags.set(&format!("{prefix}client-cert-auth"), true);
            }
            // The user's own settings stand.
            if restrictions.members_only && flags.peer_rule().is_none() {
                flags.set(ALLOWED_HOSTNAME, peer_name(cluster));
            }
            for name in REVOCATION_LISTS.into_iter().filter(|_| restrictions.revocation_list) {
                flags.0.entry(name.into()).or_insert(layout::revocation_list(cluster).to_string());
            }
        }
        Ok(flags)
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn urls(&self, name: &str) -> Vec<Url> {
        self.get(name).unwrap_or_default().split(',').filter_map(|url| url.parse().ok()).collect()
    }

    pub fn peer_url(&self) -> Option<Url> {
        self.urls("initial-advertise-peer-urls").into_iter().next()
    }

    /// The flag that limits who counts as a peer, and its value.
    pub fn peer_rule(&self) -> Option<(&'static str, &str)> {
        PEER_RULES.into_iter().find_map(|name| Some((name, self.get(name)?)))
    }

    /// Whether a member with these flags takes the holder of such a certificate for a peer.
    pub fn admits(&self, version: Version, subject: &Subject) -> bool {
        let Some((rule, value)) = self.peer_rule() else { return true };
        let mut allowed = value.split(|c| c == ',' && takes_lists_of_peers(version));
        allowed.any(|allowed| match rule {
            ALLOWED_HOSTNAME => {
                let wildcard = allowed.split_once('.').map(|(_, domain)| format!("*.{domain}"));
                let spellings = || wildcard.as_deref().into_iter().chain([allowed]);
                subject
                    .sans
                    .iter()
                    .any(|san| spellings().any(|name| name.eq_ignore_ascii_case(san)))
            }
            _ => allowed == subject.common_name,
        })
    }

    pub fn storage(&self) -> Option<Storage> {
        let data_dir: HostPath = self.get("data-dir")?.parse().ok()?;
        let wal = match self.get("wal-dir") {
            Some(wal) => wal.parse().ok()?,
            None => data_dir.join("member").join("wal"),
        };
        Some(Storage { data_dir, wal })
    }

    /// The size at which etcd raises its NOSPACE alarm.
    pub fn quota(&self) -> u64 {
        let set = self.get("quota-backend-bytes").and_then(|bytes| bytes.parse().ok());
        set.filter(|&bytes| bytes > 0).unwrap_or(2 << 30)
    }

    /// The names of the flags that differ.
    pub fn changes<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let dropped = self.0.keys().filter(|name| !other.0.contains_key(*name));
        let changed = other.0.keys().filter(|name| self.get(name) != other.get(name));
        changed.chain(dropped).map(String::as_str).collect()
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| writeln!(f, "--{name}={value}"))
    }
}

/// The member's address if the host has it. Behind NAT it has not, and listens everywhere.
pub fn listen_address(member: &Member, host: &Host) -> IpAddr {
    let candidates = match &member.address {
        Address::Ip(ip) if ip.is_loopback() => return member.listen.unwrap_or(*ip),
        Address::Ip(ip) => std::slice::from_ref(ip),
        Address::Dns(_) => host.resolved.as_slice(),
    };
    let own = candidates.iter().copied().filter(|ip| host.addresses.contains(ip)).min();
    member.listen.or(own).unwrap_or(match member.address {
        Address::Ip(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    })
}
