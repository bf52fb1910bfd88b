//! The keys of an inventory. The comments on fields are what editors show from the schema, and
//! `docs/reference/keys.md` is generated from them. One ends with `Default: …` if the key has one.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use provision_spec::{Arch, Version};
use schemars::JsonSchema;
use serde::Deserialize;

use super::data_dir::{DataDir, InstallDir};
use super::values::{Checksum, HostKey, Jump, Login, Origin, SettingValue, SshHost};
use crate::input::{Field, LocalPath, Optional, Pairs, or_empty};
use crate::input::{KeySyntax, SecretSyntax};
use crate::{Address, HostKeys, Name, Window};

/// An etcd cluster, as etcdctl-provision should make it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "etcdctl-provision inventory")]
pub(super) struct Inventory {
    /// A file of shared defaults, or a list of such files. Mappings are merged key by key, and
    /// lists are replaced.
    #[serde(default, rename = "extends")]
    #[schemars(with = "Option<Bases>")]
    _extends: serde::de::IgnoredAny,
    /// The cluster's name. It cannot change once the cluster exists. A name is a letter or digit,
    /// then up to 62 letters, digits, `.`, `_` or `-`.
    pub name: Field<Name>,
    /// If true, the cluster is never started empty and never reset. Set it after the first apply.
    /// Default: `false`.
    #[serde(default)]
    pub protect: Optional<bool>,
    /// Which etcd to run, and how.
    pub etcd: Etcd,
    /// How to reach the hosts. What is left out comes from `~/.ssh/config`, the SSH agent and
    /// OpenSSH's defaults.
    #[serde(default, deserialize_with = "or_empty")]
    pub ssh: Ssh,
    /// Certificates for clients and peers.
    #[serde(default, deserialize_with = "or_empty")]
    pub tls: Tls,
    /// A list of 1 to 25 members, in any order. No two may share a name, an address, or an SSH host
    /// and port.
    #[schemars(with = "Vec<Member>", length(min = 1))]
    pub members: serde_saphyr::Spanned<Vec<Member>>,
    /// Which members should lead.
    #[serde(default, deserialize_with = "or_empty")]
    pub leader: Leader,
    /// When `apply --watch` may do routine maintenance.
    #[serde(default, deserialize_with = "or_empty")]
    pub maintenance: Maintenance,
    /// With this key, even as `auth: {}`, etcd's authentication is on, with these users and roles.
    /// It needs TLS. There is one exception: if somebody has turned authentication on by hand on a
    /// cluster without TLS, `auth` may hold `root_password` and nothing else. The password then
    /// only lets this tool in, through SSH, and no user or role is managed. It is not stored on the
    /// hosts, so scheduled snapshots fail on such a cluster.
    #[schemars(with = "Option<super::auth::AuthSyntax>")]
    pub auth: Option<serde_saphyr::Spanned<super::auth::AuthSyntax>>,
    /// With `schedule`, every member saves snapshots on its own host. With `store`, backups are
    /// kept away from the hosts. Give either or both.
    #[schemars(with = "Option<super::backup::BackupSyntax>")]
    pub backup: Option<serde_saphyr::Spanned<super::backup::BackupSyntax>>,
    /// A list of files with further tasks for the hosts.
    #[serde(default, deserialize_with = "or_empty")]
    pub playbooks: Vec<Field<LocalPath>>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only the schema knows it, as bases are merged before this is read")]
enum Bases {
    One(String),
    Several(Vec<String>),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Leader {
    /// A list of zones or members, the best first. A run hands leadership to the first entry that
    /// has a serving member.
    #[serde(deserialize_with = "or_empty")]
    pub prefer: Vec<Field<Name>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Maintenance {
    /// When `apply --watch` may defragment, such as `02:00-05:00`. The days on which the window
    /// opens may come first: `Sat,Sun 02:00-05:00` or `Mon-Fri 22:00-01:00`. Times are in UTC,
    /// unless an offset such as `+01:00` follows. Default: any time.
    pub window: Optional<Window>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Etcd {
    /// An exact release from 3.4 to 3.7, such as `3.5.33` or `v3.5.33`.
    pub version: Field<Version>,
    /// A folder of binaries, a release tarball, or an HTTP(S) URL without credentials. It may hold
    /// `{version}` and `{arch}`. Default: the upstream release.
    #[serde(default)]
    pub source: Optional<Origin>,
    /// The tarball's SHA-256 for each of `amd64`, `arm64`, `ppc64le` and `s390x` that you use.
    #[serde(default, deserialize_with = "or_empty")]
    pub sha256: Pairs<Arch, Checksum>,
    /// The systemd unit's name, without `.service`. A second cluster on the same hosts needs
    /// another name, and other ports. Default: `etcd`.
    #[serde(default)]
    pub service: Optional<Name>,
    /// Where members keep their data. It may be a mount point. It is given to the user `etcd` and
    /// closed to everyone else, so it cannot be a home folder, a shared one such as `/srv` or
    /// `/var/lib`, or inside `/etc`, `/usr` or another system tree; a folder of its own in
    /// `/usr/local` is allowed. The path may hold letters, digits and `._+@-`. On a host with
    /// kubeadm it cannot be `/var/lib/etcd`, which `kubeadm reset` empties. Default:
    /// `/var/lib/<service>`.
    #[serde(default)]
    pub data_dir: Optional<DataDir>,
    /// A separate folder for the write-ahead log, under the same rules as `data_dir`.
    #[serde(default)]
    pub wal_dir: Optional<DataDir>,
    /// The binaries go into a folder `etcdctl-provision` in here. Set it where `/opt` is read-only
    /// or `noexec`. A change restarts the members. Default: `/opt`.
    #[serde(default)]
    pub install_dir: Optional<InstallDir>,
    /// The port that clients connect to. Default: `2379`.
    #[serde(default)]
    pub client_port: Optional<NonZeroU16>,
    /// The port that members connect to. Default: `2380`.
    #[serde(default)]
    pub peer_port: Optional<NonZeroU16>,
    /// A further port for `/metrics` and `/health`, in plain HTTP.
    #[serde(default)]
    pub metrics_port: Optional<NonZeroU16>,
    /// etcd's own flags, without the dashes in front. They are checked against the version.
    /// Default: etcd's own, with a few safer values.
    #[serde(default, deserialize_with = "or_empty")]
    pub settings: Pairs<String, SettingValue>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ssh {
    /// The address, or the alias in `~/.ssh/config`, to connect to. Default: the member's
    /// `address`.
    pub host: Optional<SshHost>,
    /// The account to log in as. Anyone but root uses sudo. Default: what OpenSSH uses.
    pub user: Optional<Login>,
    /// The port of sshd. Default: what OpenSSH uses.
    pub port: Optional<NonZeroU16>,
    /// A private key file. Default: what OpenSSH uses.
    pub key: Optional<LocalPath>,
    /// The file of known host keys. Default: what OpenSSH uses.
    pub known_hosts: Optional<LocalPath>,
    /// `strict` refuses an unknown host, and `accept-new` records its key. A changed key is always
    /// refused. Default: what OpenSSH uses.
    pub host_keys: Optional<HostKeys>,
    /// The one key that the host may present, as `ssh-ed25519 AAAA…` or `SHA256:…`.
    pub host_key: Optional<HostKey>,
    /// A host to connect through, as `[user@]host[:port]`. Put commas between several. Default: what
    /// OpenSSH uses.
    pub jump: Optional<Jump>,
    /// The login password, as `{env: VARIABLE}` or `{file: PATH}`.
    pub password: SecretSyntax,
    /// The password for sudo, as `{env: VARIABLE}` or `{file: PATH}`.
    pub sudo_password: SecretSyntax,
    /// Over a slow link, whether hosts may pass uploads on to each other. Default: true.
    pub relay: Optional<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tls {
    /// Whether clients and peers use mutual TLS. `false` gives plain HTTP. Default: `true`.
    pub enabled: Optional<bool>,
    /// Also serve clients without TLS or a certificate, on the same port, while they move to TLS.
    /// Default: `false`.
    pub allow_plain_clients: Optional<bool>,
    /// Where the CA and client certificates are kept on your machine. Default: `pki/<name>`.
    pub dir: Optional<LocalPath>,
    /// Your own CA. Default: a CA that the first apply makes.
    pub ca: Option<Ca>,
    /// A list of files with further CAs to accept.
    #[serde(deserialize_with = "or_empty")]
    pub trust: Vec<Field<LocalPath>>,
    /// A list of further names and addresses for members' certificates, such as a load balancer's.
    #[serde(deserialize_with = "or_empty")]
    pub sans: Vec<Field<Address>>,
    /// How long issued certificates last, as a whole number of `s`, `m`, `h` or `d`. Default:
    /// `730d`.
    pub valid_for: Optional<Duration>,
    /// How long before it expires a certificate is renewed. Default: a quarter of `valid_for`.
    pub renew_before: Optional<Duration>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ca {
    /// The file of the CA's certificate, in PEM.
    pub cert: Field<LocalPath>,
    /// The CA's key, as a path, `{file: PATH}` or `{env: VARIABLE}`. It is read only to issue
    /// certificates.
    #[serde(default)]
    pub key: KeySyntax,
    /// In place of the key, a program and its arguments. The program gets a CSR on stdin, and
    /// prints the certificate. With neither `key` nor `sign`, you carry the requests to the CA
    /// yourself, with `certs request` and `certs import`.
    pub sign: Option<Vec<Field<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Member {
    /// The member's name in etcd. It cannot be `root`.
    pub name: Field<Name>,
    /// The IPv4 address, IPv6 address or DNS name that peers and clients connect to.
    pub address: Field<Address>,
    /// A name for the group of hosts that can fail together with this one, such as a data centre or
    /// a rack.
    #[serde(default)]
    pub zone: Optional<Name>,
    /// The IP address to listen on. Clients are always served on loopback too. Default: `address`,
    /// if the host has it.
    #[serde(default)]
    pub listen: Optional<IpAddr>,
    /// Any keys of `ssh`. Each replaces the cluster's for this member.
    #[serde(default, deserialize_with = "or_empty")]
    pub ssh: Ssh,
    /// This member's data directory. Default: `etcd.data_dir`.
    #[serde(default)]
    pub data_dir: Optional<DataDir>,
    /// This member's folder for the write-ahead log. Default: `etcd.wal_dir`.
    #[serde(default)]
    pub wal_dir: Optional<DataDir>,
    /// Adds to `etcd.settings` for this member, or replaces some of them.
    #[serde(default, deserialize_with = "or_empty")]
    pub settings: Pairs<String, SettingValue>,
}
